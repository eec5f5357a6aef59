// The last step of a tournament: a block writes the best k of a list of keys, in order.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_ORDER_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_ORDER_CUH

#include "block_sort.cuh"
#include "threshold.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
inline constexpr int most_keys_in_a_bin = 48;

// Returns a key's slot in the sorted order, which is the number of keys that beat it. All the keys before `first`
// do, and none from `last` on.
template <class Key> __device__ __forceinline__ int slot_of(Key key, const Key* keys, int first, int last) {
  int slot = first;
#pragma unroll 8
  for (int other = first; other < last; ++other) slot += is_better(keys[other], key);
  return slot;
}

// Calls work(key, at) for this thread's share of a list of `count` keys, which it holds in `mine`.
template <class Key, class Work>
__device__ __forceinline__ void for_mine(Key (&mine)[keys_per_thread], int count, Work work) {
#pragma unroll
  for (int i = 0, at = threadIdx.x; i < keys_per_thread; ++i, at += blockDim.x)
    if (at < count) work(mine[i], at);
}

// A bucket sort: it deals the keys into bins, compares each only with those of its own bin, and calls visit(slot, key).
// Where values are few, the bins also part ties by index. If a bin is crowded, it changes no key and returns false.
template <class T, class Key, class Visit>
__device__ __forceinline__ bool order_by_bins(Key* keys, int count, KeyCodec<T, Key> codec, Bins* bins, Visit visit) {
  Key mine[keys_per_thread];
  Extremes<RadixKey<T>> radix_keys;
  for_mine(mine, count, [&](Key& key, int at) { key = keys[at], radix_keys.include(codec.radix_key(key)); });
  bins[threadIdx.x] = {};
  radix_keys = block_extremes(radix_keys);
  const Key best = codec.key(radix_keys.highest, 0);
  const int shift = shift_into_bins(best - codec.key(radix_keys.lowest, codec.last_index()));
  u32* const counts = reinterpret_cast<u32*>(bins);
  const auto bin_of = [&](Key key) { return u32(u64((best - key) >> shift)); };
  for_mine(mine, count, [&](Key key, int) { atomicAdd(counts + bin_of(key), 1u); });
  __syncthreads();

  const Bins sizes = bins[threadIdx.x];
  u32 sum = 0, fullest = 0;
  for (u32 size : sizes.items) sum += size, fullest = maximum(fullest, size);
  if (__syncthreads_or(fullest > most_keys_in_a_bin)) return false;
  u32 start = block_exclusive_scan(sum).before;
#pragma unroll
  for (int i = 0; i < bins_per_thread; start += sizes[i++]) bins[threadIdx.x][i] = start;
  __syncthreads();
  for_mine(mine, count, [&](Key key, int) { keys[atomicAdd(counts + bin_of(key), 1u)] = key; });
  __syncthreads();  // Each bin's start has now become its end.
  for (int at = threadIdx.x; at < count; at += blockDim.x) {
    const u32 bin = bin_of(keys[at]);
    visit(slot_of(keys[at], keys, bin ? counts[bin - 1] : 0, counts[bin]), keys[at]);
  }
  return true;
}

// Writes the best k of `count` keys, of which there are at most keys_per_thread for each thread. If they are Few, it
// compares all with all. Otherwise it tries the bucket sort, and falls back on a merge sort.
template <bool Few, class T, class Key>
__device__ __forceinline__ void write_in_order(Key* keys, int count, int k, const Slice<T>& slice,
                                               KeyCodec<T, Key> codec, u32 first_index, Bins* bins) {
  const auto write = [&](int slot, Key key) {
    if (slot < k) codec.write(slice, slot, key, first_index);
  };
  if constexpr (Few) {
    for (int at = threadIdx.x; at < count; at += blockDim.x) write(slot_of(keys[at], keys, 0, count), keys[at]);
  } else if (!order_by_bins(keys, count, codec, bins, write)) {
    Key mine[keys_per_thread];
#pragma unroll
    for (int i = 0; i < keys_per_thread; ++i) {
      const int at = threadIdx.x * keys_per_thread + i;
      mine[i] = at < count ? keys[at] : Key(0);
    }
    sort_team(mine, keys, threadIdx.x, ceil_div(count, keys_per_thread));
    for (int slot = threadIdx.x; slot < k; slot += blockDim.x) write(slot, keys[slot]);
  }
}
#endif

}  // namespace stride_by_stride
#endif
