"""The script of the process that runs NVRTC. Every cold start waits for it, so it imports as little as it can.

Calls go through ctypes so that the library that compiles is the very file whose fingerprint is in the cache key.
Descriptor 0 is a socket. Each message on it is a length and a marshalled value, and a `str` is the text of an error.
"""

import _thread
import ctypes
import marshal
import os
import select
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

_LENGTH_BYTES = 8


class _Library:
    """Raises OSError if NVRTC cannot be loaded or refuses a call."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self._library.nvrtcGetErrorString.restype = c_char_p
        major, minor = c_int(), c_int()
        self._call("nvrtcVersion", byref(major), byref(minor))
        self.version = major.value, minor.value
        # NVRTC opens this by its bare name, and some builds do not look in their own folder.
        builtins = os.path.join(os.path.dirname(path), f"libnvrtc-builtins.so.{major.value}.{minor.value}")
        if os.path.exists(builtins):
            ctypes.CDLL(builtins)

    def architectures(self) -> list[int]:
        count = c_int()
        self._call("nvrtcGetNumSupportedArchs", byref(count))
        numbers = (c_int * count.value)()
        self._call("nvrtcGetSupportedArchs", numbers)
        return list(numbers)

    def compile(
        self, source: bytes, path: bytes, options: list[bytes], headers: dict[bytes, bytes], expressions: list[bytes]
    ) -> tuple[bool, bytes, list[bytes], bytes, bytes]:
        """Whether it succeeded, the log, the lowered names, the PTX and the cubin."""
        program = c_void_p()
        texts, names = _array(list(headers.values())), _array(list(headers))
        self._call("nvrtcCreateProgram", byref(program), source, path, len(headers), texts, names)
        try:
            for expression in expressions:
                self._call("nvrtcAddNameExpression", program, expression)
            status = self._library.nvrtcCompileProgram(program, len(options), _array(options))
            log = self._fetch(program, "ProgramLog").rstrip(b"\0")
            if status:
                return False, log or self._library.nvrtcGetErrorString(status), [], b"", b""
            lowered = [self._lowered(program, expression) for expression in expressions]
            return True, log, lowered, self._fetch(program, "PTX").rstrip(b"\0"), self._fetch(program, "CUBIN")
        finally:
            self._library.nvrtcDestroyProgram(byref(program))

    def _fetch(self, program: c_void_p, what: str) -> bytes:
        size = c_size_t()
        self._call(f"nvrtcGet{what}Size", program, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if size.value:
            self._call(f"nvrtcGet{what}", program, buffer)
        return buffer.raw

    def _lowered(self, program: c_void_p, expression: bytes) -> bytes:
        name = c_char_p()
        self._call("nvrtcGetLoweredName", program, expression, byref(name))
        return name.value or b""

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise OSError(f"{function} failed with {self._library.nvrtcGetErrorString(status).decode()}")


def _array(values: list[bytes]) -> ctypes.Array[c_char_p]:
    return (c_char_p * len(values))(*values)


def _exit_with_parent() -> None:
    """A compile can take minutes, and the main thread does not read the socket meanwhile."""
    hang_up = select.poll()
    hang_up.register(0, select.POLLRDHUP)
    hang_up.poll()
    os._exit(0)


def _serve(path: str) -> None:
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    os.chdir("/")  # NVRTC looks for a pre-included header in the current folder, which the cache does not follow.
    _thread.start_new_thread(_exit_with_parent, ())
    with open(0, "rb") as jobs, open(0, "wb", closefd=False) as answers:

        def answer(data: bytes) -> None:
            answers.write(len(data).to_bytes(_LENGTH_BYTES) + data)
            answers.flush()

        try:
            library = _Library(path)
            answer(marshal.dumps((library.version, library.architectures())))
        except (OSError, AttributeError) as error:
            package = "nvidia-cuda-nvrtc-cu12" if path.endswith(".12") else "nvidia-cuda-nvrtc"
            answer(marshal.dumps(f"cannot load NVRTC: {error}; reinstall {package}"))
            return
        while size := int.from_bytes(jobs.read(_LENGTH_BYTES)):
            try:
                answer(marshal.dumps(library.compile(*marshal.loads(jobs.read(size)))))
            except OSError as error:
                answer(marshal.dumps(f"NVRTC could not run: {error}"))


if __name__ == "__main__":
    _serve(sys.argv[1])
