// Chosen when: TODO
// Example: max_pool2d --shape 2,3,90,101 --kernel-size 19 --stride 1 --padding 9 --indices
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_STRIPS_H
#define STRIDE_BY_STRIDE_POOL_PLAN_STRIPS_H

#include "../strips.cuh"
#include "small.h"

namespace stride_by_stride::plans {

struct PoolStrips : TiledMethod<PoolStrips> {
  static constexpr const char* name = "pool_strips";
  static constexpr i64 most_threads = strips_most_threads;

  // What shared memory keeps of one column. A maximum with its argmax is a key.
  static i64 kept_bytes(const PoolProblem& p, int vec) {
    return p.argmax_bytes ? vec * (p.dtype.bytes == 4 ? 8 : 4) : p.reduction_bytes(vec, "int");
  }

  static std::optional<Tile> tile(const PoolProblem& p, const Access& access) {
    const PoolDim &depth = p.axis(0), &height = p.axis(1), &width = p.axis(2);
    if (p.argmax_bytes && p.dtype.bytes > 4) return {};
    int vec = access.vec;
    while (vec > 1 && (vec * p.dtype.bytes > knob("SI", 8) || kept_bytes(p, vec) > knob("SV", 16))) vec /= 2;
    const i64 registers = PoolSmall::registers_per_output(p, vec);
    i64 layers = depth.reach() <= depth.stride ? 1 : knob("SD", std::min<i64>(sharing(depth), 4));
    i64 rows = height.stride > 3 ? 4 : height.stride > 1 ? 8 : 16;
    while (rows > 4 && layers * rows * registers > (layers > 1 ? 64 : 32)) rows /= 2;
    const auto is_mostly_empty = [&] { return 4 * round_up(height.outputs, rows) > 5 * height.outputs; };
    while (rows > 4 && access.fits_height && height.is_pooled() && is_mostly_empty()) rows /= 2;
    rows = std::max<i64>(rows * knob("SH", 2) / 2, 1);
    return Tile{{layers, rows, ceil_div(rows, width.stride)}, vec, 1, 1, false};
  }

  // How the rows are cut into strips, and the strips dealt to blocks.
  struct Cut {
    i64 strips, outputs, columns, channels, teams;
    i64 threads() const { return round_up(teams * columns * channels, warp_size); }
    double threads_per_row() const { return double(strips * threads()) / double(teams); }
  };

  static Cut cut(const PoolProblem& p, const Tile& tile) {
    const PoolDim& width = p.axis(2);
    const i64 vectors = p.channels().length / tile.vec, most = knob("ST", most_threads);
    i64 channels = std::min(vectors, std::max<i64>(knob("SC", 32) / (tile.vec * p.dtype.bytes), 1));
    while (channels > 1 && (vectors % channels || channels * 2 * width.reach() > most)) --channels;
    Cut best = {};
    const i64 widest = std::max<i64>((most / channels - width.reach()) / width.stride + 1, 1);
    const i64 fewest = width.length * channels <= most ? 1 : ceil_div(width.outputs, widest);
    for (i64 strips = fewest; strips <= std::min(2 * fewest + 2, fewest + 8); ++strips) {
      const i64 outputs = ceil_div(width.outputs, strips), pieces = ceil_div(outputs, tile.outputs[2]);
      const i64 inputs = std::min(width.length, (outputs - 1) * width.stride + width.reach());
      const i64 columns = std::max(inputs, pieces * tile.outputs[1]);
      for (i64 teams = 1; teams * columns * channels <= most; ++teams) {
        const Cut found = {ceil_div(width.outputs, outputs), outputs, columns, channels, teams};
        if (!best.teams || found.threads_per_row() < best.threads_per_row() * (best.threads() < 96 ? 1.05 : 0.97))
          best = found;
      }
    }
    return best;
  }

  static Items items(const PoolProblem& p, const Tile& tile) {
    Items strips = PoolSmall::items(p, tile);
    strips[2] = cut(p, tile).strips;
    return strips;
  }
  // The lines of neighbouring channels start an even share of the banks apart.
  static i64 line(const PoolProblem& p, const Tile& tile, const Cut& found) {
    const i64 least = found.columns + 2 * p.axis(2).padding + p.axis(2).stride - 1;
    const i64 banks = 128 / std::max<i64>(kept_bytes(p, tile.vec), 4);
    if (found.channels == 1) return least;
    const i64 share = std::max<i64>(banks / next_power_of_two(found.channels), 1);
    return (ceil_div(least, share) | 1) * share;
  }
  static i64 shared_bytes(const PoolProblem& p, const Tile& tile, const Cut& found) {
    const i64 columns = 2 * found.teams * found.channels * line(p, tile, found) + PoolSmall::inputs_under(p, tile, 2);
    return columns * (tile.outputs[1] | 1) * kept_bytes(p, tile.vec);
  }

  static bool fits(const PoolProblem& p) {
    const std::optional<Tile> chosen = best_tile(p);
    return chosen && cut(p, *chosen).teams;
  }
  static bool window_suits(const PoolProblem&) { return false; }

  static Kernel kernel(const PoolProblem& p, const Tile& tile) {
    return {"pool/strips.cuh", spell(name, p.reduction(tile.vec, PoolSmall::count(p, tile.vec)), spell_taps(p, tile, 0),
                                     spell_taps(p, tile, 1), spell_taps(p, tile, 2))};
  }

  static void plan(const PoolProblem& p, Plan& plan) {
    const Tile chosen = *best_tile(p);
    const Cut found = cut(p, chosen);
    const Items strips = items(p, chosen);
    plan.launch(kernel(p, chosen), ceil_div(p.total(strips), found.teams * found.channels), found.threads(),
                shared_bytes(p, chosen, found),
                PoolStripsParams<Any>{p.params(strips), fast_divmod(found.columns), fast_divmod(found.channels),
                                      line(p, chosen, found), found.teams, found.outputs});
  }
};

}  // namespace stride_by_stride::plans
#endif
