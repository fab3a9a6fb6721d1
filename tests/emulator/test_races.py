"""Drawn series of accesses and barriers are reported just when a plain search of all pairs finds a fault."""

import functools
import itertools

import numpy as np
import pytest

import warpkiln as wk

SOURCE = """
struct Step { int kind, first, count, start, stride, words; };
__global__ void k(int* global, const Step* steps, int n) {
  __shared__ alignas(16) int shared[640];
  int* const memory = IS_SHARED ? shared : global;
  for (int i = threadIdx.x; IS_SHARED && i < 600; i += 64) memory[i] = 0;
  __syncthreads();
  for (int i = 0; i < n; i++) {
    const Step it = steps[i];
    const int rank = threadIdx.x - it.first, value = 1 + 64 * i + threadIdx.x;
    int *const at = memory + it.start + rank * it.stride, a, b;
    if (it.kind == 2) __syncthreads();
    else if (it.kind == 3) __syncwarp();
    else if (rank < 0 || rank >= it.count) continue;
    else if (it.kind == 1 && it.words == 1) asm volatile("st.b32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
    else if (it.kind == 1) asm volatile("st.v2.b32 [%0], {%1, %1};" ::"l"(at), "r"(value) : "memory");
    else if (it.words == 1) asm volatile("ld.b32 %0, [%1];" : "=r"(a) : "l"(at) : "memory");
    else asm volatile("ld.v2.b32 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "l"(at) : "memory");
  }
}"""
READ, WRITE, BLOCK_BARRIER, WARP_BARRIER = range(4)


@functools.cache
def kernel(is_shared):
    return wk.Module(SOURCE, defines={"IS_SHARED": int(is_shared)}).kernel("k")


def draw(random):
    kind = random.choice(4, p=[0.45, 0.25, 0.2, 0.1])
    first, words = random.choice([0, 0, 5, 32]), random.choice([1, 1, 2])
    stride = words * random.choice([1, 1, 1, 2, kind == WRITE])
    return kind, first, random.choice([1, 20, 64 - first]), random.choice([0, 0, 2, 64, 230]), stride, words


def has_race(steps):
    accesses, block_time, warp_time = {}, 0, 0
    for kind, first, count, start, stride, words in steps:
        block_time += kind == BLOCK_BARRIER
        warp_time += kind == WARP_BARRIER
        for rank, word in itertools.product(range(count * (kind <= WRITE)), range(words)):
            thread, earlier = first + rank, accesses.setdefault((block_time, start + rank * stride + word), [])
            for other, other_kind, time in earlier:
                is_ordered = other == thread or (other // 32 == thread // 32 and time < warp_time)
                if WRITE in (kind, other_kind) and not is_ordered:
                    return True
            earlier.append((thread, kind, warp_time))
    return False


@pytest.mark.parametrize("is_shared", [False, True])
def test_races_agree_with_a_search_of_all_pairs(is_shared):
    random, outcomes = np.random.default_rng(is_shared), []
    for trial in range(1500):
        steps = np.int32([draw(random) for _ in range(random.integers(2, 10))])
        table = steps.view([(name, "i4") for name in ("kind", "first", "count", "start", "stride", "words")])
        try:
            with wk.emulate("sm_90a", seed=trial if trial % 2 else None):
                kernel(is_shared).launch(np.zeros(640, "int32"), table, len(steps), grid=1, block=64)
            outcomes.append(False)
        except wk.SimulationError as error:
            assert error.kind == "race", error
            outcomes.append(True)
        assert outcomes[-1] == has_race(steps.tolist()), steps
    assert 0.2 < np.mean(outcomes) < 0.8
