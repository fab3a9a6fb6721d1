"""What the launcher asks of a kernel or a host function before it has one loaded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from .. import native
from ..binary.layout import Field, is_struct, unnamed
from ..driver import api
from ..errors import ArgumentError, LaunchError
from . import structs
from .bound import Bound, noted
from .hooks import current_ordinal, device_of_array
from .structs import Leaf

if TYPE_CHECKING:
    from .module import Module


class StreamErrors:
    """Words the errors of the rule in `native/streams.h`."""

    name: str

    def _streams_disagree(self, first: int, first_stream: int, second: int, second_stream: int) -> NoReturn:
        raise ArgumentError(
            f"{self.name}: the frameworks of {self._pair(first, second)} have different current streams, "
            f"{first_stream:#x} and {second_stream:#x}; choose one with `with wk.Stream():` or stream="
        )

    def _currents_disagree(self) -> NoReturn:
        raise ArgumentError(
            f"{self.name}: torch and CuPy have different current streams, and no array tells which to take; "
            "choose one with `with wk.Stream():` or stream="
        )

    def _stream_elsewhere(self, stream_device: int, device: int) -> NoReturn:
        raise ArgumentError(
            f"{self.name}: the launch is on device {device}, but its stream is on device {stream_device}"
        )

    def _outside_capture(self) -> NoReturn:
        raise LaunchError(
            f"{self.name}: this thread is capturing a graph, and the stream= is no part of that, so the launch would "
            "run now and be missing from the graph; leave out stream=, or have that stream wait for the capturing one"
        )

    def _pair(self, first: int, second: int) -> str:
        return f"arguments {first + 1} and {second + 1}"


class Callee(StreamErrors):
    module: Module

    def _load(self, backend: api.Backend, ordinal: int) -> Bound:
        """`ordinal` is -1 if there is no GPU."""
        raise NotImplementedError

    def _flatten(self, backend: api.Backend, arguments: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...], Any]:
        """For `native/records.h`: the twin, its arguments, and the plan if there is one."""
        devices = (device_of_array(array) for argument in arguments for array in structs.arrays_in(argument))
        on_gpu = next((it for it in devices if it >= 0), None) if backend.memory == api.CUDA_MEMORY else None
        bound = self._load(backend, current_ordinal(backend) if on_gpu is None else on_gpu)
        if len(arguments) != len(bound.parameters):
            bound.miscounted(len(arguments))
        # A named tuple may stand for a dim3, and that takes no layout.
        pairs = zip(bound.parameters, arguments, strict=True)
        is_needed = any(is_struct(parameter) and structs.is_record_type(type(value)) for parameter, value in pairs)
        layout = bound.find_layout(if_cheap=False) if is_needed else None
        try:
            flat = structs.take_apart(layout or unnamed(bound.parameters), arguments)
        except structs.BadField as bad:
            raise noted(ArgumentError(f"{bound}: {bad}"), bad.argument, bound.find_layout) from None
        twin = _Twin(self, flat.leaves, layout)
        return twin, flat.values, flat.nodes and (twin, len(flat.leaves), flat.nodes)

    def _label(self, index: int) -> str:
        return f"argument {index + 1}"

    def _argument(self, index: int) -> int:
        return index

    def _bad_call(self, problem: str) -> NoReturn:
        raise ArgumentError(f"{self.name} {problem}")

    def _bad_array(self, index: int, problem: str) -> NoReturn:
        error = ArgumentError(f"{self.name}: {self._label(index)}{problem}")
        raise noted(error, self._argument(index), self._usual_layout) from None

    def _misplaced(self, index: int, memory: int, expected: int) -> NoReturn:
        if expected == api.HOST_MEMORY:
            problem = "must be on the host, since the kernel runs on the CPU, got an array on a GPU"
        elif memory == api.HOST_MEMORY:
            problem = (
                "must be on a GPU, got an array on the host; copy it there with wk.asarray(), "
                "or run the kernel on the CPU, inside `with wk.emulate(target):` or `with wk.simulate(target):`"
            )
        else:
            problem = f"must be in an NVIDIA GPU's memory, got an array of DLPack device type {memory}"
        self._bad_array(index, f" {problem}")

    def _usual_layout(self, *, if_cheap: bool) -> Sequence[Field] | None:
        backend = api.active()
        return self._load(backend, current_ordinal(backend)).find_layout(if_cheap=if_cheap)


class _Twin(Callee, native.Kernel):
    """A kernel or a host function whose arguments are `leaves`."""

    def __init__(self, whole: Callee, leaves: tuple[Leaf, ...], layout: Sequence[Field] | None) -> None:
        self.name, self.module = whole.name, whole.module
        self._whole, self._leaves, self._layout = whole, leaves, layout

    def _load(self, backend: api.Backend, ordinal: int) -> Bound:
        bound = self._whole._load(backend, ordinal)  # noqa: SLF001
        if self._layout and bound.find_layout(if_cheap=False) != self._layout:
            raise LaunchError(f"the structs of {self.name} differ between these GPUs; make a Module for each")
        return bound.flattened(self._leaves)

    def _label(self, index: int) -> str:
        return str(self._leaves[index])

    def _argument(self, index: int) -> int:
        return self._leaves[index].argument

    def _pair(self, first: int, second: int) -> str:
        return f"{self._label(first)} and {self._label(second)}"
