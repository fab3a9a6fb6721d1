"""Each algorithm as a torch operator. This file is imported only once torch.compile meets a call.

All the operators have one schema: the call's tensors, integers and floats in lists, and a recipe in JSON that has the
other arguments and says where those go. Each argument in it is a tree of pairs, each a tag and what it tags.
"""

from __future__ import annotations

import functools
import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ... import dtypes
from ...arrays.description import Description
from ...driver import Device, api
from ...runtime.sequences import Given, Role, Tape
from ...runtime.sequences.replay import warn_of_gradient
from . import closures, types
from .call import Call
from .catalog import ALGORITHMS, Listed
from .operands import Operand, Outline
from .types import OfOut

_SCHEMA = "(str recipe, Tensor[] tensors, SymInt[] integers, Scalar[] reals) -> Tensor[]"
# These stand for an extent and a number that depend on data. No result's shape depends on the guesses.
_UNKNOWN_EXTENT, _UNKNOWN_NUMBER = 1 << 20, 1
_PADDING = (
    torch.complex64
)  # No result has this type. An empty one follows a tuple's only result, to tell it from a bare one.
_MAX_DEPTH = 8
_library = torch.library.Library("warpkiln", "FRAGMENT")
_defined: set[str] = set()

Lists = dict[str, list[Any]]


def traced_call(algorithm: Listed, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Dynamo traces this. It gives None for a call that no operator can stand for, which then breaks the graph."""
    lists: Lists = {"tensor": [], "integer": [], "real": [], "other": []}
    keywords = {name: value for name, value in keywords.items() if name != "workspace"}
    by_position = tuple(_taken_apart(it, algorithm.role_of(at), lists) for at, it in enumerate(arguments))
    tree = by_position, tuple((name, _taken_apart(it, algorithm.role_of(name), lists)) for name, it in keywords.items())
    if lists["other"] or not lists["tensor"] or keywords.get("stream") is not None:
        return None
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in lists["tensor"])
    recipe = _prepare(algorithm.name, tree, needs_gradient)
    tensors = [tensor.detach() for tensor in lists["tensor"]]
    results = getattr(torch.ops.warpkiln, algorithm.name)(recipe, tensors, lists["integer"], lists["real"])
    gives_tuple = len(results) > 1
    if gives_tuple and results[-1].dtype == _PADDING:
        results = results[:-1]
    if (out := keywords.get("out")) is not None:
        pairs = zip(out if isinstance(out, tuple | list) else [out], results, strict=True)
        results = [made if given is None else given.copy_(made) for given, made in pairs]
    return tuple(results) if gives_tuple else results[0]


def _taken_apart(value: Any, role: Role, lists: Lists, depth: int = 0) -> tuple[str, Any]:
    if isinstance(value, bool):
        return "constant", True if value else False  # noqa: SIM210 (only a branch settles a symbolic one)
    if value is None or isinstance(value, str) or (isinstance(value, int) and statically_known_true(value >= 1 << 63)):
        return "constant", value
    if isinstance(value, OfOut):
        return "of_out", value.dtype
    if isinstance(value, tuple | list):
        return "tuple", tuple(_taken_apart(item, role, lists, depth) for item in value)
    if isinstance(value, dict):
        return "dict", tuple((name, _taken_apart(item, role, lists, depth)) for name, item in value.items())
    if isinstance(value, torch.dtype | np.dtype | type):
        return "dtype", value
    if isinstance(value, ModuleType) or _is_numpys(value):
        return "import", value
    if isinstance(value, FunctionType) and depth < _MAX_DEPTH and not _has_keywords(value.__code__):
        paths, (variables, defaults) = closures.paths_in(value.__code__), closures.surroundings(value)
        read = tuple((name, _attributes(it, _after(paths, name), lists, depth + 1)) for name, it in variables.items())
        return "function", (value.__code__, ("dict", read), _taken_apart(defaults, Role.SCALARS, lists, depth + 1))
    tag = "tensor" if isinstance(value, torch.Tensor) and _takes_tensors(role) else "other"
    tag = "integer" if isinstance(value, int) else "real" if isinstance(value, float) else tag
    lists[tag].append(value)
    return tag, len(lists[tag]) - 1


def _attributes(value: Any, paths: tuple[closures.Path, ...], lists: Lists, depth: int) -> tuple[str, Any]:
    """Of an object that a function only takes attributes of, such as `self`, those are enough."""
    if not paths or () in paths or isinstance(value, ModuleType | torch.Tensor | np.dtype | type | int | float | str):
        return _taken_apart(value, Role.SCALARS, lists, depth)
    names = sorted({path[0] for path in paths})
    return "object", (
        "dict",
        tuple((it, _attributes(getattr(value, it), _after(paths, it), lists, depth)) for it in names),
    )


def _after(paths: tuple[closures.Path, ...], name: str) -> tuple[closures.Path, ...]:
    return tuple(path[1:] for path in paths if path[0] == name)


def _takes_tensors(role: Role) -> bool:
    return bool(role & (Role.ARRAYS | Role.DEVICE_SCALARS))


def _has_keywords(code: CodeType) -> bool:
    return code.co_kwonlyargcount > 0


def _is_numpys(value: Any) -> bool:
    return (
        callable(value)
        and not isinstance(value, FunctionType)
        and getattr(np, getattr(value, "__name__", ""), None) is value
    )


def _as_json(value: Any) -> str:
    if isinstance(value, CodeType):
        return closures.name_of(value)
    if isinstance(value, ModuleType):
        return value.__name__
    return (
        f"numpy:{value.__name__}"
        if _is_numpys(value) and not isinstance(value, type)
        else types.item_type(value, "dtype").name
    )


def _call_of(recipe: str, leaf: Callable[[int | str, str, int], Any]) -> tuple[list[Any], dict[str, Any]]:
    """`leaf` takes a parameter, and a list's tag and an index into it."""
    arguments, keywords = _parsed(recipe)
    return (
        [_put_together(tree, functools.partial(leaf, at)) for at, tree in enumerate(arguments)],
        {name: _put_together(tree, functools.partial(leaf, name)) for name, tree in keywords},
    )


def _put_together(tree: Sequence[Any], leaf: Callable[[str, int], Any]) -> Any:
    tag, content = tree
    if tag == "tuple":
        return tuple(_put_together(item, leaf) for item in content)
    if tag == "dict":
        return {name: _put_together(item, leaf) for name, item in content}
    if tag == "function":
        variables, defaults = (
            _put_together(it, lambda kind, index: leaf("captured" if kind == "tensor" else kind, index))
            for it in content[1:]
        )
        return closures.rebuilt(content[0], variables, defaults)
    if tag == "object":
        return SimpleNamespace(**_put_together(content, leaf))
    if tag == "import":
        return _imported(content)
    if tag in ("dtype", "of_out"):
        return _numpy_type(content) if tag == "dtype" else OfOut(content)
    return content if tag == "constant" else leaf(tag, content)


def _prepare(name: str, tree: tuple[Any, ...], needs_gradient: bool) -> str:
    """Defines the operator, and gives the recipe."""
    algorithm = ALGORITHMS[name]
    if needs_gradient:
        warn_of_gradient(name)
    if name not in _defined:
        _defined.add(name)
        _library.define(name + _SCHEMA)
        _library.impl(name, functools.partial(_run, algorithm), "CompositeExplicitAutograd")
        torch.library.register_fake(f"warpkiln::{name}", functools.partial(_fake, algorithm), lib=_library)
    return json.dumps(tree, default=_as_json)


for _constant in _prepare, _takes_tensors, _has_keywords:
    torch.compiler.assume_constant_result(_constant)  # Dynamo runs these, and does not trace them.
_imported = functools.cache(pkgutil.resolve_name)
_numpy_type = functools.cache(lambda name: dtypes.resolve(name).numpy().type)
_parsed = functools.lru_cache(maxsize=1024)(json.loads)


def _run(algorithm: Listed, recipe: str, tensors: list[Any], integers: list[int], reals: list[float]) -> list[Any]:
    lists: Lists = {"tensor": tensors, "captured": tensors, "integer": integers, "real": reals}
    arguments, keywords = _call_of(recipe, lambda _, tag, index: lists[tag][index])
    if (out := keywords.get("out")) is not None:  # The operator writes no argument. The graph copies to them.
        fresh = [it if it is None else it.new_empty(it.shape) for it in (out if isinstance(out, tuple) else [out])]
        keywords["out"] = tuple(fresh) if isinstance(out, tuple) else fresh[0]
    results = algorithm(*arguments, **keywords)
    return _padded(list(results)) if isinstance(results, tuple) else [results]


def _padded(results: list[Any]) -> list[Any]:
    return results if len(results) > 1 else [*results, results[0].new_empty(0, dtype=_PADDING)]


def _fake(algorithm: Listed, recipe: str, tensors: list[Any], integers: list[Any], reals: list[Any]) -> list[Any]:
    """Lays the call out on a tape of our own, so that torch hears of none of the layout's branches."""
    extents = [extent for tensor in tensors for extent in tensor.shape]
    numbers = [_hint(it, _UNKNOWN_NUMBER) for it in integers]
    tape = Tape([*numbers, *(_hint(it, _UNKNOWN_EXTENT) for it in extents)])
    slots = iter(tape.slots[len(integers) :])
    outlines = [Given(_outline(it), 0, shape=tuple(next(slots) for _ in it.shape)) for it in tensors]

    def leaf(parameter: int | str, tag: str, index: int) -> Any:
        if tag == "tensor":
            return outlines[index]
        if tag == "captured":  # The function may ask for its shape, or work out another tensor from it.
            return tensors[index].new_empty(_hinted_shape(tensors[index]))
        if tag == "real":
            return float(_hint(reals[index], _UNKNOWN_NUMBER))
        if algorithm.role_of(parameter) == Role.NUMBERS:  # It may decide a shape.
            return Given(numbers[index], tape.slots[index])
        if algorithm.role_of(parameter) & (Role.NUMBERS | Role.FUNCTIONS):
            return numbers[index]
        return int(integers[index])

    device = next((it.device for it in tensors if it.device.type != "cpu"), tensors[0].device)
    target = (Device(device.index) if device.type == "cuda" else Device.current()).target
    call = algorithm.lay_out(_FakeCall(target), *_call_of(recipe, leaf))
    results = call.results
    shapes = [[tape.evaluate(it, [*integers, *extents]) for it in result.shape] for result in results]
    names = [result.dtype.name for result in results]
    made = [torch.empty(it, dtype=getattr(torch, name), device=device) for it, name in zip(shapes, names, strict=True)]
    return _padded(made) if call.gives_tuple else made


class _FakeCall(Call):
    def device_scalar(self, argument: Any, name: str, advice: str = "") -> Operand | None:
        """A fake tensor has no memory to describe."""
        is_fake = isinstance(argument, torch.Tensor)
        return super().device_scalar(_outline(argument) if is_fake else argument, name, advice)


def _outline(tensor: Any) -> Outline:
    dtype, shape = dtypes.resolve(tensor.dtype), _hinted_shape(tensor)
    return Outline(Description(0, api.active().memory, 0, dtype, shape, None, False, None), tensor.dtype)


def _hinted_shape(tensor: Any) -> tuple[int, ...]:
    return tuple(_hint(it, _UNKNOWN_EXTENT) for it in tensor.shape)


def _hint(number: Any, guess: int) -> Any:
    hint = number if isinstance(number, int | float) else number.node.hint
    return guess if hint is None else hint
