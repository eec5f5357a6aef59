// Copies and casts along the output's fastest dim, with vectorized stores.
//
// A row is the output's fastest dim. A thread works out the address formula once for a whole vector of it.
// Where the input's rows are aligned vectors too, one vectorized load fetches them. Otherwise the thread gathers
// single elements, and the L1 cache serves neighbouring loads from the same sectors. Gathering takes any step,
// any offset and any row length. A thread takes several vectors if they are narrow, or gathered from far apart, to
// keep enough loads in flight.
//
// Limits: at most 6 dims, and the output's fastest stride is 1.
#ifndef STRIDE_BY_STRIDE_COPY_ROWS_CUH
#define STRIDE_BY_STRIDE_COPY_ROWS_CUH

#include "../common/cache_policy.cuh"
#include "../common/strided.cuh"
#include "detail/cast.cuh"

namespace stride_by_stride {

template <class From, class To> struct CopyRowsParams {
  const From* input;
  To* output;
  i64 count;           // the number of elements
  FastDivmod length;   // the number of elements in a row
  i64 step;            // the input's stride along a row
  Strided<5, 2> rows;  // where each row starts, in the input and in the output
  i64 evicts_first;    // whether the L2 cache should evict the input first
};

inline constexpr int copy_rows_threads = 256;

#ifdef __CUDACC__
// From, To  the element types of the input and the output
// Width     the elements that a thread stores. Either the output's rows are whole aligned vectors, or the output is
//           packed and aligned, and a vector may run on into the next row, but not past it.
// Gather    whether the input is loaded one element at a time
// Index     int if all counts and offsets are under 2^31, else i64
// Count     the vectors that a thread takes (thread coarsening). They lie one block's width apart, so that a warp's
//           stores are still coalesced.
// CacheHint whether the loads carry an L2 cache policy
template <class From, class To, int Width, bool Gather, class Index, int Count, bool CacheHint>
__global__ void __launch_bounds__(copy_rows_threads) copy_rows(const __grid_constant__ CopyRowsParams<From, To> p) {
  constexpr i64 per_block = copy_rows_threads * Count;
  const i64 vectors = u64(p.count) / Width;
  const Index step = Index(p.step);
  const CachePolicy<CacheHint> policy(p.evicts_first);
  const auto single = [&](Index offset) { return bit_cast<From>(policy.template load<1>(p.input + offset)); };

  for (i64 first = blockIdx.x * per_block + threadIdx.x; first < vectors; first += gridDim.x * per_block) {
    const Index beyond = Index(vectors - 1 - first);  // the vectors after our first
    Vector<From, Width> values[Count];
    Index targets[Count];
    // All the loads are issued before the first store. Past the end, a thread loads the last vector again.
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      Index row = (Index(first) + (j ? minimum<Index>(j * copy_rows_threads, beyond) : 0)) * Width;
      const Index column = p.length.divmod(row);
      const Offsets<2, Index> start = p.rows.template offsets<Index>(row);
      targets[j] = start.of[1] + column;
      if constexpr (Gather) {
        // The first `left` elements come from this row, and the others from the next.
        const Index left = Index(p.length.value) - column, here = start.of[0] + column * step;
        const Index next = left < Width ? p.rows.template offsets<Index>(Index(row + 1)).of[0] - left * step : here;
#pragma unroll
        for (int i = 0; i < Width; ++i) values[j][i] = single((i < left ? here : next) + i * step);
      } else {
        values[j] = bit_cast<Vector<From, Width>>(policy.template load<Width>(p.input + (start.of[0] + column)));
      }
    }
#pragma unroll
    for (int j = 0; j < Count; ++j)
      if (j == 0 || j * copy_rows_threads <= beyond) store_whole(p.output + targets[j], cast_each<To>(values[j]));
  }

  // The elements after the last whole vector are copied one by one.
  if (Gather && blockIdx.x == 0 && threadIdx.x < u32(p.count) % Width) {
    Index row = Index(vectors * Width + threadIdx.x);
    const Index column = p.length.divmod(row);
    const Offsets<2, Index> start = p.rows.template offsets<Index>(row);
    p.output[start.of[1] + column] = cast<To>(p.input[start.of[0] + column * step]);
  }
}
#endif

}  // namespace stride_by_stride
#endif
