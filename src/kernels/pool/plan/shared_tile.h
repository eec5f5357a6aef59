// What the plans of pool_runs_backward and pool_box_backward share: cutting the input's gradient into tiles.
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_SHARED_TILE_H
#define STRIDE_BY_STRIDE_POOL_PLAN_SHARED_TILE_H

#include <optional>

#include "../../common/warp.cuh"
#include "../detail/shared_tile.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

inline i64 volume(const Items& sizes) { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }

// The sizes of one block's tile, along the three axes and the channels.
struct Tiling {
  const PoolProblem* p;
  Items inputs;

  // Whether the coordinates along every dim, and torch's indices, fit an int.
  static bool coordinates_fit(const PoolProblem& p) {
    double elements = 1;
    for (int a = 0; a < 4; ++a) {
      const PoolDim& dim = p.axis(a);
      const double scale = double(std::max({dim.kernel ? 1 : dim.outputs + 1, dim.weight, i64(1)}));
      if (double(dim.extent()) * scale > double(largest_int / 2)) return false;
      elements *= double(std::max(dim.length, dim.outputs));
    }
    return elements < 0x1p56;  // The bytes of any tile then fit an i64.
  }

  // Halves the tile, each time along the dim where that costs least, until bytes(tile) is within the budget.
  template <class Bytes> static Tiling within(const PoolProblem& p, i64 budget, Bytes bytes) {
    Tiling tiling = {&p, p.input_items(1)};
    int last = -1;  // the dim that was cut last
    // Cutting between planes costs nothing.
    for (int a = 0; a < 3 && !p.axis(a).is_pooled() && bytes(tiling) > budget; last = a++)
      tiling = tiling.with(a, std::max<i64>(budget / bytes(tiling.with(a, 1)), 1));
    while (bytes(tiling) > budget && volume(tiling.inputs) > 1) {
      double least = 0;
      for (int a = 0; a < 4; ++a) {
        if (tiling.inputs[a] == 1) continue;
        const double cost = tiling.with(a, ceil_div(tiling.inputs[a], 2)).cost();
        if (!least || cost < least) least = cost, last = a;
      }
      tiling.inputs[last] = ceil_div(tiling.inputs[last], 2);
    }
    // The last cut may have taken more than it had to.
    for (i64 parts = 2; parts <= 32 && last >= 0; parts *= 2) {
      const Tiling grown = tiling.with(last, tiling.inputs[last] + ceil_div(tiling.inputs[last], parts));
      if (bytes(grown) <= budget) tiling = grown;
    }
    const Items counts = tiling.tiles();
    for (int a = 0; a < 4; ++a) tiling.inputs[a] = ceil_div(p.axis(a).length, counts[a]);
    return tiling;
  }

  // Small tiles let a multiprocessor overlap the loads of some blocks with the stores of others, and a small tensor
  // needs them to fill the GPU. So a tile starts with at most `budget` bytes, and grows only while that saves much.
  template <class Bytes> static Tiling choose(const PoolProblem& p, i64 budget, Bytes bytes) {
    constexpr double worthwhile = 1.15;
    const i64 share = std::max<i64>(p.inputs() / std::max(4 * p.target.multiprocessors, 1), 1024);
    budget = std::min<i64>({budget, std::min(share, budget) * p.dtype.accumulator_bytes(), p.target.shared_bytes});
    Tiling tiling = within(p, budget, bytes);
    // A multiprocessor should hold two blocks at least.
    while (tiling.cost() > worthwhile && (budget *= 2) <= p.target.shared_bytes / 2) {
      const Tiling larger = within(p, budget, bytes);
      if (larger.cost() * worthwhile > tiling.cost() && bytes(tiling) <= budget) break;
      tiling = larger;
    }
    return tiling;
  }

  Tiling with(int a, i64 size) const {
    Tiling changed = *this;
    changed.inputs[a] = std::min(size, p->axis(a).length);
    return changed;
  }
  Items tiles() const {
    Items counts;
    for (int a = 0; a < 4; ++a) counts[a] = ceil_div(p->axis(a).length, inputs[a]);
    return counts;
  }
  // A bound on the outputs whose windows cover part of a tile.
  Items outputs() const {
    Items most;
    for (int a = 0; a < 4; ++a) {
      const PoolDim& dim = p->axis(a);
      most[a] = std::min(dim.outputs, dim.kernel ? ceil_div(inputs[a] + dim.reach() - 1, dim.stride)
                                                 : ceil_div(inputs[a] * dim.outputs, dim.length) + 1);
    }
    return most;
  }
  // The length of the unbroken spans that a tile has in the input's gradient.
  i64 span() const {
    i64 length = 1;
    for (int a = 3; a >= 0; --a) {
      length *= inputs[a];
      if (inputs[a] < p->axis(a).length) break;
    }
    return length;
  }
  bool is_contiguous() const { return span() == volume(inputs); }

  // Estimates the work for each input, where 1 is the least. Halos are read again, a span wastes part of a sector at
  // each end, and a tile that is not contiguous is written without vectors.
  double cost() const {
    const Items covering = outputs();
    double rereads = 1, thinning = 1;
    for (int a = 0; a < 3; ++a) {
      const PoolDim& dim = p->axis(a);
      rereads *= double(covering[a]) / double(inputs[a]), thinning *= double(dim.outputs) / double(dim.length);
    }
    const double waste = 1 + 32 / double(span() * p->dtype.bytes);
    return (3 * rereads + (is_contiguous() ? 1 : 1.5)) / (3 * thinning + 1) * waste;
  }

  // The kernels number the tiles, and find offsets within one, in 32 bits.
  bool fits_in_ints() const {
    const Items covering = outputs();
    double distance = double(volume(covering));
    for (int a = 0; a < 4; ++a)
      distance += double(inputs[a] + walk_steps) * double(stride(a, PoolProblem::Input)) +
                  double(covering[a] + walk_steps) *
                      double(std::max(stride(a, PoolProblem::Output), stride(a, PoolProblem::Argmax)));
    return distance <= double(largest_int / 2) && p->total(tiles()) <= largest_int;
  }

  // The stride of a dim of size 1 means nothing, and may be huge.
  i64 stride(int a, PoolProblem::Tensor tensor) const {
    const PoolDim& dim = p->axis(a);
    return (tensor == PoolProblem::Input ? dim.length : dim.outputs) > 1 ? dim.strides[tensor] : 0;
  }

  TiledAxis axis(int a) const {
    const PoolDim& dim = p->axis(a);
    TiledAxis found = {};
    found.advance = fast_divmod(dim.kernel ? dim.stride : dim.length);
    found.scale = fast_divmod(dim.kernel ? 1 : dim.outputs);
    found.extent = int((dim.kernel ? dim.reach() : dim.length) - 1);
    found.padding = int(dim.padding), found.counted_padding = p->averaging.count_include_pad ? found.padding : 0;
    found.length = int(dim.length), found.outputs = int(dim.outputs);
    found.tiles = fast_divmod(tiles()[a]), found.tile = int(inputs[a]);
    found.input_stride = int(stride(a, PoolProblem::Input));
    found.output_stride = int(stride(a, PoolProblem::Output));
    found.argmax_stride = int(stride(a, PoolProblem::Argmax));
    return found;
  }

  // Plans a walk over a box of one tensor, which shared memory holds within a packed box of the sizes `held`.
  // An item steps along the slowest dim that wastes few of its steps, so that a warp's accesses stay coalesced.
  Walk walk(PoolProblem::Tensor tensor, const Items& sizes, const Items& held) const {
    const auto used = [&](int a) { return double(sizes[a]) / double(round_up(sizes[a], walk_steps)); };
    int dim = 0;
    for (int a = 1; a < 4; ++a)
      if (used(a) > 1.4 * used(dim)) dim = a;
    Items items = sizes;
    items[dim] = ceil_div(items[dim], walk_steps);
    Walk found = {};
    for (int a = 3, pitch = 1; a >= 0; pitch *= int(held[a--]))
      found.pitches[a] = pitch, found.items[a] = fast_divmod(items[a]);
    found.count = int(volume(items)), found.dim = dim, found.step = int(items[dim]), found.is_dim[dim] = 1;
    found.global_bytes = int(items[dim] * stride(dim, tensor) * p->dtype.bytes);
    found.shared_bytes = found.step * found.pitches[dim] * p->dtype.accumulator_bytes();
    return found;
  }

  // Shared memory holds the tile within a packed box of the sizes `held`.
  template <class Saved> SharedTileParams<Any, Saved> params(const Items& held) const {
    const PoolBackwardParams<Any, Saved> pool = p->backward_params<Saved>(tiles());
    return {pool.grad_input,
            pool.grad_output,
            pool.argmax,
            pool.geometry.outer,
            {axis(0), axis(1), axis(2), axis(3)},
            walk(PoolProblem::Input, inputs, held),
            int(pool.geometry.count),
            is_contiguous()};
  }
};

// The room that `count` sums take in shared memory, where they may start anywhere within a vector.
inline i64 slots_for(i64 count) { return round_up(count + shared_tile_vector - 1, shared_tile_vector); }

}  // namespace stride_by_stride::plans
#endif
