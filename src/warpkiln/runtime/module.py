"""A source with its settings, from which kernels and variables are taken by name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ..builds import Origin
from ..compilers import Source
from ..compilers.request import HOST, StrPath, WarpSize
from .budget import NO_BUDGET, Budget
from .function import Function
from .kernel import Kernel
from .program import Program
from .spelling import full_name, macros
from .variable import Variable


class Module:
    """CUDA or HIP C++ source, which may have host code, or PTX. Nothing is compiled until a kernel is used.

    `defines` maps macro names to numbers, text, dtypes, or None for a bare macro. `options` are passed to the compiler,
    and `libraries`, such as "cublas", are linked with the host functions.

    For NVIDIA, `compiler` forces "nvrtc" or "nvcc". By default NVRTC builds what it can, and nvcc the rest. For AMD,
    `warp_size` says whether a 32-bit lane mask means 32 lanes or the whole "wave". By default that is inferred.

    Building or launching a kernel that exceeds `max_spills` or `max_stack_bytes` is an error.
    """

    def __init__(
        self,
        source: str,
        *,
        include_dirs: Iterable[StrPath] = (),
        defines: Mapping[str, Any] | None = None,
        options: Iterable[str] = (),
        compiler: Literal["nvrtc", "nvcc"] | None = None,
        warp_size: WarpSize = None,
        libraries: Iterable[StrPath] = (),
        max_spills: int | None = None,
        max_stack_bytes: int | None = None,
    ) -> None:
        unit = Source.create(
            source,
            include_dirs=include_dirs,
            defines=macros(defines),
            options=options,
            compiler=compiler,
            warp_size=warp_size,
            libraries=libraries,
        )
        self.program = Program(Origin(unit), Budget.create(max_spills, max_stack_bytes))

    @classmethod
    def from_file(
        cls,
        path: StrPath,
        *,
        include_dirs: Iterable[StrPath] = (),
        defines: Mapping[str, Any] | None = None,
        options: Iterable[str] = (),
        compiler: Literal["nvrtc", "nvcc"] | None = None,
        warp_size: WarpSize = None,
        libraries: Iterable[StrPath] = (),
        max_spills: int | None = None,
        max_stack_bytes: int | None = None,
    ) -> Module:
        """Reads the file now: a source, a cubin, a fatbin or PTX. Its folder is searched before `include_dirs`."""
        unit = Source.read(
            path,
            include_dirs=include_dirs,
            defines=macros(defines),
            options=options,
            compiler=compiler,
            warp_size=warp_size,
            libraries=libraries,
        )
        return module_of(Origin(unit), Budget.create(max_spills, max_stack_bytes), cls)

    def kernel(self, name: str, /, *template_arguments: Any) -> Kernel:
        """The kernel with this C++ name. Template arguments are dtypes or their names, integers, bools or C++ text.

        Kernels that are named before the first of them is used are compiled together.
        """
        name, kernels = full_name(name, template_arguments), self.program.kernels
        self.program.origin.batch.add(name)
        return kernels.get(name) or kernels.setdefault(name, Kernel(self, name))

    def function(self, name: str, /, *template_arguments: Any) -> Function:
        """The host function with this C++ name, such as a launcher. nvcc builds it when it is first called.

        Functions that are named before the first of them is called are compiled together.
        """
        name, functions = full_name(name, template_arguments), self.program.functions
        self.program.origin.batch.add(HOST + name, certainly=True)
        return functions.get(name) or functions.setdefault(name, Function(self, name))

    @property
    def kernels(self) -> list[str]:
        """The names of the kernels that exist without instantiating a template. Reading this compiles the source."""
        return self.program.kernel_names()

    def variable(self, name: str, /) -> Variable:
        """The `__constant__`, `__device__` or `__managed__` variable with this C++ name."""
        name = full_name(name, ())
        self.program.origin.batch.add(name, certainly=True)
        return self.program.variables.setdefault(name, Variable(self, name))

    def close(self) -> None:
        """Waits for the devices and unloads the code, apart from what a graph has recorded.

        A module is never unloaded otherwise, since that stalls the device. Using it again loads it afresh.
        """
        self.program.unload()

    def __repr__(self) -> str:
        return f"<Module {self.program.origin.source.name}>"


def module_of(origin: Origin, budget: Budget = NO_BUDGET, kind: type[Module] = Module) -> Module:
    module = kind.__new__(kind)
    module.program = Program(origin, budget)
    return module
