"""The API reference is generated, so it is only as complete as the docstrings and the signatures."""

import ast
import functools
import inspect
import re
from pathlib import Path

import pytest
from test_docs import ROOT

import warpkiln
import warpkiln.jax
import warpkiln.torch

NAMES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (warpkiln, warpkiln.torch, warpkiln.jax)
    for name in module.__all__
}
STUB = ast.parse(Path(warpkiln.__file__).with_name("native").joinpath("_native.pyi").read_text())


def members(cls):
    """The methods and properties that warpkiln defines."""
    for base in reversed(cls.__mro__):
        for name, value in vars(base).items():
            if base.__module__.startswith("warpkiln") and not name.startswith("_"):
                if isinstance(value, property | functools.cached_property):
                    yield name, getattr(value, "fget", None) or value.func
                elif inspect.isroutine(getattr(cls, name)) and not inspect.isdatadescriptor(value):
                    yield name, getattr(cls, name)


PUBLIC = NAMES | {
    f"{path}.{name}": member for path, cls in NAMES.items() if inspect.isclass(cls) for name, member in members(cls)
}


def is_documented(value):
    """A dataclass or a named tuple with no docstring gets its signature for one."""
    return bool(value.__doc__) and not value.__doc__.startswith(f"{value.__name__}(")


def untyped_parameters(function):
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    if inspect.isbuiltin(function) or inspect.ismethoddescriptor(function):
        (stub,) = [it for it in ast.walk(STUB) if isinstance(it, ast.FunctionDef) and it.name == function.__name__]
        typed = {it.arg for it in ast.walk(stub) if isinstance(it, ast.arg) and it.annotation}
        return [it.name for it in parameters if it.name not in typed]
    return [it.name for it in parameters if it.annotation is it.empty]


@pytest.mark.parametrize("path", ["Kernel.launch", "Module.from_file", "Device.count", "Device.name", "Event.close"])
def test_every_kind_of_member_is_found(path):
    assert f"warpkiln.{path}" in PUBLIC


def test_every_public_name_and_member_has_a_docstring():
    assert [path for path, value in PUBLIC.items() if not is_documented(value)] == []


def test_every_public_function_and_method_has_a_typed_signature():
    untyped = {path: untyped_parameters(value) for path, value in PUBLIC.items() if not inspect.isclass(value)}
    assert {path: names for path, names in untyped.items() if names} == {}


def test_the_reference_lists_exactly_the_public_names():
    assert sorted(re.findall(r"^::: (\S+)", (ROOT / "docs/reference.md").read_text(), re.M)) == sorted(NAMES)
