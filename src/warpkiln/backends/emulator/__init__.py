"""Runs NVIDIA's PTX on the CPU, and reports its faults. `core/` has the interpreter, in C++."""

from .scope import emulate, from_environment, profiled

__all__ = ["emulate", "from_environment", "profiled"]
