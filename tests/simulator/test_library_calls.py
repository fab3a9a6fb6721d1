"""A library function's accesses are checked as the kernel's own are."""

import numpy as np
import pytest

import warpkiln as wk

CALLS = [
    "frexpf(x, (int*)p)",
    "std::frexp(x, (int*)p)",
    "frexp(double(x), (int*)p)",
    "modff(x, p)",
    "std::modf(double(x), (double*)p)",
    "remquof(x, 2, (int*)p)",
    "sincosf(x, &x, p)",
    "__sincosf(x, p, &x)",
    "sincos(double(x), (double*)p, (double*)out)",
    "sincospif(x, p, &x)",
    'strcpy((char*)p, "abc")',
    'strncpy((char*)p, "a", 4)',
    "std::copy(out, out + 3, p)",
    "__atomic_compare_exchange_n((int*)out, (int*)p, 1, false, 0, 0)",
]
HEAD = "#include <algorithm>\n#include <cmath>\n#include <cstring>\n"
MODULE = wk.Module(
    HEAD
    + "".join(
        f"__global__ void k{index}(float* out, int at) {{ float x = *out, *p = out + at; {call}; }}\n"
        for index, call in enumerate(CALLS)
    )
)


def test_a_write_through_a_library_function_is_checked(each_compiler, simulated):
    kernels = [MODULE.kernel(f"k{index}") for index in range(len(CALLS))]
    for index, kernel in enumerate(kernels):
        memory = np.full(16, 1.5, np.float32)
        kernel.launch(memory[:8], 4, grid=1, block=1)
        with pytest.raises(wk.SimulationError) as caught:
            kernel.launch(memory[:8], 8, grid=1, block=1)
        assert (caught.value.kind, caught.value.line) == ("bounds", 4 + index), CALLS[index]
        assert (memory[8:] == 1.5).all()


def test_it_counts_as_a_write_to_shared_memory(simulated):
    kernel = wk.Module("__global__ void k(int* out) { __shared__ int e; frexpf(*out, &e); *out = e; }").kernel("k")
    out = np.int32([8])
    kernel.launch(out, grid=1, block=1)
    assert out[0] == 4
    with pytest.raises(wk.SimulationError, match="race"):
        kernel.launch(out, grid=1, block=2)
