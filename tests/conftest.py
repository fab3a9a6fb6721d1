import ctypes
import functools
import importlib.util
import os
import signal
import sys
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("seeded")


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def pytest_addoption(parser):
    parser.addoption("--only-gpu-skips", action="store_true", help="fail a skipped test unless it is marked gpu")
    parser.addoption("--sanitized", action="store_true", help="for `make test-sanitized`")


def _forbid_skip(node, report):
    forbidden = node.config.getoption("--only-gpu-skips") and not node.get_closest_marker("gpu")
    if forbidden and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"only GPU tests may skip here. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _forbid_skip(item, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip(collector, (yield))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def session_cache(request, tmp_path_factory):
    """Keeps the tests out of the user's own cache, and the user's settings out of the tests.

    The workers of one run share this cache, so that none compiles what another has.
    """
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if hasattr(request.config, "workerinput") else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPKILN_CACHE_DIR", str(shared / "cache"))
        for setting in ("CACHE_SIZE", "EMULATE", "NO_COMPILE", "RECORD", "SIMULATE", "SYNC"):
            patch.delenv(f"WARPKILN_{setting}", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def sanitizers(request):
    """With --sanitized, all of warpkiln's C and C++ in this process is watched, and no program that it starts is."""
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--sanitized"):
            from warpkiln.backends.simulator import compiler

            for name in "native._native", "backends.emulator._core":
                library = Path(importlib.util.find_spec(f"warpkiln.{name}").origin)
                if not all(check in library.read_bytes() for check in (b"__asan_report", b"__ubsan_handle")):
                    pytest.fail(f"{library} was built without the sanitizers; run `make test-sanitized`")
            wrapper = compiler.HostCompiler(str(request.config.rootpath / ".ci" / "sanitizing-g++"))
            patch.setattr(compiler, "find", lambda: wrapper)
            # nvcc crashes under the address sanitizer, so other processes get the usual build and no preloading.
            patch.setattr(sys, "path", [folder for folder in sys.path if folder != os.environ["PYTHONPATH"]])
            for setting in "LD_PRELOAD", "PYTHONMALLOC", "PYTHONPATH":
                patch.delenv(setting)
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache for one test."""
    monkeypatch.setenv("WARPKILN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """The requests that have reached NVRTC during the test."""
    from warpkiln.compilers.nvrtc.compiler import Nvrtc

    requests, real = [], Nvrtc.compile
    monkeypatch.setattr(Nvrtc, "compile", lambda self, *job: requests.append(job[0]) or real(self, *job))
    return requests


@pytest.fixture
def recorder(monkeypatch):
    """Sends the test's launches through the C launcher to a driver that records them."""
    from recorder import Recorder

    from warpkiln.driver import api

    if has_gpu():  # The real frameworks must not be handed the recorder's streams.
        for name in "torch", "cupy":
            monkeypatch.setitem(sys.modules, name, None)
    with api.using(driver := Recorder()):
        yield driver


@pytest.fixture
def ctrl_c():
    """Presses Ctrl-C when called. A shell starts background jobs with that signal ignored, so it is handled here."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield functools.partial(os.kill, os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs torch beside the GPU")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="needs CuPy beside the GPU")
