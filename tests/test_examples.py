"""Each script checks its own results on a GPU. Without one, its kernel runs on the CPU."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import warpkiln as wk

EXAMPLES = Path(__file__).parent.parent / "examples"
both_warp_sizes = pytest.mark.parametrize(("on_cpu", "target"), [(wk.emulate, "sm_90a"), (wk.simulate, "gfx942")])


@pytest.mark.gpu
@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda script: script.name)
def test_an_example_runs(script, tmp_path):
    if script.stem == "column_sums" and not wk.Device.current().target.has("tma"):
        pytest.skip("needs a GPU with TMA")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and done.stdout, done.stderr


@both_warp_sizes
def test_rmsnorm_agrees_with_numpy(on_cpu, target):
    kernel = wk.Module.from_file(EXAMPLES / "rmsnorm.cu").kernel("rmsnorm", "float16", 128)
    random = np.random.default_rng(0)
    for columns, offset, with_residual in (2056, 0, True), (777, 0, True), (64, 1, False), (1, 0, False):
        x, residual = random.standard_normal((2, 3, columns)).astype(np.float16)
        weight = random.standard_normal(columns + offset).astype(np.float16)[offset:]
        y, v = np.full_like(x, np.nan), x.astype(float) + residual * with_residual
        with on_cpu(target):
            kernel.launch(y, x, residual if with_residual else None, weight, columns, 1e-3, grid=3, block=128)
        exact = v / np.sqrt((v * v).mean(axis=1, keepdims=True) + 1e-3) * weight
        np.testing.assert_allclose(y, exact, rtol=2**-10, atol=2**-24)


@both_warp_sizes
def test_gemm_agrees_with_numpy(on_cpu, target):
    kernel = wk.Module.from_file(EXAMPLES / "gemm.cu").kernel("gemm", 64, 8)
    random = np.random.default_rng(0)
    for m, n, k in (64, 128, 40), (70, 65, 19), (1, 1, 1), (3, 5, 0):
        # Small integers add up exactly, in any order.
        a, b = (random.integers(-8, 8, shape).astype(np.float32) for shape in ((m, k), (k, n)))
        c = np.full((m, n), np.nan, np.float32)
        with on_cpu(target):
            kernel.launch(c, a, b, m, n, k, grid=(wk.cdiv(n, 64), wk.cdiv(m, 64)), block=256)
        np.testing.assert_array_equal(c, a @ b)


def test_the_hopper_example_compiles_to_tma_and_cluster_instructions():
    kernel = wk.Module.from_file(EXAMPLES / "column_sums.cu", max_spills=0).kernel("column_sums", 32, 128, 4)
    assert kernel.compile("sm_90a").image
    assert all(word in kernel.compile("compute_90a").image for word in (b"cp.async.bulk.tensor", b"barrier.cluster"))


def test_the_hopper_example_checks_itself_in_the_emulator(capsys):
    with wk.emulate("sm_90a"):
        runpy.run_path(EXAMPLES / "column_sums.py")["run"](1001, 300)
    assert capsys.readouterr().out.startswith("1001 x 300")


def test_top_p_sampling_follows_its_inputs_in_a_graph():
    example, random = runpy.run_path(EXAMPLES / "top_p.py"), np.random.default_rng(0)
    inputs = np.zeros((5, 310), "float16")[:, :300], *np.ones((3, 5, 1), "float32")
    with wk.emulate("sm_90a"):
        with wk.capture() as graph:
            tokens = example["sample"](*inputs)
        for _ in range(3):
            inputs[0][:] = random.normal(0, 2, (5, 300))
            inputs[1][:], inputs[2][:], inputs[3][:] = random.uniform([[[0.5]], [[0.5]], [[0]]], 1, (3, 5, 1))
            graph.replay()
            example["check"](tokens, *inputs)
    with pytest.raises(AssertionError):
        example["check"]((tokens + 1) % 300, *inputs)


def test_the_mixture_of_experts_agrees_with_numpy():
    random = np.random.default_rng(0)
    x, scores, scales = (random.standard_normal(shape, "float32") for shape in ((30, 24), (30, 7), (7, 24)))
    with wk.emulate("sm_90a"):
        y = runpy.run_path(EXAMPLES / "moe.py")["layer"](x, scores, scales, np.arange(60), 2)
    gates = np.exp(scores) * (scores >= np.sort(scores)[:, -2:-1])
    np.testing.assert_allclose(y, x * (gates / gates.sum(1, keepdims=True) @ scales), rtol=1e-4, atol=1e-6)
