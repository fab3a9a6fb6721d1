"""How the launches of one `with simulate(...)` or `with emulate(...)` block are run."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import NamedTuple

from ... import arch
from ...arch import Target
from ...driver import api
from ...errors import ArgumentError, TargetError

DEFAULT_MAX_STEPS = 500_000_000


class Settings(NamedTuple):
    seed: int | None = None
    changed: tuple[tuple[str, bool], ...] = ()
    """The checks that the caller has turned on or off."""
    max_steps: int = DEFAULT_MAX_STEPS

    @classmethod
    def create(
        cls, known: Mapping[str, bool], seed: int | None, checks: Mapping[str, bool] | None, max_steps: int
    ) -> Settings:
        checks = {} if checks is None else checks
        if not isinstance(checks, Mapping) or not all(isinstance(value, bool) for value in checks.values()):
            raise ArgumentError(f"checks must map names to True or False, such as {{'race': False}}, got {checks!r}")
        for name in checks:
            if name not in known:
                raise ArgumentError(f"there is no check {name!r}; there are {', '.join(known)}")
        seed = None if seed is None else _integer("seed", seed, 0)
        return cls(seed, tuple(checks.items()), _integer("max_steps", max_steps, 1))

    def bits(self, known: Mapping[str, bool]) -> int:
        """A bit for each check that is on. `known` has an engine's checks in its order, with their defaults."""
        return sum(
            dict(self.changed).get(name, default) << place for place, (name, default) in enumerate(known.items())
        )


_DEFAULT = Settings()
current: ContextVar[Settings] = ContextVar("warpkiln_simulation", default=_DEFAULT)


@contextlib.contextmanager
def using(backend: api.Backend, chosen: Settings) -> Iterator[None]:
    token = current.set(chosen)
    try:
        with api.using(backend):
            yield
    finally:
        current.reset(token)


def target_in(variable: str) -> Target | None:
    """The target that an environment variable names, if it is set."""
    name = os.environ.get(variable, "")
    try:
        return arch.target(name) if name not in ("", "0") else None
    except TargetError as error:
        raise TargetError(f"{variable} must name a target, such as sm_90a: {error}") from None


def _integer(name: str, value: int, minimum: int) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not minimum <= number < 1 << 64:
        raise ArgumentError(f"{name} must be an integer from {minimum} to 2**64 - 1, got {value!r}")
    return number
