// A stable radix sort of topk_radix's winners, or of whole slices, one byte at a time from the lowest.
//
// The items arrive in the order of their indices, so a stable sort breaks ties as the contract asks. If a slice's items
// fit in one block, topk_radix_sort makes all the passes in shared memory. Otherwise a pass is two launches.
// topk_radix_count counts the digits of every tile, and topk_radix_scatter then knows where each item goes. It sorts
// its tile in shared memory first, so that items with the same digit leave in coalesced stores.
//
// Limits: slices of up to 2^32 - 2^20 elements. Blocks are whole warps.
#ifndef STRIDE_BY_STRIDE_TOPK_RADIX_SORT_CUH
#define STRIDE_BY_STRIDE_TOPK_RADIX_SORT_CUH

#include "detail/radix_tile.cuh"

namespace stride_by_stride {

template <class T> struct TopkRadixSortParams {
  Slices<T> slices;
  RadixList<T> source;
  const Selection* selections;  // (slices), or null if whole slices are sorted

#ifdef __CUDACC__
  __device__ __forceinline__ Selection selection(i64 slice) const {
    return selections ? selections[slice] : Selection{0, slices.length};
  }
#endif
};

// A piece is a run of tiles. The counts add up along a piece, so that a block need not read those of every tile.
template <class T> struct TopkRadixPassParams {
  TopkRadixSortParams<T> sort;
  RadixList<T> target;
  u32* counts;             // (slices, pieces, piece_tiles, digits)
  FastDivmod pieces;       // the pieces in a slice
  FastDivmod piece_tiles;  // the tiles in a piece
  i64 shift;               // where this pass's digit lies in a radix key
};

#ifdef __CUDACC__
// The key gives the value, except that a zero or a NaN is read again for its own bits.
template <class T>
__device__ __forceinline__ void write_winner(const Slice<T>& slice, RadixOrder<T> order, u32 slot, Item<T> item) {
  slice.values[slot] = order.is_ambiguous(item.key) ? slice.input[item.index] : order.value(item.key);
  slice.indices[slot] = item.index;
}

// A block sorts a slice's items. T is the element type.
template <class T>
__global__ void __launch_bounds__(1024) topk_radix_sort(const __grid_constant__ TopkRadixSortParams<T> p) {
  const RadixOrder<T> order(p.slices.largest);
  for (i64 number = blockIdx.x; number < p.slices.count; number += gridDim.x) {
    const Selection selection = p.selection(number);
    const RadixKey<T> cutoff = selection.cutoff;
    RadixTile<T> tile(selection.count);
    tile.load(p.source, number, p.slices[number].input, order, 0, selection.count, cutoff);
    // The winners lie close to the cutoff. Measured from it, their high bytes are zero, and need no pass.
    RadixKey<T> used_bits = 0;
    tile.for_items([&](Item<T>& item, int) { used_bits |= item.key -= cutoff; });
    for (int shift = 0;; shift += digit_bits) {
      tile.sort_by_digit(shift);
      if (!__syncthreads_or((used_bits >>= digit_bits) != 0)) break;
      tile.for_items([&](Item<T>& item, int at) { item = tile.sorted()[at]; });
    }
    const Slice<T> slice = p.slices[number];
    tile.for_sorted(p.slices.k,
                    [&](Item<T> item, int slot) { write_winner(slice, order, slot, {item.key + cutoff, item.index}); });
  }
}

// The items of a slice that belong to one tile.
struct TileItems {
  u32 first;
  int count;
};

template <class T> __device__ __forceinline__ TileItems items_of_tile(i64 tile, i64 items) {
  const i64 size = blockDim.x * RadixTile<T>::most_rounds, first = minimum(tile * size, items);
  return {u32(first), int(minimum(size, items - first))};
}

// Counts the digits of a tile of `source`, whose entries key_of turns into radix keys.
template <class T, class Entry, class KeyOf>
__device__ __forceinline__ void count_digits(Line<const Entry> source, KeyOf key_of, TileItems items, int shift,
                                             u32* counts) {
  constexpr int rounds = RadixTile<T>::most_rounds;
  Entry loaded[rounds];
  const Entry* next = &source[items.first + threadIdx.x];
#pragma unroll
  for (int i = 0, at = threadIdx.x; i < rounds; ++i, at += blockDim.x, next += blockDim.x * source.stride)
    loaded[i] = at < items.count ? *next : Entry();
#pragma unroll
  for (int i = 0, at = threadIdx.x; i < rounds; ++i, at += blockDim.x)
    if (at < items.count) atomicAdd(counts + digit_of(key_of(loaded[i]), shift), 1u);
}

// A block counts the digits of a piece. It has as many threads as topk_radix_scatter's. T is the element type.
template <class T>
__global__ void __launch_bounds__(1024) topk_radix_count(const __grid_constant__ TopkRadixPassParams<T> p) {
  __shared__ u32 counts[digits];
  const RadixOrder<T> order(p.sort.slices.largest);
  for (i64 work = blockIdx.x; work < p.sort.slices.count * p.pieces.value; work += gridDim.x) {
    i64 number = work;
    const i64 first_tile = p.pieces.divmod(number) * p.piece_tiles.value, total = p.sort.selection(number).count;
    if (threadIdx.x < digits) counts[threadIdx.x] = 0;
    for (int tile = 0; tile < p.piece_tiles.value; ++tile) {
      const TileItems items = items_of_tile<T>(first_tile + tile, total);
      __syncthreads();
      if (p.sort.source) {
        const Line<const Bits<T>> keys = {p.sort.source.keys_of(number), 1};
        count_digits<T>(keys, [](RadixKey<T> key) { return key; }, items, p.shift, counts);
      } else {
        const Line<const T> input = p.sort.slices[number].input;
        count_digits<T>(input, [&](T value) { return order.radix_key(value); }, items, p.shift, counts);
      }
      __syncthreads();
      if (threadIdx.x < digits)
        p.counts[(work * p.piece_tiles.value + tile) * digits + threadIdx.x] = counts[threadIdx.x];
    }
  }
}

// Returns to thread d the slot of a tile's first item with digit d. That comes after all the slice's items with lower
// digits, and after those with this digit in earlier tiles. `counts` is the slice's (pieces, piece_tiles, digits).
__device__ __forceinline__ u32 first_slot(const u32* counts, int pieces, int piece_tiles, int piece, int tile) {
  u32 total = 0, earlier = 0;
  if (threadIdx.x < digits) {
    const u32* const mine = counts + threadIdx.x;
    if (tile > 0) earlier = mine[(piece * piece_tiles + tile - 1) * digits];
#pragma unroll 16
    for (int other = 0; other < pieces; ++other) {
      const u32 count = mine[((other + 1) * piece_tiles - 1) * digits];
      total += count, earlier += other < piece ? count : 0;
    }
  }
  return block_exclusive_scan(total).before + earlier;
}

// A block of at least `digits` threads moves a tile's items to their slots. T is the element type.
// Neighbouring tiles run at the same time, so the sectors that they share are completed in the L2 cache.
template <class T>
__global__ void __launch_bounds__(1024) topk_radix_scatter(const __grid_constant__ TopkRadixPassParams<T> p) {
  __shared__ u32 offsets[digits];  // from an item's slot in the tile to its slot in the slice
  const Slices<T>& slices = p.sort.slices;
  const RadixOrder<T> order(slices.largest);
  const i64 tiles = p.pieces.value * p.piece_tiles.value;
  for (i64 work = blockIdx.x; work < slices.count * tiles; work += gridDim.x) {
    i64 number = work;
    const int in_piece = p.piece_tiles.divmod(number), piece = p.pieces.divmod(number);
    const TileItems items = items_of_tile<T>(work - number * tiles, p.sort.selection(number).count);
    if (items.count == 0) continue;
    RadixTile<T> tile(items.count);
    tile.load(p.sort.source, number, slices[number].input, order, items.first, items.count, 0);
    const u32 start =
        first_slot(p.counts + number * tiles * digits, p.pieces.value, p.piece_tiles.value, piece, in_piece);
    tile.sort_by_digit(p.shift);
    if (threadIdx.x < digits) offsets[threadIdx.x] = start - tile.start_of(threadIdx.x);
    __syncthreads();
    if (p.target) {
      Bits<T>* const keys = p.target.keys_of(number);
      u32* const indices = p.target.indices_of(number);
      tile.for_sorted(items.count, [&](Item<T> item, int at) {
        const u32 slot = at + offsets[digit_of(item.key, p.shift)];
        keys[slot] = item.key, indices[slot] = item.index;
      });
    } else {
      const Slice<T> slice = slices[number];
      tile.for_sorted(items.count, [&](Item<T> item, int at) {
        const u32 slot = at + offsets[digit_of(item.key, p.shift)];
        if (slot < u32(slices.k)) write_winner(slice, order, slot, item);
      });
    }
  }
}
#endif

}  // namespace stride_by_stride
#endif
