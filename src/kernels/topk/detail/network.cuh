// Sorting networks on the registers of one thread, or of a team of lanes. A network is a fixed list of
// compare-and-swaps, so it has no branch on the data, and no divergence.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_NETWORK_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_NETWORK_CUH

#include "../../common/warp.cuh"
#include "keys.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
__device__ __forceinline__ u32 mad_lo(u32 a, u32 b, u32 c) {
  asm("mad.lo.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}

// One compare-and-swap. Short promises that a u64 key has at most 48 bits.
template <bool Short, class Key> __device__ __forceinline__ void put_better_first(Key& first, Key& second) {
  const Key a = first, b = second;
  if constexpr (is_same<Key, u32>) {
    first = max(a, b);
    // The worse key is a + b - first. As two multiply-adds that runs on the idle multipliers, where min() would
    // share a unit with max(). Our grids have one row, and the compiler cannot know that and drop the factors.
    second = mad_lo(first, -gridDim.y, mad_lo(a, gridDim.y, b));
  } else {
    const bool swap = is_better(b, a);
    first = swap ? b : a, second = swap ? a : b;
#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900)
    // As doubles they add exactly, so the idle double units can take over half of the selecting.
    if constexpr (Short && is_same<Key, u64>)
      second = bit_cast<u64>(bit_cast<double>(a) + bit_cast<double>(b) - bit_cast<double>(first));
#endif
  }
}

// Batcher's odd-even merge sort of N keys, best first. It takes 19 compare-and-swaps for 8 keys.
// Run and Gap count its stages: it is merging sorted runs of Run keys, by comparing keys that are Gap apart.
template <bool Short = false, int Run = 1, int Gap = 1, int N, class Key>
__device__ __forceinline__ void sort_registers(Key (&keys)[N]) {
  if constexpr (Run < N) {
#pragma unroll
    for (int a = Gap % Run; a + Gap < N; ++a) {
      const bool leads = (a - Gap % Run) / Gap % 2 == 0, same_merge = a / (2 * Run) == (a + Gap) / (2 * Run);
      if (leads && same_merge) put_better_first<Short>(keys[a], keys[a + Gap]);
    }
    sort_registers<Short, (Gap > 1 ? Run : 2 * Run), (Gap > 1 ? Gap / 2 : 2 * Run)>(keys);
  }
}

// A list that falls and then rises is called bitonic. A bitonic merge sorts K such short keys by halving gaps.
template <int K, class Key> __device__ __forceinline__ void bitonic_merge(Key (&keys)[K]) {
#pragma unroll
  for (int gap = K / 2; gap >= 1; gap /= 2) {
#pragma unroll
    for (int i = 0; i < K; ++i)
      if (!(i & gap)) put_better_first<true>(keys[i], keys[i + gap]);
  }
}

// Half of a compare-and-swap: returns the better of two keys, or else the worse.
template <class Key> __device__ __forceinline__ Key pick(bool wants_better, Key a, Key b) {
  if constexpr (is_same<Key, u32>) return wants_better ? max(a, b) : min(a, b);
  else return is_better(b, a) == wants_better ? b : a;
}

// Leaves the best K of two sorted lists of short keys in `best`, sorted. K is a power of two.
template <int K, class Key> __device__ __forceinline__ void keep_best(Key (&best)[K], const Key (&other)[K]) {
  // Pair the best of one with the worst of the other: the K that win their pair are the best K, and are bitonic.
#pragma unroll
  for (int i = 0; i < K; ++i) best[i] = pick(true, best[i], other[K - 1 - i]);
  bitonic_merge(best);
}

// One round of a bitonic sort across lanes. Each `run` neighbouring lanes hold a sorted list, K keys to a lane, and
// the round merges the lists in pairs. Without `keeps_all`, only the first lane of each list counts, before and after.
template <int K, class Key> __device__ __forceinline__ void merge_lanes(Key (&keys)[K], int run, bool keeps_all) {
  Key other[K];
#pragma unroll
  for (int i = 0; i < K; ++i) other[i] = shuffle_xor(keys[K - 1 - i], keeps_all ? 2 * run - 1 : run);
#pragma unroll
  for (int i = 0; i < K; ++i) keys[i] = pick(!(threadIdx.x & run), keys[i], other[i]);
  for (int gap = keeps_all ? run / 2 : 0; gap >= 1; gap /= 2) {
#pragma unroll
    for (int i = 0; i < K; ++i) keys[i] = pick(!(threadIdx.x & gap), keys[i], shuffle_xor(keys[i], gap));
  }
  bitonic_merge(keys);
}

// The kernels that keep their winners in registers give an index 16 bits.
inline constexpr int short_index_bits = 16;
template <class T> using ShortKey = conditional_t<(sizeof(T) <= 2), u32, conditional_t<sizeof(T) == 4, u64, WideKey>>;
#endif

}  // namespace stride_by_stride
#endif
