"""The processes that run NVRTC, which can crash or abort, and compiles one source at a time.

A process is kept for the next compile, and each thread that compiles at the same time gets its own.
"""

from __future__ import annotations

import _socket  # `socket` and `subprocess` take several milliseconds of a cold start to import.
import contextlib
import json
import marshal
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...errors import CompileError

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "worker.py")
_LENGTH_BYTES = 8
_SETTINGS = ("LD_", "NV", "__NV", "CUDA", "TMPDIR")
"""A process that started under other values of the variables with these prefixes is replaced."""
_LIST_HEADERS = "-Xcudafe=-H"
"""CUDA 12's trace has no headers. With this its front end prints the real path of each, indented by its depth."""


class Job(NamedTuple):
    source: str
    path: str
    options: Sequence[str]
    headers: dict[str, bytes]
    """Texts that stand for these names in an #include."""
    expressions: Sequence[str]
    traced: bool


class Result(NamedTuple):
    succeeded: bool
    log: str
    read: Sequence[str]
    """The headers that it read, if the job was traced."""
    lowered: Sequence[str]
    ptx: bytes
    cubin: bytes


class Facts(NamedTuple):
    version: tuple[int, int]
    architectures: list[int]


class Crash(CompileError):
    """NVRTC's process ended by a fault of its own."""


def prepare(library: str) -> None:
    """Starts a process unless one is waiting, so that it loads NVRTC while the caller does other work."""
    _pool.give_back(_pool.take(library))


def facts(library: str) -> Facts:
    with _borrowed(library) as worker:
        return worker.facts()


def run(library: str, job: Job) -> Result:
    import tempfile

    if not job.traced:
        return _compile(library, job)
    if facts(library).version < (13, 0):
        return _compile(library, job._replace(options=[_LIST_HEADERS, *job.options]))
    try:
        # NVRTC appends to the trace, so each compile gets a new one.
        with tempfile.TemporaryDirectory(prefix="warpkiln-") as folder:
            trace = os.path.join(os.path.abspath(folder), "trace")
            try:
                result = _compile(library, job._replace(options=[f"--fdevice-time-trace={trace}", *job.options]))
                return result._replace(read=_headers_in(trace + ".json")) if result.succeeded else result
            except Crash:
                # NVRTC aborts when it cannot write the trace. Writing to it here tells the reason.
                with open(trace + ".json", "ab") as file:
                    file.write(bytes(1 << 16))
                raise
    except OSError as error:
        place = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
        raise CompileError(
            f"NVRTC cannot write to the temporary folder {place}: {error.strerror}; "
            "if it is full, free some space there, or set TMPDIR"
        ) from None


def _compile(library: str, job: Job) -> Result:
    message = (
        _LIST_HEADERS in job.options,
        job.source.encode(errors="surrogateescape"),
        os.fsencode(job.path),
        list(map(os.fsencode, job.options)),
        {os.fsencode(name): text for name, text in job.headers.items()},
        [expression.encode(errors="surrogateescape") for expression in job.expressions],
    )
    with _borrowed(library) as worker:
        succeeded, log, lowered, ptx, cubin, listing = worker.ask(message)
        if not succeeded:
            # After an error NVRTC leaves headers out of later traces, and goes on tracing when it is not asked to.
            worker.stop()
    lines = {os.fsdecode(line.lstrip(b" ")) for line in listing.split(b"\n")}
    read = sorted(line for line in lines if os.path.isabs(line) or line in job.headers)
    return Result(succeeded, log.decode(errors="replace"), read, [name.decode() for name in lowered], ptx, cubin)


def _headers_in(trace: str) -> list[str]:
    with open(trace, "rb") as file:
        try:
            events = json.loads(os.fsdecode(file.read()))["traceEvents"]
        except ValueError:
            raise Crash("NVRTC left an incomplete list of the headers that it read") from None
    return sorted({event["args"]["detail"] for event in events if event.get("name") == "Processing Header File"})


class _Worker:
    def __init__(self, library: str, settings: dict[str, str]) -> None:
        self.library, self.settings = library, settings
        self.is_open = True
        self._facts: Facts | None = None
        with contextlib.ExitStack() as always, contextlib.ExitStack() as on_failure:
            self._socket, theirs = _socket.socketpair()
            always.callback(theirs.close)
            on_failure.callback(self._socket.close)
            self._output, printed = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            always.callback(os.close, printed)
            on_failure.callback(os.close, self._output)
            for end in self._socket, theirs:
                end.setblocking(True)  # The program may have set a default timeout.
            streams = [(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate((theirs.fileno(), printed, printed))]
            command = [_python(), "-I", "-S", _SCRIPT, library]
            # In a group of its own, Ctrl-C does not reach it. The thread that is interrupted stops it.
            self._pid = os.posix_spawn(command[0], command, os.environ, file_actions=streams, setpgroup=0)
            on_failure.pop_all()

    def facts(self) -> Facts:
        if self._facts is None:
            self._facts = Facts(*self._receive())
        return self._facts

    def ask(self, message: tuple[Any, ...]) -> Any:
        self.facts()
        data = marshal.dumps(message)
        with contextlib.suppress(ConnectionError):  # Reading the answer tells how it ended.
            self._socket.sendall(len(data).to_bytes(_LENGTH_BYTES) + data, _socket.MSG_NOSIGNAL)
        return self._receive()

    def has_ended(self) -> bool:
        try:
            return not self._socket.recv(1, _socket.MSG_PEEK | _socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def stop(self) -> int | None:
        """Its exit code, unless another part of the program has collected that. It exits when the socket shuts."""
        if not self.is_open:
            return None
        with contextlib.suppress(OSError):
            self._socket.shutdown(_socket.SHUT_RDWR)
        self.disown()
        try:
            return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        except ChildProcessError:
            return None

    def disown(self) -> None:
        if self.is_open:
            self.is_open = False
            with contextlib.suppress(OSError):
                self._socket.close()
            with contextlib.suppress(OSError):
                os.close(self._output)

    def _receive(self) -> Any:
        answer = marshal.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES))))
        if printed := self._printed():
            with contextlib.suppress(OSError):
                os.write(2, printed)
        if isinstance(answer, str):
            raise CompileError(answer)
        return answer

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            try:
                part = self._socket.recv(min(size - len(data), 1 << 20))
            except ConnectionError:
                part = b""
            if not part:
                printed = self._printed().decode(errors="replace")
                raise _ending(self.stop(), printed)
            data += part
        return data

    def _printed(self) -> bytes:
        try:
            return os.read(self._output, 1 << 16)
        except BlockingIOError:
            return b""


def _python() -> str:
    """In a program that embeds Python, `sys.executable` is that program or nothing."""
    installed = os.path.join(sys.base_exec_prefix, "bin", "python{}.{}".format(*sys.version_info))
    is_python = os.path.basename(sys.executable or "").startswith("python")
    return installed if not is_python and os.path.exists(installed) else sys.executable or installed


def _ending(code: int | None, printed: str) -> CompileError:
    import signal

    if code is None or code >= 0:
        return Crash(f"NVRTC's process ended{f' with status {code}' if code else ''}\n{printed}".strip())
    how = f"signal {-code} ({signal.strsignal(-code)})"
    if -code in (signal.SIGKILL, signal.SIGTERM):
        hint = ", as happens when memory runs out" if -code == signal.SIGKILL else ""
        return CompileError(f"NVRTC's process was ended by {how}{hint}")
    return Crash(f"NVRTC crashed with {how}\n{printed}".strip())


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.turns = threading.Semaphore(len(os.sched_getaffinity(0)))
        self.workers: list[_Worker] = []
        self._idle: list[_Worker] = []

    def take(self, library: str) -> _Worker:
        settings = {name: os.environ.get(name, "") for name in list(os.environ) if name.startswith(_SETTINGS)}
        with self.lock:
            while self._idle:
                worker = self._idle.pop()
                if (worker.library, worker.settings) == (library, settings) and not worker.has_ended():
                    return worker
                worker.stop()
            try:
                worker = _Worker(library, settings)
            except OSError as error:
                raise CompileError(f"cannot start a process for NVRTC: {error}") from None
            self.workers = [*(each for each in self.workers if each.is_open), worker]
            return worker

    def give_back(self, worker: _Worker) -> None:
        with self.lock:
            if worker.is_open:
                self._idle.append(worker)


@contextlib.contextmanager
def _borrowed(library: str) -> Iterator[_Worker]:
    pool = _pool
    with pool.turns:
        worker = pool.take(library)
        try:
            yield worker
        except BaseException:
            worker.stop()  # Its answer may still be on the way, and must not go to the next job.
            raise
        pool.give_back(worker)


def _start_afresh() -> None:
    """A fork must neither talk to its parent's processes nor keep them alive."""
    global _pool
    for worker in _pool.workers:
        worker.disown()
    _pool = _Pool()


_pool = _Pool()
# The lock keeps a fork from copying the descriptors of a process that is not in the list yet.
os.register_at_fork(
    before=lambda: _pool.lock.acquire(), after_in_parent=lambda: _pool.lock.release(), after_in_child=_start_afresh
)
