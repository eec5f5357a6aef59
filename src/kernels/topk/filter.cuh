// Top-k of slices of a few hundred to some thousands of elements, for k up to 512, with one warp for each slice.
//
// The warp copies its slice to shared memory and deals the elements into groups. The k-th best of the groups' maxima
// is a threshold that at least k elements reach, and seldom many more. The warp lists those, and sorts the list in
// registers. So the work for each element is one maximum and one comparison, however large k is.
//
// If too many reach the threshold, it is raised by bisection. If they tie, the first of them are taken.
//
// Across a strided dim, a block's warps take neighbouring slices and copy them together, so that loads are coalesced.
//
// Limits: k up to 512, and slices of up to 32,768 elements, as far as shared memory allows, which are spread over at
// most 6 dims.
#ifndef STRIDE_BY_STRIDE_TOPK_FILTER_CUH
#define STRIDE_BY_STRIDE_TOPK_FILTER_CUH

#include "../common/shared.cuh"
#include "detail/bisect.cuh"
#include "detail/block.cuh"
#include "detail/network.cuh"
#include "detail/packed.cuh"
#include "detail/staging.cuh"

namespace stride_by_stride {

inline constexpr int most_filter_warps = 8, most_filter_threads = most_filter_warps * warp_size;

// Each warp has a list of positions in shared memory, and then a tile that holds its slice.
template <class T> struct TopkFilterParams {
  Slices<T> slices;
  i64 warp_bits;   // A block has 2^warp_bits warps.
  i64 warp_bytes;  // each warp's share of shared memory, which is a multiple of 16
};

#ifdef __CUDACC__
// One warp's search of a slice in shared memory, for a list of up to K positions a lane that holds the winners.
template <class T, int K> struct Filter {
  using Radix = RadixKey<T>;  // It is also a word of the tile, which packs `per_word` radix keys.
  static constexpr int width = vector_width<T>, bits = 8 * sizeof(T), per_word = sizeof(Radix) / sizeof(T);
  static constexpr int words = width / per_word, capacity = K * warp_size;
  // A lane has 2 K groups, or 4. An 8-bit maximum is the high byte of a 16-bit field, which max can take.
  static constexpr int field_bits = maximum(bits, 16), spare_bits = field_bits - bits;
  static constexpr int maxima_words = maximum(K, 2) * (per_word > 1 ? 1 : 2);
  using Maxima = Radix[maxima_words];

  u16* list;
  Radix* tile;
  u32 begin, end, k, lane;  // The slice is at the positions from `begin` to `end`.

  __device__ __forceinline__ u32 vectors() const { return ceil_div<u32>(end, width); }
  __device__ __forceinline__ Radix radix_key(u32 position) const {
    return reinterpret_cast<const Bits<T>*>(tile)[position];
  }

  // Step 1: replace the tile's elements with their radix keys, and take the maxima of this lane's groups. Neighbours
  // fall into different groups, so sorted input is no bad case.
  __device__ __forceinline__ void take_maxima(RadixOrder<T> order, Maxima& maxima) const {
    constexpr int shifts = field_bits / bits, batch = maximum(maxima_words / (words * shifts), 2);
#pragma unroll 1
    for (u32 start = lane; start < vectors(); start += batch * warp_size) {
#pragma unroll
      for (int v = 0; v < batch; ++v) {
        if (start + v * warp_size >= vectors()) break;
        Radix* const vector = tile + (start + v * warp_size) * words;
        const auto keys = order.radix_keys(load<words>(vector));
        store(vector, keys);
#pragma unroll
        for (int i = 0; i < words * shifts; ++i) {
          Radix& best = maxima[(v * words * shifts + i) % maxima_words];
          best = packed_max<field_bits>(best, keys[i / shifts] << i % shifts * bits);
        }
      }
    }
    __syncwarp();
  }

  // Step 2: return a threshold, of `low` or more, that from `least` to `most` of the maxima reach.
  // The search starts at the worst lane's best, which a hundred or so elements reach.
  __device__ __forceinline__ Radix threshold(const Maxima& maxima, Extremes<Radix> lanes, Radix low, u32 least,
                                             u32 most) const {
    return bisect(low, lanes.lowest, lanes.highest, least, most, [&](Radix probe) {
      u32 mask = 0;
#pragma unroll
      for (int w = 0; w < maxima_words; ++w) mask |= packed_reach<field_bits>(maxima[w], probe << spare_bits) >> w;
      return warp_sum(__popc(mask));
    });
  }

  // Step 3: list the positions that reach the threshold, if they fit, and return how many there are.
  // A lane marks 32 elements at a time, and a scan then says where in the list its own go.
  __device__ __forceinline__ u32 list_survivors(Radix threshold) const {
    u32 count = 0;
#pragma unroll 1
    for (u32 start = 0; start < vectors(); start += Marks<T>::vectors * warp_size) {
      Marks<T> marks;
#pragma unroll
      for (int v = 0; v < Marks<T>::vectors; ++v) {
        const u32 number = start + v * warp_size + lane;
        if (number >= vectors()) break;
        marks.mark(v, load<words>(tile + number * words), threshold);
      }
      const u32 ends = count + warp_inclusive_scan(marks.count());
      count = __shfl_sync(whole_warp, ends, warp_size - 1);
      if (count > capacity) break;
#pragma unroll 1
      for (u16* next = list + ends; marks.mask;) {
        const auto [v, item] = marks.pop();
        *--next = (start + v * warp_size + lane) * width + item;
      }
    }
    __syncwarp();
    return count;
  }

  // Fills a list of `count` positions up to k, with the first of those that have this radix key.
  __device__ __forceinline__ void list_ties(Radix tied, u32 count) const {
#pragma unroll 1
    for (u32 position = begin + lane; count < k; position += warp_size) {
      const bool ties = position < end && radix_key(position) == tied;
      const u32 lanes = __ballot_sync(whole_warp, ties), slot = count + __popc(lanes & ((1u << lane) - 1));
      if (ties && slot < k) list[slot] = position;
      count += __popc(lanes);
    }
    __syncwarp();
  }

  // Makes the list, and returns its length, which is at least k.
  __device__ __forceinline__ u32 select(RadixOrder<T> order) const {
    Maxima maxima = {};
    take_maxima(order, maxima);
    Radix best = 0;
#pragma unroll
    for (Radix word : maxima) best = packed_max<field_bits>(best, word);
    if constexpr (per_word > 1) best = max(best, best << 16) >> (32 - bits);
    const Extremes<Radix> lanes = {~warp_maximum(~best), warp_maximum(best)};
    // The k-th best radix key is from `low` to `high`. The filler must never be listed.
    const Radix filler = order.radix_key(order.worst());
    Radix low = threshold(maxima, lanes, filler, k, max(k + K, capacity * 5 / 8)), high = lanes.highest;
    u32 count = 0;
    for (int attempt = low == filler ? 2 : 0; attempt == 0 || low < lanes.highest; ++attempt) {
      // If the list overflows, ask for fewer maxima. Next suspect ties, which the next key up shows at once.
      Radix probe = attempt == 0 ? low : attempt <= 2 || low == high ? low + 1 : high - (high - low) / 2;
      if (attempt == 1) probe = max(probe, threshold(maxima, lanes, low, k - k / 8, k - k / 12));
      count = list_survivors(probe);
      if (count > capacity) low = probe, count = 0;
      else if (count >= k) return count;
      else if (probe == low + 1) break;
      else high = probe - 1;
    }
    list_ties(low, count);
    return k;
  }
};

// T is the element type, and a list holds K keys for each lane.
template <class T, int K>
__global__ void __launch_bounds__(most_filter_threads) topk_filter(const __grid_constant__ TopkFilterParams<T> p) {
  using Key = ShortKey<T>;
  const Slices<T>& slices = p.slices;
  const KeyCodec<T, Key> codec = {RadixOrder<T>(slices.largest), short_index_bits};
  const u32 lane = threadIdx.x % warp_size, warp = warp_uniform(threadIdx.x / warp_size), warps = 1 << p.warp_bits;
  const u32 length = slices.length, k = slices.k;
  const auto list_of = [&](u32 owner) { return shared_memory<u16>() + owner * (u32(p.warp_bytes) / 2); };
  const auto tile_of = [&](u32 owner) { return reinterpret_cast<T*>(list_of(owner) + K * warp_size); };
  for (i64 first = i64(blockIdx.x) * warps; first < slices.count; first += i64(gridDim.x) * warps) {
    const Slice<T> slice = slices[minimum(first + warp, slices.count - 1)];
    const Row<T> row(slice.input, length);
    if (row.stride == 1) {
      stage_packed(row, tile_of(warp), codec.order.worst());
      wait_for_async_copies();
      __syncwarp();
    } else {
      const u32 owner = threadIdx.x & (warps - 1);
      __syncthreads();  // The owner may still be using its tile.
      stage_strided<32>(slices[minimum(first + owner, slices.count - 1)].input, length, threadIdx.x >> p.warp_bits,
                        warp_size, tile_of(owner));
      if (length + lane < row.vectors() * vector_width<T>) tile_of(warp)[length + lane] = codec.order.worst();
      wait_for_async_copies();
      __syncthreads();
    }
    if (first + warp >= slices.count) continue;

    const u32 begin = warp_uniform(row.begin);
    const Filter<T, K> filter = {list_of(warp), reinterpret_cast<RadixKey<T>*>(tile_of(warp)), begin, begin + length, k,
                                 lane};
    const u32 count = filter.select(codec.order);

    // Step 4: sort the list, and write the best k.
    Key keys[K] = {};
#pragma unroll
    for (int i = 0; i < K; ++i) {
      const u32 at = i * warp_size + lane;
      if (at < count) keys[i] = codec.key(filter.radix_key(filter.list[at]), filter.list[at]);
    }
    sort_registers<true>(keys);
#pragma unroll(K * sizeof(Key) <= 16 ? 5 : 1)
    for (int round = 0; round < 5; ++round) merge_lanes(keys, 1 << round, true);
    const StagedKeys<Key> winners = {reinterpret_cast<Key*>(filter.tile)};
    __syncwarp();
#pragma unroll
    for (int i = 0; i < K; ++i) winners[lane * K + i] = keys[i];
    __syncwarp();
#pragma unroll 1
    for (u32 slot = lane; slot < k; slot += warp_size) codec.write(slice, slot, winners[slot], begin);
    __syncwarp();  // The next slice overwrites the tile.
  }
}
#endif

}  // namespace stride_by_stride
#endif
