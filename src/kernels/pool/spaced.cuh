// 1-D pooling with windows that start 9 to 64 elements apart.
//
// If each thread read its own window from global memory, a warp's loads would be far apart. So the block first
// fetches a stretch of the row into shared memory with coalesced loads, and the threads read their windows there.
//
// Limits: it takes no dilation and no channels-last input. Only the last dim is pooled, and its size is under 2^30.
// The window has at most 1,024 taps.
#ifndef STRIDE_BY_STRIDE_POOL_SPACED_CUH
#define STRIDE_BY_STRIDE_POOL_SPACED_CUH

#include "detail/stretch.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// R is the reduction: Max, MaxWithArgmax or Sum.
template <class R> __global__ void __launch_bounds__(256) pool_spaced(const __grid_constant__ PoolStretchParams<R> p) {
  using T = typename R::Element;
  T* const taps = shared_memory<T>();
  for (i64 block = blockIdx.x; block < p.pool.geometry.count; block += gridDim.x) {
    const Stretch<R> stretch(p, int(block));
    stretch.template fetch<T>([&](int slot, T tap, int) { taps[slot] = tap; });
    __syncthreads();
    for (int output = threadIdx.x; output < stretch.outputs; output += blockDim.x) {
      const int start = output * stretch.stride;
      R reduced = identity<R>();
#pragma unroll 4
      for (int at = start; at < start + stretch.kernel; ++at) reduced.combine(R::of({taps[stretch_slot<T>(at)]}, at));
      stretch.write(stretch.target(), output, reduced);
    }
    __syncthreads();
  }
}
#endif

}  // namespace stride_by_stride
#endif
