// Reducing several overlapping windows of one axis in registers, so that what they share is combined only once.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_SLIDE_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_SLIDE_CUH

#include "reductions.cuh"
#include "tiles.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// Count reductions of type State side by side. This is a reduction too, so one axis can slide over another's results.
template <class State, int Count> struct Several {
  State of[Count];

  __device__ __forceinline__ void combine(const Several& later) {
    if constexpr ((is_same<State, Max<Half, 1>> || is_same<State, Max<BFloat16, 1>>) && Count % 2 == 0) {
      using Joined = Max<typename State::Element, Count>;  // It compares two 16-bit floats in one instruction.
      Joined joined = bit_cast<Joined>(*this);
      joined.combine(bit_cast<Joined>(later));
      *this = bit_cast<Several>(joined);
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) of[i].combine(later.of[i]);
    }
  }
};

// Whether all the windows of a tile have an input in common. A is the axis's Taps.
template <class A> inline constexpr bool share_an_input = A::dilation == 1 && A::advance - A::stride < A::kernel;

// This is `slide` in one pass over the inputs. Its loop is unrolled Unroll times, and then every branch is a constant.
template <class A, int Unroll, class At> __device__ __forceinline__ auto slide_once(At at) {
  using State = decltype(at(0));
  Several<State, A::tile> windows;
  State tail;
#pragma unroll Unroll
  for (int j = 0; j < A::span; ++j) {
    const State next = at(j);
    if constexpr (!share_an_input<A>) {
      // The plain way: the input goes into each window that has a tap on it.
#pragma unroll
      for (int t = 0; t < A::tile; ++t) {
        if (j == t * A::stride) windows.of[t] = next;
        else if (A::has_tap(j - t * A::stride)) windows.of[t].combine(next);
      }
    } else if (j < A::kernel) {
      // Every window holds the first window's last input, so each is a suffix of the first window and a prefix of
      // what follows (van Herk, and Gil and Werman). Here an input goes into the latest window that has started,
      // and at the first window's end each window takes in the one after it, which makes the suffixes.
      const int t = minimum(j / A::stride, A::tile - 1);
      if (j == t * A::stride) windows.of[t] = next;
      else windows.of[t].combine(next);
#pragma unroll
      for (int u = A::tile - 2; u >= 0; --u)
        if (j == A::kernel - 1) windows.of[u].combine(windows.of[u + 1]);
    } else {
      // `tail` is the growing prefix. A window takes it in at its own last input.
      if (j == A::kernel) tail = next;
      else tail.combine(next);
      if ((j + 1 - A::kernel) % A::stride == 0) windows.of[(j + 1 - A::kernel) / A::stride].combine(tail);
    }
  }
  return windows;
}

// Returns the A::tile windows of the axis whose Taps are A. at(j) gives the j-th input under them, and is called
// once for each j, in order. A tile that is too long for its windows to share an input is made in halves, which may.
template <class A, int Unroll = A::span, class At> __device__ __forceinline__ auto slide(At at) {
  if constexpr (share_an_input<A> || A::dilation > 1 || A::tile % 2 || A::kernel <= 3 * A::stride) {
    return slide_once<A, Unroll>(at);
  } else {
    using HalfTile = Retiled<A, A::tile / 2>;
    using State = decltype(at(0));
    State inputs[A::span];
#pragma unroll
    for (int j = 0; j < A::span; ++j) inputs[j] = at(j);
    Several<State, A::tile> windows;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto made = slide<HalfTile>([&](int j) { return inputs[half * HalfTile::advance + j]; });
#pragma unroll
      for (int t = 0; t < HalfTile::tile; ++t) windows.of[half * HalfTile::tile + t] = made.of[t];
    }
    return windows;
  }
}
#endif

}  // namespace stride_by_stride
#endif
