// How a matrix is spread over a warp's registers, and the product of matrices that mma, wmma and wgmma share.
//
// Floats of up to 32 bits are summed in a float, one product after another. A tensor core aligns and truncates a group of
// products instead, so the last bits differ.
#pragma once
#include "floats.h"

namespace emulator {

struct Shape {
  int m = 0, n = 0, k = 0;
};

// Takes a modifier such as m16n8k16.
inline Shape take_shape(Decoder& d) {
  Shape it;
  const std::string text(d.starting("m").value_or(""));
  int end = 0;
  d.require(sscanf(text.c_str(), "%3dn%3dk%3d%n", &it.m, &it.n, &it.k, &end) == 3 && end == int(text.size()));
  d.require(it.m > 0 && it.m <= 64 && it.m % 8 == 0 && it.n > 0 && it.n <= 256 && it.n % 8 == 0 && it.k > 0 && it.k <= 256);
  return it;
}

// Four lanes share a row of A or of the accumulator, or a column of B, and each register after the first is 8 further on.
struct Fragment {
  enum Role { A, B, ACCUMULATOR } role;
  Type type;
  int rows, columns;  // B is held with its columns as rows, so that both factors have k along a row.
  u32 first = 0, count = 0;  // Among the operands. Those past `needed` repeat the first ones.

  int per_register() const { return std::max(32 / type.bits, 1); }
  int needed() const { return rows * columns / WARP / per_register(); }
  Type register_type() const { return type.bits == 64 ? F64 : type == F32 ? F32 : B32; }
  bool is_whole() const { return needed() > 0 && columns % (role == ACCUMULATOR ? 8 : 4 * per_register()) == 0 && int(count) >= needed(); }

  // The index, in rows of `columns`, of a lane's i-th element.
  int index(int lane, int i) const {
    const int run = role == ACCUMULATOR ? 2 : per_register(), tile = i / run, across = columns / (4 * run);
    const int down = role == B || rows % 16 ? 1 : 2;  // The tiles of 8 rows that come before the next columns do.
    const int row = 8 * (tile / (down * across) * down + tile % down) + lane / 4;
    return row * columns + 4 * run * (tile / down % across) + lane % 4 * run + i % run;
  }

  // Calls `visit(index, bits)` for each element.
  template <class Visit> void read(const Warp& warp, const Instruction& at, Visit visit) const {
    const int each_register = per_register();
    for (int i = 0; i < needed() * each_register; i++) {
      const int start = index(0, i), step = index(1, i) - start, shift = i % each_register * type.bits;
      const Operand operand = at.operands[first + i / each_register];
      for (int lane = 0; lane < WARP; lane++) visit(start + lane / 4 * columns + lane % 4 * step, warp.get(operand, lane) >> shift & low_bits(type.bits));
    }
  }

  // Fills the registers with `bits_at(index)`.
  template <class Bits> void write(Warp& warp, const Instruction& at, Bits bits_at) const {
    const int each_register = per_register();
    for (u32 number = 0; number < count; number++) {
      u64 words[WARP] = {};
      for (int part = 0; part < each_register; part++) {
        const int i = number % needed() * each_register + part, start = index(0, i), step = index(1, i) - start;
        for (int lane = 0; lane < WARP; lane++) words[lane] |= (bits_at(start + lane / 4 * columns + lane % 4 * step) & low_bits(type.bits)) << part * type.bits;
      }
      for (int lane = 0; lane < WARP; lane++) warp.set(at.operands[first + number], lane, words[lane]);
    }
  }

  void take(Decoder& d, bool is_result) {
    first = d.it.operands.size();
    count = is_result ? d.results(register_type()) : d.sources(register_type());
    d.require(is_whole());
  }
};

// The number that an element is computed as: a float, a double or an integer.
template <class T> [[gnu::always_inline]] inline T number_in(Type type, u64 bits) {
  if constexpr (std::is_same_v<T, i64>) return type.is_signed() ? sign_extended(bits, type.bits) : i64(bits);
  else if (type == F32) return std::bit_cast<float>(u32(bits));
  else if (type == BF16) return std::bit_cast<float>(u32(bits) << 16);
  else return T(decode(type, bits));
}

template <class T> [[gnu::always_inline]] inline u64 bits_of(Type type, T value, bool saturates) {
  if constexpr (std::is_same_v<T, i64>) return saturates ? std::clamp<i64>(value, INT32_MIN, INT32_MAX) : value;
  else if constexpr (std::is_same_v<T, double>) return encode(type, value);
  else return type == F32 ? std::bit_cast<u32>(canonical(value + 0.0f)) : encode(type, value + 0.0f);  // A tensor core gives no -0.
}

// d += a * b, where a is m by k, b is k by n, and all are in rows.
template <class T> [[gnu::always_inline]] inline void accumulate_rows(Shape shape, T* __restrict d, const T* a, const T* __restrict b) {
  for (int row = 0; row < shape.m; row++, d += shape.n) {
    for (int k = 0; k < shape.k; k++) {
      const T factor = a[row * shape.k + k], *const other = b + k * shape.n;
      for (int column = 0; column < shape.n; column++) d[column] += factor * other[column];  // The product of two narrow floats is exact.
    }
  }
}

WITH_FMA static void accumulate(Shape shape, float* d, const float* a, const float* b) { accumulate_rows(shape, d, a, b); }
template <class T> void accumulate(Shape shape, T* d, const T* a, const T* b) { accumulate_rows(shape, d, a, b); }

// Calls `visit` with a value of the type in which an accumulator is computed.
template <class Visit> void by_accumulator(Type type, Visit visit) {
  Decoder::require(type == F16 || type == F32 || type == F64 || type == S32);
  type == S32 ? visit(i64()) : type == F64 ? visit(double()) : visit(float());
}

inline void require_factors(Type accumulator, Type a, Type b) {
  for (const Type it : {a, b}) Decoder::require(it.count == 1 && it.is_float() == accumulator.is_float() && it.bits == a.bits && it.bits <= accumulator.bits);
}

}  // namespace emulator
