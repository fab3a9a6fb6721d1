"""A device's identity and size, the libraries' descriptions of errors, and events that processes share."""

import ctypes
import re
import uuid
from pathlib import Path

import processes
import pytest

import warpkiln as wk


@pytest.mark.parametrize("scope", [wk.emulate, wk.simulate])
def test_a_device_on_the_cpu_has_the_machines_memory_and_an_identity_of_its_own(scope):
    kibibytes = int(re.search(r"MemTotal:\s*(\d+)", Path("/proc/meminfo").read_text())[1])
    with scope("sm_80"):
        first = wk.Device(0)
    with scope("sm_90a"):
        second = wk.Device(0)
    assert first.total_memory == 1024 * kibibytes
    assert first.uuid == str(uuid.UUID(first.uuid)) != second.uuid


def test_another_process_knows_a_device_on_the_cpu_and_opens_its_event():
    script = """
        import sys, warpkiln as wk
        event = wk.Event.from_ipc_handle(bytes.fromhex(sys.argv[1]))
        wk.Stream().wait(event)
        print(wk.Device(0).uuid, event.is_done())"""
    with wk.emulate("sm_80"):
        event = wk.Event(interprocess=True).record()
        printed, _ = processes.run(script, arguments=[event.ipc_handle().hex()], WARPKILN_EMULATE="sm_80")
        assert printed.split() == [wk.Device(0).uuid, "True"]


def test_sharing_an_event_wrongly_is_refused():
    with wk.emulate("sm_80"):
        event = wk.Event(interprocess=True)
        with pytest.raises(wk.ArgumentError, match="has not been recorded"):
            event.synchronize()
        handle = event.ipc_handle()
        event.synchronize()  # Another process may have recorded it by now.
        for call, kind, message in [
            (wk.Event().ipc_handle, wk.ArgumentError, r"wk.Event\(interprocess=True\)"),
            (lambda: wk.Event(interprocess=True, timing=True), wk.ArgumentError, "cannot time"),
            (lambda: wk.Event.from_ipc_handle(handle[1:]), wk.ArgumentError, "64 bytes .* got 63 bytes"),
            (lambda: wk.Event.from_ipc_handle(handle.hex()), wk.ArgumentError, "got str"),
            (lambda: wk.Event.from_ipc_handle(64), wk.ArgumentError, "got int"),
            (lambda: wk.Event.from_ipc_handle(handle), wk.DriverError, "its own event"),
            (lambda: wk.Event.from_ipc_handle(bytes(64)), wk.DriverError, "only events of the CPU's devices"),
            (lambda: (event.close(), event.ipc_handle()), wk.DriverError, "has been closed"),
        ]:
            with pytest.raises(kind, match=message):
                call()


@pytest.mark.gpu
def test_a_gpus_memory_and_uuid_are_torchs(torch):
    device, theirs = wk.Device(0), torch.cuda.get_device_properties(0)
    assert (device.total_memory, device.uuid) == (theirs.total_memory, str(theirs.uuid))


@pytest.mark.gpu
def test_an_error_has_the_drivers_description():
    with pytest.raises(wk.DriverError, match=r"^CUDA_ERROR_OUT_OF_MEMORY from cuMemAlloc, at .*:\d+: out of memory"):
        wk.empty(2 * wk.Device(0).total_memory, "uint8")


@pytest.mark.gpu
def test_an_error_has_cublass_description():
    with wk.cublas() as blas:
        describe = blas.library["cublasGetStatusString"]
        describe.restype = ctypes.c_char_p
        with pytest.raises(wk.DriverError) as error:
            wk.check(7, library="cublas")
        assert describe(7) and str(error.value).endswith(": " + describe(7).decode().rstrip("."))


# One kernel both waits and opens, since loading a second could wait for the first. It gives up after 20 seconds.
GATE = """
__global__ void gate(volatile int* is_open, int value, bool waits) {
  if (!waits) *is_open = value;
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now)); while (*is_open != value && now - start < 20000000000ull);
}
"""
OTHER_PROCESS = """
import warpkiln as wk
theirs = wk.Event.from_ipc_handle(bytes.fromhex(input()))
stream, after = wk.Stream(), wk.Event()
print(wk.Device(0).uuid, flush=True)
input()
stream.wait(theirs)
print(theirs.is_done(), after.record(stream=stream).is_done(), flush=True)
after.synchronize()
print(theirs.is_done(), flush=True)
theirs.record(stream=stream).synchronize()
theirs.close()
"""


@pytest.mark.gpu
@pytest.mark.parametrize("maker", ["warpkiln", "torch"])
def test_another_process_waits_for_the_work_before_a_shared_event(maker, request):
    gate, is_open = wk.Module(GATE).kernel("gate"), wk.asarray([0], "int32")
    held, free = wk.Stream(), wk.Stream()
    for stream in held, free:
        gate.configure(grid=1, block=1, stream=stream)(is_open, 0, False)
        stream.synchronize()
    if maker == "torch":
        cuda = request.getfixturevalue("torch").cuda
        event, stream = cuda.Event(interprocess=True), cuda.ExternalStream(held.handle)
    else:
        event, stream = wk.Event(interprocess=True), held
    other = processes.start(OTHER_PROCESS)

    def ask(line):
        print(line, file=other.stdin, flush=True)
        return other.stdout.readline().strip() or processes.finish(other)

    try:
        assert ask(event.ipc_handle().hex()) == wk.Device(0).uuid
        gate.configure(grid=1, block=1, stream=held)(is_open, 1, True)
        event.record(stream=stream)
        assert ask("recorded") == "False False"
        gate.configure(grid=1, block=1, stream=free)(is_open, 1, False)
        assert other.stdout.readline().strip() == "True"
        processes.finish(other)
        event.synchronize()
    finally:
        other.kill()
        wk.Device(0).synchronize()


@pytest.mark.gpu
def test_a_process_is_told_that_it_cannot_open_its_own_event():
    event = wk.Event(interprocess=True).record()
    with pytest.raises(wk.DriverError, match="in another process"):
        wk.Event.from_ipc_handle(event.ipc_handle())
    event.synchronize()
