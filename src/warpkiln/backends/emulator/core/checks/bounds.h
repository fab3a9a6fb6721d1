// From a warp's addresses to the host's memory: finds each one's space and region, and checks bounds and alignment.
#pragma once
#include "../machine.h"

namespace emulator {

// Where an access lands.
struct Target {
  u8* data;
  Space space;  // GLOBAL, SHARED or LOCAL.
  Block* owner;          // Of shared memory.
  const Region* region;  // Null for local memory, and where bounds are not checked.
};

inline bool holds(const Region& region, u64 address, u64 size) {
  u64 offset = address - region.address;
  if (offset >= region.size || size > region.size - offset) return false;
  for (u64 axis = 0; axis < region.axes; axis++) {
    const u64 stride = region.layout[2 * axis], extent = region.layout[2 * axis + 1];
    if (offset / stride >= extent) return false;
    offset %= stride;
  }
  return !region.axes || offset + size <= region.run_bytes;
}

inline const Region* region_with(const std::vector<Region>& regions, u64 address, u64 size, bool to_write) {
  const Region* found = nullptr;
  for (const Region& it : regions) {
    if (!holds(it, address, size)) continue;
    if (it.is_writable || !to_write) return &it;
    found = found ? found : &it;
  }
  return found;
}

// An address by the nearest thing that has a name. It reads the same on every run.
inline std::string place_among(const std::vector<Region>& regions, u64 address, Text otherwise) {
  const Region* nearest = nullptr;
  u64 least = 1 << 20;
  for (const Region& it : regions) {
    const u64 away = address < it.address ? it.address - address : address - it.address >= it.size ? address - it.address - it.size + 1 : 0;
    if (*it.name && away < least) nearest = &it, least = away;
  }
  if (!nearest) return std::string(otherwise);
  const Text size = nearest->axes ? ", a strided view that spans " : ", which has ";
  return joined("at byte ", i64(address - nearest->address), " of ", nearest->name, size, counted(nearest->size, "byte"));
}

inline std::string global_place(const Machine& machine, u64 address) {
  if (address < 1 << 20) return joined("at byte ", address, " from a null pointer");
  return place_among(machine.regions, address, "far from every argument. A pointer inside a struct or an array must lead to an argument or a wk.Array");
}

inline std::string shared_place(const Machine& machine, u64 offset) {
  return place_among(machine.shared_regions, offset, joined("at the shared address ", hex(offset)));
}

inline std::string place_of(const Warp& warp, const Target& it) {
  if (it.space == Space::LOCAL) return "in local memory";
  if (it.space == Space::GLOBAL) return global_place(*warp.machine, u64(it.data));
  const std::string place = shared_place(*warp.machine, it.data - it.owner->shared.data());
  return it.owner == warp.block ? place : joined(place, ", in block ", it.owner->index);
}

// If the lanes then go round a loop having changed nothing, they wait for someone else.
inline void note_poll(Warp& warp, int lane, const Instruction& at, const Target& target) {
  if (target.space == Space::LOCAL) return;
  warp.has_polled = true;
  warp.poll = &at, warp.polled = {target.data, target.owner}, warp.polling_lane = lane;
}

struct Request {
  const Instruction& at;
  Space space;
  u64 size, alignment;
  bool writes;

  std::string name() const { return joined(writes ? "write" : "read", " of ", counted(size, "byte")); }
};

inline Target locate_shared(Warp& warp, int lane, const Request& request, u64 address) {
  const Machine& machine = *warp.machine;
  auto& blocks = warp.block->cluster->blocks;
  const u64 mapped = address >> RANK_SHIFT, offset = mapped <= blocks.size() ? address & low_bits(RANK_SHIFT) : address;
  Block* const owner = mapped && mapped <= blocks.size() ? &blocks[mapped - 1] : warp.block;
  const Region* const region = region_with(machine.shared_regions, offset, request.size, false);
  if (!region && (machine.checks(BOUNDS) || offset >= machine.shared_bytes || request.size > machine.shared_bytes - offset)) {
    const u64 shown = i32(offset) < 0 ? 0 : offset;  // A negative index has wrapped round.
    fail(warp, lane, request.at, "bounds", joined("out-of-bounds ", request.name(), " ", shown ? shared_place(machine, shown) : "before the start of shared memory"));
  }
  if (!owner->live_warps)
    fail(warp, lane, request.at, "race", joined("this ", request.name(), " is to the shared memory of block ", owner->index,
                                                 ", which has exited. End the kernel with a barrier of the cluster, such as cluster.sync()"));
  return {owner->shared.data() + offset, Space::SHARED, owner, region};
}

inline Target locate_local(Warp& warp, int lane, const Request& request, u64 address) {
  auto& stack = warp.threads[lane].stack;
  if (address >= stack.size() || request.size > stack.size() - address)
    fail(warp, lane, request.at, "bounds", joined("out-of-bounds ", request.name(), " outside the thread's local memory"));
  return {stack.data() + address, Space::LOCAL, nullptr, nullptr};
}

inline Target locate_global(Warp& warp, int lane, const Request& request, u64 address) {
  Machine& machine = *warp.machine;
  const Region*& region = machine.last_regions[request.at.pc];
  if (!region || !holds(*region, address, request.size) || (request.writes && !region->is_writable))
    region = region_with(machine.regions, address, request.size, request.writes);
  // Even unchecked, an access has to stay near an array, since beyond that it could end the process.
  if (!region && (machine.checks(BOUNDS) || !std::ranges::any_of(machine.regions, [&](const Region& it) { return address - it.address < it.size + 4096; })))
    fail(warp, lane, request.at, "bounds", joined("out-of-bounds ", request.name(), " ", global_place(machine, address)));
  if (region && request.writes && !region->is_writable)
    fail(warp, lane, request.at, "bounds", joined(request.name(), " to read-only memory ", global_place(machine, address)));
  return {reinterpret_cast<u8*>(address), Space::GLOBAL, nullptr, region};
}

inline Target locate(Warp& warp, int lane, const Request& request, u64 address) {
  Space space = request.space;
  if (space == Space::GENERIC) {
    const u64 window = address & ~low_bits(56);
    space = window == SHARED_WINDOW ? Space::SHARED : window == LOCAL_WINDOW ? Space::LOCAL : Space::GLOBAL;
    if (space != Space::GLOBAL) address -= window;
  } else if (space == Space::PARAMETER && address < Program::MAX_LOCAL_BYTES) {
    space = Space::LOCAL;  // A device function's parameter.
  } else if (space == Space::PARAMETER) {
    address += warp.machine->program.parameter_window();
  }
  const Target it = space == Space::SHARED ? locate_shared(warp, lane, request, u32(address))
                    : space == Space::LOCAL ? locate_local(warp, lane, request, address)
                                            : locate_global(warp, lane, request, address);
  if (address & (request.alignment - 1) && warp.machine->checks(ALIGNMENT))
    fail(warp, lane, request.at, "alignment",
         joined("misaligned access ", place_of(warp, it), ": it needs an address that is a multiple of ", request.alignment));
  return it;
}

// Calls `visit(lanes, target, data)` with sets of lanes that land in one region, and the address of each lane's bytes.
// Nearly always that is once, after one check of the lowest and the highest address.
template <class Visit> void locate_lanes(Warp& warp, Lanes lanes, const Request& request, Operand base, i64 offset, Visit visit) {
  u64 addresses[WARP];
  if (base.cell == 4)
    for (int lane = 0; lane < WARP; lane++) addresses[lane] = u32(warp.cells<u32>(base)[lane] + offset);
  else
    for (int lane = 0; lane < WARP; lane++) addresses[lane] = warp.cells<u64>(base)[lane] + offset;

  u8* data[WARP];
  while (lanes) {
    const int leader = first_of(lanes);
    const Target target = locate(warp, leader, request, addresses[leader]);
    Lanes alike = bit(leader);
    data[leader] = target.data;
    if (const Region* region = target.region; region && !region->axes) {
      const u64 start = target.space == Space::SHARED ? u64(target.owner->shared.data()) + region->address : region->address;
      const u64 shift = u64(target.data) - addresses[leader], room = region->size - request.size;
      for (int lane = 0; lane < WARP; lane++) {
        const u64 at = addresses[lane] + shift;
        data[lane] = reinterpret_cast<u8*>(at);
        alike |= Lanes((at - start <= room) & !(addresses[lane] & (request.alignment - 1))) << lane;
      }
      alike &= lanes;
    }
    lanes &= ~alike;
    visit(alike, target, data);
  }
}

}  // namespace emulator
