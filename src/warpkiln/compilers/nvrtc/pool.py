"""The processes that run NVRTC, which can crash or abort, and compiles one source at a time.

A process is kept for the next compile, and each thread that compiles at the same time gets its own.
"""

from __future__ import annotations

import _socket  # `socket` and `subprocess` take several milliseconds of a cold start to import.
import contextlib
import marshal
import os
import select
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from ...errors import CompileError

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "worker.py")
_LENGTH_BYTES = 8
_SETTINGS = ("LD_", "NV", "__NV", "CUDA", "TMPDIR")
"""A process that started under other values of the variables with these prefixes is replaced."""
_LIST_HEADERS = "-Xcudafe=-H"
"""With this the front end prints the real path of each header, indented by its depth.

The documented way is the time trace. That has no headers in CUDA 12. In 13 it is misled by a #line, and loses some
in this compile and all later ones once a guarded header includes itself, as CUDA 13.0's <cuda/std/complex> does.
"""


class Job(NamedTuple):
    source: str
    path: str
    options: Sequence[str]
    headers: dict[str, bytes]
    """Texts that stand for these names in an #include."""
    expressions: Sequence[str]
    lists_headers: bool


class Result(NamedTuple):
    succeeded: bool
    log: str
    read: Sequence[str]
    """The headers that it read, if the job asked."""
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
    options = [_LIST_HEADERS, *job.options] if job.lists_headers else job.options
    message = (
        job.source.encode(errors="surrogateescape"),
        os.fsencode(job.path),
        list(map(os.fsencode, options)),
        {os.fsencode(name): text for name, text in job.headers.items()},
        [expression.encode(errors="surrogateescape") for expression in job.expressions],
    )
    with _borrowed(library) as worker:
        (succeeded, log, lowered, ptx, cubin), listed = worker.ask(message, job.headers)
        if not succeeded:
            # After an error, some of NVRTC's state carries over into the next compile.
            worker.stop()
    read = sorted(name for name in listed if os.path.isabs(name) or name in job.headers)
    return Result(succeeded, log.decode(errors="replace"), read, [name.decode() for name in lowered], ptx, cubin)


class _Worker:
    def __init__(self, library: str, settings: dict[str, str]) -> None:
        self.library, self.settings = library, settings
        self.is_open = True
        self._facts: Facts | None = None
        self._heard = bytearray()
        """What it has printed and nobody has taken yet."""
        with contextlib.ExitStack() as always, contextlib.ExitStack() as on_failure:
            self._socket, theirs = _socket.socketpair()
            always.callback(theirs.close)
            on_failure.callback(self._socket.close)
            self._output, printed = os.pipe()
            always.callback(os.close, printed)
            on_failure.callback(os.close, self._output)
            os.set_blocking(self._output, False)
            for end in self._socket, theirs:
                end.setblocking(True)  # The program may have set a default timeout.
            streams = [(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate((theirs.fileno(), printed, printed))]
            command = [_python(), "-I", "-S", _SCRIPT, library]
            # In a group of its own, Ctrl-C does not reach it. The thread that is interrupted stops it.
            self._pid = os.posix_spawn(command[0], command, os.environ, file_actions=streams, setpgroup=0)
            on_failure.pop_all()

    def facts(self) -> Facts:
        if self._facts is None:
            self._facts = Facts(*self._receive(())[0])
        return self._facts

    def ask(self, message: tuple[Any, ...], texts: Collection[str]) -> tuple[Any, set[str]]:
        """The answer, and the headers that were listed meanwhile. `texts` names those that are no files."""
        self.facts()
        data = marshal.dumps(message)
        with contextlib.suppress(ConnectionError):  # Reading the answer tells how it ended.
            self._socket.sendall(len(data).to_bytes(_LENGTH_BYTES) + data, _socket.MSG_NOSIGNAL)
        return self._receive(texts)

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

    def _receive(self, texts: Collection[str]) -> tuple[Any, set[str]]:
        try:
            answer = marshal.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES))))
        except EOFError:
            listed, printed = self._printed(texts)
            messages = [line for line in sorted(listed) if ": " in line]  # The loader's start with a path too.
            raise _ending(self.stop(), printed.decode(errors="replace") + "\n".join(messages)) from None
        listed, printed = self._printed(texts)
        if printed:
            with contextlib.suppress(OSError):
                os.write(2, printed)
        if isinstance(answer, str):
            raise CompileError(answer)
        return answer, listed

    def _read(self, size: int) -> bytearray:
        data, events = bytearray(), select.poll()
        for descriptor in self._socket.fileno(), self._output:
            events.register(descriptor, select.POLLIN)
        while len(data) < size:
            # A list of headers can be longer than the pipe holds.
            if self._socket.fileno() not in dict(events.poll()):
                self._listen()
                continue
            try:
                part = self._socket.recv(min(size - len(data), 1 << 20))
            except ConnectionError:
                part = b""
            if not part:
                raise EOFError
            data += part
        return data

    def _listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while part := os.read(self._output, 1 << 16):
                self._heard += part

    def _printed(self, texts: Collection[str]) -> tuple[set[str], bytes]:
        """The headers that it has listed since the last call, and whatever else it printed."""
        self._listen()
        lines = {line: os.fsdecode(line.lstrip(b" ")) for line in bytes(self._heard).split(b"\n") if line}
        self._heard.clear()
        listed = {name for name in lines.values() if name.startswith(("/", "__nv_")) or name in texts}
        return listed, b"".join(line + b"\n" for line, name in lines.items() if name not in listed)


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
