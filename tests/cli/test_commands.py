"""`warpkiln demo`, `doctor` and `cache`, and the exit statuses."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest

import warpkiln as wk
from warpkiln import cli
from warpkiln.backends.simulator import compiler as host
from warpkiln.compilers import clang, nvcc, nvrtc

demo = importlib.import_module("warpkiln.cli.demo")


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["warpkiln", *arguments])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer sets its own.
        with pytest.raises(SystemExit) as ending:
            cli.main()
        printed = capsys.readouterr()
        assert ending.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(wk.Device, "count", lambda: 0)


def missing(message):
    def find():
        raise wk.CompileError(message)

    return find


def test_without_a_gpu_the_demo_audits_simulates_and_says_what_it_left_out(run, no_gpu):
    printed = run("demo").out
    rows = {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line}
    kernel = wk.Module.from_file(demo._SOURCE).kernel("rmsnorm", "bfloat16", 512)
    for target in "sm_80", "sm_90a", "sm_120f", "gfx942":
        report = kernel.audit(target)
        assert (int(rows[target][0]), int(rows[target][3])) == (report.registers, report.spills)
    assert re.findall(r"ulating (\w+) .* verified", printed) == ["sm_90a", "gfx942"]
    assert printed.count("Left out") == 1 and "Left out: the run on a GPU" in printed


def test_the_demo_needs_neither_clang_nor_a_host_compiler(run, no_gpu, monkeypatch):
    monkeypatch.setattr(clang, "find", missing("no clang"))
    monkeypatch.setattr(host, "find", missing("no g++"))
    printed = run("demo").out
    assert "gfx1201, since no clang" in printed and "the simulator, since no g++" in printed
    assert re.findall(r"(\w+ \w+) from its PTX.* verified", printed) == ["emulating sm_90a"]


def test_the_demo_fails_if_its_kernel_is_wrong(run, no_gpu, monkeypatch, tmp_path):
    (tmp_path / "wrong.cu").write_text(Path(demo._SOURCE).read_text().replace("/ columns +", "/ (columns + 64) +"))
    monkeypatch.setattr(demo, "_SOURCE", tmp_path / "wrong.cu")
    monkeypatch.setattr(demo, "_audit", lambda kernel: [])
    assert "results differ from NumPy's" in run("demo", status=2).err


@pytest.mark.gpu
def test_on_a_gpu_the_demo_verifies_the_full_size_and_prints_its_bandwidth_beside_a_copys(run):
    printed = run("demo").out
    assert "all 4096 × 8192 results verified" in printed
    assert re.search(r"RMSNorm .* GB/s\ncopy .* GB/s", printed)


def sections(printed):
    return {line[:16].strip(): line[16:] for line in printed.splitlines()}


def test_doctor_shows_what_it_found(run, cache):
    found = sections(run("doctor").out)
    assert found["NVRTC"].startswith(".".join(importlib.metadata.version("nvidia-cuda-nvrtc").split(".")[:2]))
    assert Path(found["cudart headers"], "cuda_fp16.h").exists() and Path(found["nvcc"].partition(": ")[2]).exists()
    assert found["AMD"].startswith("clang: ") and Path(found["simulator"].partition(": ")[2]).exists()
    assert found["cache"].startswith(str(cache))
    assert found["driver"].startswith("for CUDA" if wk.Device.count() else "missing")


def test_doctor_fails_only_for_nvrtc_and_still_shows_the_rest(run, monkeypatch, cache):
    cache.touch()
    for module in clang, host, nvcc:
        monkeypatch.setattr(module, "find", missing("install it"))
    found = sections(run("doctor").out)
    assert found["AMD"] == found["simulator"] == found["nvcc"] == "missing: install it"
    assert "cannot be written" in found["cache"]
    monkeypatch.setattr(nvrtc, "find", missing("install it"))
    assert {"NVRTC", "cache"} <= set(sections(run("doctor", status=2).out))


def test_the_cache_can_be_shown_pruned_and_cleared(run, cache):
    def files():
        return [path.stat().st_size for path in cache.glob("v1/*/*")]

    assert run("cache", "info").out == f"{cache}: 0 files, 0 B, limit 2 GiB\n"
    wk.Module("__global__ void k() {}").kernel("k").compile("sm_80")
    before = files()
    (cache / "notes").touch()
    assert f"{len(before)} files, {sum(before) / 1024:.4g} KiB" in run("cache", "info").out
    assert run("cache", "prune").out.startswith("removed 0 files")
    run("cache", "prune", "--size", str(sum(before) - 1))
    assert 0 < len(files()) < len(before)
    run("cache", "clear")
    assert not files() and (cache / "notes").exists()


def test_a_job_that_cannot_be_done_exits_with_2_and_writes_only_to_stderr(run, monkeypatch):
    assert run("cache", "prune", "--size", "lots", status=2) == (
        "",
        "warpkiln: --size must be a size such as 500M or 2G, got 'lots'\n",
    )
    assert run("nonsense", status=2).out == ""
    monkeypatch.setattr(demo, "_audit", lambda kernel: missing("\x1b[2J")())
    assert run("demo", status=2).err == "warpkiln: \\x1b[2J\n"
    monkeypatch.setattr(demo, "_audit", lambda kernel: 1 / 0)
    assert "ZeroDivisionError" in run("demo", status=2).err


def test_it_runs_as_a_module_and_lists_its_commands(run):
    done = subprocess.run([sys.executable, "-m", "warpkiln", "--version"], capture_output=True, text=True, check=True)
    assert done.stdout == f"warpkiln {wk.__version__}\n"
    assert {"demo", "audit", "build", "targets", "cache", "doctor"} <= set(run("--help").out.split())
