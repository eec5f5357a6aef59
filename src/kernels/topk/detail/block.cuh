// Scans and maxima over the threads of a block, and finding the bin of a histogram that holds the k-th item.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_BLOCK_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_BLOCK_CUH

#include "../../common/warp.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// The lowest and the highest of some radix keys, whose type is Unsigned.
template <class Unsigned> struct Extremes {
  Unsigned lowest = ~Unsigned(0), highest = 0;

  __device__ __forceinline__ void include(Unsigned key) {
    lowest = minimum(lowest, key), highest = maximum(highest, key);
  }
};

template <class Count> struct PrefixSum {
  Count before, total;
};

template <class Count> __device__ __forceinline__ Count warp_inclusive_scan(Count value) {
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const Count earlier = __shfl_up_sync(whole_warp, value, distance);
    if (threadIdx.x % warp_size >= distance) value += earlier;
  }
  return value;
}

template <class Unsigned> __device__ __forceinline__ Unsigned warp_maximum(Unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Unsigned) == 4) value = __reduce_max_sync(whole_warp, value);
  else
#endif
    for (int distance = 1; distance < warp_size; distance *= 2) value = maximum(value, shuffle_xor(value, distance));
  return value;
}

__device__ __forceinline__ u32 warp_sum(u32 value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_add_sync(whole_warp, value);
#else
  for (int distance = 1; distance < warp_size; distance *= 2) value += shuffle_xor(value, distance);
  return value;
#endif
}

// Returns the sum of `value` over the threads before this one, and over all. The whole block calls it.
template <class Count> __device__ __forceinline__ PrefixSum<Count> block_exclusive_scan(Count value) {
  __shared__ Count warp_sums[warp_size];
  const int lane = threadIdx.x % warp_size, warp = threadIdx.x / warp_size;
  const Count in_warp = warp_inclusive_scan(value);
  __syncthreads();  // The last call may still be reading.
  if (lane == warp_size - 1) warp_sums[warp] = in_warp;
  __syncthreads();
  const Count own = lane < blockDim.x / warp_size ? warp_sums[lane] : 0, warps = warp_inclusive_scan(own);
  return {__shfl_sync(whole_warp, warps - own, warp) + in_warp - value, __shfl_sync(whole_warp, warps, warp_size - 1)};
}

// One bin of a histogram, with the number of items in the bins above it and in itself.
template <class Count> struct Bin {
  Count above, inside;
  int number;
};

// Returns the bin that holds the k-th highest item. Thread t brings the count of the t-th highest of `bins` bins.
template <class Count> __device__ __forceinline__ Bin<Count> bin_of_kth(Count inside, int bins, Count k) {
  __shared__ Bin<Count> found;
  const Count above = block_exclusive_scan(inside).before;
  if (above < k && k <= above + inside) found = {above, inside, bins - 1 - int(threadIdx.x)};
  __syncthreads();
  return found;
}

// This does the same for N bins a thread. Thread t brings the t-th highest group of N bins, in rising order.
template <int N> __device__ __forceinline__ Bin<u32> bin_of_kth(Vector<u32, N> counts, u32 k) {
  __shared__ Bin<u32> found;
  u32 sum = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) sum += counts[i];
  u32 above = block_exclusive_scan(sum).before;
  if (above < k && k <= above + sum) {
#pragma unroll
    for (int i = N - 1; i >= 0; above += counts[i--])
      if (above < k) found = {above, counts[i], int(blockDim.x - 1 - threadIdx.x) * N + i};
  }
  __syncthreads();
  return found;
}
#endif

}  // namespace stride_by_stride
#endif
