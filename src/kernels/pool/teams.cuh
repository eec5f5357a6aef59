// Pooling with large windows that hardly overlap, as in global and adaptive pooling.
//
// A team of threads shares each window. Each member reduces its share of the taps, and a butterfly reduction merges
// the members' results. If the windows are too few to fill the GPU, several blocks split each one and leave partial
// results in scratch memory, which a second launch of the same kernel merges. Nothing about the window is compiled in.
//
// Limits: none, but every window is read in full, so overlapping windows repeat work.
#ifndef STRIDE_BY_STRIDE_POOL_TEAMS_CUH
#define STRIDE_BY_STRIDE_POOL_TEAMS_CUH

#include "../common/shared.cuh"
#include "detail/forward.cuh"

namespace stride_by_stride {

// A window's workers are its team's members in every block that splits it. They form a grid over the window:
// 2^log_along of them share a row, and the rest take other rows. Every count is a power of two.
template <class R> struct PoolTeamsParams {
  PoolParams<R> pool;
  R* partials;            // (windows, splits), or null if no window is split
  i64 log_across;         // this many neighbouring threads take neighbouring channels, each in a team of its own
  i64 log_team;           // the members of a team
  i64 log_splits;         // the blocks that split a window
  i64 log_along;          // the workers that share a row
  i64 partials_to_merge;  // 0 in the first launch, and the first launch's splits in the second
};

inline constexpr int teams_threads = 256, teams_loads_in_flight = 4;

// The ways to walk a window. Workers go along its rows, or down its columns if the rows are too short to keep four
// loads in flight. A window that is the whole last axis needs no bounds, which saves registers and raises occupancy.
inline constexpr int along_rows = 0, down_columns = 1, whole_axis = 2;

#ifdef __CUDACC__
// Combines taps first, first + step, ... of a line into `reduced`, up to `end`. Tap t is at line[t * stride], and its
// position in the window is position + t * position_step. Each load fetches Width neighbouring taps. Windows
// hardly overlap, so these are streaming loads.
template <int Width, class R, class T, class Index>
__device__ __forceinline__ void reduce_line(R& reduced, const T* line, i64 stride, Index first, Index end, Index step,
                                            Index position, Index position_step) {
  constexpr int loads = teams_loads_in_flight;
#pragma unroll 1
  for (Index t = first; t < end; t += loads * step) {
    Words<T, R::vec * Width> fetched[loads];
#pragma unroll
    for (int j = 0; j < loads; ++j)
      if (t + j * step < end)
        fetched[j] = bit_cast<Words<T, R::vec * Width>>(load_once<R::vec * Width>(line + (t + j * step) * stride));
#pragma unroll
    for (int j = 0; j < loads; ++j) {
      if (t + j * step >= end) break;
      const auto taps = bit_cast<Vector<Vector<T, R::vec>, Width>>(fetched[j]);
#pragma unroll
      for (int k = 0; k < Width; ++k) reduced.combine(R::of(taps[k], position + (t + j * step + k) * position_step));
    }
  }
}

// The taps of a window that one worker takes: every `columns`-th column of every `rows`-th row.
template <class Index> struct WorkerShare {
  Index column, columns;  // `column` counts from the first one that lies inside the input
  Index row, rows;        // `row` is a tap's number along the height
};

// Combines a worker's share of one row. A long packed row is read as single taps up to a 16-byte boundary, as whole
// vectors from there, and as single taps again at its end.
template <class R, class T, class Index>
__device__ __forceinline__ void reduce_row(R& reduced, const T* row, i64 stride, const Window<Index>& taps,
                                           const WorkerShare<Index>& share, Index position, Index position_step) {
  constexpr int wide = R::vec == 1 ? 16 / sizeof(T) : 1;
  Index done = taps.first;
  if (wide > 1 && stride == 1 && taps.end - done >= teams_loads_in_flight * wide) {
    const Index aligned = done + Index((0 - reinterpret_cast<u64>(row + done)) / sizeof(T) % wide);
    reduce_line<1>(reduced, row, 1, done + share.column, aligned, share.columns, position, position_step);
    done = aligned + (taps.end - aligned) / wide * wide;
    reduce_line<wide>(reduced, row, 1, aligned + share.column * wide, done, share.columns * wide, position,
                      position_step);
  }
  reduce_line<1>(reduced, row, stride, done + share.column, taps.end, share.columns, position, position_step);
}

// Step 1: reduce one worker's share of the window at `site`.
template <int Walk, class R, class Index>
__device__ __forceinline__ R reduce_share(const PoolTeamsParams<R>& p, const Site<Index>& site, int worker) {
  const Geometry& g = p.pool.geometry;
  const Axis &depth = g.axes[0], &height = g.axes[1], &width = g.axes[2];
  Window<Index> ds = {site.at[0], 0, 1}, hs = {site.at[1], 0, 1}, ws = {0, 0, Index(width.length.value)};
  if constexpr (Walk != whole_axis)
    ds = depth.window(site.at[0]), hs = height.window(site.at[1]), ws = width.window(site.at[2]);
  const auto* corner = p.pool.input + site.input + g.input_offset(ds.start, hs.start, ws.start);
  const i64 column_stride = width.dilation.value * width.input_stride;

  WorkerShare<Index> share;
  share.columns = 1 << p.log_along;
  share.column = worker & (share.columns - 1);
  share.row = Walk == whole_axis ? 0 : hs.first + (worker >> p.log_along);
  share.rows = Walk == whole_axis ? 1 : 1 << (p.log_team + p.log_splits - p.log_along);

  R reduced = identity<R>();
#pragma unroll 1
  for (Index d = ds.first; d < ds.end; ++d) {
    if constexpr (Walk == down_columns) {
#pragma unroll 1
      for (Index w = ws.first + share.column; w < ws.end; w += share.columns) {
        R column = identity<R>();
        reduce_line<1>(column, corner + d * depth.dilation.value * depth.input_stride + w * column_stride,
                       height.dilation.value * height.input_stride, share.row, hs.end, share.rows,
                       d * Index(depth.step) + w * Index(width.step), Index(height.step));
        reduced.merge(column);  // A later column holds earlier taps too, so `combine` would not do.
      }
    } else {
#pragma unroll 1
      for (Index h = share.row; h < hs.end; h += share.rows)
        reduce_row(reduced, corner + g.input_offset(d * depth.dilation.value, h * height.dilation.value, 0),
                   column_stride, ws, share, d * Index(depth.step) + h * Index(height.step), Index(width.step));
    }
  }
  return reduced;
}

// Step 2: a butterfly reduction. Threads that are `distance` apart swap and merge their results, and the distance
// doubles up to `end`. They swap by shuffles within a warp, and through shared memory beyond it.
template <class R> __device__ __forceinline__ void merge_team(R& reduced, int distance, int end) {
  for (; distance < end; distance *= 2) {
    if (distance < warp_size) {
      merge_lane(reduced, distance);
    } else {
      shared_memory<R>()[threadIdx.x] = reduced;
      __syncthreads();
      reduced.merge(shared_memory<R>()[threadIdx.x ^ distance]);
      __syncthreads();
    }
  }
}

// R      the reduction: Max, MaxWithArgmax or Sum
// Index  int where every coordinate fits it, else i64
// Walk   along_rows, down_columns or whole_axis
template <class R, class Index, int Walk>
__global__ void __launch_bounds__(teams_threads) pool_teams(const __grid_constant__ PoolTeamsParams<R> p) {
  const Geometry& g = p.pool.geometry;
  // From its high bits to its low ones, a thread's number is (group of teams, member, team within the group).
  const int thread = threadIdx.x, across = 1 << p.log_across, members = 1 << p.log_team;
  const int member = (thread >> p.log_across) & (members - 1), teams = blockDim.x >> p.log_team;
  const int team = (thread >> (p.log_across + p.log_team)) * across + (thread & (across - 1));

  for (i64 block = blockIdx.x; (block >> p.log_splits) * teams < g.count; block += gridDim.x) {
    const i64 window = (block >> p.log_splits) * teams + team;
    const int split = int(block & ((1 << p.log_splits) - 1));
    const Site<Index> site = g.site<R::vec>(Index(minimum(window, g.count - 1)));

    // A team past the last window has nothing to read, but it must still reach the barriers of merge_team.
    R reduced = identity<R>();
    if (window < g.count) {
      if (!p.partials_to_merge) reduced = reduce_share<Walk>(p, site, split * members + member);
#pragma unroll 1
      for (int i = member; i < int(p.partials_to_merge); i += members)
        reduced.merge(p.partials[window * p.partials_to_merge + i]);
    }
    merge_team(reduced, across, across * members);

    // Step 3: the first member writes the result, or the partial result of this split.
    if (window >= g.count || member > 0) continue;
    if (p.log_splits) p.partials[(window << p.log_splits) + split] = reduced;
    else write_window(p.pool, site, reduced);
  }
}
#endif

}  // namespace stride_by_stride
#endif
