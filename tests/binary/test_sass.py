"""The memory instructions that are found in machine code, against the disassembler's."""

import re

import pytest
from auditing import tools

import warpkiln as wk
from warpkiln.binary.elf import Elf
from warpkiln.binary.sass import MachineCode

SOURCE = """
template <class T> __device__ void move(void* to, const void* from, int i) { ((T*)to)[i] = ((const T*)from)[i + 9]; }
__device__ __forceinline__ void all(char* to, char* from, int i) {
  move<char>(to, from, i), move<short>(to, from, i), move<int>(to, from, i);
  move<long>(to, from, i), move<int4>(to, from, i);
  ((int*)to)[1] = atomicAdd((int*)to + i, i) + atomicCAS((int*)to + i, 3, i) + atomicAdd((float*)to + i, 1);
  atomicAdd((int*)to + i, 1), atomicAdd((double*)to + i, 1), atomicAdd((int*)to, i), ((int*)to)[0] = 0;
}
extern "C" __global__ void accesses(char* memory, char** unknown, int n) {
  __shared__ int4 tile[64];
  int4 own[40];
  const int i = threadIdx.x;
  for (int j = 0; j < n; j++) own[j] = ((int4*)memory)[j];
  all((char*)tile, memory, i), __syncthreads(), all(memory, (char*)tile, i), all(unknown[0], unknown[1], i);
  unsigned at = __cvta_generic_to_shared(tile + i), word;
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(word) : "r"(at));
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(at), "l"(memory + 16 * i));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
               ::"r"(unsigned(__cvta_generic_to_shared(tile))), "l"(memory + 4 * i));
#endif
#if __CUDA_ARCH__ >= 900
  asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(at), "r"(word));
#endif
#if __CUDA_ARCH__ >= 1000
  asm volatile("{ .reg .b64 v<4>; ld.global.v4.b64 {v0, v1, v2, v3}, [%0];"
               "st.global.v4.b64 [%0 + 64], {v0, v1, v2, v3}; }" ::"l"(memory + 32 * i));
#endif
  memory[i] = own[i].x + word;
}"""
SPACES = {"": "generic", "G": "global", "S": "shared", "L": "local"}
INSTRUCTION = re.compile(r"line (\d+)|/\*(\w+)\*/\s+(?:@\S+ )?\s*((?:LD|ST|ATOM|RED)[GSL]?|LDSM|STSM|LDGSTS)\b([\w.]*)")


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120"])
def test_each_access_has_the_disassemblers_space_width_and_line(target, tmp_path):
    image = wk.Module(SOURCE).kernel("accesses").compile(target).image
    (tmp_path / "code.cubin").write_bytes(image)
    listing = tools.nvidia("nvdisasm", "--print-code", "--print-line-info-ptx", tmp_path / "code.cubin")
    expected, line = {}, 0
    for number, offset, name, modifiers in INSTRUCTION.findall(listing):
        if number:
            line = int(number)
            continue
        space = (
            "shared" if len(name) > 3 and name[:2] in ("LD", "ST") else SPACES[re.sub("^(LD|ST|ATOM|RED)", "", name)]
        )
        bits = re.search(r"\.[US]?(8|16|64|128|256)\b|$", modifiers)[1] or 32
        width = int(bits) // 8 if re.fullmatch("(LD|ST).?", name) else None
        expected[int(offset, 16)] = "global" if name == "RED" else space, width, line
    instructions = list(MachineCode(Elf(image)).instructions("accesses"))
    found = {
        it.offset: (it.space, it.width if it.operation in ("load", "store") else None, it.ptx_line)
        for it in instructions
        if it.space
    }
    assert found == expected and len(found) > 40
    labels = {
        name: int(offset, 16) for name, offset in re.findall(r"^(\.L\w+):\n(?:.*\n)*?\s+/\*(\w+)\*/", listing, re.M)
    }
    loops = [range(labels[to], int(at, 16)) for at, to in re.findall(r"/\*(\w+)\*/.* BRA.*`\((\.L\w+)\)", listing)]
    in_loops = {it.offset for it in instructions if it.is_in_loop}
    assert in_loops == {it.offset for it in instructions if any(it.offset in loop for loop in loops)} != set()
