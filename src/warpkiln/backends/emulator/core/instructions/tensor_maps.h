// The emulator's own form of a tensor map, and the walk over a box of one.
#pragma once
#include "../checks/bounds.h"

namespace emulator {

// XORs the number of a 16-byte piece with that of its 128-byte row, over `span` bytes.
inline u64 swizzled(u64 address, u32 span, u32 first_row = 0) { return span ? address ^ (((address >> 7) - first_row) & (span / 16 - 1)) << 4 : address; }

// tensor_maps.py packs the same. Axes go from the innermost outwards.
struct TensorMap {
  u64 address, extents[5], strides[5];
  u16 box[5];
  u8 rank, swizzle, fills_nan;
  char type[5];  // As PTX spells it.
  u8 unused[14];
  u64 seal;  // A map is trusted to lie within its array, so a kernel must not be able to make one by accident.

  u64 due_seal() const {
    u64 words[15], sum = 0x77617270;
    memcpy(words, this, sizeof words);
    for (const u64 word : words) sum = (sum ^ word) * 0x100000001B3;
    return sum;
  }

  Type element() const { return type_named(Text(type, strnlen(type, sizeof type))); }
  u64 row_bytes() const { return u64(box[0]) * element().bytes(); }
  // In shared memory a row takes the swizzle's whole span.
  u64 pitch() const { return std::max<u64>(row_bytes(), swizzle); }
  u64 rows() const {
    u64 count = 1;
    for (int axis = 1; axis < rank; axis++) count *= box[axis];
    return count;
  }

  // Calls `visit(offset, data, from, to)` for each 16 bytes of a box: their offset in shared memory before any swizzle,
  // where they would be in global memory, and which of them are within the array.
  template <class Visit> void each_piece(const i64* corner, Visit visit) const {
    const i64 size = element().bytes(), row_end = i64(extents[0]) * size;
    for (u64 row = 0, count = rows(), each_row = row_bytes(); row < count; row++) {
      u64 start = address;
      bool is_inside = true;
      for (u64 axis = 1, rest = row; axis < rank; rest /= box[axis++]) {
        const u64 index = corner[axis] + rest % box[axis];
        is_inside &= index < extents[axis];
        start += index * strides[axis];
      }
      for (u64 column = 0; column < each_row; column += 16) {
        const i64 first = corner[0] * size + i64(column), from = std::clamp<i64>(-first, 0, 16);
        visit(row * std::max<u64>(each_row, swizzle) + column, reinterpret_cast<u8*>(start + first), from, is_inside ? std::clamp<i64>(row_end - first, from, 16) : from);
      }
    }
  }
};
static_assert(sizeof(TensorMap) == 128);

inline TensorMap tensor_map_at(Warp& warp, int lane, const Instruction& at, u64 address) {
  TensorMap map;
  memcpy(&map, locate(warp, lane, {at, Space::GENERIC, sizeof map, 64, false}, address).data, sizeof map);
  if (map.seal != map.due_seal()) fail(warp, lane, at, "crash", "this is no tensor map; make it with wk.TensorMap, inside wk.emulate()");
  return map;
}

}  // namespace emulator
