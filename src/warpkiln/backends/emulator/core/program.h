// A kernel as the emulator runs it: decoded instructions, over registers that are a warp wide.
#pragma once
#include "ptx/module.h"

namespace emulator {

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&);

// A register or a constant. Each lane has a cell of 4 bytes for a value of up to 32 bits, or else one of 8 or 16.
// A true predicate is its own lane's bit, so a set of lanes is the OR of the cells.
struct Operand {
  enum Bank : u8 { REGISTERS, CONSTANTS };
  u32 offset = 0;
  Bank bank = CONSTANTS;
  u8 cell = 0;  // 0 if the operand is absent.
  explicit operator bool() const { return cell; }
};

enum class Rounding : u8 { NEAREST, ZERO, DOWN, UP, AWAY };
enum class Scope : u8 { BLOCK, CLUSTER, DEVICE };

// How an access or a fence orders others.
struct Ordering {
  bool is_strong = false, acquires = false, releases = false;
  Scope scope = Scope::DEVICE;
};

struct Instruction {
  Handler run = nullptr;
  Operand guard;
  bool is_guard_negated = false;
  std::vector<Operand> operands;  // Those that it writes come first.
  u16 written = 0;
  u32 pc = 0;

  // The rest mean what each instruction's decoder makes of them.
  Type type, source_type;
  Space space = Space::GENERIC;
  Ordering ordering;
  Rounding rounding = Rounding::NEAREST;
  bool flushes = false, saturates = false;
  u32 mode = 0, count = 0, target = 0;
  std::array<i64, 3> offsets = {};          // Of its addresses.
  void (*together)(Warp&, Lanes) = nullptr;  // For an instruction that lanes execute together.
  std::shared_ptr<const void> more;

  template <class T> const T& details() const { return *static_cast<const T*>(more.get()); }
};

// A line of the source. `caller` is where that was inlined, or 0.
struct Location {
  u32 file = 0, line = 0, caller = 0;
};

struct Origin {
  u32 location, ptx_line;
  Text opcode;
};

// Where a function keeps a parameter or a result: in its frame of local memory, or in a register.
struct Slot {
  u64 offset = 0, size = 0;
  Operand in_register;
};

struct Routine {
  u32 entry = 0;
  std::vector<Operand> registers;
  u64 frame_bytes = 0, frame_alignment = 1;
  Operand frame;  // The local address of its frame.
  std::vector<Slot> results, parameters;
  bool is_decoded = false;
};

struct SharedVariable {
  Text name;
  u64 offset, size;
};

struct Program {
  static constexpr u64 MAX_LOCAL_BYTES = 512 << 10, MAX_PARAMETER_BYTES = 32 << 10, MAX_REGISTER_BYTES = 64 << 20;
  // The kernel's parameters' address in their own space. It is past any frame's, and fits in 32 bits, as Triton needs.
  static constexpr u64 FIRST_PARAMETER = 1 << 24;
  static constexpr u64 RESERVED_SHARED_BYTES = 1024;  // They come before a kernel's own.

  const Function* kernel = nullptr;
  std::vector<Instruction> code;
  std::vector<Origin> origins;  // One for each instruction.
  std::vector<Location> locations = {{}};
  std::vector<Routine> routines;  // By the functions' numbers.
  u32 kernel_number = 0;
  std::vector<u64> constants;
  u32 register_bytes = 0;

  Memory arguments;
  std::vector<Slot> parameters;
  u64 argument_bytes = 0;
  std::deque<Variable> variables;  // Those that its functions declare.
  std::vector<SharedVariable> shared;
  u64 static_shared_bytes = 0, dynamic_shared_offset = 0;

  u64 parameter_window() const { return u64(arguments.data()) - FIRST_PARAMETER; }
};

}  // namespace emulator
