"""Makes a sequence of a call that has been laid out."""

from __future__ import annotations

from collections import abc
from typing import Any

from ...errors import ArgumentError
from ...runtime.sequences import Draft, Given, Part, Record, Sequence, Tape, most
from .call import Call
from .operands import Operand, Scratch

_WORKSPACE_ALIGNMENT = 16


def checked_workspace(call: Call, workspace: Any) -> Operand | None:
    if workspace is None:
        return None
    it = call.writable(workspace, "workspace")
    assert it.address is not None
    if it.strides is not None:
        raise ArgumentError(f"workspace must be contiguous, got the shape {it.shape} with the strides {it.strides}")
    if it.nbytes < call.workspace_bytes:
        raise ArgumentError(f"workspace has {it.nbytes} bytes, and this call needs {call.workspace_bytes}")
    if it.address % _WORKSPACE_ALIGNMENT:
        raise ArgumentError(f"workspace must be aligned to {_WORKSPACE_ALIGNMENT} bytes, got {int(it.address):#x}")
    return it


def sequence_of(call: Call, workspace: Operand | None, tape: Tape, arrays: abc.Sequence[Given]) -> Sequence:
    given = [it for it in (*call.inputs, *call.scalars, *call.results, workspace) if it and it.address is not None]
    if not all(it.given for it in given):
        raise ArgumentError(f"a call takes at most {len(arrays)} arrays, with those that its functions use")
    like = call.inputs[0].given
    assert call.device and like
    draft = Draft(tape, call.device, [it.slot for it in arrays], like.number, like.value)
    numbers = {it: it.given.number for it in given if it.given}
    numbers |= {it: draft.add_result(it.dtype, it.shape) for it in call.results if it.address is None}
    memory, ends = numbers[workspace] if workspace else draft.scratch, []

    def argument(value: Any) -> Any:
        if isinstance(value, Record):
            return value._replace(traced={name: argument(it) for name, it in value.traced.items()})
        whole, offset = value.within if isinstance(value, Operand) and value.within else (value, 0)
        if isinstance(whole, Scratch):
            ends.append(whole.offset + whole.size)
            return Part(memory, whole.offset + offset, whole.size - offset)
        return Part(numbers[whole], offset) if isinstance(whole, Operand) else value

    for step in call.steps:
        draft.add_launch(step.kernel, list(map(argument, step.arguments)), **step.shape)
    results = [numbers[result] for result in call.results]
    return draft.finish(results, [*results, memory], most(*ends) if ends and not workspace else None, call.gives_tuple)
