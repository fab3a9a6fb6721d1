// Follows a value that was loaded from memory that nothing wrote, and reports the load once the value matters.
//
// Kernels load past their data and then choose the other value, as CUB's merges do. So arithmetic only passes the state
// on. It matters in a guard, an address, a store, a call, and an instruction that lanes execute together.
#pragma once
#include "../machine.h"

namespace emulator {

inline Text opcode_of(const Warp& warp, const Instruction& at) { return warp.machine->program.origins[at.pc].opcode; }

// For a read by `lanes`. Any but a plain load is reported at once.
inline void note_unwritten(Warp& warp, Lanes lanes, const Instruction& at, Fault fault) {
  if (opcode_of(warp, at) != "ld" || at.ordering.is_strong) throw fault;
  const auto kept = std::make_shared<const Fault>(std::move(fault));
  for (u32 i = 0; i < at.written; i++) {
    Warp::Unwritten& it = warp.unwritten[at.operands[i].offset];
    it.lanes |= lanes;
    for (int lane : each(lanes)) it.loads[lane] = kept;
  }
}

// Runs before each instruction, while any register holds such a value.
class UnwrittenFlow {
  Warp& warp;
  const Instruction& at;
  const Text opcode = opcode_of(warp, at);

 public:
  UnwrittenFlow(Warp& of, const Instruction& instruction) : warp(of), at(instruction) {}

  void check_guard() const { require_written(at.guard, warp.active); }

  void follow() {
    const bool is_arithmetic = at.written && !at.together && opcode != "ld" && opcode != "ldu" && opcode != "atom" && opcode != "call" && opcode != "mbarrier";
    std::optional<Warp::Unwritten> result;
    // A wgmma's accumulators are results and sources in one.
    for (size_t i = opcode == "wgmma" ? 0 : at.written; i < at.operands.size(); i++) {
      const Warp::Unwritten* const source = find(at.operands[i]);
      if (!source) continue;
      if (!is_arithmetic) require_written(at.operands[i], warp.lanes);
      for (int lane : each(source->lanes & warp.lanes & ~ignoring(i))) {
        if (!result) result.emplace();
        result->lanes |= bit(lane), result->loads[lane] = source->loads[lane];
      }
    }
    for (u32 i = 0; i < at.written; i++) assign(at.operands[i], result);
  }

 private:
  const Warp::Unwritten* find(Operand it) const {
    const auto found = it.bank == Operand::REGISTERS ? warp.unwritten.find(it.offset) : warp.unwritten.end();
    return found == warp.unwritten.end() ? nullptr : &found->second;
  }

  Lanes written_lanes(Operand it) const { return find(it) ? ~find(it)->lanes : ALL_LANES; }

  Lanes nonzero_lanes(Operand it) const {
    Lanes all = 0;
    for (int lane : each(warp.lanes)) all |= warp.get(it, lane) ? bit(lane) : 0;
    return all;
  }

  // The lanes whose result does not depend on this operand.
  Lanes ignoring(size_t operand) const {
    if (opcode == "selp" && at.operands.size() == 4 && operand < 3) return operand == 1 ? ~nonzero_lanes(at.operands[3]) : nonzero_lanes(at.operands[3]);
    if ((opcode != "and" && opcode != "or") || at.operands.size() != 3) return 0;
    const Operand other = at.operands[3 - operand];
    if (opcode == "and") return written_lanes(other) & ~nonzero_lanes(other);
    return at.type == PRED ? written_lanes(other) & nonzero_lanes(other) : 0;
  }

  void assign(Operand to, const std::optional<Warp::Unwritten>& value) {
    if (!value && !find(to)) return;
    Warp::Unwritten& it = warp.unwritten[to.offset];
    it.lanes = (it.lanes & ~warp.lanes) | (value ? value->lanes : 0);
    for (int lane : each(value ? value->lanes : 0)) it.loads[lane] = value->loads[lane];
    if (!it.lanes) warp.unwritten.erase(to.offset);
  }

  void require_written(Operand operand, Lanes lanes) const {
    const Lanes users = lanes & ~written_lanes(operand);
    if (!users) return;
    const int lane = first_of(users);
    Fault fault = *find(operand)->loads[lane];
    fault.place.thread = warp.thread(lane);
    fault.others.push_back(witness(warp, lane, at.pc, "its value is used at"));
    throw fault;
  }
};

}  // namespace emulator
