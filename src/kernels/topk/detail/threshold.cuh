// Finding a key that at least k of a block's candidates reach, and not many more, and listing those that do.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_THRESHOLD_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_THRESHOLD_CUH

#include "bisect.cuh"
#include "block.cuh"
#include "hints.cuh"
#include "keys.cuh"
#include "packed.cuh"
#include "rows.cuh"

namespace stride_by_stride {

inline constexpr int bins_per_thread = 4;

#ifdef __CUDACC__
// The elements of a row that may still win: all of them, or those of the listed groups.
template <class T, class Key> struct Candidates {
  Row<T> row;
  KeyCodec<T, Key> codec;
  u32 vectors;        // how many vectors the candidates fill
  const Key* groups;  // the listed groups' keys in the level above, or null
  int group_bits;     // A group has 2^group_bits elements.
  const Hint* hints;  // one for each group of the row, or null

  // Returns where in the row the candidates' i-th vector lies.
  __device__ __forceinline__ u32 vector_number(u32 i) const {
    if (!groups) return i;
    const KeyCodec<T, Key> above = {codec.order, codec.index_bits - group_bits};
    const int bits = group_bits - vector_bits<T>;
    return above.index(groups[i >> bits]) << bits | (i & ((1 << bits) - 1));
  }

  __device__ __forceinline__ bool may_reach(u32 vector, RadixKey<T> least) const {
    return !hints || hints[vector / 8].may_reach(vector % 8, u32(least));
  }

  // Calls use(v, number, vector) for each of Loads vectors, a block's width apart, for which is_wanted(number) holds.
  template <int Loads, class Wanted, class Use>
  __device__ __forceinline__ void read(u32 start, Wanted is_wanted, Use use) const {
    u32 numbers[Loads];
    RawVector loaded[Loads];
    bool wanted[Loads];
#pragma unroll
    for (int v = 0; v < Loads; ++v) {  // All the loads are issued before the first one is needed.
      if (start + v * blockDim.x >= vectors) break;
      numbers[v] = vector_number(start + v * blockDim.x);
      wanted[v] = is_wanted(numbers[v]);
      if (wanted[v]) loaded[v] = row.vector(numbers[v], T());
    }
#pragma unroll
    for (int v = 0; v < Loads; ++v) {
      if (start + v * blockDim.x >= vectors) break;
      if (wanted[v]) use(v, numbers[v], loaded[v]);
    }
  }

  // The block calls visit(radix_key, position) once for each candidate whose radix key is at least `least`.
  template <int Loads = 1, class Visit>
  __device__ __forceinline__ void for_each(RadixKey<T> least, Visit visit) const {
    const auto is_wanted = [&](u32 number) { return may_reach(number, least); };
    for (u32 start = threadIdx.x; start < vectors; start += Loads * blockDim.x)
      read<Loads>(start, is_wanted, [&](int, u32 number, const RawVector& loaded) {
#pragma unroll
        for (int i = 0; i < vector_width<T>; ++i) {
          const RadixKey<T> radix_key = codec.order.radix_key(bit_cast<RowVector<T>>(loaded), i);
          const u32 position = number * vector_width<T> + i;
          if (radix_key >= least && row.holds(position)) visit(radix_key, position);
        }
      });
  }

  // Marks the candidates that reach the threshold, in Loads vectors that are a block's width apart. Ties are settled
  // a vector at a time, so it may also mark the ties that follow the threshold in its own vector.
  template <int Loads> __device__ __forceinline__ Marks<T> mark(u32 start, Key threshold) const {
    constexpr int width = vector_width<T>;
    const RadixKey<T> least = codec.radix_key(threshold);
    const u32 last_with_ties = codec.index(threshold) / width;
    const auto is_wanted = [&](u32 number) {
      return may_reach(number, least) && (number <= last_with_ties || least < codec.order.all);
    };
    Marks<T> marks;
    read<Loads>(start, is_wanted, [&](int v, u32 number, const RawVector& loaded) {
      marks.mark(v, codec.order.radix_keys(bit_cast<RadixVector<T>>(loaded)), least + (number > last_with_ties));
      if (number * width >= row.begin && number < row.end / width) return;
#pragma unroll 1
      for (int i = 0; i < width; ++i)
        if (!row.holds(number * width + i)) marks.clear(v, i);
    });
    return marks;
  }

  // Returns the key of the candidates' i-th element.
  __device__ __forceinline__ Key key(u32 i) const {
    const u32 position = vector_number(i / vector_width<T>) * vector_width<T> + i % vector_width<T>;
    return codec.key(codec.order.radix_key(row.origin[position * row.stride]), position);
  }
};

// Returns the extremes over all threads of the block. There must be a barrier between two calls.
template <class Unsigned> __device__ __forceinline__ Extremes<Unsigned> block_extremes(Extremes<Unsigned> own) {
  __shared__ Unsigned lowest, highest;
  if (threadIdx.x == 0) lowest = own.lowest, highest = own.highest;
  own = {~warp_maximum(~own.lowest), warp_maximum(own.highest)};
  __syncthreads();
  if (threadIdx.x % warp_size == 0) atomicMin(&lowest, own.lowest), atomicMax(&highest, own.highest);
  __syncthreads();
  return {lowest, highest};
}

// Returns a radix key that at least k of a row's elements reach: about the k-th best of the threads' own maxima.
// If the threads are several times k, and ties are rare, few more reach it. A barrier does the counting.
template <class T>
__device__ __forceinline__ RadixKey<T> guess_threshold(const Row<T>& row, RadixOrder<T> order, u32 k) {
  const RadixKey<T> worst = order.radix_key(order.worst());
  RadixKey<T> best = worst;
#pragma unroll 4
  for (u32 position = row.begin + threadIdx.x; position < row.end; position += blockDim.x)
    best = maximum(best, order.radix_key(row.origin[position * row.stride]));
  Extremes<RadixKey<T>> own;
  if (const RadixKey<T> in_warp = warp_maximum(best); in_warp > worst) own.include(in_warp);
  const auto [lowest, highest] = block_extremes(own);
  return bisect(worst, lowest, highest, k, k + k / 8 + 2,
                [&](RadixKey<T> probe) { return __syncthreads_count(best >= probe); });
}

// One thread's share of a histogram.
using Bins = Vector<u32, bins_per_thread>;

// Returns the least right shift that maps every number up to `span` to a bin of the block's histogram.
template <class Unsigned> __device__ __forceinline__ int shift_into_bins(Unsigned span) {
  return maximum(bit_length(span) - bit_length(blockDim.x * bins_per_thread - 1), 0);
}

// Takes a threshold that at least k candidates reach, and returns one that from k to `most` reach. It spreads a
// histogram over the keys that are still in doubt, and narrows them to the bin that holds the k-th. One round is
// usually enough.
template <class T, class Key>
__device__ __forceinline__ Key raise_threshold(const Candidates<T, Key>& candidates, Key threshold, u32 k, u32 most,
                                               Bins* bins) {
  const KeyCodec<T, Key>& codec = candidates.codec;
  Extremes<RadixKey<T>> own;
  candidates.for_each(codec.radix_key(threshold), [&](RadixKey<T> key, u32) { own.include(key); });
  const auto [lowest, highest] = block_extremes(own);
  threshold = maximum(threshold, codec.key(lowest, codec.last_index()));
  Key span = codec.key(highest, 0) - threshold;
  u32* const counts = reinterpret_cast<u32*>(bins);
  for (u32 above = 0;;) {
    const int shift = shift_into_bins(span);
    bins[threadIdx.x] = {};
    __syncthreads();
    candidates.for_each(codec.radix_key(threshold), [&](RadixKey<T> radix_key, u32 position) {
      const Key key = codec.key(radix_key, position), excess = key - threshold;
      if (!(key < threshold) && !(span < excess)) atomicAdd(counts + u32(u64(excess >> shift)), 1u);
    });
    __syncthreads();
    const Bin<u32> bin = bin_of_kth(bins[blockDim.x - 1 - threadIdx.x], k - above);
    threshold = threshold + (Key(bin.number) << shift);
    span = (Key(1) << shift) - Key(1);
    above += bin.above;
    if (above + bin.inside <= most) return threshold;
  }
}

// Returns how many keys reach the threshold, with up to a vector of ties, and lists them if they fit, in any order.
template <class T, class Key>
__device__ __forceinline__ u32 list_survivors(const Candidates<T, Key>& candidates, Key threshold, Key* list,
                                              u32 capacity) {
  __shared__ u32 count;
  __syncthreads();
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  if constexpr (sizeof(T) >= 4) {
    candidates.template for_each<4>(candidates.codec.radix_key(threshold), [&](RadixKey<T> radix_key, u32 position) {
      const Key key = candidates.codec.key(radix_key, position);
      if (key < threshold) return;
      const u32 slot = atomicAdd(&count, 1u);
      if (slot < capacity) list[slot] = key;
    });
  } else {
    // A vector has many narrow elements, and few lanes find a survivor at the same one. So they only note which it
    // is, and whole warps make the keys afterwards.
    constexpr int loads = minimum(Marks<T>::vectors, 4);
    for (u32 start = threadIdx.x; start < candidates.vectors; start += loads * blockDim.x) {
      Marks<T> marks = candidates.template mark<loads>(start, threshold);
      if (!marks.mask) continue;
#pragma unroll 1
      for (u32 slot = atomicAdd(&count, marks.count()); marks.mask && slot < capacity; ++slot) {
        const auto [v, item] = marks.pop();
        list[slot] = (start + v * blockDim.x) * vector_width<T> + item;
      }
    }
    __syncthreads();
    const u32 total = count;
    if (total > capacity) return total;
    for (u32 slot = threadIdx.x; slot < total; slot += blockDim.x) list[slot] = candidates.key(u32(u64(list[slot])));
  }
  __syncthreads();
  return count;
}
#endif

}  // namespace stride_by_stride
#endif
