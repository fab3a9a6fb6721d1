// A warp's matrix instructions: mma, wmma, ldmatrix, stmatrix and movmatrix.
#pragma once
#include "fragments.h"
#include "gathering.h"
#include "memory.h"

namespace emulator::matrices {

struct Product {
  Shape shape;
  Fragment d, a, b, c;
  bool counts_differences;  // For single bits with .xor.
};

template <class T> void multiply(Warp& warp, Lanes lanes) {
  const Instruction& at = in_step(warp, lanes);
  const Product& it = at.details<Product>();
  const auto [m, n, k] = it.shape;
  std::vector<T> all(m * k + k * n + m * n);
  T *const a = all.data(), *const b = a + m * k, *const d = b + k * n;
  it.a.read(warp, at, [&](int index, u64 bits) { a[index] = number_in<T>(it.a.type, bits); });
  it.b.read(warp, at, [&](int index, u64 bits) { b[index % k * n + index / k] = number_in<T>(it.b.type, bits); });
  it.c.read(warp, at, [&](int index, u64 bits) { d[index] = number_in<T>(it.c.type, bits); });
  const bool is_usual = !it.counts_differences && !std::is_same_v<T, double>;
  if (is_usual) accumulate(it.shape, d, a, b);
  for (int i = 0; !is_usual && i < m * n * k; i++) {
    const T x = a[i / k / n * k + i % k], y = b[i % k * n + i / k % n];
    d[i / k] = it.counts_differences ? d[i / k] + (x != y) : T(floats::fused(at, x, y, d[i / k]));
  }
  it.d.write(warp, at, [&](int index) { return bits_of(it.d.type, d[index], at.saturates); });
}

// wmma's m8n32 is m32n8 transposed: B is held as an A is, and A as a B.
inline bool is_turned(Shape shape) { return shape.m == 8 && shape.n == 32; }

inline void product(Decoder& d, Shape shape, Type result, Type a, Type b, Type c) {
  const bool turns = is_turned(shape);
  if (turns) std::swap(shape.m, shape.n), std::swap(a, b);
  const auto [m, n, k] = shape;
  Product it = {shape, {Fragment::ACCUMULATOR, result, m, n}, {Fragment::A, a, m, k}, {Fragment::B, b, n, k}, {Fragment::ACCUMULATOR, c, m, n}, false};
  require_factors(result, a, b), d.require(c.count == 1 && c.is_float() == result.is_float() && c.bits >= 16 && c.bits <= 64);
  d.it.saturates = result == S32 && d.has("satfinite");
  if (a.bits == 1) it.counts_differences = d.one_of({"and", "xor"}), d.require(d.has("popc"));
  if (result == F64) d.it.type = F64, d.it.rounding = Rounding(std::max(d.maybe({"rn", "rz", "rm", "rp"}), 0));
  it.d.take(d, true), (turns ? it.b : it.a).take(d, false), (turns ? it.a : it.b).take(d, false), it.c.take(d, false);
  d.it.more = std::make_shared<Product>(it);
  by_accumulator(result, [&]<class T>(T) { with_whole_warp(d, multiply<T>); });
}

inline void mma(Decoder& d) {
  d.require(d.has("sync") && d.has("aligned"));
  if (d.starting("sp")) d.refuse("on sparse matrices");
  d.require(d.one_of({"row", "col"}) == 0 && d.one_of({"row", "col"}) == 1);
  const Shape shape = take_shape(d);
  const Type result = d.type(), a = d.type(), b = d.type();
  product(d, shape, result, a, b, d.type());
}

// For wmma's loads and stores. The last operand is the stride, in elements.
struct Transfer {
  Fragment fragment;
  bool is_across;  // Whether memory holds the fragment's columns as its rows.
};

template <bool STORES> void transfer(Warp& warp, Lanes lanes) {
  const Instruction& at = in_step(warp, lanes);
  const auto& [fragment, is_across] = at.details<Transfer>();
  const int bits = fragment.type.bits, lines = is_across ? fragment.columns : fragment.rows, length = is_across ? fragment.rows : fragment.columns;
  const u64 start = warp.get(at.operands[at.written], 0) + at.offsets[0], pitch = warp.get(at.operands.back(), 0) * bits / 8, size = length * bits / 8;
  const auto place_of = [&](int index) { return (is_across ? index % fragment.columns * length + index / fragment.columns : index) * bits; };
  std::vector<u64> words(lines * size / 8 + 1);
  if (STORES) fragment.read(warp, at, [&](int index, u64 value) { words[place_of(index) / 64] |= value << place_of(index) % 64; });
  for (int line = 0; line < lines; line++) {
    u8* const held = reinterpret_cast<u8*>(words.data()) + line * size;
    const Target target = locate(warp, 0, {at, at.space, size, std::min<u64>(std::bit_floor(size), 16), STORES}, start + line * pitch);
    Watch watch(warp, at, target, stamp_of(warp, 0, at, STORES ? Stamp::WRITE : 0));
    if (STORES) watch.write(line % WARP, target.data, size, held), memcpy(target.data, held, size);
    else watch.read(bit(line % WARP), target.data, size), memcpy(held, target.data, size);
  }
  if (STORES) note_change(warp);
  else fragment.write(warp, at, [&](int index) { return words[place_of(index) / 64] >> place_of(index) % 64; });
  order_lanes(warp, lanes);
}

inline void wmma(Decoder& d) {
  const int kind = d.one_of({"mma", "load", "store"});
  d.require(d.has("sync")), d.has("aligned");
  const bool is_by_columns = d.one_of({"row", "col"});
  const Shape shape = take_shape(d);
  if (kind == 0) {
    d.one_of({"row", "col"});
    const Type result = d.type(), second = d.type(), third = d.maybe_type();
    return third.kind ? product(d, shape, result, second, third, d.type()) : product(d, shape, result, F16, F16, second);
  }
  const auto role = Fragment::Role(std::min(d.one_of({"a", "b", "c", "d"}), 2));
  const Type type = d.type();
  d.require(type.count == 1 && type.bits <= 64);
  Transfer it = {{role, type, role == Fragment::B ? shape.n : shape.m, role == Fragment::ACCUMULATOR ? shape.n : shape.k}, is_by_columns != (role == Fragment::B)};
  if (is_turned(shape) && role == Fragment::ACCUMULATOR) std::swap(it.fragment.rows, it.fragment.columns), it.is_across = !it.is_across;
  else if (is_turned(shape)) it.fragment.role = role == Fragment::A ? Fragment::B : Fragment::A;
  d.it.space = d.space();
  if (kind == 1) it.fragment.take(d, true);
  d.address(0, d.it.space);
  if (kind == 2) it.fragment.take(d, false);
  const int length = it.is_across ? it.fragment.rows : it.fragment.columns;
  d.require(length * type.bits % 8 == 0), d.source_or(U32, length);
  d.it.more = std::make_shared<Transfer>(it);
  with_whole_warp(d, kind == 1 ? transfer<false> : transfer<true>);
}

// Where the 16-bit element `part` of a lane's register is in an 8 by 8 matrix: its row, and its byte there.
inline std::pair<int, int> place_in_tile(bool is_transposed, int lane, int part) {
  const int row = lane / 4, column = lane % 4 * 2 + part;
  return is_transposed ? std::pair{column, 2 * row} : std::pair{row, 2 * column};
}

// Eight lanes give the addresses of each matrix's rows. `mode` says whether it is transposed.
template <bool STORES> void move_tiles(Warp& warp, Lanes lanes) {
  const Instruction& at = in_step(warp, lanes);
  u8 rows[WARP][16];
  const auto each_element = [&](auto visit) {
    for (u32 tile = 0; tile < at.count; tile++)
      for (int lane = 0; lane < WARP; lane++)
        for (int part = 0; part < 2; part++) {
          const auto [row, byte] = place_in_tile(at.mode, lane, part);
          visit(warp.cell(at.operands[STORES + tile], lane) + 2 * part, &rows[8 * tile + row][byte]);
        }
  };
  if (STORES) each_element([](const u8* cell, u8* held) { memcpy(held, cell, 2); });
  locate_lanes(warp, Lanes(low_bits(8 * at.count)), {at, at.space, 16, 16, STORES}, at.operands[at.written], at.offsets[0], [&](Lanes some, const Target& target, u8* const* data) {
    if (target.space != Space::SHARED) fail(warp, first_of(some), at, "bounds", joined("this address must be in shared memory, and is ", place_of(warp, target)));
    Watch watch(warp, at, target, stamp_of(warp, 0, at, STORES ? Stamp::WRITE : 0));
    for (int lane : each(some)) {
      if (STORES) watch.write(lane, data[lane], 16, rows[lane]), memcpy(data[lane], rows[lane], 16);
      else watch.read(bit(lane), data[lane], 16), memcpy(rows[lane], data[lane], 16);
    }
  });
  if (STORES) note_change(warp);
  else each_element([](u8* cell, const u8* held) { memcpy(cell, held, 2); });
  order_lanes(warp, lanes);
}

template <bool STORES> void tiles(Decoder& d) {
  d.require(d.has("sync") && d.has("aligned") && d.has("m8n8") && d.type() == B16);
  d.it.count = 1 << d.one_of({"x1", "x2", "x4"}), d.it.mode = d.has("trans"), d.it.space = d.space();
  if (STORES) d.address(0, d.it.space);
  d.require((STORES ? d.sources(B32) : d.results(B32)) == d.it.count);
  if (!STORES) d.address(0, d.it.space);
  with_whole_warp(d, move_tiles<STORES>);
}

inline void movmatrix(Decoder& d) {
  d.require(d.has("sync") && d.has("aligned") && d.has("m8n8") && d.has("trans") && d.type() == B16);
  d.result(B32), d.source(B32);
  with_whole_warp(d, [](Warp& warp, Lanes lanes) {
    const Instruction& at = in_step(warp, lanes);
    u8 rows[8][16];
    memcpy(rows, warp.cells<u8>(at.operands[1]), sizeof rows);
    for (int lane = 0; lane < WARP; lane++)
      for (int part = 0; part < 2; part++) {
        const auto [row, byte] = place_in_tile(true, lane, part);
        memcpy(warp.cell(at.operands[0], lane) + 2 * part, &rows[row][byte], 2);
      }
  });
}

inline const Family FAMILY = {{"mma", mma}, {"wmma", wmma}, {"ldmatrix", tiles<false>}, {"stmatrix", tiles<true>}, {"movmatrix", movmatrix}};

}  // namespace emulator::matrices
