"""NVRTC runs in a process of its own, which can fail without harm and does not outlive its parent."""

import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import processes
import psutil
import pytest

import warpkiln as wk

pytestmark = pytest.mark.usefixtures("cache")

PRELUDE = """
import os, psutil, re, signal, sys, threading, time, warpkiln as wk
def value(n):
    module = wk.Module(f"__global__ void k(int* p) {{ *p = {7000 + n}; }}", compiler="nvrtc")
    return int(re.search(rb", 7(\\d+);", module.kernel("k").compile("compute_80").image)[1])
def workers():
    return [child.pid for child in psutil.Process().children()]
def slow():
    body = "p[threadIdx.x] = sinf(p[threadIdx.x + 1]) + tanf(p[3]);" * 20_000
    wk.Module(f"__global__ void k(float* p) {{ {body} }}", compiler="nvrtc").kernel("k").compile("sm_80")
def when_busy(action):
    worker = psutil.Process(workers()[0])
    def wait(start=worker.cpu_times().user):
        while worker.cpu_times().user < start + 0.1:
            time.sleep(0.01)
        action(worker)
    threading.Thread(target=wait).start()
"""


def run(script, **settings):
    printed, errors = processes.run(PRELUDE, script, **settings)
    assert errors == ""
    return printed


def test_a_forgotten_include_is_reported_and_not_the_crash_that_it_causes():
    kernel = wk.Module("template <int N> __global__ void k(half* p) {}", compiler="nvrtc").kernel("k<1>")
    with pytest.raises(wk.CompileError, match='identifier "half" is undefined'):
        kernel.compile("sm_90a")


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT, signal.SIGKILL])
def test_a_signal_fails_one_compile_and_is_named(number):
    script = f"""
        from warpkiln.compilers import Request, Source, nvrtc
        value(0)
        when_busy(lambda worker: worker.send_signal({int(number)}))
        text = "__global__ void k(float* p) {{ %s }}" % ("*p = tanf(p[threadIdx.x]);" * 20_000)
        try:
            nvrtc.find().compile(Request(Source.create(text), wk.target("sm_80")), "k.cu")
        except wk.CompileError as error:
            print(error)
        print(value(1))"""
    assert re.fullmatch(rf"(?s)NVRTC.* signal {int(number)} .*\n1\n", run(script))


def test_a_compile_needs_no_room_on_any_disk():
    script = """
        import logging, resource
        logging.disable()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(value(1))"""
    assert run(script) == "1\n"


def test_one_process_serves_every_compile_until_it_dies_or_its_settings_change(tmp_path):
    script = f"""
        value(0)
        first = workers()
        os.chdir({str(tmp_path)!r})
        os.environ["UNRELATED"] = "1"
        assert value(1) == 1 and workers() == first
        os.kill(first[0], signal.SIGKILL)
        os.waitpid(first[0], 0)
        assert value(2) == 2
        os.environ["LD_LIBRARY_PATH"] = "/nowhere"
        assert value(3) == 3
        assert [psutil.Process(pid).environ()["LD_LIBRARY_PATH"] for pid in workers()] == ["/nowhere"]"""
    run(script)


def test_each_thread_gets_its_own_answer():
    def image(n):
        return wk.Module(f"__global__ void k(int* p) {{ *p = {n}; }}").kernel("k").compile("compute_80").image

    numbers = range(7000, 7012)
    with ThreadPoolExecutor(6) as threads:
        assert all(b", %d;" % n in code for n, code in zip(numbers, threads.map(image, numbers), strict=True))


def test_a_fork_and_its_parent_compile_side_by_side():
    script = """
        value(0)
        child = os.fork()
        numbers = range(1, 5) if child else range(11, 15)
        assert [value(n) for n in numbers] == list(numbers)
        assert not child or os.waitpid(child, 0)[1] == 0"""
    run(script)


def test_ctrl_c_ends_the_compile_and_the_next_gets_its_own_answer():
    script = """
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        value(0)
        when_busy(lambda worker: os.killpg(0, signal.SIGINT))
        try:
            slow()
        except KeyboardInterrupt:
            print(workers(), value(1))"""
    assert run(script) == "[] 1\n"


def test_a_busy_compiler_exits_when_its_parent_is_killed_although_a_fork_lives_on(tmp_path):
    script = """
        value(0)
        print(*workers(), flush=True)
        when_busy(lambda worker: os.kill(os.getpid(), signal.SIGKILL))
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        slow()"""
    parent = processes.start(PRELUDE, script, TMPDIR=tmp_path)
    worker = psutil.Process(int(parent.stdout.readline()))
    parent.wait()
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(1000):
            if worker.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(worker.pid)
            time.sleep(0.01)
    processes.finish(parent, status=-signal.SIGKILL)


def test_a_program_that_embeds_python_or_ignores_its_children_compiles():
    script = """
        import socket
        sys.executable = ""
        socket.setdefaulttimeout(1e-6)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        try:
            wk.Module("wrong", compiler="nvrtc").kernel("k").compile("sm_80")
        except wk.CompileError:
            print(value(1))"""
    assert run(script) == "1\n"
