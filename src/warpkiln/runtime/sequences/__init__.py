"""Lists of launches whose arrays, sizes and scalars are slots, which C fills and runs.

Python lays a call out once, with stand-ins for those numbers that note what is done to them on a tape. Each branch that
it takes leaves a guard there. Later calls run the tape in C, and Python runs again only if a guard fails.
"""

from .replay import Given, Recorded, Replay, Role, Step, plain, steps_of
from .sequence import Draft, Part, Record, Sequence
from .tape import Op, Tape, cdiv, converted, is_traced, least, lies_within, log2_up, most, reciprocal

__all__ = [
    "Draft",
    "Given",
    "Op",
    "Part",
    "Record",
    "Recorded",
    "Replay",
    "Role",
    "Sequence",
    "Step",
    "Tape",
    "cdiv",
    "converted",
    "is_traced",
    "least",
    "lies_within",
    "log2_up",
    "most",
    "plain",
    "reciprocal",
    "steps_of",
]
