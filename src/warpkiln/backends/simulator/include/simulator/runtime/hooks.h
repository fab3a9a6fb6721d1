// What a kernel calls, knowingly or not.
//
// It is compiled with the thread and undefined-behaviour sanitizers and with coverage tracing, and linked with these
// functions in place of their libraries. So the compiler tells of every access, bad operand and basic block.
#pragma once
#include <stdarg.h>
#include <stdio.h>

#include "memory.h"

constexpr size_t kMaxOutput = 16 << 20;
static char* output;
static size_t output_size, output_lost;

template <class T, class Change>
static T atomic_update(uintptr_t code, volatile T* pointer, bool reads, Change change) {
  before_atomic(code, pointer, sizeof(T), kWrite, reads);
  const T old = *pointer, changed = change(old);
  *pointer = changed;
  after_atomic(pointer, changed != old);
  return old;
}

struct SourceLocation {
  const char* file;
  uint32_t line, column;
};

struct TypeMismatch {
  SourceLocation location;
  const void* type;
  uint8_t log_alignment;
};

extern "C" {

void __sanitizer_cov_trace_pc() {
  last_step = CALLER;
  if (UNLIKELY(--countdown <= 0)) end_of_quantum();
}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void** pointer) { on_access<kRead>(CALLER, pointer, 8); }
void __tsan_vptr_update(void** pointer, void*) { on_access<kWrite>(CALLER, pointer, 8); }
void __tsan_read_range(void* pointer, size_t size) { on_access<kRead>(CALLER, pointer, size); }
void __tsan_write_range(void* pointer, size_t size) { on_access<kWrite>(CALLER, pointer, size); }

#define ACCESS_HOOKS(prefix, size)                                                               \
  void prefix##read##size(void* pointer) { on_access<kRead>(CALLER, pointer, size); }            \
  void prefix##write##size(void* pointer) { on_access<kWrite>(CALLER, pointer, size); }          \
  void prefix##volatile_read##size(void* pointer) { on_volatile(CALLER, pointer, size, kRead); } \
  void prefix##volatile_write##size(void* pointer) { on_volatile(CALLER, pointer, size, kWrite); }

#define UPDATE_HOOK(bits, T, name, result)                                   \
  T __tsan_atomic##bits##_##name(volatile T* pointer, T value, int) {        \
    return atomic_update(CALLER, pointer, true, [=](T old) { return T(result); }); \
  }

#define EXCHANGE_HOOK(bits, T, strength)                                                                       \
  int __tsan_atomic##bits##_compare_exchange_##strength(volatile T* pointer, T* expected, T value, int, int) { \
    on_access<kRead>(CALLER, expected, sizeof(T));                                                             \
    const T wanted = *expected;                                                                                \
    const T found = atomic_update(CALLER, pointer, true, [=](T old) { return old == wanted ? value : old; });  \
    if (found == wanted) return true;                                                                          \
    on_access<kWrite>(CALLER, expected, sizeof(T));                                                            \
    *expected = found;                                                                                         \
    return false;                                                                                              \
  }

#define HOOKS(size, bits, T)                                                                             \
  ACCESS_HOOKS(__tsan_, size)                                                                            \
  ACCESS_HOOKS(__tsan_unaligned_, size)                                                                  \
  T __tsan_atomic##bits##_load(const volatile T* pointer, int) {                                         \
    before_atomic(CALLER, pointer, size, kRead, true);                                                   \
    const T value = *pointer;                                                                            \
    after_atomic(pointer, false);                                                                        \
    return value;                                                                                        \
  }                                                                                                      \
  void __tsan_atomic##bits##_store(volatile T* pointer, T value, int) {                                  \
    atomic_update(CALLER, pointer, false, [=](T) { return value; });                                     \
  }                                                                                                      \
  T __tsan_atomic##bits##_compare_exchange_val(volatile T* pointer, T wanted, T value, int, int) {       \
    return atomic_update(CALLER, pointer, true, [=](T old) { return old == wanted ? value : old; });     \
  }                                                                                                      \
  EXCHANGE_HOOK(bits, T, strong)                                                                         \
  EXCHANGE_HOOK(bits, T, weak)                                                                           \
  T __tsan_atomic##bits##_exchange(volatile T* pointer, T value, int) {                                  \
    return atomic_update(CALLER, pointer, false, [=](T) { return value; });                              \
  }                                                                                                      \
  UPDATE_HOOK(bits, T, fetch_add, old + value)                                                           \
  UPDATE_HOOK(bits, T, fetch_sub, old - value)                                                           \
  UPDATE_HOOK(bits, T, fetch_and, old & value)                                                           \
  UPDATE_HOOK(bits, T, fetch_or, old | value)                                                            \
  UPDATE_HOOK(bits, T, fetch_xor, old ^ value)                                                           \
  UPDATE_HOOK(bits, T, fetch_nand, ~(old & value))

HOOKS(1, 8, uint8_t)
HOOKS(2, 16, uint16_t)
HOOKS(4, 32, uint32_t)
HOOKS(8, 64, uint64_t)
HOOKS(16, 128, __uint128_t)

void __wk_pause() noexcept {
  maybe_yield(true, 1);
  idle(1);
}
void __tsan_atomic_thread_fence(int) { __wk_pause(); }
void __tsan_atomic_signal_fence(int) {}

__wk::__u64 __wk_atomic_begin(const volatile void* pointer, unsigned size, bool reads) noexcept {
  before_atomic(CALLER, pointer, size, kWrite, reads);
  is_in_atomic = true;
  uint64_t bits = 0;
  memcpy(&bits, const_cast<const void*>(pointer), size);
  return bits;
}

void __wk_atomic_end(volatile void* pointer, unsigned size, __wk::__u64 bits) noexcept {
  const bool has_changed = memcmp(const_cast<void*>(pointer), &bits, size);
  memcpy(const_cast<void*>(pointer), &bits, size);
  is_in_atomic = false;
  after_atomic(pointer, has_changed);
}

void* __wk_memcpy(void* to, const void* from, size_t size) {
  on_access<kWrite>(CALLER, to, size);  // First, since another thread may run in it.
  on_access<kRead>(CALLER, from, size);
  return memmove(to, from, size);
}
void* __wk_memset(void* to, int value, size_t size) {
  on_access<kWrite>(CALLER, to, size);
  return memset(to, value, size);
}
void* __wk_memmove(void*, const void*, size_t) __attribute__((alias("__wk_memcpy")));
void* __tsan_memcpy(void*, const void*, size_t) __attribute__((alias("__wk_memcpy")));
void* __tsan_memmove(void*, const void*, size_t) __attribute__((alias("__wk_memcpy")));
void* __tsan_memset(void*, int, size_t) __attribute__((alias("__wk_memset")));

// Called for a pointer that is misaligned for its type, or that leaves an object whose size the compiler knows.
void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, uintptr_t address) {
  if (!thread) return;
  const size_t alignment = size_t{1} << mismatch->log_alignment;
  if (address % alignment) {
    // A GPU's compiler keeps a local array that is cast to a vector in registers, or aligns it.
    if (checks & kCheckAlignment && !is_local(address)) stop(report_of(Fault::kAlignment, CALLER, address, alignment));
  } else if (checks & kCheckBounds) {
    // In the gap after a shared variable, the access itself is reported next, with more to tell.
    const bool is_in_gap = is_shared(address) && shared_bytes[(address - uintptr_t(shared_base)) / 4] != 15;
    if (!is_in_gap) stop(report_of(Fault::kLocalBounds, CALLER, address));
  }
}

void __ubsan_handle_shift_out_of_bounds(const void*, uintptr_t, uintptr_t) {
  if (checks & kCheckArithmetic) stop(report_of(Fault::kShift, CALLER));
}
void __ubsan_handle_float_cast_overflow(const void*, uintptr_t) {
  if (checks & kCheckArithmetic) stop(report_of(Fault::kConversion, CALLER));
}
void __ubsan_handle_divrem_overflow(const void*, uintptr_t, uintptr_t) { stop(report_of(Fault::kDivision, CALLER)); }
void __ubsan_handle_builtin_unreachable(const void*) { stop(report_of(Fault::kUnreachable, CALLER)); }
void __ubsan_handle_missing_return(const void*) { stop(report_of(Fault::kUnreachable, CALLER)); }

void __wk_unsupported(const char* what) noexcept {
  Report report = report_of(Fault::kUnsupported, CALLER);
  report.text = what;
  stop(report);
}

void __wk_assert_fail(const char* condition, const char*, unsigned, const char*) {
  Report report = report_of(Fault::kAssert, CALLER);
  report.text = condition;
  stop(report);
}

void __wk_trap() noexcept { stop(report_of(Fault::kTrap, CALLER)); }
void __wk_abort() { stop(report_of(Fault::kTrap, CALLER)); }
__wk::__u64 __wk_clock() noexcept { return steps_so_far(); }
bool __wk_is_shared(const volatile void* pointer) noexcept { return is_shared(reinterpret_cast<uintptr_t>(pointer)); }
bool __wk_is_local(const volatile void* pointer) noexcept { return is_local(reinterpret_cast<uintptr_t>(pointer)); }

void* __wk_malloc(size_t) {
  Report report = report_of(Fault::kUnsupported, CALLER);
  report.text = "allocation in a kernel";
  stop(report);
}
void __wk_free(void*) {}
void* _Znwm(size_t) __attribute__((alias("__wk_malloc")));  // operator new, new[], and the forms of delete.
void* _Znam(size_t) __attribute__((alias("__wk_malloc")));
void _ZdlPv(void*) {}
void _ZdaPv(void*) {}
void _ZdlPvm(void*, size_t) {}
void _ZdaPvm(void*, size_t) {}
void __cxa_pure_virtual() { stop(report_of(Fault::kUnreachable, CALLER)); }
int __cxa_thread_atexit(void (*)(void*), void*, void*) { return 0; }

// As on a GPU, the text is kept in a buffer of a fixed size until the launch ends.
int __wk_printf(const char* format, ...) {
  if (!thread) return 0;
  if (!output) output = allocate<char>(kMaxOutput);
  va_list arguments;
  va_start(arguments, format);
  const int size = vsnprintf(output + output_size, output_lost ? 0 : kMaxOutput - output_size, format, arguments);
  va_end(arguments);
  if (size > 0) (output_lost || output_size + size >= kMaxOutput ? output_lost : output_size) += size;
  return size;
}

}  // extern "C"
