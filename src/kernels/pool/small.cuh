// Pooling with a small window that is compiled in, such as 2x2, 3x3 or 5x5x5.
//
// Index arithmetic costs more than a small window's loads, so each thread computes a tile of neighbouring outputs in
// registers and pays for it once. This is thread coarsening. The thread fetches each input row under its tile once,
// with vectorized loads. The reduction is separable, so it reduces along the width, then the height, then the depth.
//
// Limits: fixed windows that reach at most 64 elements along an axis, with at most 1,024 inputs under a tile.
// There are under 2^31 tiles, and offsets within a tile fit an int.
#ifndef STRIDE_BY_STRIDE_POOL_SMALL_CUH
#define STRIDE_BY_STRIDE_POOL_SMALL_CUH

#include "detail/forward.cuh"
#include "detail/slide.cuh"
#include "detail/tiles.cuh"

namespace stride_by_stride {

template <class R> struct PoolSmallParams {
  PoolParams<R> pool;
  i64 evicts_first;  // whether the L2 cache should evict the input first
};

#ifdef __CUDACC__
// The template parameters, here and in the steps below:
//   R        the reduction: Max, MaxWithArgmax or Sum. It covers R::vec channels.
//   D, H, W  the Taps along depth, height and width: the window, and how many outputs a tile has
//   Read     the columns in one load, which is over 1 only where they lie side by side
//   Write    the columns in one store, likewise
//   Packed   whether columns lie side by side in every tensor, so that a row needs only one address
//   CacheHint  whether the loads carry an L2 cache policy

// One thread's tile: where its outputs start, and where the inputs under it start.
template <class D, class H, class W> struct SmallTile {
  Site<int> site;
  int front, top;  // the first input's depth and row, which are negative in the padding
  int left;        // the first input's column plus W::padding, so that it stays a multiple of Read

  __device__ __forceinline__ explicit SmallTile(const Site<int>& at)
      : site(at), front(at.at[0] * D::advance - D::padding), top(at.at[1] * H::advance - H::padding),
        left(at.at[2] * W::advance) {}

  __device__ __forceinline__ int output_depth(int d) const { return site.at[0] * D::tile + d; }
  __device__ __forceinline__ int output_row(int h) const { return site.at[1] * H::tile + h; }
  __device__ __forceinline__ int output_column(int w) const { return site.at[2] * W::tile + w; }

  // Returns the offset of one column of the first row under the tile.
  __device__ __forceinline__ i64 input_offset(const Geometry& g, int column) const {
    const i64 layer = multiply_add(front, int(g.axes[0].input_stride), site.input);
    return multiply_add(column, int(g.axes[2].input_stride), multiply_add(top, int(g.axes[1].input_stride), layer));
  }
  // Returns the rows from the tile's first to the input's last in the tile's layer d, or 0 if that layer is padding.
  __device__ __forceinline__ int rows_in(const Geometry& g, int d) const {
    const bool exists = D::span == 1 || D::is_inside(d, -front, int(g.axes[0].length.value) - front);
    return exists ? int(g.axes[1].length.value) - top : 0;
  }

  // While it reduces, a thread numbers the inputs in row-major order of a window's bounding box.
  // The difference of two such cells is then a position within a window.
  static __device__ constexpr int cell(int d, int h, int w) { return (d * H::reach + h) * W::reach + w; }
};

// A large window is slow to compile. Along an axis where the tile has one output, no register is picked by the
// loop's counter, so part of the loop may stay a loop. A is the axis's Taps, and Work is the cost of one iteration.
template <class A, int Work> inline constexpr int unrolled = A::tile > 1 ? A::span : maximum(256 / Work, 1);

// Step 1: reduce every window of the tile. The result for output (d, h, w) is `.of[d].of[h].of[w]`.
template <int Read, bool Packed, class R, class D, class H, class W, bool CacheHint>
__device__ __forceinline__ auto reduce_tile(const PoolParams<R>& p, const SmallTile<D, H, W>& tile,
                                            CachePolicy<CacheHint> policy) {
  using Row = RegisterRow<typename R::Element, R::vec, Read, W::padding, W::span - W::padding>;
  constexpr int row_work = W::span * ceil_div(int(sizeof(R)), 4);
  const Axis &depth = p.geometry.axes[0], &height = p.geometry.axes[1], &width = p.geometry.axes[2];
  const auto* corner = p.input + tile.input_offset(p.geometry, tile.left);

  return slide<D, unrolled<D, H::span * row_work>>([&](int d) {
    const auto* layer = stepped(corner, d, int(depth.input_stride));
    const int rows = tile.rows_in(p.geometry, d);
    return slide<H, unrolled<H, row_work>>([&](int h) {
      const Row row(stepped(layer, h, int(height.input_stride)), Packed ? 1 : int(width.input_stride),
                    H::is_inside(h, -tile.top, rows), tile.left, width.length, R::padding_value(), policy);
      return slide<W>([&](int w) { return R::of(row[w - W::padding], tile.cell(d, h, w)); });
    });
  });
}

// Step 2: turn the reduction of output (d, h, w) into its value. Counted says whether an average's divisor is the
// window's own count of taps.
template <bool Counted, class R, class D, class H, class W>
__device__ __forceinline__ auto output_value(const Geometry& g, const SmallTile<D, H, W>& tile, const R& reduced, int d,
                                             int h, int w) {
  using Real = acc_t<typename R::Element>;
  const int counted = D::counted(g.axes[0], tile.output_depth(d)) * H::counted(g.axes[1], tile.output_row(h)) *
                      W::counted(g.axes[2], tile.output_column(w));
  return reduced.result(Counted ? Real(counted) : Real(g.divisor));
}

// Turns a cell of the bounding box into the argmax that is stored. `origin` is the argmax of the window's first cell.
template <class Argmax, class D, class H, class W>
__device__ __forceinline__ Argmax encode_argmax(const Geometry& g, u32 cell, int origin) {
  if constexpr (sizeof(Argmax) == 1 && D::dilation * H::dilation * W::dilation == 1) return Argmax(cell);
  const int d = D::kernel > 1 ? cell / (H::reach * W::reach) / D::dilation : 0;
  const int h = H::kernel > 1 ? cell / W::reach % H::reach / H::dilation : 0;
  const int w = cell % W::reach / W::dilation;
  return Argmax(origin + (d * int(g.axes[0].step) + h * int(g.axes[1].step) + w * int(g.axes[2].step)));
}

// Step 3, if the argmax is wanted: work out that of output (d, h, w), for each channel.
template <class R, class D, class H, class W>
__device__ __forceinline__ auto output_argmax(const Geometry& g, const SmallTile<D, H, W>& tile, const R& reduced,
                                              int d, int h, int w) {
  const int start = tile.cell(d * D::stride, h * H::stride, w * W::stride);
  const int first_inside = start + tile.cell(D::first_inside(tile.output_depth(d)), H::first_inside(tile.output_row(h)),
                                             W::first_inside(tile.output_column(w)));
  const int origin =
      (tile.front + d * D::stride) * int(g.axes[0].weight) + (tile.top + h * H::stride) * int(g.axes[1].weight) +
      (tile.left + w * W::stride - W::padding) * int(g.axes[2].weight) + tile.site.channel * int(g.channels.weight);
  Vector<typename R::Argmax, R::vec> argmax;
#pragma unroll
  for (int c = 0; c < R::vec; ++c)
    argmax[c] = encode_argmax<typename R::Argmax, D, H, W>(g, reduced.position(c, first_inside) - start,
                                                           origin + c * int(g.channels.weight));
  return argmax;
}

// Step 4: store the tile row by row, leaving out what hangs over the output's edge.
template <int Write, bool Packed, bool Counted, class R, class D, class H, class W, class Reductions>
__device__ __forceinline__ void write_rows(const PoolParams<R>& p, const SmallTile<D, H, W>& tile,
                                           const Reductions& reduced) {
  const Geometry& g = p.geometry;
  const Axis &depth = g.axes[0], &height = g.axes[1], &width = g.axes[2];
  const int step = Packed ? 1 : int(width.output_stride), first_column = tile.output_column(0);
  i64 corner = multiply_add(tile.output_depth(0), int(depth.output_stride), tile.site.output);
  corner = multiply_add(first_column, step, multiply_add(tile.output_row(0), int(height.output_stride), corner));
  const int layers = int(depth.outputs.value) - tile.output_depth(0),
            rows = int(height.outputs.value) - tile.output_row(0);
#pragma unroll
  for (int row = 0; row < D::tile * H::tile; ++row) {
    const int d = row / H::tile, h = row % H::tile;
    Vector<typename R::Element, R::vec> values[W::tile];
    [[maybe_unused]] Vector<typename R::Argmax, R::vec> argmax[W::tile];
#pragma unroll
    for (int w = 0; w < W::tile; ++w) {
      values[w] = output_value<Counted>(g, tile, reduced.of[d].of[h].of[w], d, h, w);
      if constexpr (has_argmax<R>) argmax[w] = output_argmax(g, tile, reduced.of[d].of[h].of[w], d, h, w);
    }
    if ((d > 0 && d >= layers) || (h > 0 && h >= rows)) continue;
    const int offset = d * int(depth.output_stride) + h * int(height.output_stride);
    write_row<Write>(stepped(p.output + corner, 1, offset), step, first_column, width.outputs, values);
    if constexpr (has_argmax<R>)
      write_row<Write>(stepped(p.argmax + corner, 1, offset), step, first_column, width.outputs, argmax);
  }
}

// Most averages have one divisor for all their windows, and then a tile needs only one reciprocal.
template <int Write, bool Packed, class R, class Tile, class Reductions>
__device__ __forceinline__ void write_tile(const PoolParams<R>& p, const Tile& tile, const Reductions& reduced) {
  if constexpr (R::divides)
    if (!p.geometry.divisor) return write_rows<Write, Packed, true>(p, tile, reduced);
  write_rows<Write, Packed, false>(p, tile, reduced);
}

// Left alone (0), the compiler saves registers by fetching a tile a few rows at a time, and each batch waits for
// memory in turn. Told that a few blocks on a streaming multiprocessor are enough, it issues the loads together.
// Four blocks leave a thread 128 registers, which hold a small tile's inputs, and two leave it all that it can have.
template <class R, class D, class H, class W>
inline constexpr int least_blocks = H::span > 16                                                       ? 2
                                    : D::span * H::span * W::span * ceil_div(int(sizeof(R)), 4) <= 128 ? 4
                                                                                                       : 0;

template <class R, class D, class H, class W, int Read, int Write, bool Packed, bool CacheHint>
__global__ void __launch_bounds__(tile_threads, least_blocks<R, D, H, W>)
    pool_small(const __grid_constant__ PoolSmallParams<R> params) {
  const PoolParams<R>& p = params.pool;
  const CachePolicy<CacheHint> policy(params.evicts_first);
  for (u32 i = blockIdx.x * tile_threads + threadIdx.x; i < u32(p.geometry.count); i += gridDim.x * tile_threads) {
    const SmallTile<D, H, W> tile(p.geometry.template site<R::vec, !Packed>(int(i)));
    const auto reduced = reduce_tile<Read, Packed>(p, tile, policy);
    write_tile<Write, Packed>(p, tile, reduced);
  }
}
#endif

}  // namespace stride_by_stride
#endif
