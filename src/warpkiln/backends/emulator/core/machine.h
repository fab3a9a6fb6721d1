// The state of a launch: its warps, blocks and clusters.
#pragma once
#include "checks/knowledge.h"
#include "program.h"

namespace emulator {

// native.py has the same names, in the same order.
enum Check : u64 { BOUNDS = 1, ALIGNMENT = 2, RACE = 4, UNINITIALIZED = 8, BARRIER = 16, SAME_VALUE = 32, SAME_BARRIER = 64 };

namespace traffic {
struct Profiling;
}

// The structures of native.py.
struct Region {
  u64 address, size, is_writable;
  const char* name;  // Empty if it is not worth naming.
  u64 axes;          // If it is a strided view: so many pairs of a stride and an extent, the largest stride first.
  const u64* layout;
  u64 run_bytes;  // What is contiguous at the end of those.
  u8* written;    // If it starts out unwritten: a bit for each byte from `written_from` on.
  u64 written_from;
};

struct Settings {
  Dim3 grid, block, cluster;
  u64 has_clusters, dynamic_shared_bytes, is_cooperative, multiprocessors, resident_blocks;
  u64 checks, is_seeded, seed, max_steps, max_shadow_bytes;
  const u8* const* arguments;
  const u64* argument_sizes;
  u64 argument_count;
  const Region* regions;
  u64 region_count;
  u64 sampled_clusters;                 // If not 0, only so many run.
  const traffic::Profiling* profiling;  // Null if nothing is counted.
};

// Threads at some place in the code, for a report.
struct Witness {
  std::string label;
  u64 block;
  u32 thread;
  std::vector<u32> calls;  // The innermost first.
};

// It ends the launch. In `text`, {other} stands for the first of the others' line.
struct Fault {
  std::string kind, text;
  Witness place;
  std::vector<Witness> others;
  std::string check;  // The one that would turn it off.
};

struct Block;
struct Cluster;
struct Machine;
class Shadow;

// Lanes of a warp that are at one instruction, and are not running.
struct Group {
  enum State : u8 { READY, YIELDED, GATHERING };
  u32 pc;
  Lanes lanes;
  State state;
};

struct Call {
  const Instruction* site;
  const Routine* routine;
  u64 stack_bytes;             // Of the caller.
  std::vector<u8> saved;  // The routine's registers, if it is under way already.
};

// What most kernels never use.
struct Thread {
  std::vector<u8> stack;
  std::vector<Call> calls;
};

// Asynchronous operations that lanes have started, and not waited for.
struct Pending {
  struct Operation {
    u32 reading, writing;  // Their Completions.
    Lanes lanes;
    std::array<u32, WARP> groups;
  };
  std::deque<Operation> operations;
  std::array<u32, WARP> committed = {};
};

// What a warp's threads know beyond their block's barriers.
struct WarpOrder {
  u32 synced = 0;          // When all its lanes last met.
  u32 exchanged = 0;       // When they last all traded values, as in a shuffle.
  std::vector<u32> pairs;  // When each lane last met each other one, if any part of the warp has.
  bool has_acquired = false, has_fenced = false, has_observed = false;
  std::array<Knowledge, WARP> acquired;
  struct Fences {
    std::array<Snapshot, 3> released;   // By the latest fence of at least each Scope.
    std::array<Knowledge, 3> observed;  // By relaxed reads, for a fence of each Scope to acquire.
  };
  std::vector<Fences> fences;  // For each lane, once there are any.
};

struct Warp {
  enum Wait : u8 { NOTHING, AT_BARRIER, FOR_WARPGROUP };

  // Of the running group. `lanes` are those of `active` that pass the instruction's guard.
  u32 pc = 0, stop_at = 0;
  Lanes active = 0, lanes = 0;
  u8* banks[2] = {};

  Machine* machine = nullptr;
  Block* block = nullptr;
  u32 index = 0;
  Lanes live = 0, carries = 0;
  std::vector<Group> groups;
  Wait wait = NOTHING;
  i64 quantum = 0;
  std::array<const Instruction*, WARP> at = {};  // The last instruction that each lane met others at.
  std::array<Lanes, WARP> members = {};
  bool is_at_one = false;  // Whether all of `at` are known to be the same.

  bool has_polled = false, has_changed = false;  // Since it last went round a loop.
  const Instruction* poll = nullptr;
  std::pair<const u8*, const Block*> polled = {};  // The bytes, and the block if they are shared.
  int polling_lane = 0;

  Memory registers;
  std::array<Thread, WARP> threads;
  bool has_called = false;
  Lanes at_cluster_barrier = 0;
  WarpOrder order;
  Pending copies, bulk_copies, products;
  struct Busy {
    u32 pc, completion;
  };
  std::unordered_map<u32, Busy> busy_registers;  // Those of a wgmma that is under way, by their offsets.
  struct Unwritten {
    Lanes lanes = 0;
    std::array<std::shared_ptr<const Fault>, WARP> loads;
  };
  std::unordered_map<u32, Unwritten> unwritten;  // Registers whose values come from memory that nothing wrote, by their offsets.

  template <class T> T* cells(Operand it) const { return reinterpret_cast<T*>(banks[it.bank] + it.offset); }
  u8* cell(Operand it, int lane) const { return cells<u8>(it) + lane * it.cell; }

  u64 get(Operand it, int lane) const { return it.cell == 4 ? cells<u32>(it)[lane] : *reinterpret_cast<const u64*>(cell(it, lane)); }
  void set(Operand it, int lane, u64 value) {
    if (it.cell == 4) cells<u32>(it)[lane] = u32(value);
    else if (it.cell) *reinterpret_cast<u64*>(cell(it, lane)) = value;
  }
  void set_predicate(Operand it, int lane, bool value) { set(it, lane, value ? bit(lane) : 0); }
  Lanes where(Operand predicate) const {
    Lanes all = 0;
    for (int lane = 0; lane < WARP; lane++) all |= cells<u32>(predicate)[lane];
    return all;
  }

  u32 thread(int lane) const { return index * WARP + lane; }

  // Takes lanes out of the running group.
  void park(Lanes which, u32 where, Group::State state) {
    active &= ~which;
    if (!which) return;
    for (Group& it : groups)
      if (it.pc == where && it.state == state) return void(it.lanes |= which);
    groups.push_back({where, which, state});
  }
};

struct Mbarrier {
  u32 agent = 0, phase = 0;
  i64 expected = 0, pending = 0, bytes = 0;
  Knowledge arrived, completed;
};

struct NamedBarrier {
  u32 arrived = 0, waiting = 0;  // Sets of warps.
  u32 threads = 0;               // 0 for the whole block.
  Knowledge released;
};

struct Block {
  Cluster* cluster = nullptr;
  u64 number = 0;
  Dim3 index = {};
  u32 rank = 0, agent = 0;
  std::vector<Warp> warps;
  u32 live_warps = 0;  // A set.
  Memory shared;
  u64 steps = 0;
  std::array<NamedBarrier, 16> barriers;
  std::map<u32, Mbarrier> mbarriers;

  u32 now = 1, barrier = 0;  // Its clock, and when all its threads last met.
  Knowledge common;          // What they knew then.
  std::array<Knowledge, 3> fenced, observed;  // As in WarpOrder::Fences, of any of them before then.
  std::vector<Stamp> visits;  // The latest accesses to its memory from other blocks.
};

struct Cluster {
  std::vector<Block> blocks;
  u64 number = 0;
  u32 serial = 0;  // In the order of starting.
  Knowledge arrived, completed;
};

struct Agent {
  u64 block;
  u32 cluster;
  bool is_block;
};

// What strong writes have released to an address.
struct Published {
  Knowledge to_device, to_near;
  u32 last_agent = 0, near_agent = 0;
  Scope near_scope = Scope::BLOCK;
};

struct Machine {
  enum Fate : u8 { RUNNING = 0, ENDED = 1, HAS_RELEASED = 2 };

  const Program& program;
  Settings settings;
  std::vector<Region> regions;
  std::vector<const Region*> last_regions;  // For each instruction.
  std::vector<Region> shared_regions;       // Their addresses are offsets.
  u64 shared_bytes = 0;
  Memory grid_barrier = Memory(256, 256);

  Shadow* shadow = nullptr;
  std::vector<Agent> agents = {{}};
  std::vector<u8> fates;  // For each cluster.
  std::vector<Completion> completions = {{}};
  std::unordered_map<const u8*, Published> published;

  u64 changes = 0;  // Whatever could end another's wait counts.
  u64 clock = 0;
  std::string output;
  u64 lost_output = 0;

  bool checks(u64 which) const { return settings.checks & which; }
  u32 add_agent(const Block& block, bool is_block) {
    agents.push_back({block.number, block.cluster->serial, is_block});
    return agents.size() - 1;
  }
};

inline Witness witness(const Warp& warp, int lane, u32 pc, std::string label = "") {
  Witness it = {std::move(label), warp.block->number, warp.thread(lane), {pc}};
  const auto& calls = warp.threads[lane].calls;
  for (auto call = calls.rbegin(); call != calls.rend() && it.calls.size() < 16; call++) it.calls.push_back(call->site->pc);
  return it;
}

[[noreturn, gnu::cold]] inline void fail(const Warp& warp, int lane, const Instruction& at, Text kind, std::string text, Text check = "") {
  throw Fault{std::string(kind), std::move(text), witness(warp, lane, at.pc), {}, std::string(check)};
}

inline void note_change(Warp& warp) {
  warp.has_changed = true;
  warp.machine->changes++;
}

}  // namespace emulator
