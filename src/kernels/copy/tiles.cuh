// Strided copy and cast where the input's fastest dim is not the output's, as in a transpose. A block reads
// a tile along the input's fastest dim into shared memory, and writes it out along the output's, so both
// sides are coalesced. Padding each line of the tile puts the elements of a column into different banks.
// A thin tile serves a short dim, such as a few channels.
// Limits: 2 to 6 dims. With Width > 1, both fastest dims are made of whole aligned vectors.
#ifndef STRIDE_BY_STRIDE_COPY_TILES_CUH
#define STRIDE_BY_STRIDE_COPY_TILES_CUH

#include "../common/shared.cuh"
#include "../common/strided.cuh"
#include "cast.cuh"

namespace stride_by_stride {

// The input is read along a row, and the output is written down a column.
template <class From, class To> struct CopyTilesParams {
  const From* input;
  To* output;
  i64 tiles;
  struct Axis {
    i64 size, input_stride, output_stride;
    Divisor tiles;
  } rows, columns;
  Strided<4, 2> planes;  // all the other dims
};

// A thread's turns as the block sweeps a tile whose lines hold Length elements, Width at a time.
template <int Length, int Width, int Threads> struct Sweep {
  static constexpr u32 per_turn = Threads * Width;
  const int first_line = threadIdx.x * Width / Length, first_place = threadIdx.x * Width % Length;

  __device__ static constexpr int lines_on(int turn) { return turn * per_turn / Length; }
  __device__ static constexpr int places_on(int turn) { return turn * per_turn % Length; }
  __device__ int line(int turn) const { return first_line + lines_on(turn); }
  __device__ int place(int turn) const { return first_place + places_on(turn); }
  // The turn's share is a constant times a stride, which all threads have in common.
  __device__ i64 offset(int turn, i64 line_stride, i64 place_stride) const {
    return (first_line * line_stride + first_place * place_stride) +
           (lines_on(turn) * line_stride + places_on(turn) * place_stride);
  }
};

template <class From, class To, int Rows, int Columns, int Width, int Padding, int Threads>
__global__ void __launch_bounds__(Threads) copy_tiles(const __grid_constant__ CopyTilesParams<From, To> p) {
  constexpr int turns = Rows * Columns / (Threads * Width);
  const Sweep<Columns, Width, Threads> across;
  const Sweep<Rows, Width, Threads> down;
  // [copy-tile-cell]
  // The tile's shorter side lies along a line of shared memory, and Padding elements follow each line.
  const auto cell = [](int row, int column) -> To& {
    return shared_memory<To>()[Columns <= Rows ? row * (Columns + Padding) + column : column * (Rows + Padding) + row];
  };
  // [/copy-tile-cell]

  for (i64 tile = blockIdx.x; tile < p.tiles; tile += gridDim.x) {
    i64 plane = tile;
    const i64 top = p.rows.tiles.peel(plane) * Rows, left = p.columns.tiles.peel(plane) * Columns;
    const int rows = int(minimum<i64>(p.rows.size - top, Rows));
    const int columns = int(minimum<i64>(p.columns.size - left, Columns));
    const Offsets<2> start = p.planes.offsets(plane);
    const From* input = p.input + start.of[0] + top * p.rows.input_stride + left * p.columns.input_stride;
    To* output = p.output + start.of[1] + top * p.rows.output_stride + left * p.columns.output_stride;

    // [copy-tiles]
    Vector<From, Width> fetched[turns] = {};  // All loads set off before the first is waited for.
#pragma unroll
    for (int turn = 0; turn < turns; ++turn)
      if (across.line(turn) < rows && across.place(turn) < columns)
        fetched[turn] = load<Width>(input + across.offset(turn, p.rows.input_stride, p.columns.input_stride));
#pragma unroll
    for (int turn = 0; turn < turns; ++turn)
#pragma unroll
      for (int i = 0; i < Width; ++i) cell(across.line(turn), across.place(turn) + i) = cast<To>(fetched[turn][i]);
    __syncthreads();

#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      Vector<To, Width> values;
#pragma unroll
      for (int i = 0; i < Width; ++i) values[i] = cell(down.place(turn) + i, down.line(turn));
      if (down.line(turn) < columns && down.place(turn) < rows)
        store_whole(output + down.offset(turn, p.columns.output_stride, p.rows.output_stride), values);
    }
    __syncthreads();  // The next tile overwrites this one.
    // [/copy-tiles]
  }
}

}  // namespace stride_by_stride
#endif
