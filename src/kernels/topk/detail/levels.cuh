// The levels of a tournament. Level 0 is a slice of the input. Each level above holds the maximum of every
// group of neighbours in the level below (the minimum, where the smallest are wanted).
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_LEVELS_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_LEVELS_CUH

#include "hints.cuh"
#include "rows.cuh"

namespace stride_by_stride {

inline constexpr int most_levels = 6;
inline constexpr int vectors_in_flight = 4;  // the loads that a thread issues before it waits for one
inline constexpr int chunk_vectors = vectors_in_flight * warp_size;  // A chunk is what a warp loads at a time.

template <class T> struct Levels {
  Slices<T> slices;
  i64 count;  // how many levels are in scratch memory; above[0] is level 1
  struct Level {
    T* maxima;  // (slices, pitch), and each row is aligned to 16 bytes
    i64 length, pitch;
    i64 group_bits;  // A group has 2^group_bits elements of the level below, which is 1 to 32 vectors.
  } above[most_levels];
  Hint* hints;  // shaped as level 1, or null

#ifdef __CUDACC__
  __device__ __forceinline__ Row<T> row(i64 slice, int level) const {
    if (level == 0) return Row<T>(slices[slice].input, slices.length);
    return Row<T>({above[level - 1].maxima + slice * above[level - 1].pitch, 1}, above[level - 1].length);
  }
  __device__ __forceinline__ const Hint* hints_of(i64 slice) const { return hints + slice * above[0].pitch; }
#endif
};

#ifdef __CUDACC__
// Returns the maximum, or the minimum if Largest is false. A NaN counts as the largest value in both.
template <bool Largest, class T> __device__ __forceinline__ T better_of(T a, T b) {
  return Largest ? max_with_nan(a, b) : min_without_nan(a, b);
}

// Returns the best element of a vector.
template <bool Largest, class T> __device__ __forceinline__ acc_t<T> best_of(RawVector words) {
  constexpr bool in_pairs = is_short_float<T> && has_max_with_nan;
  constexpr int count = in_pairs ? 2 : vector_width<T>;
  if constexpr (in_pairs) {  // One instruction compares two elements, and the first word gathers the best.
#pragma unroll
    for (int i = 1; i < 4; ++i)
      words[0] = Largest ? pair_max_with_nan<T>(words[0], words[i]) : pair_min_without_nan<T>(words[0], words[i]);
  }
  const RowVector<T> items = bit_cast<RowVector<T>>(words);
  acc_t<T> best = acc_t<T>(items[0]);
#pragma unroll
  for (int i = 1; i < count; ++i) best = better_of<Largest>(best, acc_t<T>(items[i]));
  return best;
}

// The block writes the maxima of the groups from vector `first` up to vector `last`. Both lie between groups.
// If `chunk_maxima` is not null, it gets the maximum of each chunk, and `first` lies between chunks too.
template <bool Largest, class T>
__device__ __forceinline__ void write_maxima(const Row<T>& row, u32 first, u32 last, int group_bits, T* maxima,
                                             T* chunk_maxima = nullptr) {
  constexpr int loads = vectors_in_flight;
  const int lane = threadIdx.x % warp_size, lane_bits = group_bits - vector_bits<T>, lanes = 1 << lane_bits;
  for (u32 start = first + (threadIdx.x - lane) * loads; start < last; start += blockDim.x * loads) {
    RawVector vectors[loads];
    if (row.is_packed(start, loads * warp_size)) {
#pragma unroll
      for (int v = 0; v < loads; ++v) vectors[v] = load_once<4>(row.words(start + v * warp_size + lane));
    } else {
#pragma unroll
      for (int v = 0; v < loads; ++v)
        vectors[v] = row.vector(start + v * warp_size + lane, RadixOrder<T>(Largest).worst());
    }
    acc_t<T> best[loads];
#pragma unroll
    for (int v = 0; v < loads; ++v) best[v] = best_of<Largest, T>(vectors[v]);
#pragma unroll 1
    for (int distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
      for (int v = 0; v < loads; ++v) best[v] = better_of<Largest>(best[v], shuffle_xor(best[v], distance));
    }
    // Every lane of a group has all of its maxima. If each writes a different one, one store fills whole sectors.
#pragma unroll 1
    for (int v = lane & (lanes - 1); v < loads; v += lanes) {
      acc_t<T> mine = best[0];
#pragma unroll
      for (int other = 1; other < loads; ++other) mine = v == other ? best[other] : mine;
      const u32 number = start + v * warp_size + lane;
      if (number < last) maxima[number >> lane_bits] = T(mine);
    }
    if (!chunk_maxima) continue;
#pragma unroll
    for (int v = 1; v < loads; ++v) best[0] = better_of<Largest>(best[0], best[v]);
#pragma unroll 1
    for (int distance = lanes; distance < warp_size; distance *= 2)
      best[0] = better_of<Largest>(best[0], shuffle_xor(best[0], distance));
    if (lane == 0) chunk_maxima[start / chunk_vectors] = T(best[0]);
  }
}
#endif

}  // namespace stride_by_stride
#endif
