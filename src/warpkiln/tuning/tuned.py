"""`wk.autotune`, and the kernel that it returns."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import arch, native
from ..arch import Target
from ..errors import ArgumentError
from ..runtime import ConfiguredKernel
from . import appearance, writes
from .search import Rules
from .space import Space
from .trials import Trials
from .tuner import Tuner


class TunedKernel(native.Dispatcher):
    """What `wk.autotune` returns. Call it with the kernel's arguments."""

    def __init__(self, tuner: Tuner) -> None:
        self.tuner = tuner

    @property
    def trials(self) -> Trials:
        """The candidates of this process's latest search or audit. It is empty while every winner was known already."""
        return self.tuner.trials

    def tune(self, *arguments: Any) -> dict[str, Any]:
        """Returns the best configuration for these arguments, after a search if needed. Their data is unchanged."""
        return self.tuner.tune(arguments)

    def audit(self, *arguments: Any, target: Target | str) -> Trials:
        """Compiles and audits the candidates for `target`, with no GPU. The arguments only go to `make`.

        `wk.build` then bundles those that are ready, for a machine with no compiler to choose from.
        """
        return self.tuner.audit(arguments, arch.target(target))

    def __repr__(self) -> str:
        return repr(self.tuner)

    # The dispatcher calls the rest.

    _appearance = staticmethod(appearance.appearance)

    def _resolve(self, arguments: tuple[Any, ...]) -> tuple[ConfiguredKernel, bool]:
        return self.tuner.resolve(arguments)


def autotune(
    make: Callable[..., ConfiguredKernel | None],
    *,
    space: Mapping[str, Iterable[Any]],
    key: Callable[..., Any] | None = None,
    reference: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    mutates: writes.Mutates = None,
) -> TunedKernel:
    """A kernel that finds its fastest configuration on its first call for each key, and remembers it on disk.

    `make(config, *arguments)` returns a configured kernel, or None to skip `config`. `key(*arguments)` says which
    calls share a winner; without it, those whose arrays have the same shapes. Both may look at scalars and at arrays'
    types, shapes, strides and alignment, but not at their contents.

    `reference(*arguments)` returns what the kernel should write, or writes it. Floats may be off by `tolerance`.
    `mutates` adds what the signature cannot show to be written: arguments' positions, or a function that gives arrays.
    """
    for name, function in (("make", make), ("key", key), ("reference", reference)):
        if not callable(function) and (function is not None or name == "make"):
            raise ArgumentError(f"{name} must be a function, got {function!r}")
    if tolerance is not None and not (reference and isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1):
        raise ArgumentError(f"tolerance goes with a reference, and is from 0 to below 1, got {tolerance!r}")
    if mutates is not None and not callable(mutates):
        mutates = writes.positions(mutates)
    return TunedKernel(Tuner(make, Space(space), key, Rules(reference, tolerance, mutates)))
