// The address formula: several tensors of the same sizes, each walked by its own strides.
#ifndef STRIDE_BY_STRIDE_COMMON_STRIDED_CUH
#define STRIDE_BY_STRIDE_COMMON_STRIDED_CUH

#include "integers.cuh"

namespace stride_by_stride {

template <int Tensors, class Offset = i64> struct Offsets {
  Offset of[Tensors];
};

// The sizes of up to Capacity dims, listed fastest first, with the strides of each of Tensors tensors.
template <int Capacity, int Tensors> struct Strided {
  i64 rank;
  struct Dim {
    FastDivmod size;
    i64 strides[Tensors];
  } dims[Capacity];

#ifdef __CUDACC__
  // Returns the offset of element number `flat` in each tensor. Index is int if there are under 2^31, else i64.
  // Offset may be int if the offsets are under 2^31 too.
  template <class Offset = i64, class Index>
  __device__ __forceinline__ Offsets<Tensors, Offset> offsets(Index flat) const {
    Offsets<Tensors, Offset> offsets = {};
#pragma unroll(Capacity <= 5 ? Capacity : 1)
    for (int dim = 0; dim < Capacity; ++dim) {
      if (dim >= int(rank)) break;
      const Index index = dims[dim].size.divmod(flat);
#pragma unroll
      for (int tensor = 0; tensor < Tensors; ++tensor) offsets.of[tensor] += index * Offset(dims[dim].strides[tensor]);
    }
    return offsets;
  }
#endif
};

}  // namespace stride_by_stride
#endif
