// Copies and casts along the output's fastest dim, with one vectorized store a thread.
//
// A row is the output's fastest dim. A thread works out the address formula once for a whole vector of it.
// Where the input's rows are aligned vectors too, one vectorized load fetches them. Otherwise the thread gathers
// single elements, and the L1 cache serves neighbouring loads from the same sectors. Gathering takes any step,
// any offset and any row length.
//
// Limits: at most 5 dims, and the output's fastest stride is 1.
#ifndef STRIDE_BY_STRIDE_COPY_ROWS_CUH
#define STRIDE_BY_STRIDE_COPY_ROWS_CUH

#include "../common/strided.cuh"
#include "detail/cast.cuh"

namespace stride_by_stride {

template <class From, class To> struct CopyRowsParams {
  const From* input;
  To* output;
  i64 count;           // the number of elements
  FastDivmod length;   // the number of elements in a row
  i64 step;            // the input's stride along a row
  Strided<4, 2> rows;  // where each row starts, in the input and in the output
};

#ifdef __CUDACC__
// From, To  the element types of the input and the output
// Width     the elements that a thread stores. Either the output's rows are whole aligned vectors, or the output is
//           packed and aligned, and a vector may run on into the next row, but not past it.
// Gather    whether the input is loaded one element at a time
// Index     int if all counts and offsets are under 2^31, else i64
template <class From, class To, int Width, bool Gather, class Index>
__global__ void copy_rows(const __grid_constant__ CopyRowsParams<From, To> p) {
  const i64 vectors = u64(p.count) / Width;
  const Index step = Index(p.step);
  for (i64 vector = global_thread_id(); vector < vectors; vector += total_threads()) {
    Index row = Index(vector * Width);
    const Index column = p.length.divmod(row);
    const Offsets<2, Index> start = p.rows.template offsets<Index>(row);
    Vector<From, Width> values;
    if constexpr (Gather) {
      // The first `left` elements come from this row, and the others from the next.
      const Index left = Index(p.length.value) - column, here = start.of[0] + column * step;
      const Index next = left < Width ? p.rows.template offsets<Index>(Index(row + 1)).of[0] - left * step : here;
#pragma unroll
      for (int i = 0; i < Width; ++i) values[i] = p.input[(i < left ? here : next) + i * step];
    } else {
      values = load<Width>(p.input + (start.of[0] + column));
    }
    store_whole(p.output + (start.of[1] + column), cast_each<To>(values));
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
