// Cooperative groups: blocks, tiles of up to a warp, coalesced threads, and a grid without its barrier.
#pragma once

namespace cooperative_groups {

// The block, or some lanes of a warp.
class thread_group {
 public:
  ::__wk::__u64 __members;  // None for the block.

  __WK_DEVICE void sync() const {
    if (__members) __syncwarp(__members);
    else __syncthreads();
  }
  __WK_DEVICE unsigned thread_rank() const {
    return __members ? __popcll(__members & ((1ull << ::__wk::__lane()) - 1)) : ::__wk::__thread_rank();
  }
  __WK_DEVICE unsigned num_threads() const {
    return __members ? __popcll(__members) : blockDim.x * blockDim.y * blockDim.z;
  }
  __WK_DEVICE unsigned size() const { return num_threads(); }
};

class thread_block : public thread_group {
 public:
  static __WK_DEVICE void sync() { __syncthreads(); }
  static __WK_DEVICE dim3 group_index() { return blockIdx; }
  static __WK_DEVICE dim3 thread_index() { return threadIdx; }
  static __WK_DEVICE dim3 dim_threads() { return blockDim; }
  static __WK_DEVICE dim3 group_dim() { return blockDim; }
  static __WK_DEVICE unsigned thread_rank() { return ::__wk::__thread_rank(); }
  static __WK_DEVICE unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static __WK_DEVICE unsigned size() { return num_threads(); }
};

template <unsigned = 1024> struct block_tile_memory {};
__WK_DEVICE thread_block this_thread_block() { return {}; }
template <unsigned _Size> __WK_DEVICE thread_block this_thread_block(block_tile_memory<_Size>&) { return {}; }

class grid_group {
  using __count = unsigned long long;

 public:
  static __WK_DEVICE void sync() { __wk_unsupported("a barrier across the grid"); }
  static __WK_DEVICE dim3 block_index() { return blockIdx; }
  static __WK_DEVICE dim3 dim_blocks() { return gridDim; }
  static __WK_DEVICE dim3 group_dim() { return gridDim; }
  static __WK_DEVICE __count block_rank() {
    return blockIdx.x + gridDim.x * (blockIdx.y + __count(gridDim.y) * blockIdx.z);
  }
  static __WK_DEVICE __count num_blocks() { return __count(gridDim.x) * gridDim.y * gridDim.z; }
  static __WK_DEVICE __count thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
  static __WK_DEVICE __count num_threads() { return num_blocks() * thread_block::size(); }
  static __WK_DEVICE __count size() { return num_threads(); }
};
__WK_DEVICE grid_group this_grid() { return {}; }

// Any lanes of a warp, ranked in their order. Masks in and out count ranks.
class coalesced_group : public thread_group {
 public:
  unsigned __meta_rank, __meta_size;

  __WK_DEVICE unsigned meta_group_rank() const { return __meta_rank; }
  __WK_DEVICE unsigned meta_group_size() const { return __meta_size; }
  __WK_DEVICE void sync() const { __syncwarp(__members); }

  template <class _Tp> __WK_DEVICE _Tp shfl(_Tp __value, unsigned __rank) const {
    return __shfl_sync(__members, __value, __lane_of(__rank % size()));
  }
  template <class _Tp> __WK_DEVICE _Tp shfl_up(_Tp __value, unsigned __delta) const {
    return shfl(__value, thread_rank() - (__delta <= thread_rank() ? __delta : 0));
  }
  template <class _Tp> __WK_DEVICE _Tp shfl_down(_Tp __value, unsigned __delta) const {
    return shfl(__value, thread_rank() + (__delta < size() - thread_rank() ? __delta : 0));
  }
  __WK_DEVICE int any(int __vote) const { return __any_sync(__members, __vote); }
  __WK_DEVICE int all(int __vote) const { return __all_sync(__members, __vote); }
  __WK_DEVICE ::__wk::__lanes ballot(int __vote) const { return __ranks_of(__ballot_sync(__members, __vote)); }
  template <class _Tp> __WK_DEVICE ::__wk::__lanes match_any(_Tp __value) const {
    return __ranks_of(__match_any_sync(__members, __value));
  }
  template <class _Tp> __WK_DEVICE ::__wk::__lanes match_all(_Tp __value, int& __all) const {
    return __ranks_of(__match_all_sync(__members, __value, &__all));
  }

  __WK_DEVICE int __lane_of(unsigned __rank) const {
    ::__wk::__u64 __rest = __members >> __builtin_ctzll(__members);
    if (!(__rest & (__rest + 1))) return __builtin_ctzll(__members) + __rank;  // They are neighbours.
    for (__rest = __members; __rank; --__rank) __rest &= __rest - 1;
    return __builtin_ctzll(__rest);
  }
  __WK_DEVICE ::__wk::__u64 __ranks_of(::__wk::__u64 __lanes) const {
    ::__wk::__u64 __ranks = 0;
    for (; __lanes; __lanes &= __lanes - 1) __ranks |= 1ull << __popcll(__members & ((__lanes & -__lanes) - 1));
    return __ranks;
  }
};

__WK_DEVICE coalesced_group coalesced_threads() {
  return {{__wk_converged(::__wk::__collective::__active, 0, 0)}, 0, 1};
}

__WK_DEVICE ::__wk::__u64 __tile_lanes(unsigned __size) {
  return ~0ull >> (64 - __size) << (::__wk::__lane() & -__size);
}

template <unsigned _Size, class _Parent = void> class thread_block_tile : public coalesced_group {
  static_assert(_Size && !(_Size & (_Size - 1)), "the size of a tile must be a power of two");
  static_assert(_Size <= warpSize, "the simulator cannot run a tile that is larger than a warp");

 public:
  template <class _Other> __WK_DEVICE operator thread_block_tile<_Size, _Other>() const { return {*this}; }
  static constexpr unsigned num_threads() { return _Size; }
  static constexpr unsigned size() { return _Size; }
  static __WK_DEVICE unsigned thread_rank() { return ::__wk::__lane() & (_Size - 1); }
  template <class _Tp> __WK_DEVICE _Tp shfl_xor(_Tp __value, unsigned __flip) const {
    return __shfl_xor_sync(__members, __value, __flip, _Size);
  }
};

template <unsigned _Size, class _Parent>
__WK_DEVICE thread_block_tile<_Size, _Parent> tiled_partition(const _Parent& __parent) {
  const unsigned __rank = __parent.thread_rank(), __count = __parent.size();
  return {{{__tile_lanes(_Size)}, __rank / _Size, (__count + _Size - 1) / _Size}};
}
__WK_DEVICE thread_block_tile<1> this_thread() { return {{{__tile_lanes(1)}, 0, 1}}; }

__WK_DEVICE coalesced_group tiled_partition(const thread_group& __parent, unsigned __size) {
  if (!__size || __size > warpSize || __size & (__size - 1))
    __wk_unsupported("a tile whose size is not a power of two up to the warp size");
  const unsigned __tile = __parent.thread_rank() / __size;
  ::__wk::__u64 __members = __parent.__members ? 0 : __tile_lanes(__size), __rest = __parent.__members;
  for (unsigned __rank = 0; __rest; ++__rank, __rest &= __rest - 1)
    if (__rank / __size == __tile) __members |= __rest & -__rest;
  return {{__members}, __tile, (__parent.size() + __size - 1) / __size};
}

template <class _Label> __WK_DEVICE coalesced_group labeled_partition(const coalesced_group& __parent, _Label __label) {
  const ::__wk::__u64 __members = __match_any_sync(__parent.__members, __label), __first = __members & -__members;
  const ::__wk::__u64 __leaders = __ballot_sync(__parent.__members, __first >> ::__wk::__lane() == 1);
  return {{__members}, unsigned(__popcll(__leaders & (__first - 1))), unsigned(__popcll(__leaders))};
}
__WK_DEVICE coalesced_group binary_partition(const coalesced_group& __parent, bool __side) {
  const ::__wk::__u64 __members = __match_any_sync(__parent.__members, __side);
  const bool __is_split = __members != __parent.__members;
  return {{__members}, __is_split && __side, 1u + __is_split};
}
__WK_DEVICE coalesced_group labeled_partition(const coalesced_group& __parent, bool __side) {
  return binary_partition(__parent, __side);
}

template <class _Group> __WK_DEVICE void sync(const _Group& __group) { __group.sync(); }
template <class _Group> __WK_DEVICE void synchronize(const _Group& __group) { __group.sync(); }
template <class _Group> __WK_DEVICE auto thread_rank(const _Group& __group) { return __group.thread_rank(); }
template <class _Group> __WK_DEVICE auto group_size(const _Group& __group) { return __group.size(); }

#define __WK_OPERATION(name, result) \
  template <class _Tp> struct name { __WK_DEVICE _Tp operator()(_Tp __a, _Tp __b) const { return result; } };
__WK_OPERATION(plus, __a + __b)
__WK_OPERATION(less, __b < __a ? __b : __a)
__WK_OPERATION(greater, __a < __b ? __b : __a)
__WK_OPERATION(bit_and, __a & __b)
__WK_OPERATION(bit_or, __a | __b)
__WK_OPERATION(bit_xor, __a ^ __b)
#undef __WK_OPERATION

template <class _Tp, class _Op = plus<_Tp>>
__WK_DEVICE _Tp inclusive_scan(const coalesced_group& __group, _Tp __value, _Op __combine = {}) {
  for (unsigned __step = 1; __step < __group.size(); __step *= 2) {
    const _Tp __earlier = __group.shfl_up(__value, __step);
    if (__group.thread_rank() >= __step) __value = __combine(__earlier, __value);
  }
  return __value;
}

template <class _Tp, class _Op = plus<_Tp>>
__WK_DEVICE _Tp exclusive_scan(const coalesced_group& __group, _Tp __value, _Op __combine = {}) {
  const _Tp __earlier = __group.shfl_up(inclusive_scan(__group, __value, __combine), 1);
  return __group.thread_rank() ? __earlier : _Tp{};
}

// The last tile of a block may be short, so the result is that of the last lane that is there.
template <class _Tp, class _Op> __WK_DEVICE _Tp reduce(const coalesced_group& __group, _Tp __value, _Op __combine) {
  const int __last = 63 - __builtin_clzll(__ballot_sync(__group.__members, 1));
  return __shfl_sync(__group.__members, inclusive_scan(__group, __value, __combine), __last);
}

template <class _Group, class _Function, class... _Args>
__WK_DEVICE void invoke_one(const _Group& __group, _Function&& __function, _Args&&... __arguments) {
  if (__group.thread_rank() == 0) __function(static_cast<_Args&&>(__arguments)...);
}

}  // namespace cooperative_groups
