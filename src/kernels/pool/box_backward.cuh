// The gradient of average pooling, as a separable gather in shared memory.
//
// A block owns a tile of inputs. It loads the gradients of the windows that cover the tile, and divides each by its
// divisor. It then turns windows into inputs one axis at a time. Where many overlap, a thread makes a piece of
// neighbouring inputs, and adds the windows that cover the whole piece only once. Those that end or start inside it
// make a suffix sum and a prefix sum (after van Herk, and Gil and Werman). Nothing is ever subtracted, so a NaN or a
// huge value reaches only its own window.
//
// Limits: the windows that cover one input fit in shared memory. Coordinates and offsets within a tile are under 2^30.
#ifndef STRIDE_BY_STRIDE_POOL_BOX_BACKWARD_CUH
#define STRIDE_BY_STRIDE_POOL_BOX_BACKWARD_CUH

#include "../common/warp.cuh"
#include "detail/shared_tile.cuh"

namespace stride_by_stride {

// These lengths are odd, so that the pieces and groups of neighbouring threads start in different banks.
inline constexpr int box_long_piece = 15, box_short_piece = 7;
inline constexpr int box_group = 15;

// One pass turns (lines, windows, inner) into (lines, inputs, inner), both packed in shared memory.
struct BoxPass {
  int piece;  // the inputs that a thread makes at a time, or 0 if the axis is not pooled
  int lines, windows, inputs;
  u32 every_stride;        // the bits whose number is a multiple of the stride
  int inner, inner_bytes;  // the distance from one window of a line to the next, in elements and in bytes
  // Finding a piece's windows costs more than adding them. So a work item takes that piece in every line_teams-th
  // line, and at every inner_teams-th place within the inner dims.
  int line_teams;
  FastDivmod inner_teams;
  FastDivmod pieces;  // the pieces of a line
  FastDivmod places;  // `inner`, as a divisor
  FastDivmod groups;  // If very many windows cover an input, a line's are first added in this many groups.
};

template <class T> struct PoolBoxBackwardParams {
  SharedTileParams<T, NoArgmax> pool;
  Walk walk;  // over the outputs that cover a tile
  BoxPass passes[3];
  int other_buffer, group_buffer;  // where these start in shared memory, after the first buffer
  double fraction;                 // 1 over the divisor if every window has the same one, or else 0
  i64 is_flat;                     // whether it has, and the outputs that cover a tile are one unbroken span
};

#ifdef __CUDACC__
// These two load the gradient of each window that covers the tile, and leave in `shares` what each of its taps gets.
template <class T>
__device__ __forceinline__ void load_flat_shares(const T* grad_output, int count, acc_t<T> fraction, acc_t<T>* shares) {
  constexpr int steps = 16;  // the loads that a thread has in flight
  const int lane = threadIdx.x % warp_size;
  for (int i = (threadIdx.x - lane) * steps + lane; i < count; i += blockDim.x * steps) {
    T grads[steps];
#pragma unroll
    for (int j = 0; j < steps; ++j) grads[j] = j * warp_size < count - i ? (grad_output + i)[j * warp_size] : T(0.0f);
#pragma unroll
    for (int j = 0; j < steps; ++j)
      if (j * warp_size < count - i) shares[i + j * warp_size] = acc_t<T>(grads[j]) * fraction;
  }
}

template <class T>
__device__ __forceinline__ void load_shares(const PoolBoxBackwardParams<T>& p, const SharedTile<T, NoArgmax>& tile,
                                            acc_t<T>* shares) {
  using Real = acc_t<T>;
  const Walk& walk = p.walk;
  const Real common = Real(p.fraction);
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
      const int step = walk.dim < 3 ? walk.step : 0;  // Channels have the same divisor.
#pragma unroll
      for (int a = 0; a < 3; ++a) {
        const int output = tile.first_output[a] + item.at[a];
        first += output * walk.is_dim[a];
        if (!walk.is_dim[a]) across *= Real(p.pool.axes[a].counted(output));
      }
#pragma unroll
      for (int j = 0; j < walk_steps; ++j)
        terms[j] = Real(grads[j]) * quotient<Real>(1, across * Real(along.counted(first + j * step)));
    }
    Real* share = shares + item.slot;
#pragma unroll
    for (int j = 0; j < walk_steps; ++j, share = past(share, walk.shared_bytes))
      if (j * walk.step < item.room) *share = terms[j];
  }
}

// Adds the entries of a line from `first` to `end - 1`, which lie `bytes` apart.
template <class Real> __device__ __forceinline__ Real sum_of(const Real* line, int bytes, int first, int end) {
  Real sum = 0;
#pragma unroll 2
  for (int at = first * bytes; at < end * bytes; at += bytes) sum += *past(line, at);
  return sum;
}

// The tile along the axis of one pass.
struct BoxSpan {
  int first_input, inputs, first_window;
};

// Adds `count` windows in each of Lines lines. All loads come before the first store, so that they overlap.
template <int Lines, class Real>
__device__ __forceinline__ void gather_lines(const BoxPass& pass, int count, const Real*& source, Real*& target) {
  const int bytes = pass.inner_bytes, step = pass.line_teams * pass.windows * bytes;
  Real sums[Lines];
#pragma unroll
  for (int j = 0; j < Lines; ++j) {
    sums[j] = count > 0 ? *past(source, j * step) : 0;
    if (count > 1) sums[j] += *past(source, j * step + bytes);
  }
#pragma unroll 1
  for (int window = 2; window < count; ++window)
#pragma unroll
    for (int j = 0; j < Lines; ++j) sums[j] += *past(source, j * step + window * bytes);
#pragma unroll
  for (int j = 0; j < Lines; ++j, target = past(target, pass.line_teams * pass.inputs * bytes)) *target = sums[j];
  source = past(source, Lines * step);
}

// Where few windows cover an input, there is nothing to share, and a piece is one input.
template <class Real>
__device__ __forceinline__ void gather_singly(const TiledAxis& axis, const BoxPass& pass, const BoxSpan& span,
                                              const Real* from, Real* to) {
  const int teams = pass.line_teams, inner_teams = int(pass.inner_teams.value);
  for (int i = threadIdx.x; i < teams * pass.inputs * inner_teams; i += blockDim.x) {
    int team = i;
    const int inner_team = pass.inner_teams.divmod(team), input = pass.pieces.divmod(team);
    if (input >= span.inputs) continue;
    const auto [first, end] = axis.covering_windows(span.first_input + input);
#pragma unroll 1
    for (int within = inner_team; within < pass.inner; within += inner_teams) {
      const Real* source = from + (team * pass.windows + first - span.first_window) * pass.inner + within;
      Real* target = to + (team * pass.inputs + input) * pass.inner + within;
      int line = team;
#pragma unroll 1
      for (; line + 7 * teams < pass.lines; line += 8 * teams) gather_lines<8>(pass, end - first, source, target);
#pragma unroll 1
      for (; line < pass.lines; line += teams) gather_lines<1>(pass, end - first, source, target);
    }
  }
}

// Returns a word with a bit set for each of `count` windows: bit `lowest` for the first, and so on a stride apart.
__device__ __forceinline__ u32 edges(const TiledAxis& axis, const BoxPass& pass, int count, int lowest) {
  return count ? (pass.every_stride & ((2u << (count - 1) * int(axis.advance.value)) - 1)) << lowest : 0;
}

// The windows are fixed, and have Piece - 1 taps or more. So none lies inside a piece without touching one of its ends.
template <int Piece, class Real>
__device__ __forceinline__ void gather_pieces(const TiledAxis& axis, const BoxPass& pass, const BoxSpan& span,
                                              const Real* from, const Real* groups, Real* to) {
  const int bytes = pass.inner_bytes, inner_teams = int(pass.inner_teams.value);
  for (int i = threadIdx.x; i < pass.line_teams * int(pass.pieces.value) * inner_teams; i += blockDim.x) {
    int line = i;
    const int inner_team = pass.inner_teams.divmod(line), start = pass.pieces.divmod(line) * Piece;
    const int count = minimum(span.inputs - start, Piece), origin = span.first_input + start;
    if (count <= 0) continue;
    // Bit j of these words says whether a window ends, or starts, at input j of the piece.
    const Range<int> head = axis.covering_windows(origin), tail = axis.covering_windows(origin + count - 1);
    const u32 ends = edges(axis, pass, tail.first - head.first, axis.last(head.first) - origin);
    const u32 starts = edges(axis, pass, tail.end - head.end, axis.start(head.end) - origin);
    const int first = tail.first - span.first_window, end = head.end - span.first_window;  // These cover all of it.
    const int first_group = ceil_div<u32>(first, box_group), end_group = u32(end) / box_group;

#pragma unroll 1
    for (int within = inner_team; line < pass.lines;) {
      const Real* const windows = from + line * pass.windows * pass.inner + within;
      Real sums[Piece];
      if (Piece == box_long_piece && int(pass.groups.value) && first_group < end_group) {
        const Real* const grouped = groups + line * int(pass.groups.value) * pass.inner + within;
        sums[Piece - 1] = sum_of(windows, bytes, first, first_group * box_group) +
                          sum_of(grouped, bytes, first_group, end_group) +
                          sum_of(windows, bytes, end_group * box_group, end);
      } else {
        sums[Piece - 1] = sum_of(windows, bytes, first, end);
      }

      // Add the suffixes of the windows that end inside the piece, and then the prefixes of those that start in it.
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
      Real* target = to + (line * pass.inputs + start) * pass.inner + within;
#pragma unroll
      for (int j = 0; j < Piece; ++j, target = past(target, bytes))
        if (j < count) *target = sums[j];
      if ((within += inner_teams) >= pass.inner) within = inner_team, line += pass.line_teams;
    }
  }
}

// Adds each line's windows in groups, so that a long range of them takes few loads.
template <class Real> __device__ __forceinline__ void add_groups(const BoxPass& pass, const Real* from, Real* groups) {
  for (int i = threadIdx.x; i < pass.lines * int(pass.groups.value) * pass.inner; i += blockDim.x) {
    int line = i;
    const int within = pass.places.divmod(line), first = pass.groups.divmod(line) * box_group;
    const Real* const windows = from + (line * pass.windows + first) * pass.inner + within;
    Real sum = windows[0];
#pragma unroll
    for (int j = 1; j < box_group; ++j) sum += *past(windows, j * pass.inner_bytes);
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
    const int windows = tile.outputs[0] * tile.outputs[1] * tile.outputs[2] * tile.outputs[3];
    if (int(p.is_flat)) load_flat_shares(tile.grad_output, windows, Real(p.fraction), from);
    else load_shares(p, tile, from);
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
      const auto along = [&](const int (&of)[4]) { return (a == 0) * of[0] + (a == 1) * of[1] + (a == 2) * of[2]; };
      const BoxSpan span = {along(tile.first_input), along(tile.inputs), along(tile.first_output)};
      const TiledAxis& axis = p.pool.axes[a];
      if (pass.piece == box_long_piece) gather_pieces<box_long_piece>(axis, pass, span, from, groups, to);
      else if (pass.piece == box_short_piece) gather_pieces<box_short_piece>(axis, pass, span, from, groups, to);
      else gather_singly(axis, pass, span, from, to);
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
