"""Building on other people's executors, whose workers share no disk and may die."""

import os
import signal
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import processes
import psutil
import pytest
from distributed import Client, LocalCluster

import warpkiln as wk

SOURCE = '#include "step.h"\ntemplate <int N> __global__ void add(int* x) { *x += N * STEP; }'
# Keeps the compiler busy for many seconds, so that the test can find it at work.
SLOW = "__global__ void slow(double* x) {" + "*x = pow(x[1], *x);" * 3000 + "}"


@pytest.fixture
def project(tmp_path, cache):
    (folder := tmp_path / "project").mkdir()
    (folder / "ops.cu").write_text(SOURCE)
    (folder / "step.h").write_text("#define STEP 3")
    processes.let_the_clock_tick()
    return folder


def build(project, executor, count=2, targets=("sm_80",), cache=None):
    module, path = wk.Module.from_file(project / "ops.cu"), project.parent / "ops.wkb"
    with pytest.MonkeyPatch.context() as patch:
        if cache:
            patch.setenv("WARPKILN_CACHE_DIR", str(project.parent / cache))
        wk.build([module.kernel("add", n) for n in range(count)], targets=targets, path=path, executor=executor)
    return path.read_bytes()


class Inline(Executor):
    """Runs each job at once, through `around`."""

    def __init__(self, around=lambda job, parcel: job(parcel)):
        self.around, self.jobs = around, 0

    def submit(self, job, parcel):
        self.jobs += 1
        (future := Future()).set_result(self.around(job, parcel))
        return future


def test_200_builds_give_one_bundle_locally_and_on_dask_even_if_a_worker_is_killed(project):
    matrix = {"count": 100, "targets": ("sm_80", "sm_90a")}
    local = build(project, None, **matrix, cache="local")
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings, local_directory=str(project.parent)) as cluster, Client(cluster) as client:
        victim, *_ = client.run(os.getpid).values()
        finished_when_killed = []

        def kill_in_the_middle():
            deadline = time.monotonic() + 200
            while (done := len(list(project.parent.glob("dask/v1/files/*.bin")))) < 20 and time.monotonic() < deadline:
                time.sleep(0.02)
            os.kill(victim, signal.SIGKILL)
            finished_when_killed.append(done)

        (killer := threading.Thread(target=kill_in_the_middle, daemon=True)).start()
        assert build(project, client.get_executor(), **matrix, cache="dask") == local
        killer.join()
    assert 20 <= finished_when_killed[0] < 200
    with wk.load(project.parent / "ops.wkb") as bundle:
        assert len(bundle.kernels) * len(bundle.targets) == 200


def test_the_standard_pools_give_the_same_bundle(project):
    expected = build(project, None, targets=("sm_80", "gfx942"))
    for name, pool in ("threads", ThreadPoolExecutor(2)), ("processes", ProcessPoolExecutor(2, get_context("spawn"))):
        with pool:
            assert build(project, pool, targets=("sm_80", "gfx942"), cache=name) == expected


def test_a_worker_needs_none_of_the_callers_files(project):
    def with_the_project_hidden(job, parcel):
        hidden = project.rename(project.with_name("hidden"))
        try:
            return job(parcel)
        finally:
            hidden.rename(project)

    assert build(project, Inline(with_the_project_hidden)) == build(project, None, cache="other")


def is_compiling(worker):
    """A worker sleeps while NVRTC, which is its child, runs."""
    try:
        children = worker.children() if "_serve" in " ".join(worker.cmdline()) else ()
        return any(child.status() == psutil.STATUS_RUNNING for child in children)
    except psutil.NoSuchProcess:
        return False


def test_a_compiler_that_crashes_fails_its_own_job_and_the_rest_are_kept(project):
    (project / "ops.cu").write_text(f"{SOURCE}\n#if __CUDA_ARCH__ == 860\n{SLOW}\n#endif")

    def crash_the_compiler(job, parcel):
        if parcel.request.target.name != "sm_86":
            return job(parcel)
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(job, parcel)
            while not running.done():
                for worker in filter(is_compiling, psutil.Process().children()):
                    worker.send_signal(signal.SIGSEGV)
                time.sleep(0.02)
            return running.result()

    with pytest.raises(wk.CompileError, match=r"(?s)\(add<0>\) for sm_86.*signal 11 .*1 of 3 builds failed"):
        build(project, Inline(crash_the_compiler), 1, ("sm_80", "sm_86", "sm_89"))
    build(project, again := Inline(), 1, ("sm_80", "sm_89", "sm_90"))
    assert again.jobs == 1


def test_an_executor_that_breaks_gives_a_clear_error_and_loses_no_finished_job(project):
    def break_after_one(job, parcel):
        if executor.jobs > 1:
            raise RuntimeError("the pool is broken")
        return job(parcel)

    with pytest.raises(wk.CompileError, match="lost the job: RuntimeError: the pool is broken"):
        build(project, executor := Inline(break_after_one), 3)
    build(project, again := Inline(), 3)
    assert again.jobs == 2


def test_a_worker_with_other_tools_is_refused(project):
    def other_headers(job, parcel):
        reply = job(parcel)
        return reply._replace(digests={path: "other" for path in reply.digests if Path(path).parent != project})

    for around, message in (
        (
            lambda job, parcel: job(parcel._replace(compilers=dict.fromkeys(parcel.compilers, ("99", ())))),
            "install the same on both",
        ),
        (other_headers, "other versions of the toolkit"),
    ):
        with pytest.raises(wk.CompileError, match=message):
            build(project, Inline(around), 1)


def test_a_header_that_is_edited_during_the_build_is_not_passed_off_as_the_new_one(project):
    def edit(job, parcel):
        (project / "step.h").write_text("#define STEP 4")
        return job(parcel)

    with pytest.raises(wk.CompileError, match=r"step\.h .* changed during the build"):
        build(project, Inline(edit), 1)
