// Takes the place of the C library's functions that touch a kernel's memory, or whose special cases differ on a GPU.
//
// The linker sends a module's calls of `f` to `__wrap_f`, and `__real_f` is the library's. compiler.py lists the names.
#pragma once
#include <limits.h>

#include "memory.h"

template <class T> static void check_result(uintptr_t code, T* pointer) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  if (address % sizeof(T) && checks & kCheckAlignment && !is_local(address))
    stop(report_of(Fault::kAlignment, code, address, sizeof(T)));
  on_access<kWrite>(code, pointer, sizeof(T));
}

// Each byte is checked before it is read, since the string may have no end.
static size_t checked_length(uintptr_t code, const char* text, size_t limit) {
  size_t length = 0;
  for (; length < limit; ++length) {
    on_access<kRead>(code, text + length, 1);
    if (!text[length]) break;
  }
  return length;
}

// A NaN loses to a number, even if it is a signalling one, and -0 is less than +0.
template <class T> static T smaller(T x, T y) { return x < y || y != y || (x == y && __builtin_signbit(x)) ? x : y; }
template <class T> static T larger(T x, T y) { return x > y || y != y || (x == y && !__builtin_signbit(x)) ? x : y; }

// x86 gives the lowest integer for every number out of range.
static long long saturated(double whole) {
  return whole >= 0x1p63 ? LLONG_MAX : whole >= -0x1p63 ? static_cast<long long>(whole) : LLONG_MIN;
}

extern "C" {

#define MATHS_FUNCTIONS(T, f)                                                  \
  T __real_frexp##f(T, int*), __real_modf##f(T, T*), __real_remquo##f(T, T, int*); \
  void __real_sincos##f(T, T*, T*);                                            \
  T __wrap_frexp##f(T x, int* exponent) {                                      \
    check_result(CALLER, exponent);                                            \
    return __real_frexp##f(x, exponent);                                       \
  }                                                                            \
  T __wrap_modf##f(T x, T* whole) {                                            \
    check_result(CALLER, whole);                                               \
    return __real_modf##f(x, whole);                                           \
  }                                                                            \
  T __wrap_remquo##f(T x, T y, int* quotient) {                                \
    check_result(CALLER, quotient);                                            \
    return __real_remquo##f(x, y, quotient);                                   \
  }                                                                            \
  void __wrap_sincos##f(T x, T* sine, T* cosine) {                             \
    check_result(CALLER, sine);                                                \
    check_result(CALLER, cosine);                                              \
    __real_sincos##f(x, sine, cosine);                                         \
  }                                                                            \
  T __wrap_fmin##f(T x, T y) { return smaller(x, y); }                         \
  T __wrap_fmax##f(T x, T y) { return larger(x, y); }                          \
  long __wrap_lrint##f(T x) { return saturated(__builtin_rint(x)); }           \
  long long __wrap_llrint##f(T x) { return saturated(__builtin_rint(x)); }     \
  long __wrap_lround##f(T x) { return saturated(__builtin_round(x)); }         \
  long long __wrap_llround##f(T x) { return saturated(__builtin_round(x)); }
MATHS_FUNCTIONS(float, f)
MATHS_FUNCTIONS(double, )

char* __wrap_strcpy(char* to, const char* from) {
  const size_t size = checked_length(CALLER, from, SIZE_MAX) + 1;
  on_access<kWrite>(CALLER, to, size);
  return static_cast<char*>(memmove(to, from, size));
}

char* __wrap_strncpy(char* to, const char* from, size_t size) {
  const size_t length = checked_length(CALLER, from, size);
  on_access<kWrite>(CALLER, to, size);
  memmove(to, from, length);
  memset(to + length, 0, size - length);
  return to;
}

// A GPU computes exp2(y * log2(x)), so a negative x, 0 to the 0 and 1 to the infinite are all NaN.
// The logarithm is taken in double, which keeps the accurate result everywhere else.
float __wk_fast_powf(float x, float y) { return __builtin_exp2(y * __builtin_log2(x)); }

}  // extern "C"
