"""The two extensions. Everything else about the package is in pyproject.toml."""

from setuptools import Extension, setup

# An initializer may leave the last fields of a structure zero.
WARNINGS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers"]

launcher = Extension(
    "warpkiln.native._native",
    ["src/warpkiln/native/launcher.c", "src/warpkiln/native/dlpack.c"],
    extra_compile_args=["-O2", "-fno-plt", *WARNINGS],
)

# ctypes loads this one. Products must not be fused with sums, and registers are read as several types.
emulator = Extension(
    "warpkiln.backends.emulator._core",
    ["src/warpkiln/backends/emulator/core/emulator.cpp"],
    language="c++",
    extra_compile_args=[
        *("-std=c++20", "-O2", "-g0", "-ftree-vectorize", "-fvisibility=hidden"),
        *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"),
        *(*WARNINGS, "-Wno-dangling-else"),
    ],
)

# setuptools does not see that a header has changed, and would install what an earlier build left in build/.
setup(ext_modules=[launcher, emulator], options={"build_ext": {"force": True}})
