// Pooling of small planes and short rows, with any windows.
//
// A window's rows are too short for coalesced loads, but the planes lie one after another. So a block first copies
// many whole planes into shared memory, with vectorized loads. Every plane has the same windows, so a thread works out
// one window's bounds once, and walks it in several planes at a time. A team of threads shares a large window.
//
// Limits: the input has no gaps and its dims are in the output's order. A plane has at most 40 KB, and
// at most 512 outputs.
#ifndef STRIDE_BY_STRIDE_POOL_PLANES_CUH
#define STRIDE_BY_STRIDE_POOL_PLANES_CUH

#include "detail/addresses.cuh"
#include "detail/forward.cuh"
#include "detail/slide.cuh"
#include "detail/stage.cuh"

namespace stride_by_stride {

// The geometry's work items are the outputs of one plane.
template <class R> struct PoolPlanesForwardParams {
  PoolParams<R> pool;
  i64 planes;
  i64 planes_per_batch;  // A block holds one batch at a time.
  i64 inputs;            // in a plane
  FastDivmod outputs;    // in a plane
  i64 abreast;           // this many neighbouring planes have teams of their own
  i64 log_team;          // the members of a team
  i64 log_along;         // the members that share a row of the window, while the rest take other rows
};

inline constexpr int planes_most_threads = 512;

#ifdef __CUDACC__
// One member's share of a window along one axis: `count` taps, which lie `stride` elements apart in the
// plane, and `step` positions apart in the window.
struct PlaneWalk {
  int count, stride, step;
  int offset, position;  // those of the first tap

  // The member takes every 2^log_every-th tap inside the input, starting with number `skipped`.
  __device__ __forceinline__ PlaneWalk(const Axis& axis, int output, int skipped, int log_every) {
    const Window<int> window = axis.window(output);
    const int first = window.first + skipped, dilation = int(axis.dilation.value);
    count = (window.end - first + (1 << log_every) - 1) >> log_every;
    stride = dilation * int(axis.input_stride) << log_every, step = int(axis.step) << log_every;
    offset = (window.start + first * dilation) * int(axis.input_stride), position = first * int(axis.step);
  }
};

// Reduces one member's share of a window, in Planes planes that lie `apart` elements apart.
template <class R, int Planes>
__device__ __forceinline__ auto reduce_planes(const typename R::Element* plane, int apart, const PlaneWalk& depth,
                                              const PlaneWalk& height, const PlaneWalk& width) {
  const auto* layer = plane + (depth.offset + height.offset + width.offset);
  const int corner = depth.position + height.position + width.position;
  Several<R, Planes> reduced;
#pragma unroll
  for (int j = 0; j < Planes; ++j) reduced.of[j] = identity<R>();
#pragma unroll 1
  for (int d = 0; d < depth.count; ++d, layer += depth.stride) {
    const auto* row = layer;
#pragma unroll 1
    for (int h = 0; h < height.count; ++h, row += height.stride) {
      const auto* tap = row;
      int position = corner + d * depth.step + h * height.step;
#pragma unroll 1
      for (int w = 0; w < width.count; ++w, tap += width.stride, position += width.step) {
#pragma unroll
        for (int j = 0; j < Planes; ++j) reduced.of[j].combine(R::of({tap[j * apart]}, position));
      }
    }
  }
  return reduced;
}

// R is the reduction: Max, MaxWithArgmax or Sum. A thread walks Planes planes at a time.
template <class R, int Planes>
__global__ void __launch_bounds__(planes_most_threads)
    pool_planes(const __grid_constant__ PoolPlanesForwardParams<R> p) {
  const Geometry& g = p.pool.geometry;
  const int inputs = int(p.inputs), outputs = int(p.outputs.value), abreast = int(p.abreast);
  const int members = 1 << p.log_team, log_along = int(p.log_along);
  const auto planes_from = [&](i64 first) { return int(minimum(p.planes_per_batch, p.planes - first)); };
  i64 first = blockIdx.x * p.planes_per_batch;
  const auto* staged = start_staging(p.pool.input + first * inputs, planes_from(first) * inputs);

  // While the first planes arrive, work out our window. From its high digits to its low ones, a thread's number is
  // (plane, output, member). The threads that only fill up the last warp write nothing, but they join its shuffles.
  int own = threadIdx.x >> p.log_team;
  const int member = threadIdx.x & (members - 1), output = p.outputs.divmod(own);
  const Site<int> site = g.site<1>(output);
  const PlaneWalk depth(g.axes[0], site.at[0], 0, 0);
  const PlaneWalk height(g.axes[1], site.at[1], member >> log_along, int(p.log_team) - log_along);
  const PlaneWalk width(g.axes[2], site.at[2], member & ((1 << log_along) - 1), log_along);
  const WindowWriter<R, int> writer(g, site);
  const bool writes = member == 0 && own < abreast;
  own = minimum(own, abreast - 1);

  while (true) {
    finish_staging();
    const int planes = planes_from(first);
    auto* const results = stepped(p.pool.output + first * outputs, 1, own * outputs + output);
    auto* const argmax = has_argmax<R> ? stepped(p.pool.argmax + first * outputs, 1, own * outputs + output) : nullptr;
    // Our planes are own, own + abreast, and so on. Those past the batch's end hold garbage, and are not written.
#pragma unroll 1
    for (int done = 0; done < planes; done += Planes * abreast) {
      const auto* plane = staged + (done + own) * inputs + int(site.input);
      auto reduced = reduce_planes<R, Planes>(plane, abreast * inputs, depth, height, width);
#pragma unroll 1
      for (int distance = 1; distance < members; distance *= 2) {
#pragma unroll
        for (int j = 0; j < Planes; ++j) merge_lane(reduced.of[j], distance);
      }
      const int left = writes ? planes - done - own : 0;
#pragma unroll
      for (int j = 0; j < Planes; ++j) {
        const int offset = (done + j * abreast) * outputs;
        if (j * abreast < left) writer.write(results + offset, argmax + offset, reduced.of[j]);
      }
    }
    if ((first += gridDim.x * p.planes_per_batch) >= p.planes) break;
    __syncthreads();
    staged = start_staging(p.pool.input + first * inputs, planes_from(first) * inputs);
  }
}
#endif

}  // namespace stride_by_stride
#endif
