// The gradient of max pooling, as a scatter into shared memory that needs no atomics.
//
// A block owns a tile of inputs, and each window that covers the tile adds its gradient at its argmax. So the work
// does not grow with the window. Two facts keep threads from adding to one input at once, and fix the order of every
// sum. Along a row, the windows with the same argmax form one unbroken run, which is added up first: a segmented
// reduction. And rows of windows that are far enough apart share no input, so the block takes those rows together.
//
// Limits: the argmax comes from a forward pass. The last dim is pooled, with no dilation. Coordinates, torch's
// indices and offsets within a tile are under 2^30.
#ifndef STRIDE_BY_STRIDE_POOL_RUNS_BACKWARD_CUH
#define STRIDE_BY_STRIDE_POOL_RUNS_BACKWARD_CUH

#include "../common/warp.cuh"
#include "detail/shared_tile.cuh"

namespace stride_by_stride {

// The outputs that cover a tile are cut into cells. A thread takes a cell, one piece of a row at a time.
template <class T, class Argmax> struct PoolRunsParams {
  SharedTileParams<T, Argmax> pool;
  FastDivmod cells[4];  // the cells along each dim
  int count;            // the cells in all
  int spacing[3];       // the outputs from one cell to the next

  // A thread steps through its cell along one axis. It starts afresh at each row or layer of the others.
  i64 dim;
  int step, steps;
  int is_dim[3];  // 1 for that axis, and 0 for the others
  int restarts;
  FastDivmod restarts_per_layer;

  // An argmax has a digit for each axis, and so has a slot, in other units. So the argmax moves the slot by
  // argmax * last_pitch, plus argmax / units[a] * carries[a] for depth and for height.
  FastDivmod units[2];
  int carries[2], last_pitch;
  int follows_window[3];  // 1 if the argmax counts from the window's start along this axis, and 0 if from the plane's

  int slots;         // the sums in shared memory
  int reach;         // The last runs of two threads can be the same run only if they are at most this far apart.
  FastDivmod turns;  // Those of two warps cannot, if the warps are this far apart.
};

#ifdef __CUDACC__
inline constexpr u32 no_slot = ~0u;

// Adds terms[j] to sums[slots[j]], for every thread of the block. A slot of p.slots or more is left out.
template <class Params, class Real, int Piece>
__device__ __forceinline__ void add_runs(const Params& p, const Real (&terms)[Piece], const u32 (&slots)[Piece],
                                         int my_turn, Real* sums) {
  // A run has only one end, so no other thread adds to the slot of a run that ends inside our piece.
  Real run = terms[0], updated[Piece - 1];
  const auto is_kept = [&](int j) { return slots[j] != slots[j + 1] && slots[j] < p.slots; };
#pragma unroll
  for (int j = 0; j < Piece - 1; ++j) {
    if (is_kept(j)) updated[j] = sums[slots[j]] + run;
    run = slots[j] == slots[j + 1] ? run + terms[j + 1] : terms[j + 1];
  }
#pragma unroll
  for (int j = 0; j < Piece - 1; ++j)
    if (is_kept(j)) sums[slots[j]] = updated[j];

  // Our last run may go on through other threads' pieces. A segmented scan brings a warp's part of it to one lane.
  u32 slot = slots[Piece - 1];
  const int lane = threadIdx.x % warp_size, neighbour = int(p.cells[3].value);
  if (p.reach && neighbour < warp_size) {
#pragma unroll 1
    for (int distance = neighbour; distance <= minimum(p.reach, warp_size - 1); distance *= 2) {
      const Real earlier = __shfl_up_sync(whole_warp, run, distance);
      if (__shfl_up_sync(whole_warp, slot, distance) == slot && lane >= distance) run += earlier;
    }
    if (__shfl_down_sync(whole_warp, slot, neighbour) == slot && lane + neighbour < warp_size) slot = no_slot;
  }
  // Warps that may hold parts of one run take turns.
  __syncthreads();
#pragma unroll 1
  for (int turn = 0; turn < int(p.turns.value); ++turn) {
    if (turn == my_turn && slot < p.slots) sums[slot] += run;
    __syncthreads();
  }
}

// Adds the gradients of one cell, whose first output is `at`. The plane's first input would have the slot `corner`.
template <int Piece, bool Packed, class T, class Argmax>
__device__ __forceinline__ void add_cell(const PoolRunsParams<T, Argmax>& p, const SharedTile<T, Argmax>& tile,
                                         const int (&at)[4], u32 corner, int my_turn, acc_t<T>* sums) {
  const TiledAxis &width = p.pool.axes[2], &along = p.pool.axes[p.dim];
  const int (&pitches)[4] = p.pool.walk.pitches;
  int grad_offset = 0, argmax_offset = 0, output = 0, room = 0, columns = tile.outputs[2] - at[2];
  // `output` is our place along the axis on which we step, and `room` counts the outputs left there.
  // `origin` is the slot from which the first column's argmax counts, but for that axis's part.
  u32 origin = corner + at[3];
#pragma unroll
  for (int a = 0; a < 4; ++a) {
    const TiledAxis& axis = p.pool.axes[a];
    grad_offset += at[a] * axis.output_stride, argmax_offset += at[a] * axis.argmax_stride;
    if (at[a] >= tile.outputs[a]) columns = 0;
  }
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    const TiledAxis& axis = p.pool.axes[a];
    output += (tile.first_output[a] + at[a]) * p.is_dim[a], room += (tile.outputs[a] - at[a]) * p.is_dim[a];
    origin += u32(axis.start(tile.first_output[a] + at[a])) * ((p.follows_window[a] & ~p.is_dim[a]) * pitches[a]);
  }
  u32 column_origins[Piece];
  const int left = tile.first_output[2] + at[2], column_pitch = p.follows_window[2] * pitches[2];
#pragma unroll
  for (int j = 0; j < Piece; ++j) column_origins[j] = origin + j * (u32(width.advance.value) * column_pitch);
  if (int(width.scale.value) > 1) {  // Adaptive windows are not evenly spaced.
#pragma unroll
    for (int j = 1; j < Piece; ++j)
      column_origins[j] = origin + u32(width.start(left + j) - width.start(left)) * column_pitch;
  }

  const T* grad = tile.grad_output + grad_offset;
  const Argmax* winner = tile.argmax + argmax_offset;
  T grads[Piece] = {};
  int argmax[Piece] = {}, count;
  const auto fetch = [&] {
    count = minimum(columns, p.is_dim[2] ? room : room * Piece);
#pragma unroll
    for (int j = 0; j < Piece; ++j) {
      if (j >= count) continue;
      grads[j] = grad[Packed ? j : j * width.output_stride];
      argmax[j] = int(winner[Packed ? j : j * width.argmax_stride]);
    }
    grad += p.step * along.output_stride, winner += p.step * along.argmax_stride, room -= p.step;
  };

  fetch();
#pragma unroll 1
  for (int step = 1; step <= p.steps; ++step, output += p.step) {
    const u32 moved = u32(along.start(output)) * (p.follows_window[p.dim] * pitches[p.dim]);
    u32 slots[Piece];
    acc_t<T> terms[Piece];
#pragma unroll
    for (int j = 0; j < Piece; ++j) slots[j] = column_origins[j] + moved + u32(argmax[j]) * p.last_pitch;
#pragma unroll
    for (int a = 0; a < 2; ++a) {
      if (!p.carries[a]) continue;
#pragma unroll
      for (int j = 0; j < Piece; ++j) slots[j] += u32(p.units[a].divide(argmax[j])) * p.carries[a];
    }
#pragma unroll
    for (int j = 0; j < Piece; ++j) slots[j] = j < count ? slots[j] : no_slot, terms[j] = acc_t<T>(grads[j]);
    if (step < p.steps) fetch();  // These loads are in flight while the piece before is added.
    add_runs(p, terms, slots, my_turn, sums);
  }
}

// T is the element type, and Argmax is the saved argmax's type: u8 or i64. A thread takes Piece outputs of a row.
// Packed says whether they lie side by side, in the gradient and in the argmax.
template <class T, class Argmax, int Piece, bool Packed>
__global__ void __launch_bounds__(shared_tile_most_threads, 2)
    pool_runs_backward(const __grid_constant__ PoolRunsParams<T, Argmax> p) {
  int warp = threadIdx.x / warp_size;
  const int my_turn = p.turns.divmod(warp);

  for (u32 block = blockIdx.x; block < p.pool.count; block += gridDim.x) {
    const SharedTile<T, Argmax> tile(p.pool, block);
    u32 corner = 0, first_slot = 0;  // the slots of the plane's first input, modulo 2^32, and of the tile's
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      const int before = minimum(p.pool.axes[a].margin, tile.first_input[a]);
      corner += u32(before - tile.first_input[a]) * p.pool.walk.pitches[a];
      first_slot += before * p.pool.walk.pitches[a];
    }
    // The tile's first sum, which follows the margins, must lie as far into a vector as its first input does.
    const int lead = (tile.lead - first_slot) % shared_tile_vector;
    acc_t<T>* const sums = shared_memory<acc_t<T>>() + lead;
#pragma unroll 2
    for (int i = threadIdx.x * shared_tile_vector; i < lead + p.slots; i += blockDim.x * shared_tile_vector)
      store(sums - lead + i, splat<shared_tile_vector>(acc_t<T>(0)));
    __syncthreads();

    for (int restart = 0; restart < p.restarts; ++restart) {
      for (int first_cell = 0; first_cell < p.count; first_cell += blockDim.x) {
        int cell = first_cell + threadIdx.x, layer = restart, at[4];
        at[3] = p.cells[3].divmod(cell);
        at[2] = p.cells[2].divmod(cell) * p.spacing[2];
        at[1] = p.cells[1].divmod(cell) * p.spacing[1] + p.restarts_per_layer.divmod(layer);
        // A spare thread gets a cell with no outputs, since it must reach the barriers.
        at[0] = cell < int(p.cells[0].value) ? cell * p.spacing[0] + layer : tile.outputs[0];
        add_cell<Piece, Packed>(p, tile, at, corner, my_turn, sums);
      }
    }
    tile.write(p.pool, sums + first_slot);
    __syncthreads();
  }
}
#endif

}  // namespace stride_by_stride
#endif
