"""The instructions of an AMD target."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from . import database


class Instruction(NamedTuple):
    """The facts about one AMD mnemonic, over all its encodings. A fact that is not known is None."""

    name: str
    """The mnemonic."""
    wait_queues: tuple[str, ...] | None = None
    """The counters that tell when it has finished, such as ("vmcnt",); empty if there is nothing to wait for.

    Where loads and stores are counted apart, an atomic lists both: it is a load when it returns a value.
    """
    wait_count: int | None = None
    """How much it adds to each of those counters."""
    latency: int | None = None
    """Cycles in LLVM's scheduling model, which is not a measurement."""
    is_branch: bool | None = None
    """Whether it is a jump, a call or a return."""
    implicit_reads: tuple[str, ...] | None = None
    """The fixed registers that some encoding of it reads, such as "exec", "vcc", "scc" and "m0"."""
    implicit_writes: tuple[str, ...] | None = None
    """The fixed registers that some encoding of it writes."""
    max_offset: int | None = None
    """The largest immediate address offset that it encodes; 0 if it has none."""
    alias_of: str | None = None
    """The instruction that this name assembles to, if it is an older spelling."""


@functools.cache
def of_processor(processor: str) -> dict[str, Instruction]:
    data = database.load("amd-instructions")
    found = {}
    for group in data["groups"]:
        if database.includes(group["targets"], processor):
            facts: dict[str, Any] = {key: tuple(x) if isinstance(x, list) else x for key, x in group["facts"].items()}
            found.update({name: Instruction(name, **facts) for name in " ".join(group["names"]).split()})
    for processors, lines in data["aliases"].items():
        if database.includes(processors, processor):
            for pair in " ".join(lines).split():
                alias, name = pair.split("=")
                found[alias] = found[name]._replace(name=alias, alias_of=name)
    return dict(sorted(found.items()))
