// The product of matrices by a warpgroup. Its four warps meet at it, and the last to come computes all 64 rows.
#pragma once
#include "fragments.h"
#include "gathering.h"
#include "pending.h"
#include "tensor_maps.h"

namespace emulator::wgmma {

constexpr int WARPS = 4, ROWS_EACH = 16;

struct Factor {
  Type type;
  u32 descriptor = 0;  // Among the operands. A has none if it is in registers.
  bool is_transposed = false, is_negated = false;
};

struct Product {
  Shape shape;
  Fragment d, held_a;
  Factor a, b;
  u32 adds;  // The operand that says whether d is added to.
};

// Where a matrix lies in shared memory. A line is one of A's rows or of B's columns, and runs along k.
struct Descriptor {
  u32 start, leading, stride, span, first_row;

  explicit Descriptor(u64 bits)
      : start((bits & 0x3FFF) << 4), leading((bits >> 16 & 0x3FFF) << 4), stride((bits >> 32 & 0x3FFF) << 4),
        span(bits >> 62 ? 256 >> (bits >> 62) : 0), first_row(bits >> 49 & 7) {}

  // Of the 16 bytes of a line that start `byte` bytes along it.
  u64 along_k(u32 line, u32 byte) const {
    return swizzled(start + line / 8 * stride + (span ? line % 8 * span + byte : line % 8 * 16 + byte / 16 * leading), span, first_row);
  }

  // Of the 16 bytes at one k that start `byte` bytes across the lines.
  u64 across_lines(u32 byte, u32 k) const {
    if (!span) return start + byte / 16 * stride + k % 8 * 16 + k / 8 * leading;
    return swizzled(start + byte % span + byte / span * leading + k % 8 * span + k / 8 * stride, span, first_row);
  }
};

// A GPU starts a product only once all four warps have come, so its reads come after what any of them did or knew.
// While this lives, lane 0 of each knows all that. Their own accesses gain no order from it.
class Meeting {
  const std::vector<Warp*>& warps;
  std::array<Knowledge, WARPS> own;

 public:
  explicit Meeting(const std::vector<Warp*>& of) : warps(of) {
    Knowledge all;
    for (Warp* warp : warps) release(*warp, ALL_LANES, all);
    for (int i = 0; i < WARPS; i++) own[i] = std::exchange(warps[i]->order.acquired[0], all);
  }
  ~Meeting() {
    for (int i = 0; i < WARPS; i++) warps[i]->order.acquired[0] = own[i];
  }
};

// Reads `count` lines from `first` on, and calls `put(line, k, bits)`.
template <class Put> void read_lines(Warp& warp, const Instruction& at, const Factor& factor, int first, int count, u32 completion, Put put) {
  const Descriptor descriptor(warp.get(at.operands[factor.descriptor], 0));
  const int size = factor.type.bytes(), per_piece = 16 / size, k_count = 32 / size;
  std::optional<Target> tile;
  std::optional<Watch> watch;
  for (int piece = 0; piece < 2 * count; piece++) {
    const int line = first + (factor.is_transposed ? piece / k_count * per_piece : piece / 2), k = factor.is_transposed ? piece % k_count : piece % 2 * per_piece;
    const u64 address = factor.is_transposed ? descriptor.across_lines(line * size, k) : descriptor.along_k(line, k * size);
    if (!tile || !tile->region || !holds(*tile->region, address, 16)) {
      tile = locate(warp, 0, {at, Space::SHARED, 16, 16, false}, address);
      watch.emplace(warp, at, *tile, deferred(warp, 0, at, 0, completion));
    }
    const u8* const data = warp.block->shared.data() + address;
    watch->read(1, data, 16);
    for (int i = 0; i < per_piece; i++) {
      const u64 bits = size == 1 ? data[i] : size == 2 ? reinterpret_cast<const u16*>(data)[i] : reinterpret_cast<const u32*>(data)[i];
      put(line - first + (factor.is_transposed ? i : 0), k + (factor.is_transposed ? 0 : i), bits);
    }
  }
}

template <class T> void multiply(Warp& last, Lanes lanes) {
  const Instruction& at = in_step(last, lanes);
  Block& block = *last.block;
  const u32 first = last.index / WARPS * WARPS;
  last.wait = Warp::FOR_WARPGROUP, last.stop_at = last.pc;
  std::vector<Warp*> warps;
  for (u32 number = first; number < first + WARPS; number++) {
    if (number >= block.warps.size() || !block.warps[number].live)
      fail(last, 0, at, "mask", joined("all four warps of a warpgroup must execute this wgmma, and warp ", number, " has exited or was not launched"));
    if (block.warps[number].wait != Warp::FOR_WARPGROUP) return;
    warps.push_back(&block.warps[number]);
  }
  for (const Warp* warp : warps)
    if (warp->at[0] != &at) fail(last, 0, at, "mask", joined("all four warps of a warpgroup must execute this wgmma, and warp ", warp->index, " is at another"));

  const Product& it = at.details<Product>();
  const int n = it.shape.n, k = it.shape.k;
  const u32 completion = new_completion(*last.machine, {.by_warpgroup = true});
  std::vector<T> all(ROWS_EACH * k + k * n + ROWS_EACH * n);
  T *const a = all.data(), *const b = a + ROWS_EACH * k, *const d = b + k * n;
  const auto number = [](const Factor& factor, u64 bits) { return factor.is_negated ? -number_in<T>(factor.type, bits) : number_in<T>(factor.type, bits); };
  const Meeting meeting(warps);
  read_lines(*warps[0], at, it.b, 0, n, completion, [&](int line, int place, u64 bits) { b[place * n + line] = number(it.b, bits); });
  for (Warp* warp : warps) {
    if (!it.a.descriptor) it.held_a.read(*warp, at, [&](int index, u64 bits) { a[index] = number(it.a, bits); });
    else read_lines(*warp, at, it.a, warp->index % WARPS * ROWS_EACH, ROWS_EACH, completion, [&](int line, int place, u64 bits) { a[line * k + place] = number(it.a, bits); });
    if (warp->get(at.operands[it.adds], 0)) it.d.read(*warp, at, [&](int index, u64 bits) { d[index] = number_in<T>(it.d.type, bits); });
    else std::fill_n(d, ROWS_EACH * n, T());
    accumulate({ROWS_EACH, n, k}, d, a, b);
    it.d.write(*warp, at, [&](int index) { return bits_of(it.d.type, d[index], at.saturates); });

    pending::start(warp->products, ALL_LANES, completion, completion);
    for (u32 i = 0; i < at.written && last.machine->checks(RACE); i++) warp->busy_registers[at.operands[i].offset] = {at.pc, completion};
    warp->wait = Warp::NOTHING;
  }
  last.machine->changes++;
}

inline void mma_async(Decoder& d) {
  if (d.has("sp")) d.refuse("on sparse matrices");
  const Shape shape = take_shape(d);
  const Type result = d.type(), a = d.type(), b = d.type();
  require_factors(result, a, b), d.require(shape.m == 64 && shape.k * a.bits == 256 && a.bits >= 8 && a.bits <= 32);
  d.it.saturates = result == S32 && d.has("satfinite");
  Product it = {shape, {Fragment::ACCUMULATOR, result, ROWS_EACH, shape.n}, {Fragment::A, a, ROWS_EACH, shape.k}, {a}, {b}, 0};
  it.d.take(d, true);
  if (d.peek().form == Argument::VECTOR) it.held_a.take(d, false);
  else it.a.descriptor = d.it.operands.size(), d.source(B64);
  it.b.descriptor = d.it.operands.size(), d.source(B64);
  it.adds = d.it.operands.size(), d.source(PRED);
  if (result.is_float()) it.a.is_negated = i32(d.immediate()) < 0, it.b.is_negated = i32(d.immediate()) < 0;
  if (a.bits == 16 && it.a.descriptor) it.a.is_transposed = d.immediate();
  if (a.bits == 16) it.b.is_transposed = d.immediate();
  d.it.more = std::make_shared<Product>(it);
  by_accumulator(result, [&]<class T>(T) { with_whole_warp(d, multiply<T>); });
}

inline void wait_group(Warp& warp, Lanes lanes) {
  pending::wait(warp, warp.products, lanes, in_step(warp, lanes).count);
  std::erase_if(warp.busy_registers, [&](const auto& it) { return warp.machine->completions[it.second.completion].times[warp.index % WARPS]; });
  order_lanes(warp, lanes);
}

inline void wgmma(Decoder& d) {
  d.require(d.has("sync") && d.has("aligned"));
  switch (d.one_of({"mma_async", "fence", "commit_group", "wait_group"})) {
    case 0: return mma_async(d);
    case 1: return with_whole_warp(d, [](Warp& warp, Lanes lanes) { in_step(warp, lanes); });
    case 2: return with_whole_warp(d, [](Warp& warp, Lanes lanes) { in_step(warp, lanes), pending::commit(warp.products, lanes); });
    default: return d.it.count = d.immediate(), with_whole_warp(d, wait_group);
  }
}

inline const Family FAMILY = {{"wgmma", wgmma}};

}  // namespace emulator::wgmma
