// What the plans of pool_small, pool_strips and pool_small_backward share. Their window and their tile are template
// arguments, so an export cannot hold every variant. It holds up to four for each window, and a call takes the best.
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_TILES_H
#define STRIDE_BY_STRIDE_POOL_PLAN_TILES_H

#include <optional>

#include "../detail/tiles.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

// How a thread may reach memory. An access that allows less is right too, but slower.
struct Access {
  bool along_channels;         // whether vectors run along the channels, or else along the rows
  int vec;                     // the channels in one access
  int input_width;             // the columns of the input in one access
  int output_width;            // the columns of the output and the argmax in one access
  bool is_packed;              // whether columns lie side by side in every tensor, and there is no channels dim
  bool fits_height;            // whether the tile is cut down for a low plane
  bool is_transposed = false;  // whether the input's elements lie closer along the height than along the width
};

// One thread's share of the work. The fields after the first are the kernels' template arguments of the same names.
struct Tile {
  std::array<i64, 3> outputs;  // along each axis
  int vec, read, write;
  bool is_packed;
  bool is_transposed = false;
};

// With more registers than this for a tile's results, occupancy falls too low to hide the memory's latency.
inline constexpr i64 most_tile_registers = 64;

// Returns how many neighbouring windows share enough of their inputs to be worth making together.
inline i64 sharing(const PoolDim& dim) {
  if (dim.reach() <= dim.stride) return 1;
  return dim.kernel >= 7 * dim.stride ? 8 : dim.stride == 1 ? 4 : 2;
}

// Low planes would leave most of a tall tile empty. An axis that is not pooled may be the batch, which must not
// change what is compiled.
inline i64 no_taller_than(i64 rows, const PoolDim& height, const Access& access) {
  if (!access.fits_height || !height.is_pooled()) return rows;
  return std::min(rows, i64(1) << (bit_length(height.outputs) - 1));
}

// A table of tunings has a row for each regime, and the first row that holds gives the value. Beside a row are
// its measurements, as "window/stride: this kernel | the best other". They are times over (floor + 5 us) on an H100,
// of a float32 maximum unless they say otherwise. For a gradient, the floor is that of a whole training step.
struct Regime {
  bool holds;
  i64 value;
};
inline i64 first_that_holds(std::initializer_list<Regime> table) {
  return std::find_if(table.begin(), table.end(), [](const Regime& row) { return row.holds; })->value;
}
inline constexpr i64 unlimited = PoolWindow::limit;

inline constexpr Template taps_template = {"Taps"};
inline Instance taps_of(const PoolProblem& p, const Tile& tile, int a) {
  const PoolDim& dim = p.axis(a);
  return taps_template(dim.kernel, dim.stride, dim.padding, dim.dilation, tile.outputs[a]);
}

// The members of a method that follow from those of Own, which are:
//   tile(p, access)   the tile for an access, or none if the window is too large
//   items(p, tile)    the number of tiles along each axis
//   loaded_tensor     the tensor whose values it loads
//   kernel(p, tile), params(p, items) and window_suits(p)
template <class Own> struct TiledMethod {
  static constexpr i64 longest_reach = 64;

  static bool fits(const PoolProblem& p) { return best_tile(p).has_value(); }
  static bool suits(const PoolProblem& p) { return !p.follows_sizes && Own::window_suits(p); }

  static Kernels variants(const PoolProblem& p) {
    if (!is_compilable(p) || !(p.target.ignores_suits || suits(p))) return {};
    const int most = p.most_vec();
    const Access vectors_along_rows = {false, 1, most, most, true, false};
    const Access vectors_of_channels = {true, most, 1, 1, false, false};
    const Access packed_rows = {false, 1, 1, 1, true, false};
    Kernels all;
    for (const Access& access : {vectors_along_rows, vectors_of_channels, packed_rows, any_strides})
      if (const std::optional<Tile> tile = Own::tile(p, access)) all.push_back(Own::kernel(p, *tile));
    return all;
  }

  static void plan(const PoolProblem& p, Plan& plan) {
    const Tile tile = *best_tile(p);
    const std::optional<PoolProblem> interleaved = with_planes_interleaved(p, tile);
    const PoolProblem& walked = interleaved ? *interleaved : p;
    const Items items = Own::items(walked, tile);
    plan.launch(Own::kernel(p, tile), ceil_div(walked.total(items), tile_threads), tile_threads, 0,
                Own::params(walked, items));
  }

 protected:
  static constexpr Access any_strides = {true, 1, 1, 1, false, false};

  static bool is_transposed(const PoolProblem& p) {
    const auto stride = [&](int a) { return broadcast_first(p.axis(a).strides[PoolProblem::Input]); };
    return !p.has_channels() && p.axis(1).length > 1 && stride(1) < stride(2);
  }

  static bool is_compilable(const PoolProblem& p) {
    for (int a = 0; a < 3; ++a)
      if (!p.axis(a).kernel || std::max(p.axis(a).reach(), p.axis(a).stride) > Own::longest_reach) return false;
    return true;
  }

  // The kernels compute in 32 bits, apart from each tile's first address.
  static bool fits_in_ints(const PoolProblem& p, const Tile& tile) {
    double distance = 0;
    for (int a = 0; a < 3; ++a) {
      const PoolDim& dim = p.axis(a);
      const i64 stride = std::max({dim.strides[0], dim.strides[1], dim.strides[2], dim.weight});
      distance += double(tile.outputs[a] * dim.stride + 2 * dim.reach()) * double(stride);
    }
    for (const PoolDim& dim : p.dims) {
      if (dim.length > largest_int / 2) return false;
      distance += double(dim.length * dim.weight);
    }
    return distance <= double(largest_int) && p.total(Own::items(p, tile)) <= largest_int;
  }

  // A model may hand a channels-last gradient to an input that is not. Returns the dim whose planes lie side by side.
  static std::optional<int> planes_side_by_side(const PoolProblem& p) {
    for (int d = 0; d < p.first_axis() + 2 && !p.has_channels(); ++d) {
      const PoolDim& dim = p.dims[d];
      if (dim.strides[Own::loaded_tensor] == 1 && !dim.is_pooled() && !dim.weight && dim.length % 4 == 0) return d;
    }
    return {};
  }

  // Threads along a row would each load a sector for one element of such planes. So a few planes become the channels
  // dim, and go to neighbouring threads. More would scatter the other tensors' accesses. Beside a row is how much
  // longer a gradient takes with other counts.
  static std::optional<PoolProblem> with_planes_interleaved(const PoolProblem& p, const Tile& tile) {
    const std::optional<int> d = tile.is_packed ? std::nullopt : planes_side_by_side(p);
    if (!d) return {};
    const bool tile_spans_planes = *d >= p.first_axis() && tile.outputs[*d - p.first_axis()] > 1;
    const i64 most = first_that_holds({
        {p.argmax_bytes > 0, 4},  // bfloat16 3x3/2, with 1: 2.35; with 8: 1.14
        {tile_spans_planes, 4},   // an average of 2/2, with 1: 1.12; with 8: 1.18
        {true, 8},                // an average of 3x3/1, with 1: 1.81; with 4: 1.13; with 16: 1.17
    });
    PoolProblem split = p;
    PoolDim &outer = split.dims[*d], &inner = split.dims.back() = outer;
    inner.length = inner.outputs = std::gcd(outer.length, most);
    outer.length = outer.outputs = outer.length / inner.length;
    for (i64& stride : outer.strides) stride *= inner.length;
    return fits_in_ints(split, tile) ? std::optional(split) : std::nullopt;
  }

  static std::optional<Tile> usable_tile(const PoolProblem& p, const Access& access) {
    const std::optional<Tile> tile = Own::tile(p, access);
    if (!tile || !fits_in_ints(p, *tile)) return {};
    if (p.target.compiled && p.target.lacks(Own::kernel(p, *tile))) return {};
    return tile;
  }

  // Returns the tile for the best access that the layouts allow. If an export lacks it, it tries the lesser ones.
  static std::optional<Tile> best_tile(const PoolProblem& p) {
    if (!is_compilable(p)) return {};
    const bool channels = p.has_channels();
    Access access = {channels,
                     p.vec(),
                     channels ? 1 : p.vector_width(2, {PoolProblem::Input}),
                     channels ? 1 : p.vector_width(2, {PoolProblem::Output, PoolProblem::Argmax}),
                     !channels && p.axis(2).strides == std::array<i64, 3>{1, 1, 1},
                     true,
                     is_transposed(p)};
    std::optional<Tile> tile = usable_tile(p, access);
    if (tile || !p.target.compiled) return tile;
    access.fits_height = false;
    if ((tile = usable_tile(p, access))) return tile;
    access.vec = access.input_width = access.output_width = 1;
    if ((tile = usable_tile(p, access))) return tile;
    return usable_tile(p, any_strides);
  }
};

}  // namespace stride_by_stride::plans
#endif
