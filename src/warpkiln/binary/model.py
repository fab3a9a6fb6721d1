"""One description of compiled code for every vendor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..arch import Target
from .demangle import kernel_names
from .layout import Field
from .signature import Symbol

OUR_KERNELS = "__wk_"
"""Starts the symbols of the kernels that warpkiln adds to a source, which are listed nowhere."""


@dataclass(frozen=True, slots=True)
class Resources:
    """What one kernel uses. None stands for what the binary cannot tell, and never for zero."""

    registers: int | None = None
    static_shared_bytes: int | None = None
    """Without the bytes that the driver reserves."""
    stack_bytes: int | None = None
    spill_offsets: tuple[int, ...] | None = None
    """Where in the kernel's code the compiler's own spill stores and reloads are.

    On AMD a function that the kernel calls may lie before it, so an offset can be negative.
    """
    max_threads: int | None = None
    cluster: tuple[int, int, int] | None = None
    barriers: int | None = None
    fixed_block: tuple[int, int, int] | None = None
    """What CUDA 13's `__block_size__` sets. The driver then takes the grid in clusters, and ignores the block."""
    required_block: tuple[int, int, int] | None = None
    """The only block that it runs with: that one, CUDA 12's `__block_size__`, or any other `.reqntid`."""
    scalar_registers: int | None = None
    """This and the fields below are AMD's. There `registers` counts the vector registers, accumulators among them."""
    accumulator_registers: int | None = None
    spilled_registers: int | None = None
    """Vector registers of the kernel's own body that were spilled, to memory or to free accumulators."""
    spilled_scalar_registers: int | None = None
    """These go to the lanes of a vector register, which is no access to memory and so none of the `spills`."""
    warp_size: int | None = None

    @property
    def spills(self) -> int | None:
        return None if self.spill_offsets is None else len(self.spill_offsets)


@dataclass(frozen=True, slots=True)
class Binary:
    """A module compiled for one target, as `Kernel.compile` returns it.

    `image`, `target`, `log`, `cached` and `compiler` are public.
    """

    image: bytes = field(repr=False)
    """A cubin, an AMD code object, or PTX text."""
    target: Target
    """The target that it was compiled for."""
    kernels: Mapping[str, Resources] = field(repr=False)
    """Every kernel in the image, by its symbol."""
    symbols: Mapping[str, Symbol] = field(default_factory=dict, repr=False)
    """What each C++ name that the compiler was asked about stands for."""
    state: tuple[str, ...] = field(default=(), repr=False)
    """The symbols of the `__device__` variables that its kernels use, and so may write."""
    log: str = ""
    """The compiler's warnings."""
    cached: bool = False
    """True if no compiler ran for this call."""
    moved: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Pairs of a path when the image was built and the same file or folder now."""
    compiler: str | None = None
    """The compiler that built it: "nvrtc", "nvcc" or "clang". None for imported code."""
    library: bytes = field(default=b"", repr=False)
    """If it has host functions: a shared library with those, and with `image` inside it."""
    layouts: Mapping[str, tuple[Field, ...]] = field(default_factory=dict, repr=False)
    """Those that a bundle carries, by name."""

    def kernel_names(self) -> dict[str, str]:
        """For each kernel's symbol, the name that `Module.kernel` takes."""
        return kernel_names(self.kernels) | {
            symbol.symbol: name for name, symbol in self.symbols.items() if symbol.symbol in self.kernels
        }

    def source_path(self, recorded: str) -> str:
        """Where a file that the line tables name is now: the project may have moved since it was built."""
        for old, new in self.moved:
            if recorded == old or recorded.startswith(old + "/"):
                return new + recorded[len(old) :]
        return recorded


def compiler_name(identity: str) -> str | None:
    return identity.partition(" ")[0].lower() or None
