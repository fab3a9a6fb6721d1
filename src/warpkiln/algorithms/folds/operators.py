"""The operators of reductions and scans, as collectives/folds.cuh takes them."""

from __future__ import annotations

import difflib
from typing import Any, NamedTuple

import numpy as np

from ...errors import ArgumentError
from ...runtime.sequences import Record, Recorded
from ..calls import types
from ..calls.call import Call
from ..calls.expressions import Expression
from ..calls.operations import Operation, Operations, is_operation, require_fit
from ..calls.params import Params
from ..calls.scalars import scalar
from ..calls.types import Type
from ..calls.unit import Scalar, Unit

_NAMED = {
    "sum": "a + b",
    "prod": "a * b",
    "min": "b < a || wk::is_nan(b) ? b : a",
    "max": "a < b || wk::is_nan(b) ? b : a",
    "any": "a | b",
    "all": "a & b",
    "or": "a | b",
    "and": "a & b",
    "xor": "a ^ b",
}
_OF_UFUNCS = {
    np.add: "sum",
    np.multiply: "prod",
    np.minimum: "min",
    np.maximum: "max",
    np.logical_or: "any",
    np.logical_and: "all",
    np.bitwise_or: "or",
    np.bitwise_and: "and",
    np.bitwise_xor: "xor",
}
_OTHER_ASSOCIATIVE = np.fmin, np.fmax, np.logical_xor, np.logaddexp, np.logaddexp2, np.hypot, np.gcd, np.lcm
_ON_BOOLS = {"sum": "any", "prod": "all", "max": "any", "min": "all"}


class Fold(NamedTuple):
    """Declared in a unit under the name `Fold`."""

    value: Record
    result: Type
    state_bytes: int
    has_seed: bool
    commutes: bool
    finds_index: bool = False


def declare(
    call: Call,
    unit: Unit,
    item: Type,
    op: Operation,
    init: Any,
    transform: Operation | None,
    params: Params,
    dtype: Any,
    out: Any,
) -> Fold:
    """The fold for these arguments of `reduce` or `scan`."""
    name, (wanted, is_asked) = _name_of(op), call.wanted_type(dtype, out)
    given = [it for it in (None if name else op, transform) if it is not None]
    operations = Operations(call, unit, params, [item], ["a", "b"], given)
    term, mapping = item, None
    if transform is not None:
        mapping = operations.read(transform, "transform", {"a": item})
        term = mapping.result_type(wanted if wanted is not None and wanted.names else None)
        mapping.require_fit()
    if name and (term.names or (wanted is not None and wanted.names)):
        raise ArgumentError(f"op={name!r} needs numbers; for structs give a function of two items")
    natural = _result_type(name, term) if name else term
    if not name and not isinstance(op, str) and not term.names:
        natural = Operations(call, Unit(""), None, [], [], []).read(op, "op", {"a": term, "b": term}).result_type()
    result = natural if wanted is None else wanted
    if not is_asked:
        require_fit(natural, result)
    # A narrower `out` only stores the result. Integers that wrap round come to the same either way.
    wraps = name in ("sum", "prod", "and", "or", "xor") and types.rank(result) == 1
    is_stored = not (is_asked or wraps or result.names or call.is_for_old_bundle)
    value = types.wide(natural if is_stored and not np.can_cast(types.wide(natural), types.wide(result)) else result)
    if is_stored and types.rank(natural) < types.rank(result) and name in ("sum", "prod"):
        value = types.wide(types.promote(term, result))

    if name:
        name = _ON_BOOLS.get(name, name) if result == types.BOOL else name
        if name in ("any", "all"):
            value = types.BOOL
        elif name in ("and", "or", "xor") and types.kind(value) == "f":
            raise ArgumentError(f"op={name!r} needs integers or bools, got {result}")
        identity = _identity(name, value)
        start = Scalar(identity) if init is None else scalar(call, init, value, "init")
        # Sums and products wrap round as NumPy's do, which C++ allows only for unsigned int and wider.
        state = np.dtype(f"u{max(value.itemsize, 4)}") if name in ("sum", "prod") and types.rank(value) == 1 else value
        operations.fields["wk_identity"] = Scalar(identity.astype(state))
        operations.fields["wk_init"] = start._replace(value=start.value.astype(state))
        operator = [unit.method("wk_op", unit.type(state), {"a": state, "b": state}, _NAMED[name])]
        state_bytes = state.itemsize
    else:
        state, pair = value, {"a": value, "b": value}
        operations.fields["wk_init"] = (
            Scalar(np.zeros((), value)) if init is None else scalar(call, init, value, "init")
        )
        operations.fields["wk_has_init"] = Scalar(np.array(init is not None))
        combining = operations.read(op, "op", pair)
        operator = (
            [combining.member("wk_op", state, pair)]
            if isinstance(combining, Expression)
            else combining.members("wk_op", state)
        )
        state_bytes = np.dtype([("value", state), ("present", np.int32)], align=True).itemsize

    finish = unit.convert(unit.convert("a", state, value), value, result)
    members = [
        unit.alias(item if name else state),
        f"  using wk_In = {call.stored(unit, item)}; using wk_Out = {unit.type(result)}; "
        f"using wk_Value = {unit.type(state)};",
        *(mapping.members("wk_term", value) if mapping else _unchanged(unit, item, value)),
        unit.method("wk_map", "wk_Value", {"a": item}, unit.convert("wk_term(a)", value, state)),
        *operator,
        unit.method("wk_finish", "wk_Out", {"a": state}, finish),
    ]
    record = operations.record("User", members)
    unit.add(f"using Fold = wk::{'NamedFold' if name else 'ExpressionFold'}<User>;")
    return Fold(record, result, state_bytes, bool(name) or init is not None, bool(name))


def declare_index(call: Call, unit: Unit, item: Type, op: str, index: Type) -> Fold:
    """The fold that finds the first "min" or "max". As in NumPy, a NaN beats everything."""
    value = types.wide(item)
    beats = f"{'a < b' if op == 'min' else 'b < a'} || (wk::is_nan(a) && !wk::is_nan(b))"
    members = [
        f"  using wk_In = {call.stored(unit, item)}; using wk_Value = {unit.type(value)};",
        unit.method("wk_map", "wk_Value", {"a": item}, unit.convert("a", item, value)),
        unit.method("wk_beats", "bool", {"a": value, "b": value}, beats),
    ]
    record = unit.record("User", {"wk_identity": Scalar(_identity(op, value))}, members)
    unit.add(f"using Fold = wk::IndexFold<User{'' if index == types.INT64 else ', int'}>;")
    return Fold(record, index, 16, True, True, finds_index=True)


def _unchanged(unit: Unit, item: Type, to: Type) -> list[str]:
    """The members for no transform, in the words by which released bundles know them."""
    wide = types.wide(item)
    widened = f"wk_term_expression({unit.convert('a', item, wide)})"
    return [
        unit.method("wk_term_expression", unit.type(wide), {"a": wide}, "a"),
        unit.method("wk_term", unit.type(to), {"a": item}, unit.convert(widened, wide, to)),
    ]


def _name_of(op: Any) -> str:
    """Empty for an expression or a function of the caller's own."""
    if isinstance(function := op.function if isinstance(op, Recorded) else op, np.ufunc):
        if function not in (*_OF_UFUNCS, *_OTHER_ASSOCIATIVE):
            raise ArgumentError(
                f"op must be associative, since items are combined in groups, and np.{function.__name__} is not"
            )
        return _OF_UFUNCS.get(function, "")
    if not is_operation(op) or (isinstance(op, str) and op.isidentifier() and op not in (*_NAMED, "a", "b")):
        close = difflib.get_close_matches(str(op), _NAMED, n=1)
        raise ArgumentError(
            f"op must be one of {', '.join(_NAMED)}, a function of two items or a C++ expression in a and b, got {op!r}"
            + (f"; did you mean {close[0]!r}?" if close else "")
        )
    return op if isinstance(op, str) and op in _NAMED else ""


def _result_type(op: str, term: Type) -> Type:
    if op in ("any", "all"):
        return types.BOOL
    if op in ("sum", "prod") and types.kind(term) != "f":
        return np.dtype(np.uint64 if term.kind == "u" else np.int64)
    return term


def _identity(op: str, dtype: Type) -> np.ndarray[Any, Any]:
    if op not in ("min", "max"):
        return np.array({"prod": 1, "all": 1, "and": -1}.get(op, 0)).astype(dtype)
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min, dtype)
    return np.array(op == "min" if dtype == types.BOOL else np.inf if op == "min" else -np.inf, dtype)
