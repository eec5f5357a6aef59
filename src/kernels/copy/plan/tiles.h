// Chosen when: the copy is a transpose whose planes fill over a quarter of a 4,096-element tile.
// Example: materialize --shape 1000,600 --layout 1,0
#ifndef STRIDE_BY_STRIDE_COPY_PLAN_TILES_H
#define STRIDE_BY_STRIDE_COPY_PLAN_TILES_H

#include "../tiles.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

struct CopyTiles {
  static constexpr const char* name = "copy_tiles";
  static constexpr i64 tile_elements = 4096, square_side = 64, thinnest_side = 4, bank_bytes = 4;

  struct Tile {
    i64 rows;
    int loaded, stored;  // the elements in one access
    int padding;         // the unused elements after each line in shared memory

    i64 columns() const { return tile_elements / rows; }
  };

  // Whether the rows run on from the output's fastest dim through the one before it.
  static bool has_runs(const CopyProblem& p) {
    const Operand& output = p.output;
    const int before = p.last - 1;
    return before != p.read_dim && output.sizes[p.last] < square_side &&
           output.strides[before] == output.sizes[p.last] * output.strides[p.last] &&
           output.sizes[before] <= largest_int / square_side;
  }
  static i64 height(const CopyProblem& p) {
    return p.input.sizes[p.last] * (has_runs(p) ? p.input.sizes[p.last - 1] : 1);
  }
  static i64 width(const CopyProblem& p) { return p.input.sizes[p.read_dim]; }

  // A tile is square if both dims are long, and otherwise it is as thin as the short one.
  static i64 tile_rows(const CopyProblem& p) {
    const auto side = [](i64 size) {
      return std::max(next_power_of_two(std::min(size, tile_elements)), thinnest_side);
    };
    const i64 rows = side(height(p)), columns = side(width(p));
    return columns < square_side && columns <= rows ? tile_elements / columns : std::min(rows, square_side);
  }
  static i64 tile_count(const CopyProblem& p) {
    const i64 rows = tile_rows(p);
    return p.count() / height(p) / width(p) * ceil_div(height(p), rows) * ceil_div(width(p), tile_elements / rows);
  }

  static int vector_width(const CopyProblem& p) { return std::min(p.full_width(), p.most_singles); }

  // In a thin tile, the vectors of neighbouring threads would start in the same banks, so it moves single elements.
  static Tile tile_of(const CopyProblem& p, i64 rows, bool loads_vectors, bool stores_vectors) {
    const int vector = std::min(rows, tile_elements / rows) < square_side / 2 ? 1 : vector_width(p);
    return {rows, loads_vectors ? vector : 1, stores_vectors ? vector : 1,
            int(ceil_div(bank_bytes, p.output.dtype.bytes))};
  }

  static bool fits(const CopyProblem& p) { return p.transposes() && tile_count(p) <= largest_int; }

  // A plane that leaves much of its tiles empty is small or thin enough for the L1 cache to transpose.
  static bool suits(const CopyProblem& p) {
    const i64 rows = tile_rows(p), columns = tile_elements / rows;
    const double covered = double(round_up(height(p), rows)) * double(round_up(width(p), columns));
    const bool is_ragged = (height(p) <= 8 || width(p) <= 4) && 5 * double(height(p) * width(p)) < 3 * covered;
    const i64 filled = std::min(rows, height(p)) * std::min(columns, width(p));
    return p.input.strides[p.last] != 0 && 4 * filled > tile_elements && !is_ragged;
  }

  // With fewer threads to a tile, more tiles fit a streaming multiprocessor, and more loads are in flight.
  static int threads(const CopyProblem& p, const Tile& tile) {
    const bool widens = p.output.dtype.bytes > p.input.dtype.bytes;
    if (tile.loaded == 1) return tile.stored == 1 ? 256 : 128;
    return tile.stored == 1 || widens ? 256 : tile.loaded == 2 ? 128 : 64;
  }

  static Kernel kernel(const CopyProblem& p, const Tile& tile) {
    return {"copy/tiles.cuh", spell(name, p.from, p.to, tile.rows, tile.columns(), tile.loaded, tile.stored,
                                    tile.padding, threads(p, tile))};
  }
  static Kernels variants(const CopyProblem& p) {
    Kernels all;
    for (i64 rows = thinnest_side; rows <= tile_elements / thinnest_side; rows *= 2)
      for (const bool loads_vectors : {false, true})
        for (const bool stores_vectors : {false, true})
          all.push_back(kernel(p, tile_of(p, rows, loads_vectors, stores_vectors)));
    return all;
  }

  static void plan_tile(const CopyProblem& p, const Tile& tile, Plan& plan) {
    using Params = CopyTilesParams<Any, Any>;
    const Operand& input = p.input;
    const auto axis = [&](int d, i64 size, i64 side) -> Params::Axis {
      return {size, input.strides[d], p.output.strides[d], fast_divmod(ceil_div(size, side))};
    };
    const i64 run = input.sizes[p.last];
    const i64 jump = has_runs(p) ? input.strides[p.last - 1] - run * input.strides[p.last] : 0;
    const i64 shared_elements = tile_elements + std::max(tile.rows, tile.columns()) * tile.padding;
    plan.launch(kernel(p, tile), tile_count(p), threads(p, tile), shared_elements * p.output.dtype.bytes,
                Params{input.data(), p.output.data(), tile_count(p), axis(p.last, height(p), tile.rows),
                       axis(p.read_dim, width(p), tile.columns()), fast_divmod(run), jump,
                       p.dims_but({p.last, p.read_dim, p.last - has_runs(p)})});
  }
  static void plan(const CopyProblem& p, Plan& plan) {
    const bool loads_vectors = p.input.moves_in_vectors(p.read_dim, vector_width(p));
    const bool stores_vectors = p.output.moves_in_vectors(p.last, vector_width(p));
    plan_tile(p, tile_of(p, tile_rows(p), loads_vectors, stores_vectors), plan);
  }
};

}  // namespace stride_by_stride::plans
#endif
