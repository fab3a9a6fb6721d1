"""CuPy and warpkiln both still compile when they share an environment, or `warpkiln doctor` says what to run."""

import environments
from uv import find_uv_bin

# As cupy.cuda.compiler does it, which needs a GPU.
CUPY_COMPILES = r"""
from cupy._core import core
from cupy_backends.cuda.libs import nvrtc
options = core.add_runtime_include_dirs(core.add_cupy_include_dirs(core.assemble_cupy_compiler_options(())))
program = nvrtc.createProgram("#include <cupy/carray.cuh>\n#include <cuda_fp8.h>", "k.cu", [], [])
nvrtc.compileProgram(program, [*options, "-arch=sm_90", "-default-device"])
print(nvrtc.getVersion()[0], any("cu13" in option for option in options))
"""
COMPILE_TESTS = "tests/compilers/test_compile.py", "-k", "(compile_unchanged and not CUB) or standard_headers"


def test_beside_cupys_cuda_12_a_plain_install_keeps_to_that(wheel, tmp_path):
    """The `ctk` extra of CuPy asks for the same cuda-toolkit, with gigabytes of libraries."""
    stack = "cupy-cuda12x==14.3.0", "cuda-toolkit[nvrtc,cudart]==12.*"
    programs = environments.create(tmp_path / "environment", wheel, *stack, *environments.TEST_TOOLS)
    assert environments.run(programs / "python", "-c", CUPY_COMPILES) == "12 False\n"
    printed = environments.run(programs / "warpkiln", "doctor")
    assert "CUDA 12, since no other is installed" in printed and "CuPy" not in printed
    assert "verified against NumPy" in environments.run(programs / "warpkiln", "demo", WARPKILN_CACHE_DIR=tmp_path)
    environments.run_tests(programs, *COMPILE_TESTS)

    environments.run(find_uv_bin(), "pip", "install", "--python", programs.parent, "nvidia-cuda-runtime>=13")
    assert "pip uninstall nvidia-cuda-nvrtc nvidia-cuda-runtime" in environments.run(programs / "warpkiln", "doctor")
