// 1-D pooling with overlapping windows of 17 to 8,192 taps, at a cost that hardly grows with the window.
//
// A block holds a stretch of the row in shared memory, cut into one piece of 16 inputs for each thread. Any window
// is then a suffix of one piece, some whole pieces, and a prefix of another (after van Herk, and Gil and Werman).
// Nothing is ever subtracted, so a NaN or a huge value reaches only the windows that hold it.
//
// Limits: it takes no dilation and no channels-last input. Only the last dim is pooled, and its size is under 2^30.
// The window is at most half of a stretch, which must fit in shared memory.
#ifndef STRIDE_BY_STRIDE_POOL_LONG_CUH
#define STRIDE_BY_STRIDE_POOL_LONG_CUH

#include "detail/argmax_keys.cuh"
#include "detail/stretch.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// Returns the reduction of the `count` pieces after this thread's own, which is `run`. This is a sparse table: each
// round doubles the pieces that an entry covers, and the set bits of `count` say which entries to take.
template <class R> __device__ __forceinline__ R whole_pieces(R run, int count, R* tables) {
  const int thread = threadIdx.x, last = blockDim.x - 1;
  R taken = identity<R>();
  for (int length = 1, next = thread + 1, round = 0; length <= count; length *= 2, ++round) {
    R* const table = tables + round % 2 * blockDim.x;
    table[thread] = run;
    __syncthreads();
    if (count & length) {
      taken.combine(table[minimum(next, last)]);
      next += length;
    }
    run.combine(table[minimum(thread + length, last)]);
  }
  return taken;
}

// R is the reduction: Max, MaxWithArgmax or Sum.
template <class R> __global__ void __launch_bounds__(1024) pool_long(const __grid_constant__ PoolStretchParams<R> p) {
  using Kept = Keyed<R, 2>;  // The argmax of a narrow type is a key, since two keys are compared in one instruction.
  const auto slot = [](int position) { return stretch_slot<Kept>(position); };
  const int thread = threadIdx.x, threads = blockDim.x;
  Kept* const slots = shared_memory<Kept>();                   // the stretch
  Kept* const tables = slots + slot(threads * stretch_piece);  // (2, threads), for whole_pieces

  for (i64 block = blockIdx.x; block < p.pool.geometry.count; block += gridDim.x) {
    const Stretch<R> stretch(p, int(block));
    stretch.template fetch<Kept>(
        [&](int at, typename R::Element tap, int position) { slots[at] = to_keys<Kept>(R::of({tap}, position)); });
    __syncwarp();

    // Keep each suffix of our piece in registers, and leave each prefix in shared memory.
    Kept* const piece = slots + slot(thread * stretch_piece);
    Kept windows[stretch_piece], prefix = windows[0] = piece[0];
#pragma unroll
    for (int j = 1; j < stretch_piece; ++j) {
      prefix.combine(windows[j] = piece[j]);
      piece[j] = prefix;
    }
#pragma unroll
    for (int j = stretch_piece - 2; j >= 0; --j) windows[j].combine(windows[j + 1]);

    // The windows that start in our piece end in one of two neighbouring pieces.
    const int near = (stretch.kernel - 1) / stretch_piece, spill = (stretch.kernel - 1) % stretch_piece;
    const Kept before_near = whole_pieces(prefix, near - 1, tables);
    __syncthreads();
    const Kept* const near_piece = slots + slot(minimum(thread + near, threads - 1) * stretch_piece);
    const Kept* const far_piece = slots + slot(minimum(thread + near + 1, threads - 1) * stretch_piece);
    Kept before_far = before_near;
    before_far.combine(near_piece[stretch_piece - 1]);
#pragma unroll
    for (int j = 0; j < stretch_piece; ++j) {
      const bool is_far = j + spill >= stretch_piece;
      windows[j].combine(is_far ? before_far : before_near);
      windows[j].combine((is_far ? far_piece - stretch_piece : near_piece)[j + spill]);
    }
    __syncthreads();

    // The results go back through shared memory, so that neighbouring threads write neighbouring outputs.
#pragma unroll
    for (int j = 0; j < stretch_piece; ++j) piece[j] = windows[j];
    const auto target = stretch.target();
    if (stretch.stride == 1) {
      __syncwarp();
      const int first = stretch.first_position();
#pragma unroll
      for (int j = 0; j < stretch_piece; ++j)
        if (first + 32 * j < stretch.outputs)
          stretch.write(target, first + 32 * j, from_keys<R>(slots[slot(first) + slot(32 * j)]));
    } else {
      __syncthreads();
#pragma unroll 1
      for (int output = thread; output < stretch.outputs; output += threads)
        stretch.write(target, output, from_keys<R>(slots[slot(output * stretch.stride)]));
    }
    __syncthreads();
  }
}
#endif

}  // namespace stride_by_stride
#endif
