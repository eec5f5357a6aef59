// Chosen when: dims change places, and reading in the output's order would take under 64 bytes from one place. It
// also takes copies of 7 dims or more, and outputs with gaps in their rows.
// Example: materialize --shape 1000,600 --layout 1,0
#ifndef STRIDE_BY_STRIDE_COPY_PLAN_TILES_H
#define STRIDE_BY_STRIDE_COPY_PLAN_TILES_H

#include "../../common/warp.cuh"
#include "../tiles.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

inline constexpr Template copy_tiles_template = {"copy_tiles", "copy/tiles.cuh"};

// A tile's size along each dim. Side 0 is the input, and side 1 the output.
struct CopyTile {
  using PerDim = std::array<i64, copy_tiles_dims>;
  static constexpr i64 sector_bytes = 32;
  static constexpr i64 farthest = 0xffffffff;  // The kernel has 32 bits for an offset within a tile.
  const CopyProblem* p;
  PerDim sizes;
  i64 volume = 1, reach = 0;  // its elements, and a bound on the bytes from its first to its last

  explicit CopyTile(const CopyProblem& problem) : p(&problem) { sizes.fill(1); }

  const Operand& tensor(int side) const { return side ? p->output : p->input; }
  // The input's dims, or the output's, from the fastest.
  int dim(int side, int i) const { return side ? p->last - i : p->read_order[p->last - i]; }
  i64 bytes_apart(int side, int d) const { return tensor(side).strides[d] * tensor(side).dtype.bytes; }
  i64 tiles(int d) const { return ceil_div(p->input.sizes[d], sizes[d]); }
  i64 tiles() const {
    i64 count = 1;
    for (int d = 0; d <= p->last; ++d) count *= tiles(d);
    return count;
  }
  i64 last_size(int d) const { return p->input.sizes[d] - (tiles(d) - 1) * sizes[d]; }

  // Takes in one tensor's fastest dims, up to `most` elements. The last is cut evenly, and where a sector starts.
  void grow(int side, i64 most) {
    for (int i = 0; i <= p->last; ++i) {
      const int d = dim(side, i);
      const i64 length = p->input.sizes[d], others = volume / sizes[d];
      const i64 step = std::max(bytes_apart(0, d), bytes_apart(1, d));
      const i64 room = std::min(most / others, sizes[d] + (farthest - reach) / step);
      i64 size = length, unit = 1;
      if (length > room) {
        while (2 * unit <= room && unit * (bytes_apart(0, d) | bytes_apart(1, d)) % sector_bytes) unit *= 2;
        size = round_up(ceil_div(length, ceil_div(length, room / unit * unit)), unit);
      }
      if (size > sizes[d]) reach += (size - sizes[d]) * step, sizes[d] = size, volume = others * size;
      if (sizes[d] < length) return;
    }
  }

  // The unbroken runs that a tile has in one tensor: their length, and a power of two that divides every start and end.
  struct Runs {
    i64 length, alignment;
  };
  Runs runs(int side) const {
    const Operand& t = tensor(side);
    i64 length = 1, bits = t.address / t.dtype.bytes | sector_bytes / t.dtype.bytes;
    bool goes_on = true;
    for (int i = 0; i <= p->last; ++i) {
      const int d = dim(side, i);
      if (!(goes_on &= t.strides[d] == length)) bits |= t.strides[d];
      else if (sizes[d] < t.sizes[d]) bits |= length * last_size(d), length *= sizes[d], goes_on = false;
      else length *= sizes[d];
    }
    bits |= length;
    return {length, bits & -bits};
  }
  int width(int side) const {
    const int widest = std::min(tensor(side).dtype.vector_width(), side ? p->most_singles : vector_bytes);
    return int(std::min<i64>(runs(side).alignment, widest));
  }

  // Estimates the time for an element, in bytes moved. Starting a run costs about half a sector. A ragged end wastes
  // the rest of a sector, which in the output must also be read back and merged. Narrow accesses take more
  // instructions, and so does the empty part of a tile.
  double cost() const {
    double bytes = 0;
    for (const int side : {0, 1}) {
      const auto [length, alignment] = runs(side);
      const i64 each = tensor(side).dtype.bytes, ragged = (sector_bytes - alignment * each) * (side ? 3 : 1);
      bytes += double(each) + double(sector_bytes / 2 + ragged) / double(length) + 0.5 / width(side);
    }
    return bytes * (0.6 + 0.4 * double(tiles()) * copy_tile_elements / double(p->count()));
  }

  // Tries each share of the tile for the output's fastest dims, and gives the rest to the input's.
  static CopyTile cheapest(const CopyProblem& p) {
    CopyTile best(p);
    double least = 0;
    for (i64 written = 4; written <= copy_tile_elements; written *= 2) {
      CopyTile tile(p);
      tile.grow(1, written), tile.grow(0, copy_tile_elements);
      if (const double cost = tile.cost(); !least || cost < least) best = tile, least = cost;
    }
    return best;
  }

  // The address formula for these strides, where elements are numbered in the order of one side.
  template <class Strides> TileFormula formula(int side, const Strides& strides, i64 scale) const {
    TileFormula found = {};
    i64 every = 1, reached = 0;
    for (int i = 0; i <= p->last; ++i) {
      const int d = dim(side, i);
      if (sizes[d] == 1) continue;
      if (every == 1) found.step = u32(strides[d] * scale);
      else if (strides[d] != reached)
        found.jumps[found.count++] = {u32((i64(1) << 32) / every + 1), u32((strides[d] - reached) * scale)};
      every *= sizes[d], reached = strides[d] * sizes[d];
    }
    return found;
  }
};

struct CopyTiles {
  static constexpr const char* name = "copy_tiles";
  static constexpr i64 long_run_bytes = 64;  // Reading this much from one place keeps the memory at full speed.
  static constexpr i64 long_run = 16;        // A gather of narrow elements needs only this many.

  static bool fits(const CopyProblem& p) {
    return p.last < copy_tiles_dims && (p.count() <= largest_int || CopyTile::cheapest(p).tiles() <= largest_int);
  }

  // A tile pays where reading in the output's order would be scattered. A tile of single elements takes twice the
  // instructions, so that one pays only if a whole warp's reads are scattered too.
  static bool suits(const CopyProblem& p) {
    if (!p.has_rows()) return true;
    const i64 bytes = p.input.dtype.bytes, step = p.input.strides[p.last];
    const bool has_long_rows = p.read_order.back() == p.last && p.input.sizes[p.last] * step * bytes >= long_run_bytes;
    if (has_long_rows || !step || std::is_sorted(p.read_order.begin(), p.read_order.end())) return false;
    CopyTile of_a_warp(p);
    of_a_warp.grow(1, 4 * warp_size);
    if (of_a_warp.runs(0).length < std::min(long_run_bytes / bytes, long_run)) return true;
    const CopyTile tile = CopyTile::cheapest(p);
    return tile.width(0) * tile.width(1) > 2;
  }

  // A thread keeps an offset for each of its accesses in a register, so single elements take more threads. They also
  // take a block more tiles, or turns, to pay for working those offsets out. Times are over the floor, on an H100.
  struct Tuning {
    i64 threads, resident, turns;
  };
  static Tuning tuning(const CopyProblem& p, int loaded, int stored) {
    const bool by_elements = loaded == 1 || stored == 1;
    if (p.input.dtype.bytes == 8) return {256, 2, by_elements ? 8 : 2};  // float64 to float32: 1.02
    if (by_elements) return {256, 3, 32};  // bfloat16, 329x1311: 1.35, but 1.45 with 2 resident and 1.54 with 12 turns
    if (p.input.dtype.bytes + p.output.dtype.bytes == 2) return {128, 4, 8};  // uint8 patches: 1.20; 1.31 with 2 turns
    return {128, 4, 2};  // bfloat16 patches: 1.08, but 1.27 with 1 turn; 2048x1024: 1.04, but 1.14 with 8 turns
  }
  static Kernel kernel(const CopyProblem& p, int loaded, int stored) {
    const Tuning tuned = tuning(p, loaded, stored);
    return copy_tiles_template(p.from, p.to, loaded, stored, tuned.threads, tuned.resident);
  }
  static Kernels variants(const CopyProblem& p) {
    Kernels all;
    for (int loaded = 1; loaded <= p.input.dtype.vector_width(); loaded *= 2)
      for (int stored = 1; stored <= std::min(p.output.dtype.vector_width(), p.most_singles); stored *= 2)
        all.push_back(kernel(p, loaded, stored));
    return all;
  }

  static void plan(const CopyProblem& p, Plan& plan) {
    const CopyTile tile = CopyTile::cheapest(p);
    CopyTilesParams<Any, Any> params = {};
    params.input = p.input.data(), params.output = p.output.data();
    params.tiles = tile.tiles(), params.volume = tile.volume;
    params.edges[0] = params.edges[1] = {fast_divmod(1), 0, 0, 1};
    CopyTile::PerDim cells, along_edges = {};
    for (int i = 0, cell = 1, edge = 0; i <= p.last; cell *= int(tile.sizes[tile.dim(0, i++)])) {
      cells[tile.dim(0, i)] = cell;
      const int d = tile.dim(1, i);
      if (tile.tiles(d) == 1) continue;
      const i64 size = tile.sizes[d], read = size * p.input.strides[d], written = size * p.output.strides[d];
      const FastDivmod tiles = fast_divmod(tile.tiles(d));
      if (size == 1) params.others.dims[params.others.rank++] = {tiles, {read, written}};
      else along_edges[d] = 1 << 16 * edge, params.edges[edge++] = {tiles, read, written, tile.last_size(d)};
    }
    params.reading = {tile.formula(0, p.input.strides, p.input.dtype.bytes), tile.formula(0, along_edges, 1)};
    params.writing = {tile.formula(1, p.output.strides, p.output.dtype.bytes), tile.formula(1, along_edges, 1)};
    params.cell = tile.formula(1, cells, p.input.dtype.bytes);
    const int loaded = tile.width(0), stored = tile.width(1);
    const Tuning tuned = tuning(p, loaded, stored);
    const i64 wave = tuned.resident * p.target.multiprocessors;
    plan.launch(kernel(p, loaded, stored), std::min(round_up(ceil_div(params.tiles, tuned.turns), wave), params.tiles),
                tuned.threads, copy_tile_elements * p.input.dtype.bytes, params);
  }
};

}  // namespace stride_by_stride::plans
#endif
