// Atomics and fences. Threads take turns, so every scope and order is sequentially consistent.
#pragma once

namespace __wk {

template <class _Tp> __WK_DEVICE _Tp __atomic_sum(const _Tp*, _Tp a, _Tp b) { return a + b; }
#if defined(__CUDA_ARCH__)
// In global memory NVIDIA's GPUs flush subnormal floats to zero, whatever the options.
__WK_DEVICE float __flushed(float x) { return __builtin_fabsf(x) < __FLT_MIN__ ? x * 0 : x; }
__WK_DEVICE float __atomic_sum(const float* __p, float a, float b) {
  return __wk_is_shared(__p) ? a + b : __flushed(__flushed(a) + __flushed(b));
}
#endif

}  // namespace __wk

// These are templates so that they cost nothing unless used, and so that a kernel's own overload wins.
#define __WK_ATOMIC(name, result) __WK_UPDATE(name, true, result)
#define __WK_UPDATE(name, reads, result)                                                        \
  template <class _Tp> __WK_DEVICE _Tp name(_Tp* __p, typename ::__wk::__same<_Tp>::__type b) { \
    const _Tp a = ::__wk::__with_bits(b, __wk_atomic_begin(__p, sizeof b, reads));              \
    __wk_atomic_end(__p, sizeof b, ::__wk::__bits_of<_Tp>(result));                             \
    return a;                                                                                   \
  }
#define __WK_SWAP(name)                                                                  \
  template <class _Tp>                                                                   \
  __WK_DEVICE _Tp name(_Tp* __p, typename ::__wk::__same<_Tp>::__type __expected,        \
                       typename ::__wk::__same<_Tp>::__type __value) {                   \
    const ::__wk::__u64 __old = __wk_atomic_begin(__p, sizeof __value, true);            \
    const bool __matches = __old == ::__wk::__bits_of(__expected);                       \
    __wk_atomic_end(__p, sizeof __value, __matches ? ::__wk::__bits_of(__value) : __old); \
    return ::__wk::__with_bits(__value, __old);                                          \
  }
// A vector's lanes are each added atomically, but not all at once.
#define __WK_VECTOR_ADD(name)                                                                         \
  template <class = void> __WK_DEVICE float2 name(float2* __p, float2 b) {                            \
    return {name(&__p->x, b.x), name(&__p->y, b.y)};                                                  \
  }                                                                                                   \
  template <class = void> __WK_DEVICE float4 name(float4* __p, float4 b) {                            \
    return {name(&__p->x, b.x), name(&__p->y, b.y), name(&__p->z, b.z), name(&__p->w, b.w)};          \
  }
#define __WK_ATOMICS(scope)                                   \
  __WK_ATOMIC(atomicAdd##scope, ::__wk::__atomic_sum(__p, a, b)) \
  __WK_ATOMIC(atomicSub##scope, a - b)                        \
  __WK_UPDATE(atomicExch##scope, false, b)                    \
  __WK_ATOMIC(atomicMin##scope, b < a || a != a ? b : a)      \
  __WK_ATOMIC(atomicMax##scope, b > a || a != a ? b : a)      \
  __WK_ATOMIC(atomicInc##scope, a >= b ? 0 : a + 1)           \
  __WK_ATOMIC(atomicDec##scope, a == 0 || a > b ? b : a - 1)  \
  __WK_ATOMIC(atomicAnd##scope, a & b)                        \
  __WK_ATOMIC(atomicOr##scope, a | b)                         \
  __WK_ATOMIC(atomicXor##scope, a ^ b)                        \
  __WK_SWAP(atomicCAS##scope)                                 \
  __WK_VECTOR_ADD(atomicAdd##scope)
__WK_ATOMICS()
__WK_ATOMICS(_block)
__WK_ATOMICS(_system)
#if defined(__HIP_PLATFORM_AMD__)
__WK_ATOMIC(unsafeAtomicAdd, a + b)
__WK_ATOMIC(safeAtomicAdd, a + b)
#endif
#undef __WK_ATOMICS
#undef __WK_VECTOR_ADD
#undef __WK_SWAP
#undef __WK_UPDATE
#undef __WK_ATOMIC

__WK_DEVICE void __threadfence() { __wk_pause(); }
__WK_DEVICE void __threadfence_block() { __wk_pause(); }
__WK_DEVICE void __threadfence_system() { __wk_pause(); }
__WK_DEVICE void __nanosleep(unsigned) { __wk_pause(); }

namespace __wk {
template <class _Tp> __WK_DEVICE _Tp __load(const volatile _Tp* __p) {
  _Tp __value;
  __atomic_load(const_cast<_Tp*>(__p), &__value, __ATOMIC_SEQ_CST);
  return __value;
}
template <class _Tp> __WK_DEVICE void __store(volatile _Tp* __p, typename __same<_Tp>::__type __value) {
  __atomic_store(const_cast<_Tp*>(__p), &__value, __ATOMIC_SEQ_CST);
}
template <class _Tp> __WK_DEVICE bool __swap_if(_Tp* __p, _Tp* __expected, typename __same<_Tp>::__type __value) {
  const _Tp __wanted = *__expected;
  *__expected = atomicCAS(__p, __wanted, __value);
  return __bits_of(*__expected) == __bits_of(__wanted);
}
}  // namespace __wk

// The compilers' own atomics with an order and a scope.
#if defined(__HIP_PLATFORM_AMD__)
#define __hip_atomic_load(p, ...) ::__wk::__load(p)
#define __hip_atomic_store(p, value, ...) ::__wk::__store(p, value)
#define __hip_atomic_exchange(p, value, ...) atomicExch(p, value)
#define __hip_atomic_compare_exchange_strong(p, expected, value, ...) ::__wk::__swap_if(p, expected, value)
#define __hip_atomic_compare_exchange_weak(p, expected, value, ...) ::__wk::__swap_if(p, expected, value)
#define __hip_atomic_fetch_add(p, value, ...) atomicAdd(p, value)
#define __hip_atomic_fetch_sub(p, value, ...) atomicSub(p, value)
#define __hip_atomic_fetch_and(p, value, ...) atomicAnd(p, value)
#define __hip_atomic_fetch_or(p, value, ...) atomicOr(p, value)
#define __hip_atomic_fetch_xor(p, value, ...) atomicXor(p, value)
#define __hip_atomic_fetch_min(p, value, ...) atomicMin(p, value)
#define __hip_atomic_fetch_max(p, value, ...) atomicMax(p, value)
#define __builtin_amdgcn_fence(...) __wk_pause()
#define __builtin_amdgcn_s_sleep(...) __wk_pause()
#define __builtin_amdgcn_wave_barrier() __syncwarp()
#define __builtin_amdgcn_wavefrontsize() __WARPKILN_WARP_SIZE__
#else
enum { __NV_ATOMIC_RELAXED, __NV_ATOMIC_CONSUME, __NV_ATOMIC_ACQUIRE, __NV_ATOMIC_RELEASE, __NV_ATOMIC_ACQ_REL,
       __NV_ATOMIC_SEQ_CST };
enum { __NV_THREAD_SCOPE_THREAD, __NV_THREAD_SCOPE_BLOCK, __NV_THREAD_SCOPE_CLUSTER, __NV_THREAD_SCOPE_DEVICE,
       __NV_THREAD_SCOPE_SYSTEM };
#define __nv_atomic_load_n(p, ...) ::__wk::__load(p)
#define __nv_atomic_load(p, result, ...) ((void)(*(result) = ::__wk::__load(p)))
#define __nv_atomic_store_n(p, value, ...) ::__wk::__store(p, value)
#define __nv_atomic_store(p, value, ...) ::__wk::__store(p, *(value))
#define __nv_atomic_exchange_n(p, value, ...) atomicExch(p, value)
#define __nv_atomic_compare_exchange_n(p, expected, value, ...) ::__wk::__swap_if(p, expected, value)
#define __nv_atomic_fetch_add(p, value, ...) atomicAdd(p, value)
#define __nv_atomic_fetch_sub(p, value, ...) atomicSub(p, value)
#define __nv_atomic_fetch_and(p, value, ...) atomicAnd(p, value)
#define __nv_atomic_fetch_or(p, value, ...) atomicOr(p, value)
#define __nv_atomic_fetch_xor(p, value, ...) atomicXor(p, value)
#define __nv_atomic_fetch_min(p, value, ...) atomicMin(p, value)
#define __nv_atomic_fetch_max(p, value, ...) atomicMax(p, value)
#define __nv_atomic_thread_fence(...) __wk_pause()
#endif
