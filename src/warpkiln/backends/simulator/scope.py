"""The two ways into the simulator: a `with` block, and the environment."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from ... import arch
from ...arch import Target
from ...driver import api
from ..host import settings
from ..host.settings import DEFAULT_MAX_STEPS, Settings
from .backend import SimulatedBackend
from .checks import CHECKS

# A module keeps what it has loaded, and so its variables, for each backend. They outlive a `with` block.
_backends: dict[Target, SimulatedBackend] = {}


def simulate(
    target: str | Target,
    *,
    seed: int | None = None,
    checks: Mapping[str, bool] | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
) -> contextlib.AbstractContextManager[None]:
    """Inside the `with` block, kernels run on the CPU, on host arrays, under the rules of `target`.

    A fault in a kernel is a `SimulationError`. `seed` shuffles the order of blocks and threads, the same way each time.
    `checks` turns single checks off, as in `{"race": False}`; they are bounds, alignment, race, uninitialized, barrier
    and arithmetic. `max_steps` is how many basic blocks the threads of one block may run between them.
    """
    return settings.using(_backend_for(arch.target(target)), Settings.create(CHECKS, seed, checks, max_steps))


def from_environment() -> api.Backend | None:
    """The backend that WARPKILN_SIMULATE asks for, if it is set."""
    target = settings.target_in("WARPKILN_SIMULATE")
    return _backend_for(target) if target else None


def _backend_for(target: Target) -> SimulatedBackend:
    return _backends.get(target) or _backends.setdefault(target, SimulatedBackend(target))
