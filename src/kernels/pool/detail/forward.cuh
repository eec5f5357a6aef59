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
  struct alignas(maximum(alignof(R), sizeof(u32))) WholeWords {
    R contents;
  };
  reduced.merge(shuffle_xor(WholeWords{reduced}, distance).contents);
}

// What turns the reduction at one site into results. A kernel may keep it for the same window of many planes.
template <class R, class Index> struct WindowWriter {
  acc_t<typename R::Element> divisor;
  Index first_inside = 0, origin = 0;  // the position of the first tap inside the input, and the argmax of tap 0
  Index channel_weight;

  __device__ __forceinline__ WindowWriter(const Geometry& g, const Site<Index>& site) {
    const auto& at = site.at;
    divisor = g.average_divisor<acc_t<typename R::Element>>(at[0], at[1], at[2]);
    channel_weight = Index(g.channels.weight), origin = site.channel * channel_weight;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      const Window<Index> window = g.axes[a].window(at[a]);
      first_inside += window.first * Index(g.axes[a].step);
      origin += window.start * Index(g.axes[a].weight);
    }
  }

  // Writes the output and its argmax. The pointers are those of the site, and the positions count from tap 0.
  __device__ __forceinline__ void write(typename R::Element* output, typename R::Argmax* argmax_out,
                                        const R& reduced) const {
    store(output, reduced.result(divisor));
    if constexpr (has_argmax<R>) {
      Vector<typename R::Argmax, R::vec> argmax;
#pragma unroll
      for (int c = 0; c < R::vec; ++c) {
        argmax[c] = typename R::Argmax(origin + reduced.position(c, first_inside) + c * channel_weight);
      }
      store(argmax_out, argmax);
    }
  }
};

// Writes the output at `site`, and its argmax.
template <class R, class Index>
__device__ __forceinline__ void write_window(const PoolParams<R>& p, const Site<Index>& site, const R& reduced) {
  const i64 offset = site.output + p.geometry.output_offset(site.at[0], site.at[1], site.at[2]);
  WindowWriter<R, Index>(p.geometry, site).write(p.output + offset, p.argmax + offset, reduced);
}
#endif

}  // namespace stride_by_stride
#endif
