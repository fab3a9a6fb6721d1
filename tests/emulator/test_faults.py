"""Each kind of fault is found, whatever the order of the run, and its mended twin is not."""

import numpy as np
import pytest
from emulator.planted import FAULTS, SOURCE, launch

import warpkiln as wk

LINES = SOURCE.read_text().splitlines()
TWO_LINES = "shared_race", "divergent_barrier", "wrong_phase", "too_many_bytes"
"""Their reports start with the other access or barrier, or with the function that the marked line calls."""


def fault_of(call, **options):
    with wk.emulate("sm_90a", **options), pytest.raises(wk.SimulationError) as caught:
        call()
    return caught.value


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_reported_at_its_line(name):
    error = fault_of(lambda: launch(name, mended=False))
    (line,) = (number for number, text in enumerate(LINES, 1) if text.endswith(f"// {name}"))
    assert (error.kind, error.kernel) == (FAULTS[name].kind, name), error
    assert FAULTS[name].words in str(error)
    assert error.file == str(SOURCE) and (error.line == line or name in TWO_LINES), error
    assert f"planted.cu:{line}: {LINES[line - 1].strip()}" in str(error)
    for seed in range(4):
        assert fault_of(lambda: launch(name, mended=False), seed=seed).kind == error.kind


@pytest.mark.parametrize("name", FAULTS)
def test_its_mended_twin_passes_in_every_order(name):
    results = []
    for seed in None, *range(4):
        with wk.emulate("sm_90a", seed=seed):
            results.append(launch(name, mended=True).tolist())
    assert results == results[:1] * 5


def run(body, block=64, grid=1):
    out = np.zeros(64, "int32")
    wk.Module(f"__global__ void k(int* out) {{ {body} }}").kernel("k").launch(out, grid=grid, block=block)
    return out


SAME_VALUE = "out[0] = 3;"
TWO_BARRIERS = (
    'if (threadIdx.x < 32) { out[0] = 1; asm volatile("bar.sync 0;"); } else { asm volatile("bar.sync 0; //"); }'
)


@pytest.mark.parametrize(
    ("body", "check", "kind"), [(SAME_VALUE, "same_value", "race"), (TWO_BARRIERS, "same_barrier", "barrier")]
)
def test_what_correct_kernels_do_is_reported_only_if_asked(body, check, kind):
    with wk.emulate("sm_90a"):
        assert run(body)[0] in (1, 3)
    assert fault_of(lambda: run(body), checks={check: True}).kind == kind


def test_a_check_can_be_turned_off_and_the_report_says_how():
    assert "pass checks={'race': False} to wk.emulate()" in str(fault_of(lambda: launch("warp_race", mended=False)))
    with wk.emulate("sm_90a", checks={"race": False, "uninitialized": False}):
        assert launch("warp_race", mended=False)[:4].tolist() == [1, 0, 3, 2]
        assert launch("unwritten_shared", mended=False)[31] == -1


def test_one_unordered_reader_among_many_is_enough():
    body = """
      out[2 + threadIdx.x / 32] = *out;
      if (threadIdx.x / 32 != LATE) asm volatile("bar.sync 1, 224;" ::: "memory");
      if (threadIdx.x == 224) *out = 5;"""
    for late in range(7):
        assert fault_of(lambda: run(body.replace("LATE", str(late)), 256)).kind == "race"  # noqa: B023


def test_neighbouring_bytes_are_no_race():
    with wk.emulate("sm_90a"):
        assert (
            run("reinterpret_cast<char*>(out)[blockIdx.x * 64 + threadIdx.x] = 1;", grid=4).tolist()
            == [0x01010101] * 64
        )


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("while (!*(volatile int*)out) {}", "deadlock", "keeps polling at byte 0 of argument 1"),
        ("while (!*out) {}", "deadlock", "can never end"),
        ("for (;;) atomicAdd(out, 1);", "steps", "pass a larger max_steps"),
        ("assert(threadIdx.x < 7);", "assert", "thread (7, 0, 0): assertion `threadIdx.x < 7` failed"),
        ("__trap();", "assert", "trapped"),
        ("*(int*)(size_t)out[1] = 1;", "bounds", "at byte 0 from a null pointer"),
        ("int a[4] = {}; a[out[0]] = 1; out[1] = a[out[0] + 9];", "bounds", "outside the thread's local memory"),
        ("((void (*)())(size_t)(out[0] + 64))();", "crash", "leads to no function"),
        ('asm volatile("tcgen05.wait::ld.sync.aligned;");', "unsupported", "cannot run tcgen05.wait::ld.sync.aligned"),
        ('asm volatile("add.frob.s32 %0, 1, 2;" : "=r"(*out));', "unsupported", "with .frob"),
        ("out[0] = (size_t)malloc(4);", "unsupported", "of malloc, which is not in the PTX"),
    ],
)
def test_other_faults_name_their_cause_and_line(body, kind, words):
    error = fault_of(lambda: run(body), max_steps=1_000_000)
    assert (error.kind, error.file, error.line) == (kind, "kernel.cu", 1) and words in str(error), error


def test_waiting_for_a_block_that_may_not_have_started_deadlocks_under_a_seed():
    body = "if (blockIdx.x) while (atomicAdd(out, 0) < blockIdx.x) {} atomicAdd(out, 1);"
    with wk.emulate("sm_90a"):
        assert run(body, 1, 1000)[0] == 1000
    assert "as by a ticket from atomicAdd" in str(fault_of(lambda: run(body, 1, 1000), seed=1))


def test_checks_that_need_too_much_memory_are_refused(monkeypatch):
    monkeypatch.setattr("warpkiln.backends.emulator.execution.MAX_SHADOW_BYTES", 1 << 20)
    x = np.zeros(1 << 20, "int32")
    error = fault_of(lambda: wk.transform("a + 1", x, out=x))
    assert error.kind == "unsupported" and "more than the limit of 1 MiB" in str(error)


def test_an_array_that_the_host_has_written_counts_as_written():
    with wk.emulate("sm_90a"):
        copied, viewed = wk.empty(8, "int32"), wk.empty(8, "int32")
        copied.write([-1] * 8)
        np.from_dlpack(viewed)[:] = -1
        assert wk.reduce(copied).numpy() == wk.reduce(viewed).numpy() == -8
