// Atomic operations and fences. red is entered in copies.h, beside its asynchronous form.
#pragma once
#include "floats.h"
#include "memory.h"

namespace emulator::atomics {

enum Operation : u32 { AND, OR, XOR, ADD, INC, DEC, MIN, MAX, EXCH, CAS };

// As `mode`.
inline void take_operation(Decoder& d) {
  d.it.mode = d.one_of({"and", "or", "xor", "add", "inc", "dec", "min", "max", "exch", "cas"});
  d.has("noftz");
}

// In global memory a sum of floats flushes subnormals, unless it is part of a bulk copy, and one of doubles passes a NaN on as it is.
inline u64 combine(u32 operation, Type type, Space space, bool is_bulk, u64 old, u64 value) {
  if (type == F64 && space == Space::GLOBAL)
    for (const u64 it : {value, old})
      if (std::isnan(decode(type, it))) return it;
  if (type.is_float()) {
    Instruction at = {.type = type, .flushes = type == F32 && space == Space::GLOBAL && !is_bulk};
    const floats::Operation function = operation == ADD   ? +[](const Instruction& it, double a, double b, double) { return floats::fused(it, b, 1, a); }
                                       : operation == MIN ? +[](const Instruction&, double a, double b, double) { return floats::chosen<false>(a, b); }
                                                          : +[](const Instruction&, double a, double b, double) { return floats::chosen<true>(a, b); };
    return operation == EXCH ? value : floats::apply(at, function, old, value, 0);
  }
  const bool is_less = type.is_signed() ? sign_extended(old, type.bits) < sign_extended(value, type.bits) : old < value;
  switch (operation) {
    case AND: return old & value;
    case OR: return old | value;
    case XOR: return old ^ value;
    case ADD: return old + value;
    case INC: return old >= value ? 0 : old + 1;
    case DEC: return old == 0 || old > value ? value : old - 1;
    case MIN: return is_less ? old : value;
    case MAX: return is_less ? value : old;
    default: return value;
  }
}

// Combines each element at `data` with one of `values`.
inline void reduce_into(u32 operation, Type type, Space space, u8* data, const u8* values, u64 size, bool is_bulk = false) {
  for (u64 at = 0; at < size; at += type.bytes()) {
    u64 old = 0, value = 0;
    memcpy(&old, data + at, type.bytes()), memcpy(&value, values + at, type.bytes());
    value = combine(operation, type, space, is_bulk, old, value);
    memcpy(data + at, &value, type.bytes());
  }
}

inline void run(Warp& warp, const Instruction& at) {
  const u64 size = at.type.bytes() * at.count;
  locate_lanes(warp, warp.lanes, {at, at.space, size, size, true}, at.operands[at.written], at.offsets[0], [&](Lanes lanes, const Target& target, u8* const* data) {
    if (target.space == Space::LOCAL) fail(warp, first_of(lanes), at, "bounds", "an atomic operation on local memory, which a GPU refuses");
    if (at.written) note_poll(warp, first_of(lanes), at, target);
    for (int lane : each(lanes)) {
      u8 old[32], values[32], *olds[WARP];
      memcpy(olds[lane] = old, data[lane], size);
      memory::collect(warp, at, at.written + 1, lane, values);
      const bool writes = at.mode != CAS || !memcmp(old, values, size);
      // What it acquires orders this very access, but its own release comes after it.
      if (at.written) observe(warp, lane, data[lane], at.ordering);
      Watch watch(warp, at, target, stamp_of(warp, 0, at, kind_of(at.ordering, writes)));
      if (at.mode != EXCH && *old == POISON) watch.require_written(lane, data[lane], size);
      if (!writes) watch.read(bit(lane), data[lane], size, false);
      if (writes) {
        watch.write(lane, data[lane], size, nullptr);
        if (at.mode == CAS) memory::collect(warp, at, at.written + 2, lane, values);
        if (at.mode >= EXCH) memcpy(data[lane], values, size);
        else reduce_into(at.mode, at.type, target.space, data[lane], values, size);
        publish(warp, lane, data[lane], at.ordering, true);
        if (memcmp(old, data[lane], size)) note_change(warp);
      }
      for (u32 part = 0; part < at.written; part++) memory::gather(warp, at.operands[part], at.type, bit(lane), olds, part * at.type.bytes());
    }
  });
}

template <bool GIVES_OLD> void atomic(Decoder& d) {
  Instruction& it = d.it;
  it.ordering = d.ordering({.is_strong = true}), it.space = d.space();
  const bool has_hint = d.cache_hints();
  take_operation(d), memory::take_shape(d);
  d.require(it.ordering.is_strong && (it.type.bytes() <= 8 || it.mode >= EXCH) && (it.count == 1 || it.mode != CAS));
  if (GIVES_OLD) d.require(d.results(it.type) == it.count);
  d.address(0, it.space);
  d.require(d.sources(it.type) == it.count);
  if (it.mode == CAS) d.source(it.type);
  d.skip(has_hint);
  it.run = run;
}

inline void run_fence(Warp& warp, const Instruction& at) { fence(warp, warp.lanes, at.ordering); }

// The order between proxies is not checked.
inline void fence(Decoder& d) {
  if (d.has("proxy")) return memory::no_effect(d);
  d.has("mbarrier_init"), d.starting("sync_restrict");
  d.it.ordering = d.ordering({true, true, true});
  d.it.run = run_fence;
}

inline void membar(Decoder& d) {
  if (d.has("proxy")) return memory::no_effect(d);
  d.it.ordering = {true, true, true, d.one_of({"cta", "gl", "sys"}) ? Scope::DEVICE : Scope::BLOCK};
  d.it.run = run_fence;
}

inline const Family FAMILY = {{"atom", atomic<true>}, {"fence", fence}, {"membar", membar}};

}  // namespace emulator::atomics
