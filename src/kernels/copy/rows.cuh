// Strided copy and cast, one vector of the output a thread, so that the address formula is worked out once
// for Width elements. A row is the output's fastest dim. Where the input's rows are aligned vectors too,
// one load fetches them. Otherwise (Gather) the thread fetches them singly, and the L1 cache serves the
// neighbouring loads from the same sectors: that takes any step, any offset and any row length.
// Limits: at most 5 dims. The output's rows are whole aligned vectors, or the output is packed and aligned,
// and then a vector may run on into the next row, but no further: Width <= length + 1.
#ifndef STRIDE_BY_STRIDE_COPY_ROWS_CUH
#define STRIDE_BY_STRIDE_COPY_ROWS_CUH

#include "../common/strided.cuh"
#include "cast.cuh"

namespace stride_by_stride {

template <class From, class To> struct CopyRowsParams {
  const From* input;
  To* output;
  i64 count;
  Divisor length;
  i64 step;            // the input's stride along a row
  Strided<4, 2> rows;  // where each row starts, in the input and in the output
};

// [copy-rows]
template <class From, class To, int Width, bool Gather, class Index>
__global__ void copy_rows(const __grid_constant__ CopyRowsParams<From, To> p) {
  const i64 vectors = p.count / Width;
  for (i64 vector = first_thread(); vector < vectors; vector += all_threads()) {
    Index row = Index(vector * Width);
    const Index column = p.length.peel(row);
    const Offsets<2> start = p.rows.offsets(row);
    Vector<From, Width> values;
    if constexpr (Gather) {
      const int left = int(minimum<Index>(Index(p.length.value) - column, Width));  // in this row
      const From* here = p.input + start.of[0] + column * p.step;
      const From* next = left < Width ? p.input + p.rows.offsets(Index(row + 1)).of[0] : here;
#pragma unroll
      for (int i = 0; i < Width; ++i, here += p.step) {
        if (i == left) here = next;
        values[i] = *here;
      }
    } else {
      values = load<Width>(p.input + start.of[0] + column);
    }
    store_whole(p.output + start.of[1] + column, cast_each<To>(values));
  }
  // [/copy-rows]

  if (Gather && first_thread() < p.count % Width) {  // the elements after the last whole vector
    Index row = Index(vectors * Width + first_thread());
    const Index column = p.length.peel(row);
    const Offsets<2> start = p.rows.offsets(row);
    p.output[start.of[1] + column] = cast<To>(p.input[start.of[0] + column * p.step]);
  }
}

}  // namespace stride_by_stride
#endif
