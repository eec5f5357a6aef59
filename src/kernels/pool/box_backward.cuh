// The gradient of average pooling, as a separable gather in shared memory.
//
// A block owns a tile of inputs. It loads the gradients of the windows that cover the tile, and divides each by its
// divisor. It then turns windows into inputs one axis at a time. A thread makes a piece of neighbouring inputs, and
// adds the windows that cover the whole piece only once. Those that end or start inside it make a suffix sum and a
// prefix sum (after van Herk, and Gil and Werman). Nothing is subtracted, so a NaN reaches only its own window.
//
// Limits: every pooled axis has windows of 2 taps or more, and no more windows than inputs if they are adaptive.
// The windows that cover one input fit in shared memory. Coordinates fit an int.
#ifndef STRIDE_BY_STRIDE_POOL_BOX_BACKWARD_CUH
#define STRIDE_BY_STRIDE_POOL_BOX_BACKWARD_CUH

#include "../common/warp.cuh"
#include "detail/shared_tile.cuh"

namespace stride_by_stride {

// These lengths are odd, so that neighbouring threads' pieces start in different banks.
inline constexpr int box_pieces[] = {15, 7, 3};
inline constexpr int box_group = 15;

// One pass turns (lines, windows, inner) into (lines, inputs, inner), both packed in shared memory.
struct BoxPass {
  int piece;  // the inputs that a thread makes at a time, or 0 if the axis is not pooled
  int lines, windows, inputs;
  int teams;          // Each team of pieces x inner threads takes every teams-th line.
  u32 every_stride;   // the bits whose number is a multiple of the stride
  i64 inner_bytes;
  FastDivmod inner, pieces;
  FastDivmod groups;  // If very many windows cover an input, a line's are first added in this many groups.
};

template <class T> struct PoolBoxBackwardParams {
  SharedTileParams<T, NoArgmax> pool;
  Walk walk;  // over the outputs that cover a tile
  BoxPass passes[3];
  int other_buffer, group_buffer;  // where these start in shared memory, after the first buffer
  i64 is_flat;  // whether, besides, those outputs are one unbroken span
  double fraction;                     // 1 over the divisor if every window has the same one, or else 0
};

#ifdef __CUDACC__
// Loads the gradient of each window that covers the tile, and leaves in `shares` what each of its taps gets.
template <class T>
__device__ __forceinline__ void load_shares(const PoolBoxBackwardParams<T>& p, const SharedTile<T, NoArgmax>& tile,
                                            acc_t<T>* shares) {
  using Real = acc_t<T>;
  const Walk& walk = p.walk;
  const Real common = Real(p.fraction);
  if (int(p.is_flat)) {
    constexpr int steps = 16;
    const int count = tile.outputs[0] * tile.outputs[1] * tile.outputs[2] * tile.outputs[3];
    for (int i = threadIdx.x / warp_size * warp_size * steps + threadIdx.x % warp_size; i < count; i += blockDim.x * steps) {
      T grads[steps];
#pragma unroll
      for (int j = 0; j < steps; ++j) grads[j] = j * warp_size < count - i ? (tile.grad_output + i)[j * warp_size] : T(0.0f);
#pragma unroll
      for (int j = 0; j < steps; ++j)
        if (j * warp_size < count - i) shares[i + j * warp_size] = Real(grads[j]) * common;
    }
    return;
  }
  const TiledAxis& along = p.pool.axes[walk.dim];
  for (int i = threadIdx.x; i < walk.count; i += blockDim.x) {
    const WalkItem item(walk, i, tile.outputs);
    int offset = 0;
#pragma unroll
    for (int a = 0; a < 4; ++a) offset += item.at[a] * p.pool.axes[a].output_stride;
    const T* source = tile.grad_output + offset;
    T grads[walk_steps];
#pragma unroll
    for (int j = 0; j < walk_steps; ++j, source = past(source, walk.global_bytes))
      grads[j] = j * walk.step < item.room ? *source : T(0.0f);

    Real terms[walk_steps];
    if (common) {
#pragma unroll
      for (int j = 0; j < walk_steps; ++j) terms[j] = Real(grads[j]) * common;
    } else {
      Real across = 1;  // the taps along the axes on which the item does not step
      int first = 0;
#pragma unroll
      for (int a = 0; a < 3; ++a) {
        const int output = tile.first_output[a] + item.at[a];
        first += output * walk.is_dim[a];
        if (!walk.is_dim[a]) across *= Real(p.pool.axes[a].counted(output));
      }
#pragma unroll
      for (int j = 0; j < walk_steps; ++j)
        terms[j] = Real(grads[j]) * quotient<Real>(1, across * Real(along.counted(first + j * walk.step * (walk.dim < 3))));
    }
    Real* share = shares + item.slot;
#pragma unroll
    for (int j = 0; j < walk_steps; ++j, share = past(share, walk.shared_bytes))
      if (j * walk.step < item.room) *share = terms[j];
  }
}

template <class Real> __device__ __forceinline__ Real sum_of(const Real* line, int bytes, int first, int end) {
  Real sum = 0;
#pragma unroll 2
  for (int at = first * bytes; at < end * bytes; at += bytes) sum += *past(line, at);
  return sum;
}

// Returns a word whose bit j is set if one of these windows starts, or with Ends ends, at input `origin + j`.
template <bool Ends>
__device__ __forceinline__ u32 edges(const TiledAxis& axis, const BoxPass& pass, int first, int end, int origin) {
  if (first == end) return 0;
  const auto edge = [&](int output) { return (Ends ? axis.last(output) : axis.start(output)) - origin; };
  if (int(axis.scale.value) == 1)
    return (pass.every_stride & ((2u << (end - 1 - first) * int(axis.advance.value)) - 1)) << edge(first);
  u32 bits = 0;
#pragma unroll 1
  for (int output = first; output < end; ++output) bits |= 1u << edge(output);
  return bits;
}

// Makes the `inputs` inputs from `first_input` on, in each line of `to`. A line of `from` starts at `first_window`.
// No window is under Piece - 1 taps long, so none lies inside a piece without touching one of its ends.
template <int Piece, class Real>
__device__ __forceinline__ void gather_axis(const TiledAxis& axis, const BoxPass& pass, int first_input, int inputs,
                                            int first_window, const Real* from, const Real* groups, Real* to) {
  const int inner = int(pass.inner.value), bytes = int(pass.inner_bytes);
  for (int i = threadIdx.x; i < pass.teams * int(pass.pieces.value) * inner; i += blockDim.x) {
    int team = i;
    const int within = pass.inner.divmod(team), start = pass.pieces.divmod(team) * Piece;
    const int count = minimum(inputs - start, Piece), origin = first_input + start;
    if (count <= 0) continue;
    const Range<int> head = axis.covering_windows(origin), tail = axis.covering_windows(origin + count - 1);
    const u32 ends = edges<true>(axis, pass, head.first, tail.first, origin);
    const u32 starts = edges<false>(axis, pass, head.end, tail.end, origin);
    const int first = tail.first - first_window, end = head.end - first_window;  // These cover the whole piece.
    const int first_group = ceil_div<u32>(first, box_group), end_group = u32(end) / box_group;

#pragma unroll 1
    for (int line = team; line < pass.lines; line += pass.teams) {
      const Real* const windows = from + line * pass.windows * inner + within;
      Real sums[Piece];
      if (int(pass.groups.value) && first_group < end_group)
        sums[Piece - 1] = sum_of(groups + line * int(pass.groups.value) * inner + within, bytes, first_group, end_group) +
                          sum_of(windows, bytes, first, first_group * box_group) +
                          sum_of(windows, bytes, end_group * box_group, end);
      else sums[Piece - 1] = sum_of(windows, bytes, first, end);

      const Real* window = past(windows, first * bytes);
#pragma unroll
      for (int j = Piece - 2; j >= 0; --j) {
        sums[j] = sums[j + 1];
        if (ends >> j & 1) sums[j] += *(window = past(window, -bytes));
      }
      window = past(windows, (end - 1) * bytes);
      Real prefix = 0;
#pragma unroll
      for (int j = 1; j < Piece; ++j) {
        if (starts >> j & 1) prefix += *(window = past(window, bytes));
        sums[j] += prefix;
      }
      Real* target = to + (line * pass.inputs + start) * inner + within;
#pragma unroll
      for (int j = 0; j < Piece; ++j, target = past(target, bytes))
        if (j < count) *target = sums[j];
    }
  }
}

template <class Real> __device__ __forceinline__ void add_groups(const BoxPass& pass, const Real* from, Real* groups) {
  const int inner = int(pass.inner.value);
  for (int i = threadIdx.x; i < pass.lines * int(pass.groups.value) * inner; i += blockDim.x) {
    int line = i;
    const int within = pass.inner.divmod(line), first = pass.groups.divmod(line) * box_group;
    const Real* const windows = from + (line * pass.windows + first) * inner + within;
    Real sum = windows[0];
#pragma unroll
    for (int j = 1; j < box_group; ++j) sum += *past(windows, j * int(pass.inner_bytes));
    groups[i] = sum;
  }
}

// T is the element type.
template <class T>
__global__ void __launch_bounds__(shared_tile_most_threads)
    pool_box_backward(const __grid_constant__ PoolBoxBackwardParams<T> p) {
  using Real = acc_t<T>;
  for (u32 block = blockIdx.x; block < p.pool.count; block += gridDim.x) {
    const SharedTile<T, NoArgmax> tile(p.pool, block);
    Real *from = shared_memory<Real>() + tile.lead, *to = from + p.other_buffer;
    Real* const groups = shared_memory<Real>() + p.group_buffer;
    load_shares(p, tile, from);
    __syncthreads();

#pragma unroll 1
    for (int a = 0; a < 3; ++a) {
      const BoxPass& pass = p.passes[a];
      if (!pass.piece) continue;
      if (pass.groups.value) {
        add_groups(pass, from, groups);
        __syncthreads();
      }
      // Indexing with `a` would move these arrays from registers to local memory.
      const auto along = [&](const int(&of)[4]) { return (a == 0) * of[0] + (a == 1) * of[1] + (a == 2) * of[2]; };
      const int first = along(tile.first_input), inputs = along(tile.inputs), window = along(tile.first_output);
      if (pass.piece == 15) gather_axis<15>(p.pool.axes[a], pass, first, inputs, window, from, groups, to);
      else if (pass.piece == 7) gather_axis<7>(p.pool.axes[a], pass, first, inputs, window, from, groups, to);
      else gather_axis<3>(p.pool.axes[a], pass, first, inputs, window, from, groups, to);
      __syncthreads();
      Real* const made = to;
      to = from, from = made;
    }
    tile.write(p.pool, from);
    __syncthreads();
  }
}
#endif

}  // namespace stride_by_stride
#endif
