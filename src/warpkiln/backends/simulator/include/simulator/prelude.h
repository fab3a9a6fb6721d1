// The keywords and built-in variables of CUDA and HIP. rewriting.py finishes what macros cannot do.
#pragma once

#define __host__
#define __device__
#define __managed__
#define __grid_constant__
#define __noinline__
#define __inline_hint__
#define __maxnreg__(...)
#define __forceinline__ inline __attribute__((__always_inline__))
#define __align__(bytes) __attribute__((__aligned__(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __builtin_assume(...) ((void)0)

// g++ does not report the structs that a call reads and writes as its arguments and result. Inlining leaves no call.
#define __global__ __attribute__((__flatten__))
// The library's thread-local block is the shared memory. `used` keeps a variable that is never written.
#define __shared__ thread_local __attribute__((__used__))
// The last two only mark the variable: a static one has no visibility, and some toolchains ignore `retain`.
#define __constant__ __attribute__((__used__, __visibility__("protected"), __retain__))
#define __launch_bounds__(...) __wk_launch_bounds(__VA_ARGS__)
#define __cluster_dims__(...) __wk_cluster_dims(__VA_ARGS__)

#define __WK_DEVICE inline __attribute__((__always_inline__))

// The compiler would expand these itself, with the CPU's special cases. runtime/libc.h has the GPU's.
#define __WK_CALLED(name, ...) (__builtin_is_constant_evaluated() ? __builtin_##name(__VA_ARGS__) : ::name(__VA_ARGS__))
#define __builtin_lrintf(x) __WK_CALLED(lrintf, x)
#define __builtin_llrintf(x) __WK_CALLED(llrintf, x)
#if defined(__WK_FAST_MATH)
#define __builtin_powf(x, y) __WK_CALLED(powf, x, y)
#endif
#if defined(__clang__)
extern "C" float fminf(float, float) noexcept, fmaxf(float, float) noexcept;
extern "C" double fmin(double, double) noexcept, fmax(double, double) noexcept;
#define __builtin_fminf(x, y) __WK_CALLED(fminf, x, y)
#define __builtin_fmaxf(x, y) __WK_CALLED(fmaxf, x, y)
#define __builtin_fmin(x, y) __WK_CALLED(fmin, x, y)
#define __builtin_fmax(x, y) __WK_CALLED(fmax, x, y)
#endif

#include "../../../../compilers/include/portable/intrinsics.h"
#include "../../../../compilers/include/portable/minmax.h"
#include "../../../../compilers/include/portable/vector_types.h"
#include "calls.h"
#include "../../../../compilers/include/warpkiln/probe.h"

// Other threads do write through a restricted pointer, and the compiler would keep the old value across a barrier.
#define __restrict__
#define __restrict

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long clock_t;
#if defined(__HIP_PLATFORM_AMD__)
typedef unsigned uint;
typedef unsigned short ushort;
typedef unsigned long ulong;
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#include "../math.h"
#endif
#ifndef NULL
#define NULL __null
#endif
#define offsetof(type, member) __builtin_offsetof(type, member)
#if defined(__WK_IMPLICIT_NAMES)
#include "../../../../compilers/nvrtc/include/__implicit.h"
#include "../cuda_runtime_api.h"
#endif

#pragma GCC visibility push(hidden)
extern const uint3 threadIdx __asm__("__wk_thread_index"), blockIdx __asm__("__wk_block_index");
extern const dim3 blockDim __asm__("__wk_block_size"), gridDim __asm__("__wk_grid_size");
#pragma GCC visibility pop
constexpr int warpSize = __WARPKILN_WARP_SIZE__;

// Every `extern __shared__` array is bound to this, and it is given its size, when the module is linked.
extern "C" {
__attribute__((used, aligned(1024))) __thread char __wk_dynamic_shared[1];
}

// The system's headers declare these again, and then keep the symbols given here.
extern "C" {
int printf(const char*, ...) __asm__("__wk_printf");
void* memcpy(void*, const void*, size_t) noexcept __asm__("__wk_memcpy");
void* memmove(void*, const void*, size_t) noexcept __asm__("__wk_memmove");
void* memset(void*, int, size_t) noexcept __asm__("__wk_memset");
void* malloc(size_t) noexcept __asm__("__wk_malloc");
void free(void*) noexcept __asm__("__wk_free");
__attribute__((noreturn)) void abort() noexcept __asm__("__wk_abort");
__attribute__((noreturn)) void __assert_fail(const char*, const char*, unsigned, const char*) noexcept
    __asm__("__wk_assert_fail");
}

namespace __wk {

template <bool, class _Tp = void> struct __only_if {};
template <class _Tp> struct __only_if<true, _Tp> { using __type = _Tp; };
template <class _Tp> struct __same { using __type = _Tp; };
template <class _Tp, class _Up> constexpr bool __is_type = __is_same(_Tp, _Up);

// The compiler expands its own memcpy after it has added the checks, except at the size of a register.
__WK_DEVICE void* __copy(void* __to, const void* __from, size_t __size) {
  if (__builtin_constant_p(__size) && (__size == 1 || __size == 2 || __size == 4 || __size == 8))
    return __builtin_memcpy(__to, __from, __size);
  return ::memcpy(__to, __from, __size);
}

template <class _Tp> __WK_DEVICE __u64 __bits_of(const _Tp& __value) {
  static_assert(sizeof(_Tp) <= 8, "this function takes a value of at most 8 bytes");
  __u64 __bits = 0;
  __builtin_memcpy(&__bits, &__value, sizeof __value);
  return __bits;
}

template <class _Tp> __WK_DEVICE _Tp __with_bits(_Tp __value, __u64 __bits) {
  __builtin_memcpy(static_cast<void*>(&__value), &__bits, sizeof __value);
  return __value;
}

// A kernel with __launch_bounds__ refers to one of these, whose symbol spells the number.
template <class... _Rest> constexpr __u64 __first(__u64 __threads, _Rest...) { return __threads; }
template <__u64> struct __launch_bounds { static const char __mark; };
template <__u64 _Threads> const char __launch_bounds<_Threads>::__mark = 0;

// What the library keeps for each requested name.
struct __export {
  const volatile void* __address;
  void (*__signature)();
  void (*__call)(void (*)(), void* const*);
};
template <class> void __signature() {}

template <int...> struct __positions {};
template <int _Np, int... _Is> struct __count_to : __count_to<_Np - 1, _Np - 1, _Is...> {};
template <int... _Is> struct __count_to<0, _Is...> { using __type = __positions<_Is...>; };

// A GPU's kernel receives a reference as a pointer.
template <class _Tp> struct __passed { using __type = _Tp; };
template <class _Tp> struct __passed<_Tp&> { using __type = _Tp*; };

template <class... _Args> constexpr size_t __parameter_bytes() {
  size_t __end = 0;
  ((__end = (__end + alignof(_Args) - 1) / alignof(_Args) * alignof(_Args) + sizeof(_Args)), ...);
  return __end;
}

template <class, class...> struct __caller;
template <int... _Is, class... _Args> struct __caller<__positions<_Is...>, _Args...> {
#if defined(__CUDA_ARCH__)
  static_assert(__parameter_bytes<_Args...>() <= 32764, "a kernel's parameters may have at most 32764 bytes");
#endif
  __attribute__((no_sanitize("thread", "undefined"))) static void __call(void (*__kernel)(), void* const* __arguments) {
    reinterpret_cast<void (*)(_Args...)>(__kernel)(*static_cast<_Args*>(__arguments[_Is])...);
  }
};
template <class> struct __entry { static constexpr decltype(__export::__call) __call = nullptr; };
template <class... _Args>
struct __entry<void (*)(_Args...)>
    : __caller<typename __count_to<sizeof...(_Args)>::__type, typename __passed<_Args>::__type...> {};
#if defined(__cpp_noexcept_function_type)
template <class... _Args> struct __entry<void (*)(_Args...) noexcept> : __entry<void (*)(_Args...)> {};
#endif

}  // namespace __wk

#include "atomics.h"
#include "maths.h"
#include "warp.h"
#if defined(__WK_RARE_NAMES)
#include "rare.h"
#endif

#define __builtin_memcpy(...) ::__wk::__copy(__VA_ARGS__)
#define __builtin_memmove(...) ::memmove(__VA_ARGS__)
#define __builtin_memset(...) ::memset(__VA_ARGS__)
#define __builtin_trap() ::__wk_trap()

__WK_DEVICE void __trap() { __wk_trap(); }
__WK_DEVICE void __brkpt() { __wk_trap(); }
__WK_DEVICE long long clock64() { return __wk_clock(); }
__WK_DEVICE long long wall_clock64() { return __wk_clock(); }
extern "C" clock_t clock() noexcept __asm__("__wk_clock");
__WK_DEVICE unsigned __isShared(const void* __p) { return __wk_is_shared(__p); }
__WK_DEVICE unsigned __isLocal(const void* __p) { return __wk_is_local(__p); }
__WK_DEVICE unsigned __isGlobal(const void* __p) { return !__wk_is_shared(__p) && !__wk_is_local(__p); }

// Launches run one after another, so the one before has always finished.
__WK_DEVICE void cudaGridDependencySynchronize() {}
__WK_DEVICE void cudaTriggerProgrammaticLaunchCompletion() {}

// Only inline PTX has a use for the result.
__WK_DEVICE size_t __cvta_generic_to_shared(const void* __p) { return (const char*)__p - __wk_dynamic_shared; }
__WK_DEVICE void* __cvta_shared_to_generic(size_t __offset) { return __wk_dynamic_shared + __offset; }

#define __WK_LOAD(name) template <class _Tp> __WK_DEVICE _Tp name(const _Tp* __p) { return *__p; }
#define __WK_STORE(name) \
  template <class _Tp> __WK_DEVICE void name(_Tp* __p, typename ::__wk::__same<_Tp>::__type __value) { *__p = __value; }
__WK_LOAD(__ldg) __WK_LOAD(__ldca) __WK_LOAD(__ldcs) __WK_LOAD(__ldlu)
__WK_STORE(__stwb) __WK_STORE(__stcg) __WK_STORE(__stcs) __WK_STORE(__stwt)
#undef __WK_LOAD
#undef __WK_STORE
// These two go past the first cache, so kernels poll with them.
template <class _Tp> __WK_DEVICE _Tp __ldcg(const _Tp* __p) { return __wk_pause(), *__p; }
template <class _Tp> __WK_DEVICE _Tp __ldcv(const _Tp* __p) { return __wk_pause(), *__p; }
#if !defined(__clang__)
#define __builtin_nontemporal_load(pointer) (*(pointer))
#define __builtin_nontemporal_store(value, pointer) ((void)(*(pointer) = (value)))
#endif
