// The general gradient, for several planes at once. Finding the windows over an input costs more than reading
// their gradients, and the answer is the same in every plane, so a thread works it out once for Planes of them.
// Limits: a dim that is not pooled, and counts for nothing in a place, lies outside the geometry.
#ifndef STRIDE_BY_STRIDE_POOL_PLANES_BACKWARD_CUH
#define STRIDE_BY_STRIDE_POOL_PLANES_BACKWARD_CUH

#include "general_backward.cuh"

namespace stride_by_stride {

template <class T, class Place> struct PoolPlanesParams {
  PoolBackwardParams<T, Place> pool;  // of one plane
  Divisor pieces;                     // in one plane
  i64 planes, input_stride, output_stride, place_stride;
};

template <class T, int Lanes, class Place, class Index, int Planes>
__global__ void pool_planes_backward(const __grid_constant__ PoolPlanesParams<T, Place> p) {
  const Geometry& g = p.pool.geometry;
  for (i64 i = first_thread(); i < g.count * ceil_div<i64>(p.planes, Planes); i += all_threads()) {
    Index group = Index(i);
    Site<Index> site = g.site<Lanes>(p.pieces.peel(group));
    const i64 first = i64(group) * Planes;
    const int planes = int(minimum<i64>(p.planes - first, Planes));
    site.output += first * p.output_stride, site.place += first * p.place_stride;
    Sum<T, Lanes> sums[Planes] = {};
    for_each_holder(p.pool, site, [&](const Holder<T, Place, Index>& holder) {
      // Past the last plane, read the first again: a branch would make each load wait for the one before.
#pragma unroll
      for (int j = 0; j < Planes; ++j) {
        const int plane = j < planes ? j : 0;
        holder.hand_down(sums[j], plane * p.output_stride, plane * p.place_stride);
      }
    });
    T* target =
        p.pool.grad_input + first * p.input_stride + site.input + g.input_offset(site.at[0], site.at[1], site.at[2]);
#pragma unroll
    for (int j = 0; j < Planes; ++j, target += p.input_stride)
      if (j < planes) store_whole(target, sums[j].rounded());
  }
}

}  // namespace stride_by_stride
#endif
