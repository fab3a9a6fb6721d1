// CUB's side of algorithms.py. Counts are 32-bit and storage is allocated ahead, which is how CUB is fastest.
#include <cub/cub.cuh>

#define PEER(name, T, call)                                                                                         \
  extern "C" int name(void* temporary, size_t* size, const T* in, T* out, int* extra, long long items, long long parts, \
                      cudaStream_t stream) {                                                                        \
    size_t& bytes = *size;                                                                                          \
    [[maybe_unused]] const int n = int(items), m = int(parts);                                                      \
    return call;                                                                                                    \
  }

struct Odd {
  template <class T> __device__ bool operator()(T a) const { return a & 1; }
};
struct Affine {
  template <class T> __device__ T operator()(T a) const { return a * 3 + 1; }
};

#define OF_INTEGERS(name, T)                                                                                        \
  PEER(reduce_##name, T, cub::DeviceReduce::Sum(temporary, bytes, in, out, n, stream))                              \
  PEER(scan_##name, T, cub::DeviceScan::InclusiveSum(temporary, bytes, in, out, n, stream))                         \
  PEER(select_##name, T, cub::DeviceSelect::If(temporary, bytes, in, out, extra, n, Odd(), stream))                 \
  PEER(transform_##name, T, temporary ? cub::DeviceTransform::Transform(in, out, n, Affine(), stream) : cudaSuccess) \
  PEER(histogram_##name, T, cub::DeviceHistogram::HistogramEven(temporary, bytes, in, extra, 257, (T)0, (T)16384, n, stream))
OF_INTEGERS(int16, short)
OF_INTEGERS(int32, int)
OF_INTEGERS(int64, long long)

PEER(scan_uint32, unsigned, cub::DeviceScan::InclusiveSum(temporary, bytes, in, out, n, stream))
PEER(reduce_float32, float, cub::DeviceReduce::Sum(temporary, bytes, in, out, n, stream))
PEER(transform_float32, float, temporary ? cub::DeviceTransform::Transform(in, out, n, Affine(), stream) : cudaSuccess)
PEER(histogram_float32, float, cub::DeviceHistogram::HistogramEven(temporary, bytes, in, extra, 257, 0.f, 1.f, n, stream))
PEER(segments_float32, float, cub::DeviceSegmentedReduce::Sum(temporary, bytes, in, out, m, extra, extra + 1, stream))
PEER(rows_float32, float, cub::DeviceSegmentedReduce::Sum(temporary, bytes, in, out, m, n / m, stream))

// The run-to-run repeatable scan. Its public form allocates at each call; this is what that form dispatches to.
PEER(scan_float32, float,
     (cub::detail::scan::dispatch<cub::ForceInclusive::No, true>(temporary, bytes, in, out, cuda::std::plus<>(),
                                                                 cub::NullType(), unsigned(n), stream)))

extern "C" int reduce_by_key(void* temporary, size_t* size, const int* keys, const float* values, int* keys_out, float* sums,
                             int* count, long long items, cudaStream_t stream) {
  return cub::DeviceReduce::ReduceByKey(temporary, *size, keys, keys_out, values, sums, count, cuda::std::plus<>(), int(items), stream);
}

extern "C" int scan_by_key(void* temporary, size_t* size, const int* keys, const float* values, float* sums, long long items,
                           cudaStream_t stream) {
  return cub::DeviceScan::InclusiveSumByKey(temporary, *size, keys, values, sums, int(items), cuda::std::equal_to<>(), stream);
}
