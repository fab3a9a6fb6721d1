// Tells counting.py what a kernel's instructions are, and what was counted for them.
#pragma once
#include <ranges>

#include "../json.h"
#include "counter.h"

namespace emulator::traffic {

inline std::string outline(const Module& module, const Program& program) {
  const Uses uses(program);
  std::vector<bool> starts_block(program.code.size() + 1);
  for (const Instruction& it : program.code)
    if (it.run == control::branch) starts_block[it.target] = starts_block[it.pc + 1] = true;

  // A load that the compiler has hoisted out of a loop has no line of its own, and so seems to be on that of the barrier before it.
  std::vector<Origin> origins = program.origins;
  u32 barrier = 0;
  for (const Instruction& it : program.code) {
    const auto& [location, ptx_line, opcode] = program.origins[it.pc];
    if (opcode == "bar" || opcode == "barrier") barrier = location;
    else if (location == barrier && kind_of(it) == LOAD) origins[it.pc].location = program.origins[uses.first_reader(it)].location;
  }

  std::string accesses;
  u32 block = 0;
  for (const Instruction& it : program.code) {
    block += starts_block[it.pc];
    const Kind kind = kind_of(it);
    if (!kind) continue;
    const u64 bytes = bytes_of(it), item = it.type.bytes(), used = kind == LOAD ? uses.results_read(it) * item : bytes;
    const Text space = it.space == Space::GLOBAL ? "global" : it.space == Space::SHARED ? "shared" : it.space == Space::LOCAL ? "local" : "generic";
    const Operand base = it.operands[it.written];
    accesses += joined(accesses.empty() ? "[" : ",[", it.pc, ",", int(kind), ",", quoted(space), ",", bytes, ",", used, ",", block, ",", u64(base.offset) * 2 + base.bank, ",", it.offsets[0], "]");
  }
  const auto origin = [](const Origin& it) { return joined("[", it.ptx_line, ",", it.location, "]"); };
  const auto lines = [&](u32 location) { return lines_of(module, program, location); };
  return joined("{\"accesses\":[", accesses, "],\"origins\":", listed(origins, origin), ",\"locations\":",
                listed(std::views::iota(u32(0), u32(program.locations.size())), lines), ",\"blocks_communicate\":", int(blocks_communicate(program, uses)), "}");
}

inline std::string json_of(const std::unique_ptr<Tally>& it) {
  if (!it) return "null";
  const auto address = [&](int lane) { return it->example.lanes & bit(lane) ? joined(it->example.addresses[lane]) : "null"; };
  return joined("[", it->requests, ",", it->cost.counted, ",", it->cost.ideal, ",", it->most_excess, ",", it->example.width, ",",
                listed(std::views::iota(0, WARP), address), ",", quoted(it->region ? it->region->name : ""), "]");
}

inline std::string json_of(const Counter& counter) {
  const auto counts = [](const Counts& it) { return joined("[", it.executions, ",", it.lanes, ",", json_of(it.global), ",", json_of(it.shared), ",", json_of(it.local), "]"); };
  return joined("{\"counts\":", listed(counter.counts, counts), "}");
}

}  // namespace emulator::traffic
