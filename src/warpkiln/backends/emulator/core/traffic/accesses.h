// Which instructions access memory lane by lane, and how the machine code does each.
#pragma once
#include "../instructions/copies.h"
#include "../instructions/matrices.h"

namespace emulator::traffic {

// counting.py has the same names, in the same order.
enum Kind : u8 { NONE, LOAD, STORE, ATOMIC, COPY, LOAD_TILES, STORE_TILES, LOAD_FRAGMENT, STORE_FRAGMENT };
enum Form : u8 {
  PLAIN,
  ONE_LANE,  // The warp combines its values, and one lane does the atomic.
  COUNTS,    // An increment, for which the hardware counts the lanes at each address.
  SWAPS,     // A compare-and-swap.
  RETRIES,   // A load, and a compare-and-swap, until each lane has succeeded.
  TILES,     // A fragment that ldmatrix or stmatrix moves.
};

// The structure of native.py. There is one for each instruction.
struct Lowering {
  Form form;
  u8 widths[7];  // The bytes for each lane, in each of its machine instructions. A zero ends them.
};

inline Kind kind_of(const Instruction& it) {
  if (it.space == Space::PARAMETER || it.space == Space::CONSTANT) return NONE;
  if (it.run == memory::load) return LOAD;
  if (it.run == memory::store) return STORE;
  if (it.run == atomics::run) return ATOMIC;
  if (it.run == copies::copy_async) return COPY;
  if (it.together == matrices::move_tiles<false>) return LOAD_TILES;
  if (it.together == matrices::move_tiles<true>) return STORE_TILES;
  if (it.together == matrices::transfer<false>) return LOAD_FRAGMENT;
  return it.together == matrices::transfer<true> ? STORE_FRAGMENT : NONE;
}

// For each lane.
inline u64 bytes_of(const Instruction& it) {
  const Kind kind = kind_of(it);
  if (kind >= LOAD_FRAGMENT) {
    const Fragment& fragment = it.details<matrices::Transfer>().fragment;
    return fragment.rows * fragment.columns * fragment.type.bits / 8 / WARP;
  }
  return kind >= LOAD_TILES ? 16 : kind == COPY ? it.count : it.type.bytes() * it.count;
}

// Which registers some instruction reads. The assembler does not load the others.
class Uses {
  std::unordered_map<u32, u32> first_readers;  // By the registers' offsets.

 public:
  explicit Uses(const Program& program) {
    const auto note = [&](Operand it, u32 pc) {
      if (it && it.bank == Operand::REGISTERS) first_readers.emplace(it.offset, pc);
    };
    for (const Instruction& it : program.code)
      for (size_t i = it.written; i < it.operands.size(); i++) note(it.operands[i], it.pc);
    for (const Routine& it : program.routines)
      for (const Slot& result : it.results) note(result.in_register, it.entry);
  }

  u32 first_reader(const Instruction& it) const {
    const auto found = first_readers.find(it.operands[0].offset);
    return found == first_readers.end() ? it.pc : found->second;
  }

  u64 results_read(const Instruction& it) const {
    return std::count_if(it.operands.begin(), it.operands.begin() + it.written, [&](Operand result) { return first_readers.contains(result.offset); });
  }
};

// Whether a block may act on what another has written in the same launch, and so cannot run without it.
inline bool blocks_communicate(const Program& program, const Uses& uses) {
  return std::ranges::any_of(program.code, [&](const Instruction& it) {
    const Kind kind = kind_of(it);
    const bool observes = (kind == LOAD || kind == ATOMIC) && it.ordering.is_strong && uses.results_read(it) && it.space != Space::SHARED;
    return (observes || it.run == atomics::run_fence) && it.ordering.scope == Scope::DEVICE;
  });
}

}  // namespace emulator::traffic
