// Top-k of short rows, by sorting networks in registers: any k of up to 1,024 elements, or a small k of more.
//
// A team of a few lanes shares a row. Each lane keeps its best K keys sorted in registers, and folds in K more at a
// time. At the end the lanes merge their lists by shuffles. If k is over K, the team is made large enough to hold the
// whole row, and the merges are a bitonic sort of it. There is no block barrier, and no branch on the data.
//
// A warp has several rows, so each of its loads and stores would touch many cache lines. Instead it copies its rows to
// shared memory first, unless they are long and aligned, and it gathers their winners there before it writes them.
//
// Limits: rows of up to 1,024 elements (512 if they have 8 bytes), or for k up to 16 of up to 32,768. They are spread
// over at most 6 dims.
#ifndef STRIDE_BY_STRIDE_TOPK_SHORT_ROWS_CUH
#define STRIDE_BY_STRIDE_TOPK_SHORT_ROWS_CUH

#include "../common/shared.cuh"
#include "detail/network.cuh"
#include "detail/staging.cuh"

namespace stride_by_stride {

inline constexpr int short_rows_warps = 4, short_rows_threads = short_rows_warps * warp_size;

// Each warp has a tile of rows in shared memory, and then their winners.
template <class T> struct TopkShortRowsParams {
  Slices<T> slices;
  i64 lane_bits;       // 2^lane_bits lanes share a row, which is at most a warp.
  i64 warp_rows;       // the rows that a warp takes at a time, which is the same number for each of its teams
  i64 pitch;           // the distance between two rows in the tile
  i64 tile_elements;   // the size of the tile, which is whole vectors
  i64 warp_bytes;      // each warp's share of shared memory, which is a multiple of 16
  i64 in_vectors;      // whether rows are packed, and are made of whole aligned vectors
  i64 dense_input;     // whether the input is a contiguous (count, length) matrix
  i64 dense_outputs;   // whether both outputs are contiguous (count, k) matrices
  FastDivmod vectors;  // the vectors in a row
  FastDivmod k;
};

#ifdef __CUDACC__
// One warp's work on the `rows` rows from number `first` on. The template's arguments are the kernel's.
template <class T, int K, bool Staged, bool Strided> struct ShortRows {
  using Key = ShortKey<T>;
  static constexpr int width = vector_width<T>;
  // A lane reads a run of neighbours at a time. In shared memory a longer run would mean more bank conflicts.
  static constexpr int run = Staged ? width / 2 : width;
  static constexpr int batch = maximum(K, Staged ? 8 : minimum(4 * width, 16)), runs = batch / run;

  const TopkShortRowsParams<T>& p;
  const KeyCodec<T, Key> codec;
  T* const tile;
  const StagedKeys<Key> winners;  // (rows, k)
  const i64 first;
  const int rows;
  const int length = p.slices.length, k = p.slices.k, lanes = 1 << p.lane_bits, teams = warp_size >> p.lane_bits;
  const int lane = threadIdx.x % warp_size, team = lane >> p.lane_bits, member = lane & (lanes - 1);

  // Step 1: copy the rows to the tile, and return where the first one starts.
  __device__ __forceinline__ const T* stage_rows() const {
    const Row<T> all({p.slices.input + first * length, 1}, rows * length);
    const T* start = tile;
    if (p.in_vectors) {
#pragma unroll 1
      for (int at = lane; at < rows * int(p.vectors.value); at += warp_size) {
        int row = at;
        const int index = p.vectors.divmod(row) * width;
        const T* const from = p.dense_input ? all.origin + at * width : p.slices[first + row].input.first + index;
        copy_async<width>(tile + row * int(p.pitch) + index, from);
      }
    } else if (p.dense_input) {
      stage_packed(all, tile, T());
      start += all.begin;
    } else {
#pragma unroll 1
      for (int row = team; row < rows; row += teams)
        stage_strided<8>(p.slices[first + row].input, length, member, lanes, tile + row * int(p.pitch));
    }
    wait_for_async_copies();
    __syncwarp();
    return start;
  }

  // Returns this lane's runs from index `start` on. All the loads are issued before the first one is needed.
  __device__ __forceinline__ Vector<T, batch> load_batch(const T* row, int start) const {
    Vector<Vector<T, run>, runs> items = splat<runs>(splat<run>(codec.order.worst()));
    if (Staged ? p.in_vectors : !Strided) {
#pragma unroll
      for (int r = 0, index = start; r < runs; ++r, index += lanes * run)
        if (index < length) items[r] = Staged ? load<run>(row + index) : load_once<run>(row + index);
      return bit_cast<Vector<T, batch>>(items);
    }
    const i64 stride = Strided ? p.slices[first].input.stride : 1;
#pragma unroll
    for (int r = 0, index = start; r < runs; ++r, index += lanes * run) {
#pragma unroll
      for (int i = 0; i < run; ++i)
        if (i < length - index) items[r][i] = Strided ? row[(index + i) * stride] : row[index + i];
    }
    return bit_cast<Vector<T, batch>>(items);
  }

  // Step 2: fold this lane's share of a row into `best`.
  __device__ __forceinline__ void fold(const T* row, Key (&best)[K]) const {
    const int step = lanes * run;
    int start = member * run;
#pragma unroll 1
    do {
      const Vector<T, batch> items = load_batch(row, start);
#pragma unroll
      for (int folded = 0; folded < batch; folded += K) {
        Key fresh[K];
#pragma unroll
        for (int i = 0, item = folded; i < K; ++i, ++item)
          fresh[i] = codec.key(codec.order.radix_key(items, item), start + item / run * step + item % run);
        sort_registers<true>(fresh);
        if (K >= 8 && folded == 0 && start < step) {  // The first list has nothing to be merged with.
#pragma unroll
          for (int i = 0; i < K; ++i) best[i] = fresh[i];
        } else {
          keep_best(best, fresh);
        }
      }
      start += runs * step;
    } while (start < length);
  }

  // Steps 1 to 3, of which the last merges the lists of a team's lanes.
  __device__ __forceinline__ void find_winners() const {
    const T* const staged = Staged ? stage_rows() : nullptr;
#pragma unroll 1
    for (int done = 0; done < rows; done += teams) {
      // The warp stays together for the shuffles, so teams past the last row repeat it.
      const int row = minimum(done + team, rows - 1), wanted = done + team < rows ? k - member * K : 0;
      Key best[K] = {};
      fold(Staged ? staged + row * int(p.pitch) : p.slices[first + row].input.first, best);
#pragma unroll 1
      for (int merged = 1; merged < lanes; merged *= 2) merge_lanes(best, merged, Staged && K >= 16 && k > K);
#pragma unroll
      for (int i = 0; i < K; ++i)
        if (i < wanted) winners[row * k + member * K + i] = best[i];
    }
    __syncwarp();
  }

  // Step 4: write the winners. If the outputs are dense, neighbouring lanes write neighbours, whatever their rows.
  __device__ __forceinline__ void write_winners() const {
    if (p.dense_outputs) {
      T* const values = p.slices.values + first * k;
      i64* const indices = p.slices.indices + first * k;
#pragma unroll 1
      for (u32 at = lane; at < rows * k; at += warp_size) {
        const Key key = winners[at];
        values[at] = codec.value(key, [&] { return p.slices[first + p.k.divide(int(at))].input[codec.index(key)]; });
        indices[at] = codec.index(key);
      }
    } else {
#pragma unroll 1
      for (int row = team; row < rows; row += teams) {
        const Slice<T> slice = p.slices[first + row];
#pragma unroll 1
        for (int slot = member; slot < k; slot += lanes) codec.write(slice, slot, winners[row * k + slot]);
      }
    }
    __syncwarp();  // The next rows overwrite the tile and the winners.
  }
};

// T        the element type
// K        the keys that a lane keeps, which is a power of two
// Staged   whether the rows pass through shared memory. If not, k is at most K.
// Strided  whether rows that are not staged are read an element at a time, and not in vectors
template <class T, int K, bool Staged, bool Strided>
__global__ void __launch_bounds__(short_rows_threads)
    topk_short_rows(const __grid_constant__ TopkShortRowsParams<T> p) {
  const KeyCodec<T, ShortKey<T>> codec = {RadixOrder<T>(p.slices.largest), short_index_bits};
  const int warp = warp_uniform(threadIdx.x / warp_size), warp_rows = p.warp_rows;
  T* const tile = reinterpret_cast<T*>(shared_memory<char>() + warp * int(p.warp_bytes));
  ShortKey<T>* const winners = reinterpret_cast<ShortKey<T>*>(tile + int(p.tile_elements));
  for (i64 first = (i64(blockIdx.x) * short_rows_warps + warp) * warp_rows; first < p.slices.count;
       first += i64(gridDim.x) * short_rows_warps * warp_rows) {
    const int rows = minimum<i64>(warp_rows, p.slices.count - first);
    const ShortRows<T, K, Staged, Strided> work = {p, codec, tile, {winners}, first, rows};
    work.find_winners();
    work.write_winners();
  }
}
#endif

}  // namespace stride_by_stride
#endif
