// Finds the use of a wgmma's registers before it has been waited for.
#pragma once
#include "../machine.h"

namespace emulator {

// Runs before each instruction, while any wgmma is under way. The compiler may move an accumulator about meanwhile, and
// the assembler then leaves the move out, so a move only passes the state on.
inline void check_registers(Warp& warp, const Instruction& at) {
  const Text opcode = warp.machine->program.origins[at.pc].opcode;
  if (opcode == "wgmma") return;
  std::optional<Warp::Busy> moved;
  for (size_t i = at.operands.size(); i-- > 0;) {
    const Operand it = at.operands[i];
    if (it.bank != Operand::REGISTERS) continue;
    const auto found = warp.busy_registers.find(it.offset);
    if (i < at.written && opcode == "mov") {
      if (moved) warp.busy_registers[it.offset] = *moved;
      else if (found != warp.busy_registers.end()) warp.busy_registers.erase(found);
    } else if (found != warp.busy_registers.end() && i >= at.written) {
      if (opcode == "mov") moved = found->second;
      if (moved) continue;
      const int lane = first_of(warp.lanes);
      throw Fault{"race", "race: this uses a result of the wgmma{other}, which no wgmma.wait_group has waited for",
                  witness(warp, lane, at.pc), {{"the wgmma at", warp.block->number, warp.thread(lane), {found->second.pc}}}, "race"};
    }
  }
}

}  // namespace emulator
