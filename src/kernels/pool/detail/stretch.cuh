// A stretch of one row, which a block of pool_long holds in shared memory.
// It has 16 inputs for each thread. Those include the halo that it shares with the next stretch, and any padding.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_STRETCH_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_STRETCH_CUH

#include "../../common/shared.cuh"
#include "forward.cuh"

namespace stride_by_stride {

template <class R> struct PoolStretchParams {
  PoolParams<R> pool;
  i64 outputs_per_block;
};

inline constexpr int stretch_piece = 16;  // the inputs for each thread

#ifdef __CUDACC__
// Returns where shared memory keeps a position. One spare slot in 33, or in 17 if slots are wider than a bank,
// spreads the threads' pieces over all 32 banks.
template <class Slot> __device__ __forceinline__ int stretch_slot(int position) {
  return position + (position >> (sizeof(Slot) > 4 ? 4 : 5));
}

// R is the reduction.
template <class R> struct Stretch {
  using T = typename R::Element;
  const PoolParams<R>& p;
  const Axis& axis;
  const Site<int> site;
  const int kernel, stride;
  const int first_output;  // the stretch's first output, within the row
  const int origin;        // the column of its first input, which is negative in the padding
  const int outputs;       // how many outputs it makes

  __device__ __forceinline__ Stretch(const PoolStretchParams<R>& params, int block)
      : p(params.pool), axis(p.geometry.axes[2]), site(p.geometry.template site<1>(block)), kernel(int(axis.kernel)),
        stride(int(axis.stride.value)), first_output(site.at[2] * int(params.outputs_per_block)),
        origin(first_output * stride - int(axis.padding)),
        outputs(minimum(int(params.outputs_per_block), int(axis.outputs.value) - first_output)) {}

  // A warp moves the 512 positions of its own threads' pieces, 32 neighbours at a time, so that its
  // accesses are coalesced. Returns this thread's first position.
  static __device__ __forceinline__ int first_position() { return threadIdx.x / 32 * 512 + threadIdx.x % 32; }

  // Loads this thread's share of the stretch, and calls keep(slot, tap, position) for each input.
  template <class Slot, class Keep> __device__ __forceinline__ void fetch(Keep keep) const {
    const int first = first_position(), at = origin + first;
    const T* source = p.input + site.input + p.geometry.input_offset(site.at[0], site.at[1], at);
    T taps[stretch_piece];
    if (axis.input_stride == 1 && at >= 0 && at + 32 * (stretch_piece - 1) < int(axis.length.value)) {
#pragma unroll
      for (int j = 0; j < stretch_piece; ++j) taps[j] = source[32 * j];  // One address serves them all.
    } else {
#pragma unroll
      for (int j = 0; j < stretch_piece; ++j, source += 32 * axis.input_stride)
        taps[j] = u32(at + 32 * j) < u32(axis.length.value) ? *source : R::padding_value();
    }
#pragma unroll
    for (int j = 0; j < stretch_piece; ++j)
      keep(stretch_slot<Slot>(first) + stretch_slot<Slot>(32 * j), taps[j], first + 32 * j);
  }

  // Where the stretch's outputs go. It is worked out once for all of them.
  struct Target {
    T* output;
    typename R::Argmax* argmax;
    i64 row_argmax;  // what the row adds to the argmax
  };
  __device__ __forceinline__ Target target() const {
    const Geometry& g = p.geometry;
    const i64 offset = site.output + g.output_offset(site.at[0], site.at[1], 0) + first_output;
    return {p.output + offset, p.argmax + offset, site.at[0] * g.axes[0].weight + site.at[1] * g.axes[1].weight};
  }

  // Writes one output. `output` and the position in `reduced` count from the start of the stretch.
  __device__ __forceinline__ void write(const Target& to, int output, const R& reduced) const {
    const int start = origin + output * stride, margin = int(axis.counted_padding);
    const int counted = minimum(start + kernel, int(axis.length.value) + margin) - maximum(start, -margin);
    to.output[output] = reduced.result(p.geometry.divisor ? acc_t<T>(p.geometry.divisor) : acc_t<T>(counted))[0];
    if constexpr (has_argmax<R>) {
      const int tap = reduced.position(0, maximum(start, 0) - origin) - output * stride;
      to.argmax[output] = typename R::Argmax(to.row_argmax + (tap + start * int(axis.weight)));
    }
  }
};
#endif

}  // namespace stride_by_stride
#endif
