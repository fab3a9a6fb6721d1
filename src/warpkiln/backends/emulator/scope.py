"""The ways into the emulator: a `with` block, a profiler and the environment."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

from ... import arch
from ...arch import Target
from ...driver import api
from ...errors import TargetError
from ..host import settings
from ..host.settings import DEFAULT_MAX_STEPS, Settings
from . import counting
from .backend import EmulatedBackend
from .native import CHECKS

# A module keeps what it has loaded, and so its variables, for each backend. They outlive a `with` block.
_backends: dict[Target, EmulatedBackend] = {}


def emulate(
    target: str | Target,
    *,
    seed: int | None = None,
    checks: Mapping[str, bool] | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
) -> contextlib.AbstractContextManager[None]:
    """Inside the `with` block, the PTX that NVIDIA's compiler makes for `target` runs on the CPU, on host arrays.

    A fault in a kernel is a `SimulationError`. `seed` shuffles the order of blocks and warps, the same way each time.
    `checks` turns single checks off or on, as in `{"race": False}`: bounds, alignment, race, uninitialized and barrier
    are on, and same_value and same_barrier are off. `max_steps` is how many branches the threads of one block may take
    between them.
    """
    return settings.using(_backend_for(arch.target(target)), Settings.create(CHECKS, seed, checks, max_steps))


@contextlib.contextmanager
def profiled(target: str | Target, profiler: counting.Profiler, *, everywhere: bool = False) -> Iterator[None]:
    """Emulates with the settings that are in force, and hands each launch to `profiler`.

    With `everywhere` it does so in every thread, and for the rest of the process.
    """
    backend = _backend_for(arch.target(target))
    if everywhere:
        api.set_default(lambda: backend)
        counting.for_all_threads.append(profiler)
    token = counting.current.set(profiler)
    try:
        with api.using(backend):
            yield
    finally:
        counting.current.reset(token)


def from_environment() -> api.Backend | None:
    """The backend that WARPKILN_EMULATE asks for, if it is set."""
    target = settings.target_in("WARPKILN_EMULATE")
    return _backend_for(target) if target else None


def _backend_for(target: Target) -> EmulatedBackend:
    if target.vendor != "nvidia":
        raise TargetError(f"the emulator runs NVIDIA's PTX; for {target} use wk.simulate")
    return _backends.get(target) or _backends.setdefault(target, EmulatedBackend(target))
