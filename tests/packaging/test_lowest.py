"""The core works with the lowest version of each package that warpkiln allows, under both CUDAs."""

import re

import environments
import pytest

# With the demo, these reach every dependency.
CORE = (
    "tests/runtime/test_launch.py",
    "tests/runtime/test_scalars.py",
    "tests/runtime/test_array.py",
    "tests/driver/test_streams.py",
    "tests/compilers/test_cache.py",
    "tests/cli/test_audit.py::test_the_json_has_the_documented_shape_and_progress_stays_out_of_it",
    "tests/cli/test_audit.py::test_a_whole_program_goes_to_nvcc_even_when_a_header_hides_its_host_code",
    "tests/cli/test_audit.py::test_the_report_shows_the_step_up_the_assumed_block_and_the_lines",
    "tests/binary/test_containers.py::test_a_fatbin_gives_the_cubins_that_cuobjdump_extracts",
    "tests/binary/test_containers.py::test_hip_bundles_are_read",
)
EXTRAS = "cu12", "nvcc"


@pytest.fixture(scope="module")
def lowest():
    # The `cu12` extra has the lowest of CUDA 12, so cuda-toolkit gives that of 13.
    wanted = [*environments.requirements(*EXTRAS), "cuda-toolkit>=13.0.1"]
    found = environments.resolve(wanted, "--resolution", "lowest-direct", "--only-binary", ":all:")
    return {name: found[name] for name in (re.match(r"[\w-]+", requirement)[0] for requirement in wanted)}


@pytest.fixture(scope="module")
def programs(wheel, lowest, tmp_path_factory):
    pins = [f"{name}=={version}" for name, version in lowest.items()]
    tools = *environments.TEST_TOOLS, "nvidia-cuda-cuobjdump"
    return environments.create(tmp_path_factory.mktemp("lowest"), f"{wheel}[{','.join(EXTRAS)}]", *pins, *tools)


def test_the_core_passes_its_tests_and_the_commands_run_under_both_cudas(programs, tmp_path):
    assert "--target" in environments.run(programs / "warpkiln", "build", "--help")
    environments.run(
        programs / "warpkiln", "audit", "examples/gemm.cu", "-k", "gemm<64, 16>", "--html", tmp_path / "page.html"
    )
    for major, version in (13, "13.0"), (12, "12.8"):
        settings = {"WARPKILN_CUDA": major, "WARPKILN_CACHE_DIR": tmp_path}
        assert re.search(rf"^NVRTC +{version},", environments.run(programs / "warpkiln", "doctor", **settings), re.M)
        assert "verified against NumPy" in environments.run(programs / "warpkiln", "demo", **settings)
    environments.run_tests(programs, *CORE)
