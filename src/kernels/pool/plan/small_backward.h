// Chosen when: the window is fixed and small, few windows cover an input, and a thread's stores cover whole vectors.
// They need not for a channels-last gradient, or for an average unless the rows are very short.
// Example: max_pool2d --shape 4,16,56,56 --kernel-size 3 --stride 2 --padding 1 --backward
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_SMALL_BACKWARD_H
#define STRIDE_BY_STRIDE_POOL_PLAN_SMALL_BACKWARD_H

#include "../small_backward.cuh"
#include "backward_averages.h"
#include "tiles.h"

namespace stride_by_stride::plans {

inline constexpr Template pool_small_backward_template = {"pool_small_backward", "pool/small_backward.cuh"};

// A thread owns the inputs from the start of its first window to the start of the next thread's.
struct PoolSmallBackward : TiledMethod<PoolSmallBackward> {
  static constexpr const char* name = "pool_small_backward";
  static constexpr auto loaded_tensor = PoolProblem::Output;
  static constexpr i64 most_unrolled = 256;  // More unrolled taps take the compiler over a second or two.

  static i64 taps(const PoolProblem& p) { return p.axis(0).kernel * p.axis(1).kernel * p.axis(2).kernel; }

  // Every tap of every window that covers a tile is a line of unrolled code.
  static bool window_suits(const PoolProblem& p) {
    i64 covering = 1;
    for (int a = 0; a < 3; ++a)  // With dilation, most of the windows that reach over an input have no tap on it.
      covering *= std::min(ceil_div(p.axis(a).reach(), p.axis(a).stride), p.axis(a).kernel);
    return taps(p) <= 128 && covering <= 64;
  }

  // Returns the most windows that may cover an input. The work for each input grows with them, and a row that takes
  // several stores leaves every sector partly written several times.
  static i64 most_covering(const PoolProblem& p) {
    const PoolDim& width = p.axis(2);
    const bool is_flat = !p.axis(0).is_pooled() && !p.axis(1).is_pooled(), has_channels = p.channels().length > 4;
    const i64 vector = p.has_channels() ? 1 : p.vector_width(2, {PoolProblem::Input});
    const bool has_vectors = vector >= std::min(p.most_vec(), 4);
    return first_that_holds({
        {width.dilation > 1, unlimited},                         // Only a gather takes a dilated row.
        {p.averages && p.has_channels(), unlimited},             // float16 7x7/2: 0.68 | 1.96
        {p.averages && is_flat, 16},                             // 31/2: 0.65 | 0.82
        {p.averages && (vector > 1 || width.length >= 16), 27},  // 9x9/2: 0.58 | 0.83
        {p.averages, 0},                                         // 3x3/2 on rows of 13: 0.89 | 0.78
        {has_channels && p.axis(0).is_pooled(), 27},             // float16 3x3x3/1: 1.92 | 3.01
        {has_channels, 16},                                      // float16 4x4/1: 1.25 | 1.88;  5x5/1: 1.71 | 1.63
        {has_vectors && vector % width.stride == 0, 9},          // 3x3/1: 0.62 | 0.74;  5x5/1: 0.73 | 0.73
        {vector == 2 && width.stride == 1, 9},                   // bfloat16 3x3/1 on rows of 14: 1.13 | 1.34
        {planes_side_by_side(p) && width.stride <= 2, 9},        // bfloat16 3x3/2 on rows of 14: 1.30 | 1.81
        {true, 0},                                               // 3x3/2 on rows of 111: 0.68 | 0.65
    });
  }
  static bool suits(const PoolProblem& p) {
    return TiledMethod::suits(p) && !gradient_is_an_average(p) && p.covering() <= most_covering(p);
  }

  // The next tables shape a tile. Beside a row is a call, and how much longer it takes with another value.

  // Returns the columns that are worth making together. They unpack each gradient and argmax once for all of them.
  static i64 sharing_columns(const PoolProblem& p, i64 vec) {
    const PoolDim& width = p.axis(2);
    const i64 shared = width.kernel >= 16 ? sharing(width) : sharing(width) / 2, widest = p.dtype.vector_width();
    return first_that_holds({
        {vec == 1 && width.stride == 1, std::min(shared, widest)},  // bfloat16 3x3/1, with 1: 1.16; with 4: 1.28
        {sharing(width) >= 4 && !p.averages, 2},                    // channels-last 3x3x3/1, with 1 or 4: 1.13
        {true, 1},                                                  // an average of 3x3/3, with 2: 1.17
    });
  }

  // Returns the most inputs in a tile that still gains from twice the rows.
  static i64 most_inputs_to_double(const PoolProblem& p, const Access& access) {
    const bool shares_rows = access.along_channels && !p.averages && sharing(p.axis(1)) >= 4;
    return first_that_holds({
        {shares_rows, 16},                               // bfloat16 3x3/1, with half the rows: 1.10
        {!access.is_packed && p.axis(2).stride > 1, 4},  // an average of 2x2/2 in 3 channels, with twice the rows: 1.18
        {true, 8},                                       // bfloat16 3x3/1, with half the rows: 1.13; with twice: 1.11
    });
  }

  static std::optional<Tile> tile(const PoolProblem& p, const Access& access) {
    const PoolDim &height = p.axis(1), &width = p.axis(2);
    const i64 cell = p.axis(0).stride * height.stride * width.stride;  // the inputs that one output adds to a tile
    if (taps(p) > most_taps_in_a_byte || cell > most_tile_registers) return {};

    // Take the widest vectors that the registers allow. Each tile must start on a whole vector of the input.
    i64 vec = access.vec, write = access.input_width;
    const auto columns_for = [&](i64 vector) { return vector / std::gcd(vector, width.stride); };
    while (vec > 1 && (cell * vec > most_tile_registers || taps(p) * vec > most_unrolled)) vec /= 2;
    while (write > 1 && cell * columns_for(write) > most_tile_registers) write /= 2;
    const i64 columns = std::max(columns_for(write), sharing_columns(p, vec));

    // Add rows while the tile is very small.
    i64 rows = 1, tallest = height.kernel > 1 || sharing(width) < 8 ? 4 : 1;
    if (access.along_channels) tallest = std::min(tallest, next_power_of_two(most_unrolled / (taps(p) * vec) + 1) / 2);
    while (rows < tallest && rows * columns * cell * vec <= most_inputs_to_double(p, access)) rows *= 2;
    return Tile{{1, no_taller_than(rows, height, access), columns},
                int(vec),
                int(std::min<i64>(access.output_width, columns)),
                int(write),
                access.is_packed};
  }

  static Items items(const PoolProblem& p, const Tile& tile) {
    Items found = p.input_items(tile.vec);
    for (int a = 0; a < 3; ++a) found[a] = ceil_div(found[a], tile.outputs[a] * p.axis(a).stride);
    return found;
  }

  static Kernel kernel(const PoolProblem& p, const Tile& tile) {
    return pool_small_backward_template(p.dtype.type, tile.vec, p.argmax_type, taps_of(p, tile, 0), taps_of(p, tile, 1),
                                        taps_of(p, tile, 2), tile.read, tile.write, tile.is_packed);
  }
  static PoolBackwardParams<Any, Any> params(const PoolProblem& p, const Items& items) {
    return p.backward_params(items);
  }
};

}  // namespace stride_by_stride::plans
#endif
