// %tid, %clock and the other special registers.
#pragma once
#include <numeric>

#include "../machine.h"

namespace emulator {

struct SpecialRegister {
  Text name;
  bool has_axes;
  u64 (*read)(const Warp& warp, const Settings& launch, int lane, int axis);
};

inline Dim3 clusters_in(const Settings& launch) {
  return {launch.grid[0] / launch.cluster[0], launch.grid[1] / launch.cluster[1], launch.grid[2] / launch.cluster[2]};
}

inline u64 index_along(const Dim3& size, u32 number, int axis) {
  if (size[1] * size[2] == 1) return axis ? 0 : number;
  return axis == 0 ? number % u32(size[0]) : axis == 1 ? number / u32(size[0]) % u32(size[1]) : number / u32(size[0] * size[1]);
}

#define SPECIAL(name, has_axes, value)                                                                                    \
  SpecialRegister{name, has_axes, []([[maybe_unused]] const Warp& warp, [[maybe_unused]] const Settings& launch,           \
                                     [[maybe_unused]] int lane, [[maybe_unused]] int axis) -> u64 { return value; }}
inline const SpecialRegister SPECIAL_REGISTERS[] = {
    SPECIAL("%tid", true, index_along(launch.block, warp.thread(lane), axis)),
    SPECIAL("%laneid", false, lane),
    SPECIAL("%lanemask_eq", false, bit(lane)),
    SPECIAL("%lanemask_lt", false, bit(lane) - 1),
    SPECIAL("%lanemask_le", false, u32(2 * bit(lane) - 1)),
    SPECIAL("%lanemask_gt", false, u32(~(2 * bit(lane) - 1))),
    SPECIAL("%lanemask_ge", false, u32(~(bit(lane) - 1))),
    SPECIAL("%ntid", true, launch.block[axis]),
    SPECIAL("%ctaid", true, warp.block->index[axis]),
    SPECIAL("%nctaid", true, launch.grid[axis]),
    SPECIAL("%warpid", false, warp.index),
    SPECIAL("%nwarpid", false, 64),
    SPECIAL("%smid", false, warp.block->number % launch.multiprocessors),
    SPECIAL("%nsmid", false, launch.multiprocessors),
    SPECIAL("%gridid", false, 1),
    SPECIAL("%clusterid", true, warp.block->index[axis] / launch.cluster[axis]),
    SPECIAL("%nclusterid", true, clusters_in(launch)[axis]),
    SPECIAL("%cluster_ctaid", true, warp.block->index[axis] % launch.cluster[axis]),
    SPECIAL("%cluster_nctaid", true, launch.cluster[axis]),
    SPECIAL("%cluster_ctarank", false, warp.block->rank),
    SPECIAL("%cluster_nctarank", false, volume(launch.cluster)),
    SPECIAL("%is_explicit_cluster", false, launch.has_clusters ? bit(lane) : 0),
    SPECIAL("%clock", false, warp.machine->clock++),
    SPECIAL("%clock64", false, warp.machine->clock++),
    SPECIAL("%clock_hi", false, warp.machine->clock >> 32),
    SPECIAL("%globaltimer", false, warp.machine->clock++),
    SPECIAL("%globaltimer_lo", false, warp.machine->clock++),
    SPECIAL("%globaltimer_hi", false, warp.machine->clock >> 32),
    SPECIAL("%dynamic_smem_size", false, launch.dynamic_shared_bytes),
    SPECIAL("%total_smem_size", false, rounded_up(warp.machine->program.static_shared_bytes + launch.dynamic_shared_bytes, 128)),
    // A cooperative launch tells its grid barrier's address in these.
    SPECIAL("%envreg1", false, launch.is_cooperative ? u64(warp.machine->grid_barrier.data()) >> 32 : 0),
    SPECIAL("%envreg2", false, launch.is_cooperative ? u32(u64(warp.machine->grid_barrier.data())) : 0),
};
#undef SPECIAL

inline std::optional<u32> special_register(Text name) {
  for (const SpecialRegister& it : SPECIAL_REGISTERS)
    for (int axis = 0; axis < (it.has_axes ? 3 : 1); axis++)
      if (name.starts_with(it.name) && name.substr(it.name.size()) == (it.has_axes ? Text(".x.y.z").substr(2 * axis, 2) : "")) return 3 * (&it - SPECIAL_REGISTERS) + axis;
  return {};
}

inline void read_special_register(Warp& warp, const Instruction& at) {
  const SpecialRegister& it = SPECIAL_REGISTERS[at.mode / 3];
  const Settings& launch = warp.machine->settings;
  const int axis = at.mode % 3;
  // Where a warp lies within one row of the block, its lanes count up from the first.
  const bool is_thread = &it == SPECIAL_REGISTERS, counts_up = is_thread && axis == 0;
  const bool is_regular = is_thread ? launch.block[0] % WARP == 0 : it.name[1] != 'l' && it.name[1] != 'i';  // Not %lane... or %is_...
  if (is_regular && at.operands[0].cell == 4) {
    const u32 first = it.read(warp, launch, 0, axis);
    u32* const cells = warp.cells<u32>(at.operands[0]);
    if (counts_up) std::iota(cells, cells + WARP, first);
    else std::fill_n(cells, WARP, first);
    return;
  }
  for (int lane : each(warp.lanes)) warp.set(at.operands[0], lane, it.read(warp, launch, lane, axis));
}

}  // namespace emulator
