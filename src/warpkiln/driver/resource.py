"""The life of a handle: closed by its owner, or else when nothing refers to it."""

from __future__ import annotations

import functools
import logging
import os
import weakref
from collections.abc import Callable
from contextvars import ContextVar

from ..errors import DriverError

log = logging.getLogger("warpkiln")


postponed: ContextVar[list[Callable[[], None]] | None] = ContextVar("warpkiln_postponed", default=None)
"""During a capture: the finalizers that wait for its end, since some releases wait for the GPU and would spoil it."""


class Resource:
    """Owns a handle. `release` must not refer to the resource, or it would never be collected."""

    def __init__(self, handle: int, release: Callable[[], None] | None) -> None:
        self._handle: int | None = handle
        self._finalizer = weakref.finalize(self, _finalize, release, type(self).__name__, os.getpid())
        # At exit the driver frees everything itself, and may have shut down already.
        self._finalizer.atexit = False

    @property
    def handle(self) -> int:
        """The handle as an integer, for other libraries."""
        if self._handle is None:
            raise DriverError(f"this {type(self).__name__} has been closed")
        return self._handle

    def close(self) -> None:
        """Releases the handle now. Closing it again does nothing."""
        self._handle = None
        if (pending := self._finalizer.detach()) and (release := pending[2][0]):
            release()


def _finalize(release: Callable[[], None] | None, what: str, owner: int) -> None:
    if (waiting := postponed.get()) is not None:
        waiting.append(functools.partial(_finalize, release, what, owner))
        return
    # A forked child has a copy of the object, but not the handle.
    if release and os.getpid() == owner:
        try:
            release()
        except Exception as error:
            log.warning("could not release a %s: %s", what, error)
