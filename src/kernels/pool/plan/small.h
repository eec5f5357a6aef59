// Chosen when: the window is fixed, is not the whole input, and is at most 16 taps wide. The limit is 32 if it hardly
// overlaps, or is part of one row, unless that is long and not aligned. It is 64 in an aligned row of narrow elements,
// and in a row that saves an argmax, if at most three windows cover an input.
// Example: max_pool2d --shape 4,16,56,56 --kernel-size 3 --stride 2 --padding 1
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_SMALL_H
#define STRIDE_BY_STRIDE_POOL_PLAN_SMALL_H

#include "../small.cuh"
#include "tiles.h"

namespace stride_by_stride::plans {

inline constexpr Template pool_small_template = {"pool_small", "pool/small.cuh"};

struct PoolSmall : TiledMethod<PoolSmall> {
  static constexpr const char* name = "pool_small";
  static constexpr auto loaded_tensor = PoolProblem::Input;
  static constexpr i64 most_under_a_tile = 1024, tallest = 8, long_row = 1024;
  static constexpr i64 bytes_in_flight = 16;     // what each thread must be loading to keep the memory busy
  static constexpr double most_unrolled = 1024;  // More unrolled code takes the compiler over a second or two.

  // Returns the widest window that is best kept in registers. Loaded one element at a time, overlapping windows along
  // one row are bound by the L1 cache: each input is loaded many times, or a warp's loads fall in the same few banks.
  static i64 widest(const PoolProblem& p, int vector) {
    const PoolDim& width = p.axis(2);
    const bool is_flat = !p.axis(0).is_pooled() && !p.axis(1).is_pooled() && !p.has_channels() && width.dilation == 1;
    const bool by_elements = vector == 1 && is_flat && width.length >= long_row && width.kernel > width.stride;
    const bool in_eights = vector == 8 && is_flat && !p.argmax_bytes;
    const bool is_one_row = p.axis(1).kernel == 1, hardly_overlaps = width.kernel <= 4 * width.stride;
    const bool few_cover = width.kernel <= 3 * width.stride;
    return first_that_holds({
        {by_elements && width.stride * p.dtype.bytes % 32 == 0, 16},  // 24/8: 1.88 | 1.20
        {by_elements && sharing(width) == 8, 16},                     // 15/1: 1.22;  23/1: 1.49 | 1.03
        {in_eights && width.stride > 1, 64},                          // float16 47/2: 1.00 | 1.48
        {is_flat && p.argmax_bytes && few_cover, 64},                 // 48/24 with indices: 1.19 | 1.57
        {is_one_row, 32},                                             // 31/1: 1.02 | 1.02;  47/1: 1.06 | 1.03
        {hardly_overlaps, 32},                                        // 32x32/32: 1.34 | 2.31;  64/64: 1.29 | 1.11
        {true, 16},                                                   // 17x17/1: 1.42 | 1.04
    });
  }
  static bool window_suits(const PoolProblem& p) { return p.axis(2).kernel <= widest(p, p.most_vec()); }
  static bool suits(const PoolProblem& p) {
    return !p.follows_sizes && p.axis(2).kernel <= widest(p, p.vector_width(2, {PoolProblem::Input}));
  }

  // Pairs of 16-bit floats are compared in one instruction, so their positions are kept in pairs too.
  static Type count(const PoolProblem& p, int vec) {
    return vec > 1 && p.dtype.is_float && p.dtype.bytes == 2 ? type_of<u16> : type_of<int>;
  }
  static i64 registers_per_output(const PoolProblem& p, int vec) {
    return ceil_div(p.reduction_bytes(vec, count(p, vec)), 4);
  }

  // Returns the inputs under a tile, counting only the axes from `first` on.
  static i64 inputs_under(const PoolProblem& p, const Tile& tile, int first = 0) {
    i64 inputs = 1;
    for (int a = first; a < 3; ++a) inputs *= (tile.outputs[a] - 1) * p.axis(a).stride + p.axis(a).reach();
    return inputs;
  }

  // The kernel loops over layers, or over rows, where a tile has only one of them. The rest is unrolled.
  static bool compiles_quickly(const PoolProblem& p, const Tile& tile) {
    const int first_unrolled = tile.outputs[0] > 1 ? 0 : tile.outputs[1] > 1 ? 1 : 2;
    const double each = double(registers_per_output(p, tile.vec)) * (p.argmax_bytes ? 1.5 : 1) + 1.0 / tile.read;
    return double(inputs_under(p, tile, first_unrolled)) * each <= most_unrolled;
  }

  // The next tables shape a tile. Beside a row is a call, and how much longer it takes with another value.

  // Returns the columns that are worth making together, for the inputs that they share.
  static i64 sharing_columns(const PoolProblem& p, const Access& access) {
    const PoolDim& width = p.axis(2);
    const bool in_vectors = access.input_width > 1 && access.output_width > 1 && !p.has_indices();
    return first_that_holds({
        {access.along_channels && width.dilation > 1, 1},      // 4x4/4, dilated by 3, with 2: 1.43
        {width.kernel >= 16 * width.stride && in_vectors, 8},  // 31/1, with 4: 1.07; with 16: 1.20
        {true, ceil_div(sharing(width), 2)},                   // an average of 30/1 with scalar stores, with 8: 1.45
    });
  }

  // Returns the columns in one load. A tile starts on a whole vector, so a wider load takes a wider tile. But several
  // stores from each thread leave each sector partly written several times.
  static i64 read_width(const PoolProblem& p, const Access& access) {
    const i64 stride = p.axis(2).stride;
    const i64 most_columns = first_that_holds({
        {p.has_indices(), 2},  // bfloat16 19/9 with indices, with 4: 1.22
        {stride > 16, 2},      // 63/21, with 4: 1.69
        {true, std::max(access.output_width, std::min(2 * access.output_width, 4))},
    });
    i64 read = access.input_width;
    while (read / std::gcd(read, stride) > std::max(most_columns, sharing_columns(p, access))) read /= 2;
    return read;
  }

  // An argmax of one byte is stored in pieces of a sector, unless a warp's bytes lie side by side or are vectors.
  static i64 columns(const PoolProblem& p, const Access& access, i64 read) {
    const PoolDim& width = p.axis(2);
    const i64 usual = std::max(read / std::gcd(read, width.stride), sharing_columns(p, access));
    const bool stores_bytes = p.argmax_bytes == 1 && !access.along_channels;
    const bool stores_few = stores_bytes && width.stride == 2 && p.dtype.bytes == 2;
    return first_that_holds({
        {stores_bytes && read == 1 && width.kernel <= 3, 1},    // float16 3x3/1, with 2: 1.14
        {stores_few, std::max(usual, std::min<i64>(read, 4))},  // float16 3x3/2 in pairs, with 1: 1.23
        {true, usual},                                          // 3x3x3/2, with twice as many: 1.12
    });
  }

  // Whether a window is short along an axis of a plane. A warp's loads then fall in fewer cache lines if its tiles
  // are low, and so it is better to share along the depth than along the height.
  static bool is_short(const PoolProblem& p, const Access& access, int a) {
    return !access.along_channels && !p.has_indices() && p.axis(a).kernel <= 3;
  }
  static i64 layers(const PoolProblem& p, const Access& access) {
    const i64 shared = sharing(p.axis(0));
    const bool channels_with_argmax = access.along_channels && p.argmax_bytes == 1;
    return first_that_holds({
        {is_short(p, access, 0), shared},          // bfloat16 3x3x3/1, with 2: 1.10;  3x3x3/2, with 1: 1.13
        {shared > 2, 2},                           // channels-last 3x3x3/1, with 1: 1.06
        {shared == 2 && channels_with_argmax, 2},  // bfloat16 3x3x3/2, with 1: 1.13
        {true, 1},                                 // channels-last 3x3x3/2, with 2: 1.08
    });
  }
  static i64 fewest_rows(const PoolProblem& p, const Access& access) {
    const i64 shared = sharing(p.axis(1));
    return first_that_holds({
        {access.input_width == 1 && p.axis(1).stride == 1, shared},  // an average of 3x3/1, with 2: 1.04
        {is_short(p, access, 1), ceil_div(shared, 2)},               // bfloat16 3x3/2, with 2: 1.12
        {true, shared},                                              // float16 13x13/1, with 4: 1.30
    });
  }

  // `loads` is the inputs under the tile. Many wide ones don't fit the registers, and so wait for memory in batches.
  static i64 most_channels(const PoolProblem& p, i64 loads) {
    return first_that_holds({
        {p.has_indices(), 2},                                // One store holds two indices.
        {loads > 32 && !p.argmax_bytes, 8 / p.dtype.bytes},  // an average of 5x5/3, with 16 bytes: 1.24
        {true, unlimited},                                   // bfloat16 3x3x3/2 in training, with 8 bytes: 1.16
    });
  }

  static Tile fastest_tile(const PoolProblem& p, const Access& access) {
    const i64 read = read_width(p, access), wide = columns(p, access, read);
    Tile found = {{no_taller_than(layers(p, access), p.axis(0), access), fewest_rows(p, access), wide},
                  access.vec,
                  int(read),
                  int(std::min<i64>(access.output_width, wide)),
                  access.is_packed};
    found.vec = int(std::min<i64>(access.vec, most_channels(p, inputs_under(p, found))));

    // Add rows until enough loads are in flight, as far as the registers allow. With indices, the stores alone
    // keep the memory busy.
    i64& rows = found.outputs[1];
    const i64 in_a_row = found.outputs[0] * wide;
    i64 fresh_bytes = found.vec * p.dtype.bytes;  // what one more output adds to the loads
    for (int a = 0; a < 3; ++a) fresh_bytes *= std::min(p.axis(a).kernel, p.axis(a).stride);
    while (!p.has_indices() && rows < tallest && rows * in_a_row * fresh_bytes < bytes_in_flight) rows *= 2;
    while (rows > 1 && rows * in_a_row * registers_per_output(p, found.vec) > most_tile_registers) rows /= 2;
    // In a small plane, a quarter of its height is enough. bfloat16 3x3/1 on 14x14, with 4 rows: 1.15
    if (is_short(p, access, 1) && rows > 2) rows = std::max<i64>(no_taller_than(4 * rows, p.axis(1), access) / 4, 2);
    rows = no_taller_than(rows, p.axis(1), access);
    return found;
  }

  // Returns the fastest tile, cut down where that would be slow to compile.
  static std::optional<Tile> tile(const PoolProblem& p, const Access& access) {
    Tile found = fastest_tile(p, access);
    if (inputs_under(p, found) > most_under_a_tile) return {};
    for (i64 rows = found.outputs[1]; rows && !compiles_quickly(p, found); rows /= 2)
      found.outputs[0] = 1, found.outputs[1] = rows;
    return found;
  }

  static Items items(const PoolProblem& p, const Tile& tile) {
    Items found = p.output_items(tile.vec);
    for (int a = 0; a < 3; ++a) found[a] = ceil_div(found[a], tile.outputs[a]);
    return found;
  }

  // Evicting the input first pays where the output is much smaller than the input, and no cache line is needed again
  // later. Overlapping windows do need lines again, but within one packed plane they do so almost at once.
  static bool uses_cache_hint(const PoolProblem& p, const Tile& tile) {
    const auto overlaps = [&](int a) { return sharing(p.axis(a)) > 1; };
    if (overlaps(0) || (!tile.is_packed && (overlaps(1) || overlaps(2)))) return false;
    return p.axis(0).stride * p.axis(1).stride * p.axis(2).stride >= (p.has_indices() ? 9 : 2);
  }

  static Kernel kernel(const PoolProblem& p, const Tile& tile) {
    return pool_small_template(p.reduction(tile.vec, count(p, tile.vec)), taps_of(p, tile, 0), taps_of(p, tile, 1),
                               taps_of(p, tile, 2), tile.read, tile.write, tile.is_packed, uses_cache_hint(p, tile));
  }
  static PoolSmallParams<Any> params(const PoolProblem& p, const Items& items) {
    return {p.params(items), p.inputs() <= most_bytes_to_evict_first / p.dtype.bytes};
  }
};

}  // namespace stride_by_stride::plans
#endif
