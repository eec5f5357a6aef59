// Transposes through a padded tile of shared memory, where the input's fastest dim is not the output's.
//
// A block reads a tile along the input's fastest dim and writes it out along the output's, so both sides are
// coalesced. Padding each line of the tile puts the elements of a column into different banks, which avoids bank
// conflicts. A thin tile serves a short dim, such as a few channels. It casts as it copies.
//
// If either fastest dim is short, that side of the tile runs on through the dims that follow it in memory. So tiles
// are full, and their loads and stores fill whole sectors.
//
// Limits: 2 to 6 dims, and under 2^31 tiles.
#ifndef STRIDE_BY_STRIDE_COPY_TILES_CUH
#define STRIDE_BY_STRIDE_COPY_TILES_CUH

#include "../common/shared.cuh"
#include "../common/strided.cuh"
#include "detail/cast.cuh"

namespace stride_by_stride {

// One side of a tile may run through up to three dims. They lie end to end in one tensor, but in the other the offset
// jumps at the end of each.
struct CopyJumps {
  struct {
    FastDivmod every;
    i64 distance;  // This is 0 if there is no further dim.
  } at[2];

#ifdef __CUDACC__
  __device__ __forceinline__ bool any() const { return at[0].distance; }
  // Returns the sum of the jumps on the way to row or column number `index`.
  __device__ __forceinline__ i64 before(int index) const {
    return at[0].every.divide(index) * at[0].distance + at[1].every.divide(index) * at[1].distance;
  }
#endif
};

// The input is read along a row, and the output is written down a column.
template <class From, class To> struct CopyTilesParams {
  const From* input;
  To* output;
  i64 tiles;  // the number of tiles in all planes
  struct Axis {
    i64 size, input_stride, output_stride;
    FastDivmod tiles;
    CopyJumps jumps;  // Rows jump in the input, and columns in the output.
  } rows, columns;
  Strided<4, 2> planes;  // all the other dims
};

#ifdef __CUDACC__
// A block of Threads threads sweeps a tile in several turns, and each thread moves Width elements in a turn.
// The tile has Lines lines of Length elements. This gives the line, and the position in it, of a thread's turn.
template <int Lines, int Length, int Width, int Threads> struct Sweep {
  static constexpr int per_turn = Threads * Width, turns = Lines * Length / per_turn;
  const int first_line = threadIdx.x * Width / Length, first_position = threadIdx.x * Width % Length;

  __device__ static constexpr int lines_on(int turn) { return turn * per_turn / Length; }
  __device__ static constexpr int positions_on(int turn) { return turn * per_turn % Length; }
  __device__ int line(int turn) const { return first_line + lines_on(turn); }
  __device__ int position(int turn) const { return first_position + positions_on(turn); }
  __device__ bool is_inside(int turn, int lines, int positions) const {
    return lines_on(turn) < lines - first_line && positions_on(turn) < positions - first_position;
  }

  // Calls work(turn, address) for the turns that lie inside the tensor. Stepping from one address to the next takes
  // two instructions, and the address formula in 64 bits would take ten.
  template <class T, class Work>
  __device__ __forceinline__ void walk(T* corner, i64 line_stride, i64 position_stride, int lines, int positions,
                                       Work work) const {
    if (first_position >= positions) return;
    T* address = corner + (first_line * line_stride + first_position * position_stride);
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      if (is_inside(turn, lines, positions)) work(turn, address);
      address += (lines_on(turn + 1) - lines_on(turn)) * line_stride +
                 (positions_on(turn + 1) - positions_on(turn)) * position_stride;
    }
  }

  // The same, where the lines may jump. The tile starts at line number `start` of its plane.
  template <class T, class Work>
  __device__ __forceinline__ void walk_with(const CopyJumps& jumps, int start, T* corner, i64 line_stride,
                                            i64 position_stride, int lines, int positions, Work work) const {
    const auto after_jumps = [&](int turn, T* address) { work(turn, address + jumps.before(start + line(turn))); };
    if (jumps.any()) walk(corner, line_stride, position_stride, lines, positions, after_jumps);
    else walk(corner, line_stride, position_stride, lines, positions, work);
  }
};

// From, To       the element types of the input and the output
// Rows, Columns  the tile's shape
// Loaded         the elements in one load. If it is over 1, the input's fastest dim is made of whole aligned vectors.
// Stored         the same for a store, and the output
// Padding        the unused elements after each line of the tile in shared memory
// Threads        the block's size
template <class From, class To, int Rows, int Columns, int Loaded, int Stored, int Padding, int Threads>
__global__ void __launch_bounds__(Threads) copy_tiles(const __grid_constant__ CopyTilesParams<From, To> p) {
  const Sweep<Rows, Columns, Loaded, Threads> across;
  const Sweep<Columns, Rows, Stored, Threads> down;
  // The tile's shorter side lies along a line of shared memory, and Padding elements follow each line.
  const auto cell = [](int row, int column) -> To& {
    return shared_memory<To>()[Columns <= Rows ? row * (Columns + Padding) + column : column * (Rows + Padding) + row];
  };

  for (u32 tile = blockIdx.x; tile < u32(p.tiles); tile += gridDim.x) {
    int plane = tile;
    const i64 top = i64(p.rows.tiles.divmod(plane)) * Rows, left = i64(p.columns.tiles.divmod(plane)) * Columns;
    const int rows = int(minimum<i64>(p.rows.size - top, Rows));
    const int columns = int(minimum<i64>(p.columns.size - left, Columns));
    const Offsets<2> start = p.planes.offsets(plane);
    const From* input = p.input + start.of[0] + top * p.rows.input_stride + left * p.columns.input_stride;
    To* output = p.output + start.of[1] + top * p.rows.output_stride + left * p.columns.output_stride;

    Vector<From, Loaded> fetched[across.turns] = {};  // All the loads are issued before the first is needed.
    const auto fetch = [&](int turn, const From* address) { fetched[turn] = load<Loaded>(address); };
    across.walk_with(p.rows.jumps, int(top), input, p.rows.input_stride, p.columns.input_stride, rows, columns, fetch);
#pragma unroll
    for (int turn = 0; turn < across.turns; ++turn)
#pragma unroll
      for (int i = 0; i < Loaded; ++i) cell(across.line(turn), across.position(turn) + i) = cast<To>(fetched[turn][i]);
    __syncthreads();

    const auto put = [&](int turn, To* address) {
      Vector<To, Stored> values;
#pragma unroll
      for (int i = 0; i < Stored; ++i) values[i] = cell(down.position(turn) + i, down.line(turn));
      store_whole(address, values);
    };
    down.walk_with(p.columns.jumps, int(left), output, p.columns.output_stride, p.rows.output_stride, columns, rows,
                   put);
    __syncthreads();  // The next tile overwrites this one.
  }
}
#endif

}  // namespace stride_by_stride
#endif
