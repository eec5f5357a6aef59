// The histograms of radix select, which say how many radix keys reach each of 2,049 evenly spaced marks.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_RADIX_HISTOGRAM_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_RADIX_HISTOGRAM_CUH

#include "block.cuh"
#include "slices.cuh"

namespace stride_by_stride {

inline constexpr int select_bits = 11, select_bins = 1 << select_bits, select_threads = select_bins / 4;

// Bin b starts at the radix key base + (b << shift). One more bin, after the last, takes every key past the range.
struct KeyRange {
  u64 base;  // a multiple of a bin's width
  i64 shift;
};

// A block of select_threads threads first counts the keys in each bin, and then accumulates the counts from the top.
struct alignas(16) Histogram {
  u32 reaching[select_bins + 2];  // the bins, the one past them, and a spare word

#ifdef __CUDACC__
  __device__ __forceinline__ void clear() {
    __syncthreads();  // Other warps may still be reading the last histogram.
    for (int bin = threadIdx.x; bin < select_bins + 2; bin += select_threads) reaching[bin] = 0;
    __syncthreads();
  }

  // Keys that do not count go to a spare word, since a branch around each atomic would cost more than it does.
  template <class Key> __device__ __forceinline__ void add(Key key, KeyRange range, bool is_held = true) {
    const Key step = key >> int(range.shift), first = range.base >> int(range.shift);
    const u32 bin = minimum<Key>(step - first, select_bins);
    atomicAdd(&reaching[is_held & (step >= first) ? bin : select_bins + 1], 1u);
  }

  // After this, reaching[b] is the number of keys in bin b and all the bins above it.
  __device__ __forceinline__ void accumulate() {
    __syncthreads();
    u32* const mine = reaching + select_bins - 4 * (threadIdx.x + 1);
    Vector<u32, 4> counts = load<4>(mine);
    u32 above = reaching[select_bins] + block_exclusive_scan(counts[0] + counts[1] + counts[2] + counts[3]).before;
#pragma unroll
    for (int i = 3; i >= 0; --i) counts[i] = above += counts[i];
    store(mine, counts);
    __syncthreads();
  }

  __device__ __forceinline__ void copy(const Histogram& other) {
    __syncthreads();
    for (int bin = threadIdx.x; bin <= select_bins; bin += select_threads) reaching[bin] = other.reaching[bin];
    __syncthreads();
  }

  __device__ __forceinline__ void add_to(Histogram& total) const {
    for (int bin = threadIdx.x; bin <= select_bins; bin += select_threads)
      if (reaching[bin]) atomicAdd(&total.reaching[bin], reaching[bin]);
  }

  // Whether the k-th highest key lies in the range.
  __device__ __forceinline__ bool holds_kth(u32 k) const { return reaching[select_bins] < k && k <= reaching[0]; }

  // Returns the bin of the k-th highest key, or 0 if fewer than k were counted.
  __device__ __forceinline__ int bin_of_kth(u32 k) const {
    int bin = 0;
    for (int step = select_bins / 2; step > 0; step /= 2) bin += reaching[bin + step] >= k ? step : 0;
    return bin;
  }
#endif
};

#ifdef __CUDACC__
template <class T> __device__ __forceinline__ KeyRange all_keys() {
  return {0, maximum(RadixOrder<T>::bits - select_bits, 0)};
}

// Returns a narrow range that almost surely holds the slice's k-th best key. It is judged from a sample of one
// element for each thread, and a wrong guess only costs a pass.
template <class T>
__device__ __forceinline__ KeyRange guess_range(Line<const T> input, u32 length, u32 k, RadixOrder<T> order,
                                                Histogram& histogram) {
  const KeyRange all = all_keys<T>();
  if (all.shift == 0) return all;
  // Multiples of the golden ratio spread evenly over the slice, and fall in step with no period of its values.
  const T sample = input[__umulhi(threadIdx.x * 0x9e3779b9u, length)];
  histogram.clear();
  histogram.add(order.radix_key(sample), all);
  histogram.accumulate();
  // The number of winners in the sample is binomial, so it strays from `expected` by about its square root.
  const float expected = float(k) / float(length) * select_threads, margin = 4 * sqrtf(expected) + 4;
  const bool has_ceiling = expected - margin >= 1;
  const int low = histogram.bin_of_kth(u32(expected + margin));
  const int high = histogram.bin_of_kth(has_ceiling ? u32(expected - margin) : 1);
  // If winners are rare, the k-th key may be above the whole sample, so the range is made 8 times as wide.
  const int width_bits = 32 - __clz(high - low) + (has_ceiling ? 0 : 3);
  return {u64(low) << all.shift, maximum<i64>(all.shift + minimum(width_bits - select_bits, 0), 0)};
}
#endif

}  // namespace stride_by_stride
#endif
