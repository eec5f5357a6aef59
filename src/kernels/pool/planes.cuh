// Pooling of small planes and short rows, with any windows.
//
// A window's rows are too short for coalesced loads, but the planes lie one after another. So a block first copies
// many whole planes into shared memory, with vectorized loads. Every plane has the same windows, so a thread works out
// one window's bounds once, and walks it in several planes at a time. A team of threads shares a large window.
//
// Limits: the input has no gaps and its dims are in the output's order. A plane must fit in shared memory.
#ifndef STRIDE_BY_STRIDE_POOL_PLANES_CUH
#define STRIDE_BY_STRIDE_POOL_PLANES_CUH

#include "detail/forward.cuh"
#include "detail/slide.cuh"
#include "detail/stage.cuh"

namespace stride_by_stride {

// The geometry's work items are the outputs of one plane.
template <class R> struct PoolPlanesForwardParams {
  PoolParams<R> pool;
  i64 planes, planes_per_block;
  i64 inputs;          // in a plane
  FastDivmod outputs;  // in a plane
  i64 abreast;         // this many neighbouring planes have teams of their own
  i64 log_team;        // the members of a team
  i64 log_along;       // the members that share a row of the window, while the rest take other rows
};

inline constexpr int planes_most_threads = 256;

#ifdef __CUDACC__
// Reduces one member's share of the window at `site`, in Planes planes that lie `apart` elements apart.
template <int Planes, class R>
__device__ __forceinline__ auto reduce_planes(const PoolPlanesForwardParams<R>& p, const typename R::Element* plane, int apart,
                                              const Site<int>& site, int member) {
  const Geometry& g = p.pool.geometry;
  const Axis &depth = g.axes[0], &height = g.axes[1], &width = g.axes[2];
  const Window<int> ds = depth.window(site.at[0]), hs = height.window(site.at[1]), ws = width.window(site.at[2]);
  const int columns = 1 << p.log_along, rows = 1 << (p.log_team - p.log_along);
  const auto offset = [](const Axis& axis, int tap) { return tap * int(axis.dilation.value * axis.input_stride); };
  const auto* corner = plane + int(site.input + g.input_offset(ds.start, hs.start, ws.start));

  Several<R, Planes> reduced;
#pragma unroll
  for (int j = 0; j < Planes; ++j) reduced.of[j] = identity<R>();
#pragma unroll 1
  for (int d = ds.first; d < ds.end; ++d) {
#pragma unroll 1
    for (int h = hs.first + (member >> p.log_along); h < hs.end; h += rows) {
      const auto* row = corner + offset(depth, d) + offset(height, h);
      const int row_position = d * int(depth.step) + h * int(height.step);
#pragma unroll 1
      for (int w = ws.first + (member & (columns - 1)); w < ws.end; w += columns) {
#pragma unroll
        for (int j = 0; j < Planes; ++j)
          reduced.of[j].combine(R::of({row[offset(width, w) + j * apart]}, row_position + w * int(width.step)));
      }
    }
  }
  return reduced;
}

// R is the reduction: Max, MaxWithArgmax or Sum. A thread walks Planes planes at a time.
template <class R, int Planes>
__global__ void __launch_bounds__(planes_most_threads) pool_planes(const __grid_constant__ PoolPlanesForwardParams<R> p) {
  const int inputs = int(p.inputs), outputs = int(p.outputs.value), abreast = int(p.abreast);
  const int members = 1 << p.log_team, jobs = ceil_div(abreast * outputs * members, warp_size) * warp_size;

  for (i64 first = blockIdx.x * p.planes_per_block; first < p.planes; first += gridDim.x * p.planes_per_block) {
    const int planes = int(minimum(p.planes_per_block, p.planes - first));
    const auto* const staged = stage(p.pool.input + first * inputs, planes * inputs);

    // From its high digits to its low ones, a job's number is (plane, output, member).
#pragma unroll 1
    for (int job = threadIdx.x; job < jobs; job += blockDim.x) {
      int own = job >> p.log_team;
      const int member = job & (members - 1);
      const Site<int> site = p.pool.geometry.template site<1>(p.outputs.divmod(own));
      // The jobs that only fill up the last warp write nothing, but they take part in its shuffles.
      const bool writes = member == 0 && own < abreast;
      own = minimum(own, abreast - 1);

#pragma unroll 1
      for (int done = 0; done < planes; done += Planes * abreast) {
        auto reduced = reduce_planes<Planes>(p, staged + (done + own) * inputs, abreast * inputs, site, member);
#pragma unroll 1
        for (int distance = 1; distance < members; distance *= 2) {
#pragma unroll
          for (int j = 0; j < Planes; ++j) merge_lane(reduced.of[j], distance);
        }
#pragma unroll
        for (int j = 0; j < Planes; ++j) {
          const int plane = done + own + j * abreast;
          Site<int> target = site;
          target.output += first * outputs + plane * outputs;
          if (writes && plane < planes) write_window(p.pool, target, reduced.of[j]);
        }
      }
    }
    __syncthreads();
  }
}
#endif

}  // namespace stride_by_stride
#endif
