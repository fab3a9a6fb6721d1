"""The choice between CUDA 12 and 13, and what a driver that is too old is told. CUDA 12 itself is in packaging/."""

import subprocess

import processes
import pytest
from auditing import tools
from driver import stand_in

import warpkiln as wk
from warpkiln.binary import formats
from warpkiln.compilers import toolkit, versions

KERNEL = 'kernel = wk.Module("__global__ void k() {}").kernel("k")'
PRELUDE = f"import pytest, warpkiln as wk\n{KERNEL}"


@pytest.fixture(scope="module")
def old_driver(tmp_path_factory):
    """With CUDA 13 alone."""
    return stand_in.build(tmp_path_factory.mktemp("driver"), 12040) | {"WARPKILN_CUDA": "", "PYTHONPATH": ""}


@pytest.mark.parametrize(
    ("setting", "installed", "driver", "major", "reason"),
    [
        ("", [13, 12], (13, 0), 13, "CUDA 13.0"),
        ("", [13, 12], (14, 1), 13, "CUDA 14.1"),
        ("", [13, 12], (12, 9), 12, "CUDA 12.9"),
        ("", [13, 12], (11, 8), 12, "CUDA 11.8"),
        ("", [13, 12], None, 13, "no driver"),
        ("", [13], (12, 9), 13, "no other"),
        ("", [12], (13, 0), 12, "no other"),
        ("12", [13, 12], (13, 0), 12, "WARPKILN_CUDA"),
        ("13", [13, 12], (12, 4), 13, "WARPKILN_CUDA"),
    ],
)
def test_the_newest_that_the_driver_runs_is_chosen(monkeypatch, setting, installed, driver, major, reason):
    monkeypatch.setenv("WARPKILN_CUDA", setting)
    monkeypatch.setattr(versions, "driver", lambda: driver)
    assert versions.choose(installed).major == major and reason in versions.choose(installed).reason


@pytest.mark.parametrize("value", ["11", "12.8", "cu12"])
def test_a_bad_setting_is_named(value):
    refusal = f"pytest.raises(wk.ArgumentError, kernel.compile, 'sm_80').match('must be 12 or 13.*{value}')"
    processes.run(PRELUDE, refusal, WARPKILN_CUDA=value)


def test_a_cuda_that_is_not_installed_is_not_replaced_by_another_compiler():
    refusal = r"pytest.raises(wk.CompileError, kernel.compile, 'sm_80').match(r'pip install .warpkiln\[cu12\]')"
    processes.run(PRELUDE, refusal, WARPKILN_CUDA=12, PYTHONPATH="")


def test_a_driver_that_is_too_old_is_told_what_to_run_and_can_still_audit_and_emulate(old_driver):
    script = r"""
        assert kernel.audit("sm_90a").registers
        with wk.emulate("sm_90a"):
            kernel.launch(grid=1, block=1)
        with pytest.raises(wk.DriverError, match=r"driver is for CUDA 12.4: run pip install 'warpkiln\[cu12\]'"):
            kernel.launch(grid=1, block=1)"""
    processes.run(PRELUDE, script, **old_driver)
    printed = processes.run("from warpkiln.cli import main; main()", arguments=["doctor"], status=2, **old_driver)[0]
    assert "CUDA 13, since no other is installed" in printed and "run pip install 'warpkiln[cu12]'" in printed


def test_ptx_of_cuda_12_is_not_assembled_into_what_its_driver_cannot_load(old_driver):
    script = r"""
        module = wk.Module(".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }")
        module.kernel("k()").launch(grid=1, block=1)"""
    processes.run(PRELUDE, script, **old_driver)


def test_a_part_that_cuda_13s_wheels_lack_never_comes_from_cuda_12(tmp_path, monkeypatch):
    from cuda import pathfinder

    for folder, version in ("old", 12090), ("new", 13000):
        for name in "cuda_fp16.h", "crt/mma.h", "cub/version.cuh", "cccl/cub/version.cuh":
            (path := tmp_path / folder / "include" / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (tmp_path / folder / "include/cuda_runtime_api.h").write_text(f"#define CUDART_VERSION  {version}")
    monkeypatch.setattr(pathfinder, "find_nvidia_header_directory", lambda name: str(tmp_path / "old/include"))
    monkeypatch.setattr(toolkit, "in_wheels", lambda *parts, **wheel: None)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "new"))
    assert set(toolkit.header_folders(13).values()) == {f"{tmp_path}/new/include", f"{tmp_path}/new/include/cccl"}


def test_an_image_tells_which_cuda_built_it(tmp_path):
    kernel = wk.Module("__global__ void k() {}", compiler="nvcc").kernel("k")
    assert [formats.cuda_major(kernel.compile(it).image) for it in ("sm_80", "compute_80", "gfx942")] == [13, 13, None]
    (tmp_path / "k.ptx").write_text(".version 8.4\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }")
    subprocess.run([tools.old_ptxas(), "-arch=sm_80", "k.ptx", "-o", "k.cubin"], cwd=tmp_path, check=True)
    assert [formats.cuda_major((tmp_path / name).read_bytes()) for name in ("k.ptx", "k.cubin")] == [12, 12]


@pytest.mark.parametrize("cuda", [12, [], [11], ["12"], [12.0]])
def test_a_bundle_takes_a_list_of_major_versions(cuda, tmp_path):
    with pytest.raises(wk.ArgumentError, match=r"12(,| and) 13"):
        wk.build([wk.Module("__global__ void k() {}")], targets=["sm_80"], path=tmp_path / "b.wkb", cuda=cuda)


@pytest.mark.gpu
def test_the_gpu_runs_each_build_of_a_bundle(tmp_path):
    if 12 not in toolkit.installed():
        pytest.skip("needs the `cu12` extra")
    module = wk.Module("__global__ void k(int* p) { *p = __CUDACC_VER_MAJOR__; }")
    wk.build([module], targets=[wk.Device.current().target], path=tmp_path / "b.wkb", cuda=[12, 13])
    script = """
        import warpkiln as wk
        wk.load("b.wkb").kernel("k").launch(out := wk.empty(1, "int32"), grid=1, block=1)
        print(out.numpy().item())"""
    ran = [int(processes.run(script, cwd=tmp_path, WARPKILN_CUDA=setting)[0]) for setting in ("12", "")]
    assert ran == [12, min(versions.driver()[0], 13)]
