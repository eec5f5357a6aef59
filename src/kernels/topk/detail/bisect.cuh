// Finding a threshold by trial: count the radix keys that reach a probe, and move the probe.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_BISECT_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_BISECT_CUH

#include "../../common/integers.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// Returns a threshold, from `low` to `high`, that at least `least` keys reach. At most `most` do, unless they tie.
// count(probe) says how many reach a probe. No key is over `high`, and `low` is the answer if nothing better is found.
//
// Halving a range of floats would spend a step on every bit of the exponent. So the search starts at a guess, and
// gallops down from there in doubling steps until it has passed the answer.
template <class Radix, class Count>
__device__ __forceinline__ Radix bisect(Radix low, Radix guess, Radix high, u32 least, u32 most, Count count) {
  Radix probe = maximum<Radix>(guess, low + 1), step = (high - probe) / 2;
#pragma unroll 1
  while (low < high) {
    const u32 reached = count(probe);
    if (reached < least) high = probe - 1;
    else low = probe;
    if (least <= reached && reached <= most) break;
    step = minimum<Radix>(2 * step + 1, (high - low) / 2);
    probe = high - step;
  }
  return low;
}
#endif

}  // namespace stride_by_stride
#endif
