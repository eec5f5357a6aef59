// Pooling with heavily overlapping windows that are compiled in, such as 19x19 or 9x9x9.
//
// The reduction is separable. A team of threads takes a strip of the input, with one thread for each column. Each
// thread first slides down its own column, along the depth and the height, straight from global memory. The team then
// slides along the strip's rows in shared memory. So the threads share the halo at their sides, and their loads and
// stores are coalesced however the rows are aligned. A block holds several teams if the planes are narrow.
//
// Limits: fixed windows that reach at most 64 elements along an axis. It keeps no argmax of 8-byte elements.
// A thread's column has at most 768 inputs. There are under 2^31 strips, and offsets within a strip fit an int.
#ifndef STRIDE_BY_STRIDE_POOL_STRIPS_CUH
#define STRIDE_BY_STRIDE_POOL_STRIPS_CUH

#include "../common/shared.cuh"
#include "detail/argmax_keys.cuh"
#include "small.cuh"

namespace stride_by_stride {

// A work item is one vector of channels of one strip. A team has columns * channels threads.
template <class R> struct PoolStripsParams {
  PoolParams<R> pool;
  FastDivmod columns;
  FastDivmod channels;    // the vectors of channels in a strip
  i64 line;               // the columns of a line in shared memory, with its padding
  i64 teams;              // in a block
  i64 outputs_per_strip;  // along the width
};

inline constexpr int strips_most_threads = 256;

#ifdef __CUDACC__
// Step 1: slide down one column of the input. The result for layer d and row h is `.of[d].of[h]`.
template <class R, class D, class H, class W>
__device__ __forceinline__ auto reduce_column(const PoolParams<R>& p, const SmallTile<D, H, W>& tile, int column) {
  const Geometry& g = p.geometry;
  const auto* corner = p.input + tile.input_offset(g, column);
  return slide<D, unrolled<D, H::span>>([&](int d) {
    const auto* next = stepped(corner, d, int(g.axes[0].input_stride));
    const int rows = column < int(g.axes[2].length.value) ? tile.rows_in(g, d) : 0;
    return slide<H>([&](int h) {
      const auto* const tap = next;
      next = stepped(next, 1, int(g.axes[1].input_stride));
      auto taps = bit_cast<Words<typename R::Element, R::vec>>(splat<R::vec>(R::padding_value()));
      if (H::is_inside(h, -tile.top, rows)) taps = *reinterpret_cast<const decltype(taps)*>(tap);
      return R::of(bit_cast<Vector<typename R::Element, R::vec>>(taps), tile.cell(d, h, 0));
    });
  });
}

// R        the reduction: Max, MaxWithArgmax or Sum. It covers R::vec channels.
// D, H, W  the Taps along depth, height and width. A strip has D::tile layers of H::tile rows of outputs, and a
//          thread makes W::tile outputs of one row.
template <class R, class D, class H, class W>
__global__ void __launch_bounds__(strips_most_threads, 2) pool_strips(const __grid_constant__ PoolStripsParams<R> p) {
  using Kept = Keyed<R>;  // A window's columns do not come in the order of its taps, so an argmax needs keys.
  using Column = Kept[H::tile | 1];  // An odd size puts the same row of neighbouring columns in different banks.
  using OutputTile = SmallTile<Retiled<D, 1>, H, Retiled<W, 1>>;
  const Geometry& g = p.pool.geometry;
  const int channels = int(p.channels.value), columns = int(p.columns.value), teams = int(p.teams);
  const int outputs = int(p.outputs_per_strip), line = int(p.line);

  // From its high digits to its low ones, a thread's number is (team, column, channel).
  int team = threadIdx.x;
  const int channel = p.channels.divmod(team), column = p.columns.divmod(team);

  // Shared memory holds one layer of the strips twice, as (team, channel, line): `after` the slide along the rows, and
  // `before` it. A line of `before` has padding at both ends, so that no tap needs a bounds check. A piece that hangs
  // over the strip's edge reads beyond its line, for outputs that are never written.
  Column* const after = shared_memory<Column>() + (team * channels + channel) * line;
  Column* const before = after + teams * channels * line + W::padding;
  if (team < teams) {
#pragma unroll 1
    for (int i = column; i < 2 * W::padding + W::stride - 1; i += columns) {
#pragma unroll
      for (int h = 0; h < H::tile; ++h) before[i - W::padding + (i < W::padding ? 0 : columns)][h] = identity<Kept>();
    }
  }

  for (u32 first_team = blockIdx.x * teams; first_team * channels < u32(g.count); first_team += gridDim.x * teams) {
    const int item = (first_team + team) * channels + channel;
    const bool has_work = team < teams && item < int(g.count);
    Site<int> site = g.site<R::vec>(has_work ? item : 0);
    // No thread loads padding, so the strip's first window starts at its column `start`, which is 0 or less.
    const int first_output = site.at[2] * outputs, left = first_output * W::stride - W::padding;
    const int start = minimum(left, 0);
    const auto layers = reduce_column(p.pool, SmallTile<D, H, W>(site), left - start + column);

#pragma unroll
    for (int d = 0; d < D::tile; ++d) {
#pragma unroll
      for (int h = 0; h < H::tile; ++h) {
        if (!has_work) break;
        R reduced = layers.of[d].of[h];
        reduced.shift(column);
        before[column][h] = to_keys<Kept>(reduced);
      }
      __syncthreads();

      // Step 2: slide along a piece of one row. Neighbouring threads take neighbouring rows.
      const int row = u32(column) % H::tile, piece = u32(column) / H::tile * W::tile;
      if (has_work && piece < outputs) {
        const Column* const taps = before + start + piece * W::stride;
        const auto windows = slide<W>([&](int w) { return taps[w][row]; });
#pragma unroll
        for (int w = 0; w < W::tile; ++w) after[piece + w][row] = windows.of[w];
      }
      __syncthreads();

      // Step 3: write a column of outputs. Neighbouring threads take neighbouring columns again.
      Site<int> target = site;
      target.at[0] = site.at[0] * D::tile + d, target.at[2] = first_output + column;
      if (has_work && column < outputs && target.at[0] < int(g.axes[0].outputs.value) &&
          is_below(target.at[2], g.axes[2].outputs)) {
        // Positions count from the strip's first cell so far, and write_tile wants them from our tile's.
        const int origin = OutputTile::cell(d * D::stride, 0, start + column * W::stride);
        Several<Several<Several<R, 1>, H::tile>, 1> reduced;
#pragma unroll
        for (int h = 0; h < H::tile; ++h) {
          R window = from_keys<R>(after[column][h]);
          window.shift(-origin);
          reduced.of[0].of[h].of[0] = window;
        }
        write_tile<1, false>(p.pool, OutputTile(target), reduced);
      }
    }
  }
}
#endif

}  // namespace stride_by_stride
#endif
