"""What `make wheel` builds is whole and needs no compiler, and an install from source works too."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).parents[2]


def run(*command, cwd, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    environment |= {name: str(value) for name, value in settings.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder, **settings):
    """Makes an environment that has nothing else, and gives the folder of its programs."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "environment", cwd=folder)
    programs = folder / "environment" / "bin"
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    run(*pip, "install", "--no-compile", requirement, cwd=folder, **settings)
    return programs


def demo(programs, folder, **settings):
    printed = run(programs / "warpkiln", "demo", cwd=folder, WARPKILN_CACHE_DIR=folder / "cache", **settings)
    assert f"from {programs.parent}" in printed and "verified against NumPy" in printed
    return printed


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the working tree as it is now, without what git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", "--bare", cwd=folder)
    git = "git", "--git-dir", folder, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@invalid"
    run(*git, "-c", f"core.excludesFile={ROOT}/.git/info/exclude", "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-verify", "--no-gpg-sign", "--message", "The working tree", cwd=ROOT)
    return folder


@pytest.fixture(scope="module")
def tracked(repository):
    return set(run("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=repository).splitlines())


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("unpacked"))
    return folder


def test_the_demo_works_when_installed_from_a_git_url_though_the_compiler_warns(repository, tmp_path):
    programs = install(f"git+{repository.as_uri()}", tmp_path, CPPFLAGS="-DREDEFINED=1 -DREDEFINED=2")
    demo(programs, tmp_path)


def test_the_source_distribution_has_every_file_of_the_repository(wheel, tracked):
    (sdist,) = wheel.parent.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert tracked - {name.partition("/")[2] for name in archive.getnames()} <= {".gitignore"}


def test_the_wheel_has_the_packages_files_and_two_libraries(unpacked, tracked):
    packaged = {f"src/{path.relative_to(unpacked)}" for path in unpacked.glob("warpkiln/**/*") if path.is_file()}
    sources = {name for name in tracked if name.startswith("src/")}
    assert sources - packaged == set()
    assert sorted(re.sub(r".*/|\..*", "", name) for name in packaged - sources) == ["_core", "_native"]


def test_the_wheel_needs_only_the_glibc_that_its_name_says(wheel, unpacked):
    assert "manylinux_2_28" in wheel.name
    versions = set()
    for library in unpacked.rglob("*.so"):
        with library.open("rb") as file:
            needs = ELFFile(file).get_section_by_name(".gnu.version_r")
            versions |= {version.name for _, each in needs.iter_versions() for version in each}
    assert {version.partition("_")[0] for version in versions} == {"GLIBC"}
    assert max(int(version.split(".")[1]) for version in versions) <= 28


def test_the_wheels_emulator_computes_with_the_systems_maths_library(unpacked):
    """zig has functions of these names too, and its `fma` is done in software."""
    (library,) = unpacked.rglob("_core*.so")
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        assert {"fma", "sin", "exp2"} <= {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}


def test_the_wheel_installs_and_runs_the_demo_with_no_compiler(wheel, tmp_path):
    (nothing := tmp_path / "empty").mkdir()
    printed = demo(install(wheel, tmp_path, PATH=nothing), tmp_path, PATH=nothing, CUDA_VISIBLE_DEVICES="")
    assert "emulating sm_90a" in printed and "the simulator needs a C++ compiler" in printed


def test_the_wheels_libraries_pass_the_tests_of_the_launcher_and_the_emulator(unpacked):
    """Another compiler and another C++ library build them than those that `make test` covers."""
    where = run(sys.executable, "-c", "import warpkiln; print(warpkiln.__file__)", cwd=ROOT, PYTHONPATH=unpacked)
    assert where.startswith(str(unpacked))
    tests = [f"tests/emulator/test_{name}.py" for name in ("instructions", "copies", "matrices", "faults", "races")]
    tests += [f"tests/runtime/test_{name}.py" for name in ("launch", "pointers", "scalars", "tape")]
    run(sys.executable, "-m", "pytest", "-q", "-m", "not gpu", *tests, cwd=ROOT, PYTHONPATH=unpacked)
