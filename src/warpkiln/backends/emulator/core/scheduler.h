// Runs a launch: a warp at a time, and within a warp the lanes that are furthest behind.
//
// A cluster runs to its end unless all its warps only wait, and then the next one starts, as far as the device has room.
// With a seed, as many start as fit, in a shuffled order, and warps take short turns.
#pragma once
#include <numeric>
#include <random>

#include "checks/deadlocks.h"
#include "checks/registers.h"
#include "checks/unwritten.h"
#include "instructions/calls.h"
#include "traffic/counter.h"

namespace emulator {

class Scheduler {
  static constexpr i64 QUANTUM = 1 << 14;  // Branches in a warp's turn.
  static constexpr u64 IDLE_ROUNDS_TO_START = 4, BUSY_ROUNDS_TO_START = 4096;

  Shadow shadow;
  std::vector<std::unique_ptr<Cluster>> running, spare;
  u64 clusters;  // Those that run.
  u64 capacity, started = 0, first = 0, stride = 1;
  u64 idle_rounds = 0, idle_turns = 0, rounds_since_start = 0;
  std::mt19937_64 random;
  std::deque<std::string> names;

 public:
  Machine machine;
  std::optional<traffic::Counter> counter;

  Scheduler(const Module& module, const Program& program, const Settings& settings) : shadow(settings.max_shadow_bytes), random(settings.seed), machine{program, settings} {
    machine.shadow = &shadow;
    machine.last_regions.resize(program.code.size());
    add_regions(module);
    for (u64 i = 0; i < std::min<u64>(settings.argument_count, program.parameters.size()); i++)
      memcpy(program.arguments.data() + program.parameters[i].offset, settings.arguments[i], std::min(settings.argument_sizes[i], program.parameters[i].size));
    if (settings.profiling) counter.emplace(machine, *settings.profiling);
    clusters = settings.sampled_clusters ? settings.sampled_clusters : volume(clusters_in(settings));
    capacity = std::max<u64>(settings.resident_blocks / volume(settings.cluster), 1);
    if (!settings.is_seeded) return;
    first = random() % clusters;
    do stride = 1 + random() % clusters;
    while (std::gcd(stride, clusters) != 1);
  }

  // Runs for about so many branches. Gives whether the launch has ended.
  bool advance(i64 budget) {
    while (budget > 0) {
      const bool fills_up = machine.settings.is_seeded || machine.settings.is_cooperative;
      while (can_start() && (running.empty() || fills_up)) start_cluster();
      if (running.empty()) return true;
      run_round(budget);
    }
    return false;
  }

 private:
  bool can_start() const { return started < clusters && running.size() < capacity; }

  const char* keep(std::string name) { return names.emplace_back(std::move(name)).c_str(); }

  void add_regions(const Module& module) {
    const Program& program = machine.program;
    auto& regions = machine.regions;
    regions.assign(machine.settings.regions, machine.settings.regions + machine.settings.region_count);
    const auto add = [&](const Variable& it) {
      if (it.memory.data()) regions.push_back({u64(it.memory.data()), it.size, it.space == Space::GLOBAL, keep(joined("`", it.name, "`"))});
    };
    for (const auto& [name, it] : module.variables) add(it);
    for (const Variable& it : program.variables) add(it);
    regions.push_back({u64(program.arguments.data()), program.argument_bytes, false, "the kernel's parameters"});
    regions.push_back({u64(machine.grid_barrier.data()), 256, true, "the grid's barrier"});

    for (const SharedVariable& it : program.shared) machine.shared_regions.push_back({it.offset, it.size, true, keep(joined("the shared `", it.name, "`"))});
    machine.shared_regions.push_back({program.dynamic_shared_offset, machine.settings.dynamic_shared_bytes, true, "dynamic shared memory"});
    // A swizzle may reach to the end of its last row.
    machine.shared_bytes = rounded_up(program.dynamic_shared_offset + machine.settings.dynamic_shared_bytes, Shadow::ALIGNMENT);
  }

  // A sample has one cluster from each of equal stretches of the grid. The golden ratio varies its place there, so that they
  // do not all fall in one column.
  u64 cluster_for(u64 stretch) const {
    const unsigned __int128 all = volume(clusters_in(machine.settings));
    const u64 start = all * stretch / clusters, length = all * (stretch + 1) / clusters - start;
    return start + u64((unsigned __int128)((stretch + 1) * 0x9E3779B97F4A7C15) * length >> 64);
  }

  void start_cluster() {
    const Settings& launch = machine.settings;
    if (spare.empty()) spare.push_back(std::make_unique<Cluster>(Cluster{std::vector<Block>(volume(launch.cluster))}));
    Cluster& cluster = *running.emplace_back(std::move(spare.back()));
    spare.pop_back();
    cluster.number = cluster_for(u64((first + (unsigned __int128)started * stride) % clusters)), cluster.serial = started++;
    cluster.arrived = cluster.completed = {};
    machine.fates.push_back(Machine::RUNNING);
    const Dim3 corner = index_in(clusters_in(launch), cluster.number);
    for (u32 rank = 0; rank < cluster.blocks.size(); rank++) {
      Dim3 index = index_in(launch.cluster, rank);
      for (int axis = 0; axis < 3; axis++) index[axis] += corner[axis] * launch.cluster[axis];
      start_block(cluster.blocks[rank], cluster, rank, index);
    }
    idle_rounds = rounds_since_start = 0;
  }

  // It keeps the memory of the block that was here before.
  void start_block(Block& block, Cluster& cluster, u32 rank, const Dim3& index) {
    const Settings& launch = machine.settings;
    const u64 threads = volume(launch.block);
    block = {.cluster = &cluster, .number = index[0] + launch.grid[0] * (index[1] + launch.grid[1] * index[2]), .index = index, .rank = rank,
             .warps = std::move(block.warps), .shared = std::move(block.shared)};
    block.agent = machine.add_agent(block, true);
    if (block.warps.empty()) block.warps.resize((threads + WARP - 1) / WARP), block.shared = Memory(machine.shared_bytes, Shadow::ALIGNMENT);
    memset(block.shared.data(), POISON, machine.shared_bytes);
    shadow.forget(block.shared.data(), machine.shared_bytes);
    block.live_warps = u32(low_bits(block.warps.size()));
    for (u32 number = 0; number < block.warps.size(); number++) start_warp(block.warps[number], block, number, Lanes(low_bits(std::min<u64>(threads - number * WARP, WARP))));
  }

  void start_warp(Warp& warp, Block& block, u32 number, Lanes lanes) {
    const Program& program = machine.program;
    const Routine& kernel = program.routines[program.kernel_number];
    if (!warp.machine) warp.registers = Memory(program.register_bytes, 64);
    warp.banks[Operand::REGISTERS] = warp.registers.data();
    warp.banks[Operand::CONSTANTS] = reinterpret_cast<u8*>(const_cast<u64*>(program.constants.data()));
    warp.machine = &machine, warp.block = &block, warp.index = number, warp.live = lanes;
    warp.groups.assign(1, {kernel.entry, lanes, Group::READY});
    warp.carries = warp.at_cluster_barrier = 0, warp.poll = nullptr;
    warp.order.synced = warp.order.exchanged = 0, warp.order.pairs.clear(), warp.order.fences.clear();
    if (warp.order.has_acquired) warp.order.acquired = {};
    warp.order.has_acquired = warp.order.has_fenced = warp.order.has_observed = false;
    for (Pending* it : {&warp.copies, &warp.bulk_copies, &warp.products}) it->operations.clear();
    warp.busy_registers.clear(), warp.unwritten.clear();
    if (!std::exchange(warp.has_called, false) && !kernel.frame_bytes) return;
    for (int lane : each(lanes)) {
      warp.threads[lane].stack.clear(), warp.threads[lane].calls.clear();
      calls::push_frame(warp, lane, kernel, program.code[kernel.entry]);
    }
  }

  void run_round(i64& budget) {
    const u64 changes = machine.changes;
    bool is_busy = false, has_run = false;
    if (machine.settings.is_seeded) std::ranges::shuffle(running, random);
    for (const auto& cluster : running) {
      for (Block& block : cluster->blocks) {
        const size_t count = block.warps.size(), offset = machine.settings.is_seeded ? random() % count : 0;
        for (size_t turn = 0; turn < count; turn++) {
          Warp& warp = block.warps[(turn + offset) % count];
          if (!warp.live || warp.wait) continue;
          const i64 quantum = warp.quantum = machine.settings.is_seeded ? 1 + random() % 16 : QUANTUM;
          has_run |= counter ? run_warp<true>(warp) : run_warp<false>(warp);
          is_busy |= std::ranges::any_of(warp.groups, [&](const Group& it) { return it.state == Group::READY && !warp.wait; });
          budget -= 1 + quantum - warp.quantum, idle_turns++;
        }
      }
    }
    retire();
    if (is_busy || machine.changes != changes) idle_rounds = idle_turns = 0;
    else idle_rounds++;
    const bool is_stuck = !has_run || idle_turns > machine.settings.max_steps / 1024 + 1024;
    if (can_start() && (is_stuck || idle_rounds >= IDLE_ROUNDS_TO_START || ++rounds_since_start >= BUSY_ROUNDS_TO_START)) start_cluster();
    else if (idle_rounds && is_stuck && !running.empty()) throw deadlock(running, clusters - started);
  }

  void retire() {
    for (auto& cluster : running) {
      if (std::ranges::any_of(cluster->blocks, [](const Block& it) { return it.live_warps; })) continue;
      machine.fates[cluster->serial] |= Machine::ENDED;
      spare.push_back(std::move(cluster));
    }
    std::erase(running, nullptr);
  }

  // Takes the ready lanes that are deepest in calls, and of those the furthest behind, so that lanes that have parted meet again.
  static bool take_group(Warp& warp) {
    const auto rank = [&](const Group& it) { return std::pair{warp.has_called ? -i64(warp.threads[first_of(it.lanes)].calls.size()) : 0, it.pc}; };
    Group* best = nullptr;
    for (Group& it : warp.groups)
      if (it.state == Group::READY && (!best || rank(it) < rank(*best))) best = &it;
    if (!best) return false;
    warp.pc = best->pc, warp.active = best->lanes, warp.stop_at = ~u32(0);
    *best = warp.groups.back();
    warp.groups.pop_back();
    for (const Group& it : warp.groups)
      if (it.state == Group::READY && it.pc > warp.pc) warp.stop_at = std::min(warp.stop_at, it.pc);
    return true;
  }

  // Gives whether any lanes could run.
  template <bool COUNTS> bool run_warp(Warp& warp) {
    const Instruction* const code = warp.machine->program.code.data();
    for (size_t i = 0; i < warp.groups.size();) {
      const Group it = warp.groups[i++];
      if (it.state != Group::YIELDED) continue;
      warp.groups.erase(warp.groups.begin() + --i);
      warp.park(it.lanes, it.pc, Group::READY);
    }
    bool has_run = false;
    for (; warp.quantum > 0 && !warp.wait && take_group(warp); has_run = true) {
      do {
        const Instruction& it = code[warp.pc++];
        warp.lanes = warp.active;
        const bool has_unwritten = !warp.unwritten.empty();
        if (has_unwritten) [[unlikely]] UnwrittenFlow(warp, it).check_guard();
        if (it.guard && !(warp.lanes &= it.is_guard_negated ? ~warp.where(it.guard) : warp.where(it.guard))) continue;
        if (!warp.busy_registers.empty()) [[unlikely]] check_registers(warp, it);
        if (has_unwritten) [[unlikely]] UnwrittenFlow(warp, it).follow();
        if constexpr (COUNTS) counter->count(warp, it);
        it.run(warp, it);
      } while (warp.active && warp.pc != warp.stop_at);
      warp.park(warp.active, warp.pc, Group::READY);
    }
    return has_run;
  }
};

}  // namespace emulator
