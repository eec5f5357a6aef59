// What the forward kernels share: their parameters, and the last steps, which merge and write one window's result.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_FORWARD_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_FORWARD_CUH

#include "../../common/warp.cuh"
#include "geometry.cuh"
#include "reductions.cuh"

namespace stride_by_stride {

// R is the reduction. geometry.cuh gives the tensors' shape.
template <class R> struct PoolParams {
  const typename R::Element* input;  // with any strides
  typename R::Element* output;       // packed
  typename R::Argmax* argmax;        // laid out as the output is, or null
  Geometry geometry;
};

#ifdef __CUDACC__
// Merges in the reduction of the lane whose number is ours XOR `distance`. The whole warp must make the call.
template <class R> __device__ __forceinline__ void merge_lane(R& reduced, int distance) {
  struct alignas(maximum(alignof(R), sizeof(u32))) WholeWords { R contents; };
  reduced.merge(shuffle_xor(WholeWords{reduced}, distance).contents);
}

// Writes the output at `site`, and its argmax. The positions in `reduced` count from the window's tap 0.
template <class R, class Index>
__device__ __forceinline__ void write_window(const PoolParams<R>& p, const Site<Index>& site, const R& reduced) {
  const Geometry& g = p.geometry;
  const auto& at = site.at;
  const i64 offset = site.output + g.output_offset(at[0], at[1], at[2]);
  store(p.output + offset, reduced.result(g.average_divisor<acc_t<typename R::Element>>(at[0], at[1], at[2])));
  if constexpr (has_argmax<R>) {
    Index first_inside = 0, origin = 0;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      const Window<Index> window = g.axes[a].window(at[a]);
      first_inside += window.first * Index(g.axes[a].step);
      origin += window.start * Index(g.axes[a].weight);
    }
    Vector<typename R::Argmax, R::vec> argmax;
#pragma unroll
    for (int c = 0; c < R::vec; ++c) {
      const Index channel = (site.channel + c) * Index(g.channels.weight);
      argmax[c] = typename R::Argmax(origin + reduced.position(c, first_inside) + channel);
    }
    store(p.argmax + offset, argmax);
  }
}
#endif

}  // namespace stride_by_stride
#endif
