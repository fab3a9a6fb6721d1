// The names in scope while a kernel is decoded, and the registers, constants and memory that they are given.
#pragma once
#include "../program.h"

namespace emulator {

// What makes one instruction impossible to run. It is an error only if a thread gets there.
struct Unsupported {
  std::string reason;
};

inline u8 cell_for(Type type) { return type.bytes() <= 4 ? 4 : type.bytes() <= 8 ? 8 : 16; }

struct Symbol {
  enum Kind { REGISTER, IN_FRAME, ADDRESS, DYNAMIC_SHARED, LABEL, LABEL_LIST } kind;
  u64 value = 0;  // An address, an offset in the frame, or a label's number.
  u64 size = 0;
  Space space = Space::GENERIC;
  Operand operand = {};
  Type type = {};
};

inline Slot slot_of(const Symbol& it) { return {it.value, it.operand ? u64(it.type.bytes()) : it.size, it.operand}; }

class Names {
  static constexpr u64 GAP = 1024, MAX_GAPS = 24, SCRATCH_OFFSET = 256, SCRATCH_BYTES = 288;

  struct Level {
    std::unordered_map<Text, Symbol> symbols;
    std::unordered_map<Text, Declaration> ranges;
  };

  Module& module;
  Program& program;
  std::vector<Level> levels = {{}};  // The first has those of the module's that the kernel uses.
  std::map<std::pair<u64, u8>, Operand> constants;
  u64 shared_end = Program::RESERVED_SHARED_BYTES, dynamic_alignment = 0;
  std::optional<Operand> dynamic_start;

 public:
  Routine* routine = nullptr;
  std::vector<u32> wanted;  // Functions that are still to be decoded.

  Names(Module& of, Program& into) : module(of), program(into) {}

  void open() { levels.emplace_back(); }
  void close() { levels.pop_back(); }
  u64 parameter_window() const { return program.parameter_window(); }
  size_t depth() const { return levels.size() - 1; }
  void define(Text name, const Symbol& it) { levels.back().symbols.insert_or_assign(name, it); }

  Operand new_register(u8 cell) {
    if (program.register_bytes > Program::MAX_REGISTER_BYTES) throw Unreadable{"the kernel has too many registers", 0};
    routine->registers.push_back({std::exchange(program.register_bytes, program.register_bytes + WARP * cell), Operand::REGISTERS, cell});
    return routine->registers.back();
  }

  Operand constant(u64 value, u8 cell) {
    const auto [found, is_new] = constants.try_emplace({cell == 4 ? u32(value) : value, cell});
    if (is_new) fill(found->second = new_constant(cell), value);
    return found->second;
  }

  Operand predicate(bool value) {
    const auto [found, is_new] = constants.try_emplace({value, 0});
    if (!is_new) return found->second;
    found->second = new_constant(4);
    for (int lane = 0; lane < WARP; lane++) put(found->second, lane, value ? bit(lane) : 0);
    return found->second;
  }

  // In a function's body, or as a device function's parameter.
  Symbol declare(const Declaration& it) {
    if (it.range) {
      levels.back().ranges.insert_or_assign(it.name, it);
      return {};
    }
    Symbol symbol = {Symbol::REGISTER, 0, it.size, it.space, {}, it.type};
    if (it.space == Space::REGISTER) {
      symbol.operand = new_register(cell_for(it.type));
    } else if (it.space == Space::SHARED) {
      symbol = place_shared(it);
    } else {
      symbol.kind = Symbol::IN_FRAME;
      symbol.value = rounded_up(routine->frame_bytes, it.alignment);
      routine->frame_bytes = symbol.value + it.size;
      routine->frame_alignment = std::max(routine->frame_alignment, it.alignment);
    }
    define(it.name, symbol);
    return symbol;
  }

  const Symbol* find(Text name) {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    for (auto level = levels.rbegin(); level != levels.rend(); level++) {
      if (const auto found = level->symbols.find(name); found != level->symbols.end()) return &found->second;
      // The prefix of a range may itself end in digits.
      for (size_t cut = digits; cut < name.size() && name.size() - digits < 10; cut++) {
        const auto range = level->ranges.find(name.substr(0, cut));
        if (range == level->ranges.end() || std::stoull(std::string(name.substr(cut))) >= range->second.range) continue;
        const Type type = range->second.type;
        return &(level->symbols[name] = {Symbol::REGISTER, 0, u64(type.bytes()), Space::REGISTER, new_register(cell_for(type)), type});
      }
    }
    if (const auto found = module.variables.find(name); found != module.variables.end()) {
      const Variable& it = found->second;
      return &(levels[0].symbols[name] = it.space == Space::SHARED ? place_shared(it) : Symbol{Symbol::ADDRESS, u64(it.memory.data()), it.size, it.space});
    }
    // It has room only in a kernel that asks for it, so that elsewhere a stray access to it is out of bounds.
    if (name == "%reserved_smem_offset_1") {
      program.shared.push_back({"scratch of cooperative groups", SCRATCH_OFFSET, SCRATCH_BYTES});
      return &(levels[0].symbols[name] = {Symbol::ADDRESS, SCRATCH_OFFSET, SCRATCH_BYTES, Space::SHARED});
    }
    const auto function = module.function_numbers.find(name);
    if (function == module.function_numbers.end()) return nullptr;
    return &(levels[0].symbols[name] = {Symbol::ADDRESS, Module::address_of_function(function->second)});
  }

  // Where dynamic shared memory starts is known only once all the static variables are.
  Operand dynamic_shared(u8 cell) {
    if (!dynamic_start) dynamic_start = new_constant(4), new_constant(8);
    return cell == 4 ? *dynamic_start : Operand{dynamic_start->offset + 4 * WARP, Operand::CONSTANTS, 8};
  }

  void finish() {
    program.dynamic_shared_offset = rounded_up(shared_end, std::max<u64>(dynamic_alignment, 16));
    for (const u8 cell : {4, 8}) fill(dynamic_shared(cell), program.dynamic_shared_offset);
  }

 private:
  Operand new_constant(u8 cell) {
    const Operand it = {u32(8 * program.constants.size()), Operand::CONSTANTS, cell};
    program.constants.resize(program.constants.size() + WARP * cell / 8);
    return it;
  }

  void put(Operand it, int lane, u64 value) {
    memcpy(reinterpret_cast<u8*>(program.constants.data()) + it.offset + lane * it.cell, &value, std::min<int>(it.cell, 8));
  }
  void fill(Operand it, u64 value) {
    for (int lane = 0; lane < WARP; lane++) put(it, lane, value);
  }

  // A gap after each variable shows an overrun, and leaves every alignment as it is on a GPU.
  Symbol place_shared(const Declaration& it) {
    if (it.is_open) {
      dynamic_alignment = std::max(dynamic_alignment, it.alignment);
      return {Symbol::DYNAMIC_SHARED, 0, 0, Space::SHARED};
    }
    const u64 offset = rounded_up(shared_end, it.alignment);
    program.static_shared_bytes += offset + it.size - shared_end;
    program.shared.push_back({it.name, offset, it.size});
    shared_end = offset + it.size + (program.shared.size() <= MAX_GAPS ? GAP : 0);
    return {Symbol::ADDRESS, offset, it.size, Space::SHARED};
  }
};

}  // namespace emulator
