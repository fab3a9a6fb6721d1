"""A Griffe extension for the two kinds of public name that the source alone does not describe."""

import functools
import importlib
import inspect

import griffe


class AsCalled(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        """An algorithm's function takes the call that it lays out, which users do not pass, and returns nothing."""
        if any(".calls.signatures." in decorator.callable_path for decorator in func.decorators):
            func.parameters = griffe.Parameters(*list(func.parameters)[1:])
            func.returns = None

    def on_instance(self, *, obj, **_):
        """The extension's types are in its stub, and its docstrings are in the C."""
        module, _, name = obj.path.partition("._native.")
        if name and not obj.docstring and not obj.name.startswith("_"):
            native = importlib.import_module(f"{module}._native")
            if text := inspect.getdoc(
                functools.reduce(lambda it, part: getattr(it, part, None), name.split("."), native)
            ):
                obj.docstring = griffe.Docstring(text, parent=obj)
