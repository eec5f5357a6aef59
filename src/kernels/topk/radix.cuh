// Top-k for large k, up to a full sort: radix select finds the winners, and a radix sort orders them.
//
// A pass of radix select counts a slice's radix keys in 2,048 bins, and the next pass zooms in on the bin that holds
// the k-th best. The first pass spends its bins on a narrow range that a small sample points to, so one pass is usually
// enough. A last pass copies the winners in the order of their indices. If a sort follows, a few more than k may come
// along, and so the k-th key need not be known exactly. If most of a slice wins, the sort takes all of it.
//
// Where slices are few, each is cut into pieces for several blocks. Every step is then a launch, since pieces need
// each other's counts, and the launches that turn out to be spare return at once. The sort is in radix_sort.cuh.
//
// Limits: slices of up to 2^32 - 2^20 elements, on any stride, which are spread over at most 6 dims. A sort needs
// scratch of up to twice the outputs' size, and each piece needs 8 kB.
#ifndef STRIDE_BY_STRIDE_TOPK_RADIX_CUH
#define STRIDE_BY_STRIDE_TOPK_RADIX_CUH

#include "detail/radix_histogram.cuh"
#include "detail/radix_list.cuh"
#include "detail/rows.cuh"

namespace stride_by_stride {

// What a piece leaves for the next launch.
struct RadixPiece {
  KeyRange range;
  i64 is_done;
  Histogram histogram;  // of the piece's own keys
};

// Step 0 guesses a range. Step 1 counts. Each later step either copies the winners, or zooms in and counts again.
template <class T> struct TopkRadixParams {
  Slices<T> slices;
  RadixList<T> winners;   // Without a list, exactly k winners go to the outputs.
  Selection* selections;  // (slices), if there is a list
  RadixPiece* scratch;    // (slices, pieces), or null if a slice is one piece
  Histogram* totals;      // (slices, passes): the sums of the pieces' histograms
  FastDivmod pieces;      // the pieces in a slice
  i64 piece_vectors;      // the vectors in a piece
  i64 passes;             // the most steps that count
  i64 first_step, last_step;
};

#ifdef __CUDACC__
// One thread's share of a tile: a few neighbouring vectors. They have up to 32 elements, so a word has a bit for each.
template <class T, int Vectors> struct Chunk {
  static constexpr int vectors = Vectors, size = vectors * vector_width<T>;
  static constexpr int tile_vectors = vectors * select_threads;
  RawVector loaded[vectors];
  u32 held;  // the elements that belong to the piece

  // The tile starts at vector number `tile`, and the piece ends before vector number `last`.
  __device__ __forceinline__ Chunk(const Row<T>& row, u32 tile, u32 last) : held(~0u >> (32 - size)) {
    const u32 first = tile + threadIdx.x * vectors;
    if (first + vectors <= last && row.is_packed(first, vectors)) {
#pragma unroll
      for (int v = 0; v < vectors; ++v) loaded[v] = load<4>(row.words(first + v));
    } else if (first < last) {
      const u32 position = first * vector_width<T>, end = minimum(last * vector_width<T>, row.end);
      held >>= size - minimum<u32>(end - position, size);
      if (position < row.begin) held &= ~0u << row.begin;
#pragma unroll
      for (int v = 0; v < vectors; ++v) loaded[v] = row.vector(first + v, T());
    } else {
      held = 0;
    }
  }

  __device__ __forceinline__ RadixKey<T> key(RadixOrder<T> order, int i) const {
    return order.radix_key(bit_cast<RowVector<T>>(loaded[i / vector_width<T>]), i % vector_width<T>);
  }
};

// The part of a slice that one block works on.
template <class T> struct Piece {
  const TopkRadixParams<T>& p;
  const i64 number;  // its slice's
  const Slice<T> slice;
  const Row<T> row;
  const RadixOrder<T> order;
  const u32 first, last;  // its vectors

  __device__ __forceinline__ Piece(const TopkRadixParams<T>& params, i64 slice_number, int piece)
      : p(params), number(slice_number), slice(p.slices[number]), row(slice.input, p.slices.length),
        order(p.slices.largest), first(piece * p.piece_vectors),
        last(minimum<i64>(first + p.piece_vectors, row.vectors())) {}

  // It walks backwards, so that copy_winners starts on what is still in the L2 cache.
  __device__ __forceinline__ void count(KeyRange range, Histogram& histogram) const {
    using Counted = Chunk<T, 2>;
    histogram.clear();
    u32 tile = first + u32(p.piece_vectors - 1) / Counted::tile_vectors * Counted::tile_vectors;
    for (Counted next(row, tile, last); true; tile -= next.tile_vectors) {
      const Counted chunk = next;
      if (tile > first) next = Counted(row, tile - chunk.tile_vectors, last);
      if (chunk.held) {
#pragma unroll
        for (int i = 0; i < chunk.size; ++i) histogram.add(chunk.key(order, i), range, chunk.held & 1u << i);
      }
      if (tile == first) break;
    }
    histogram.accumulate();
  }

  // Copies the elements that beat `cutoff`, and the first `ties_wanted` that equal it, to the slots from `slot` on.
  __device__ __forceinline__ void copy_winners(RadixKey<T> cutoff, u32 ties_wanted, u32 slot) const {
    using Copied = Chunk<T, sizeof(T) < 4 ? 2 : 4>;        // Enough elements must share the cost of a scan.
    __shared__ u16 listed[Copied::size * select_threads];  // the winners' positions in the tile
    Copied chunk(row, first, last);
    for (u32 tile = first; tile < last; tile += chunk.tile_vectors) {
      u32 better = 0, ties = 0;
      if (chunk.held) {
#pragma unroll
        for (int i = 0; i < chunk.size; ++i) {
          if (chunk.key(order, i) > cutoff) better |= 1u << i;
          if (chunk.key(order, i) == cutoff) ties |= 1u << i;
        }
        better &= chunk.held, ties &= chunk.held;
      }
      chunk = Copied(row, tile + chunk.tile_vectors, last);  // These loads fly while the winners are written.

      // One scan serves both counts, which share a word.
      const PrefixSum<u32> sum = block_exclusive_scan<u32>(__popc(better) << 16 | __popc(ties));
      const u32 ties_before = minimum(sum.before & 0xffff, ties_wanted);
      const u32 ties_in_tile = minimum(sum.total & 0xffff, ties_wanted), winners = (sum.total >> 16) + ties_in_tile;
      if (ties_before == ties_wanted) ties = 0;
      while (__popc(ties) > ties_wanted - ties_before) ties ^= 0x80000000u >> __clz(ties);
      u32 at = (sum.before >> 16) + ties_before;
      for (u32 wins = better | ties; wins; wins &= wins - 1) listed[at++] = threadIdx.x * chunk.size + __ffs(wins) - 1;
      __syncthreads();

      write(listed, winners, tile * vector_width<T> - row.begin, slot);
      slot += winners, ties_wanted -= ties_in_tile;
    }
  }

  // Neighbouring threads take neighbouring winners, so that the stores are coalesced. A load cannot overtake a store
  // that might change it, so a few are issued together first.
  __device__ __forceinline__ void write(const u16* listed, u32 count, u32 first_index, u32 first_slot) const {
    constexpr int loads = 4;
    for (u32 start = threadIdx.x; start < count; start += loads * select_threads) {
      u32 indices[loads];
      T values[loads];
#pragma unroll
      for (u32 i = 0, at = start; i < loads; ++i, at += select_threads)
        if (at < count) indices[i] = first_index + listed[at], values[i] = slice.input[indices[i]];
#pragma unroll
      for (u32 i = 0, at = start; i < loads && at < count; ++i, at += select_threads) {
        if (p.winners) {
          p.winners.keys_of(number)[first_slot + at] = order.radix_key(values[i]);
          p.winners.indices_of(number)[first_slot + at] = indices[i];
        } else {
          slice.values[first_slot + at] = values[i];
          slice.indices[first_slot + at] = indices[i];
        }
      }
    }
  }
};

// Adds up one bin over the `count` pieces that come before `piece`. The whole block calls it.
__device__ __forceinline__ Bin<u32> sum_before(const RadixPiece* piece, int count, int bin) {
  u32 above = 0, inside = 0;
  for (int back = 1 + threadIdx.x; back <= count; back += select_threads) {
    const u32* const reaching = piece[-back].histogram.reaching + bin;
    above += reaching[1], inside += reaching[0] - reaching[1];
  }
  return {block_exclusive_scan(above).total, block_exclusive_scan(inside).total, bin};
}

// T is the element type. The block has select_threads threads.
template <class T>
__global__ void __launch_bounds__(select_threads, 2) topk_radix(const __grid_constant__ TopkRadixParams<T> p) {
  __shared__ Histogram histogram;
  const u32 k = p.slices.k, capacity = p.winners ? p.winners.capacity : k;
  for (i64 work = blockIdx.x; work < p.slices.count * p.pieces.value; work += gridDim.x) {
    RadixPiece* const saved = p.scratch ? p.scratch + work : nullptr;
    if (p.first_step > 0 && saved->is_done) continue;
    i64 number = work;
    const int earlier_pieces = p.pieces.divmod(number);
    const Piece<T> piece(p, number, earlier_pieces);
    Histogram* const totals = p.totals + number * p.passes;
    KeyRange range =
        p.first_step ? saved->range : guess_range(piece.slice.input, p.slices.length, k, piece.order, histogram);
    if (saved && p.first_step == 0)
      for (int pass = earlier_pieces; pass < p.passes; pass += p.pieces.value) totals[pass].clear();

    bool is_done = false;
    for (int step = maximum<int>(p.first_step, 1); step <= p.last_step; ++step) {
      if (step > 1) {  // Look for the k-th key in the whole slice's histogram from the last step.
        if (saved) histogram.copy(totals[step - 2]);
        const int bin = histogram.bin_of_kth(k);
        const u32 above = histogram.reaching[bin + 1], reaching = histogram.reaching[bin];
        const u64 cutoff = range.base + (u64(bin) << range.shift);
        is_done = histogram.holds_kth(k) && (reaching <= capacity || range.shift == 0);
        if (is_done) {
          // All that is above the bin wins, and so does as much of the bin as there is room for.
          const u32 count = minimum(reaching, capacity), room = count - above;
          const Bin<u32> before = saved ? sum_before(saved, earlier_pieces, bin) : Bin<u32>{};
          const u32 taken = minimum(before.inside, room);
          if (p.winners && earlier_pieces == 0 && threadIdx.x == 0) p.selections[number] = {cutoff, count};
          piece.copy_winners(cutoff, room - taken, before.above + taken);
          break;
        }
        range = histogram.holds_kth(k) ? KeyRange{cutoff, maximum<i64>(range.shift - select_bits, 0)} : all_keys<T>();
      }
      piece.count(range, histogram);
      if (saved) saved->histogram.copy(histogram), histogram.add_to(totals[step - 1]);
    }
    if (saved && threadIdx.x == 0) saved->range = range, saved->is_done = is_done;
  }
}
#endif

}  // namespace stride_by_stride
#endif
