// Makes an instruction's handler from a function of one lane's values.
#pragma once
#include "../machine.h"

namespace emulator {

template <class T> using CellOf = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T> constexpr Type type_of() {
  if constexpr (std::is_same_v<T, bool>) return PRED;
  else if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? F32 : F64;
  else return {Type::BITS, 8 * sizeof(T)};
}

template <class T> [[gnu::always_inline]] inline T from_cell(CellOf<T> cell) {
  if constexpr (std::is_floating_point_v<T>) return std::bit_cast<T>(cell);
  else return T(cell);
}

constexpr auto LANE_BITS = [] {
  std::array<u32, WARP> bits;
  for (int lane = 0; lane < WARP; lane++) bits[lane] = bit(lane);
  return bits;
}();

template <class T> [[gnu::always_inline]] inline CellOf<T> to_cell(T value, int lane) {
  if constexpr (std::is_same_v<T, bool>) return -u32(value) & LANE_BITS[lane];
  else if constexpr (std::is_floating_point_v<T>) return std::bit_cast<CellOf<T>>(value);
  else return CellOf<T>(value);
}

template <class Cell> [[gnu::always_inline]] inline void store_lanes(Warp& warp, Operand to, const Cell* values) {
  Cell* const cells = warp.cells<Cell>(to);
  const Lanes lanes = warp.lanes;
  if (lanes == ALL_LANES) memcpy(cells, values, WARP * sizeof(Cell));
  else for (int lane : each(lanes)) cells[lane] = values[lane];
}

template <class Function, class Signature = decltype(&Function::operator())> struct Lanewise;

// A cheap function is computed for the whole warp, in a loop that the compiler can vectorise.
template <class Function, class Result, class... Values> struct Lanewise<Function, Result (Function::*)(Values...) const> {
  static constexpr Type TYPES[] = {type_of<Result>(), type_of<Values>()...};

  [[gnu::always_inline]] static void inlined(Warp& warp, const Instruction& at) { apply(warp, at, std::index_sequence_for<Values...>()); }
  static void run(Warp& warp, const Instruction& at) { inlined(warp, at); }

  template <size_t... I> [[gnu::always_inline]] static void apply(Warp& warp, const Instruction& at, std::index_sequence<I...>) {
    const void* const sources[] = {warp.cells<void>(at.operands[I + 1])...};
    CellOf<Result> results[WARP];
#pragma GCC unroll 1
    for (int lane = 0; lane < WARP; lane++)
      results[lane] = to_cell<Result>(Function()(from_cell<Values>(static_cast<const CellOf<Values>*>(sources[I])[lane])...), lane);
    store_lanes(warp, at.operands[0], results);
  }
};

// One that takes the instruction first is computed only for the lanes that run.
template <class Function, class Result, class... Values> struct Lanewise<Function, Result (Function::*)(const Instruction&, Values...) const> {
  static constexpr Type TYPES[] = {type_of<Result>(), type_of<Values>()...};

  static void run(Warp& warp, const Instruction& at) { apply(warp, at, std::index_sequence_for<Values...>()); }

  template <size_t... I> static void apply(Warp& warp, const Instruction& at, std::index_sequence<I...>) {
    for (int lane : each(warp.lanes))
      warp.cells<CellOf<Result>>(at.operands[0])[lane] =
          to_cell<Result>(Function()(at, from_cell<Values>(warp.cells<CellOf<Values>>(at.operands[I + 1])[lane])...), lane);
  }
};

}  // namespace emulator
