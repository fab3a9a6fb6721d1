"""Bounds on the value of a C++ expression of integers, where it has only +, -, *, min, max, comparisons and ?:."""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from .slips import Group, Part

Range: TypeAlias = tuple[int, int]

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


def never_within(parts: Sequence[Part], names: Mapping[str, Sequence[Range]], wanted: Range) -> bool:
    """Whether the value is sure to lie outside `wanted`, while each name is in any of its ranges."""
    try:
        tree = ast.parse(_as_python(parts), mode="eval").body
        found = [_range(tree, dict(zip(names, it, strict=True))) for it in itertools.product(*names.values())]
    except (SyntaxError, LookupError):
        return False
    return all(high < wanted[0] or low > wanted[1] for low, high in found)


def _as_python(parts: Sequence[Part]) -> str:
    if "?" in parts and ":" in parts and (mark := parts.index("?")) < (colon := parts.index(":")):
        test, first, second = map(_as_python, (parts[:mark], parts[mark + 1 : colon], parts[colon + 1 :]))
        return f"({first}) if ({test}) else ({second})"
    if any(isinstance(it, Group) and it.bracket != "(" for it in parts):
        raise SyntaxError
    return " ".join(f"({_as_python(it.inside)})" if isinstance(it, Group) else it for it in parts)


def _range(node: ast.expr, names: Mapping[str, Range]) -> Range:
    """Raises a LookupError for anything else."""
    match node:
        case ast.Name(name):
            return names[name]
        case ast.Constant(int(value)):
            return value, value
        case ast.UnaryOp(ast.USub(), operand):
            low, high = _range(operand, names)
            return -high, -low
        case ast.IfExp(test, first, second):
            low, high = _range(test, names)
            taken = [first] * bool(low or high) + [second] * (low <= 0 <= high)
            ends = [end for it in taken for end in _range(it, names)]
            return min(ends), max(ends)
        case ast.BinOp(left, op, right):
            function = _OPERATORS[type(op)]
        case ast.Compare(left, [order], [right]):
            function = _ORDERS[type(order)]
        case ast.Call(ast.Name(name), [left, right]):
            function = {"min": min, "max": max}[name]
        case _:
            raise LookupError
    ends = [int(function(a, b)) for a in _range(left, names) for b in _range(right, names)]
    return min(ends), max(ends)
