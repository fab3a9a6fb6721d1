"""warpkiln's requirements can be met beside those of torch, CuPy and JAX, in their CUDA 12 and 13 builds."""

import environments
import pytest

TORCH = ("2.8.0", "2.9.1", "2.10.0", "2.11.0", "2.12.1", "2.13.0", "2.14.1")
STACKS = [
    *([f"torch=={version}"] for version in TORCH),
    *([name] for name in ("torch", "cupy-cuda12x", "cupy-cuda12x[ctk]", "cupy-cuda13x[ctk]")),
    *([name] for name in ("jax[cuda12]", "jax[cuda13]")),
    ["torch==2.10.0", "cupy-cuda12x", "jax[cuda12]"],
    ["torch==2.11.0", "cupy-cuda13x", "jax[cuda13]"],
]
PYTHON = "--python-version", "3.12"  # The newest releases of some have dropped 3.11.


def release(version):
    return tuple(map(int, version.split(".")[:2]))


@pytest.mark.parametrize("stack", STACKS, ids=" ".join)
def test_it_resolves_with_every_extra_and_leaves_the_stack_as_it_was(stack):
    alone = environments.resolve(stack, *PYTHON)
    pins = [f"{name}=={alone[name]}" for name in alone if name.startswith(("torch", "cupy", "jax"))]
    for extras in (), ("amd", "cu12", "cublas", "nvcc"):
        found = environments.resolve([*stack, *pins, *environments.requirements(*extras)], *PYTHON)
        if "cupy-cuda12x[ctk]" in stack and not extras:  # It would take CUDA 13's for its own.
            assert "nvidia-cuda-nvrtc-cu12" in found and not {"nvidia-cuda-nvrtc", "nvidia-cuda-runtime"} & set(found)
            continue
        # nvcc refuses the headers and the PTX of another release.
        parts = ("cuda-runtime", "cuda-crt", *(("cuda-nvcc", "nvvm") if extras else ("cuda-nvrtc",)))
        assert [major for major, _ in {release(found[f"nvidia-{part}"]) for part in parts}] == [13]
    assert release(found["nvidia-cuda-nvrtc-cu12"]) >= (12, 8)


def test_a_clash_is_noticed():
    with pytest.raises(AssertionError, match="No solution"):
        environments.resolve(["torch==2.10.0", "cuda-bindings>=13"], *PYTHON)
