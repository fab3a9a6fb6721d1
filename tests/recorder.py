"""A driver with no GPU behind it. It gives the C launcher functions that record what they are called with."""

import ctypes
import dataclasses
import itertools
import threading
from ctypes import CFUNCTYPE, POINTER, c_int, c_uint, c_void_p

import numpy as np

import warpkiln as wk
from warpkiln.backends.cuda import CudaBackend
from warpkiln.driver import api


class Attribute(ctypes.Structure):
    _fields_ = (("id", c_int), ("pad", c_int), ("value", c_uint * 16))


class Config(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("stream", c_void_p),
        ("attributes", POINTER(Attribute)),
        ("count", c_uint),
    )


@dataclasses.dataclass
class Launched:
    image: int
    symbol: str
    grid: tuple
    block: tuple
    shared: int
    stream: int
    context: int
    arguments: list
    attributes: dict


def context_of(device):
    return 0xC000 + device


class Recorder(api.Backend):
    def __init__(self, target="sm_90a"):
        super().__init__()
        self._target = wk.target(target)
        self.launches, self.calls = [], []
        self.status = 0
        self.capturing = set()
        self._handles = itertools.count(0x10000, 0x100)
        self._local = threading.local()
        self._objects = {}
        self._callbacks = (
            CFUNCTYPE(c_int, c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p)(self._launch),
            CFUNCTYPE(c_int, POINTER(Config), c_void_p, POINTER(c_void_p), c_void_p)(self._launch_ex),
            CFUNCTYPE(c_int, POINTER(c_void_p))(lambda out: out.__setitem__(0, self._contexts[-1]) or 0),
            CFUNCTYPE(c_int, c_void_p)(lambda context: self._contexts.append(context) or 0),
            CFUNCTYPE(c_int, c_void_p)(lambda out: self._contexts.pop() and 0),
            CFUNCTYPE(c_int, c_void_p, POINTER(c_int))(lambda s, out: out.__setitem__(0, s in self.capturing) or 0),
        )

    @property
    def last(self):
        return self.launches[-1]

    @property
    def _contexts(self):
        return self._local.__dict__.setdefault("contexts", [0])

    def _launch(self, function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra, attributes=None):
        image, symbol, sizes, device = self._objects[function]
        if not stream and self._contexts[-1] != context_of(device):
            return 400  # CUDA_ERROR_INVALID_HANDLE, as the GPU tests show of the driver.
        arguments = [ctypes.string_at(parameters[i], size) for i, size in enumerate(sizes)]
        shape = (gx, gy, gz), (bx, by, bz), shared
        self.launches.append(
            Launched(image, symbol, *shape, stream or 0, self._contexts[-1], arguments, attributes or {})
        )
        return self.status

    def _launch_ex(self, config, function, parameters, extra):
        c = config[0]
        attributes = {a.id: tuple(a.value[:3]) for a in c.attributes[: c.count]}
        return self._launch(function, *c.grid, *c.block, c.shared, c.stream, parameters, extra, attributes)

    def _new(self, value=None):
        handle = next(self._handles)
        self._objects[handle] = value
        return handle

    def _note(name):
        return lambda self, *arguments, **keywords: self.calls.append((name, *arguments, *keywords.items()))

    synchronize = _note("synchronize")
    destroy_stream = _note("destroy_stream")
    synchronize_stream = _note("synchronize_stream")
    destroy_event = _note("destroy_event")
    synchronize_event = _note("synchronize_event")
    launch_graph = _note("launch_graph")
    destroy_graph = _note("destroy_graph")
    unload = _note("unload")
    allow = _note("allow")
    total_memory = _note("total_memory")
    uuid = _note("uuid")
    export_event = _note("export_event")
    import_event = _note("import_event")

    def named(self, name):
        return [call[1:] for call in self.calls if call[0] == name]

    failure = CudaBackend.failure

    def native(self, device):
        return context_of(device), *(ctypes.cast(callback, c_void_p).value for callback in self._callbacks)

    def device_count(self):
        return 2

    def current_device(self):
        return max(self._contexts[-1] - context_of(0), 0)

    def push_device(self, device):
        self._contexts.append(context_of(device))

    def pop_device(self):
        self._contexts.pop()

    def name(self, device):
        return "Recorder"

    def attribute(self, device, name):
        self.calls.append(("attribute", device, name))
        return {"CLOCK_RATE": 1_980_000, "MULTIPROCESSOR_COUNT": 132}[name]

    def target(self, device):
        return self._target

    def allocate(self, device, size):
        memory = np.zeros(size + 256, np.uint8)
        address = -(-memory.ctypes.data // 256) * 256
        self._objects[address] = memory
        return address

    def free(self, device, address):
        self.calls.append(("free", address))
        del self._objects[address]

    def copy(self, device, to, source, size):
        ctypes.memmove(to, source, size)

    def create_stream(self, device, priority):
        return self._new(device)

    def stream_device(self, stream):
        return self._objects.get(stream, 0)

    def stream_is_done(self, device, stream):
        return True

    def create_event(self, device, *, timing, blocking, interprocess=False):
        return self._new()

    def record_event(self, device, event, stream):
        self._objects[event] = stream

    def wait_for_event(self, device, stream, event):
        self.calls.append(("wait", stream, self._objects[event]))

    def event_is_done(self, device, event):
        return True

    def seconds_between(self, device, start, end):
        raise NotImplementedError

    def is_capturing(self, device, stream):
        return stream in self.capturing

    def begin_capture(self, device, stream):
        self.capturing.add(stream)

    def end_capture(self, device, stream):
        self.capturing.remove(stream)
        return self._new()

    def load(self, device, binary):
        self.calls.append(("load", device))
        return self._new((binary, {}))

    def entry(self, device, image, symbol):
        binary, _ = self._objects[image]
        parameters = next(found.parameters for found in binary.symbols.values() if found.symbol == symbol)
        used = binary.kernels[symbol]
        handle = self._new((image, symbol, [parameter.passed_bytes for parameter in parameters], device))
        return api.Entry(
            handle, used.max_threads or 1024, used.static_shared_bytes or 0, used.stack_bytes or 0, used.cluster
        )

    def variable(self, device, image, symbol):
        from warpkiln.binary.elf import Elf

        binary, variables = self._objects[image]
        size = next((found.size for found in Elf(binary.image).symbols if found.name == symbol), None)
        if size is None:
            raise wk.DriverError("no such variable", "CUDA_ERROR_NOT_FOUND")
        if symbol not in variables:
            variables[symbol] = self.allocate(device, size)
        return variables[symbol], size
