// The lists in scratch memory through which radix select and the passes of a radix sort hand on their elements.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_RADIX_LIST_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_RADIX_LIST_CUH

#include "slices.cuh"

namespace stride_by_stride {

// What radix select found in one slice.
struct Selection {
  u64 cutoff;  // No listed radix key is lower.
  i64 count;   // how many elements it listed, which is k or a few more
};

#ifdef __CUDACC__
// An element of a slice, while it is being sorted.
template <class T> struct alignas(2 * sizeof(RadixKey<T>)) Item {
  RadixKey<T> key;
  u32 index;
};
#endif

// Both arrays are (slices, capacity). Where a kernel is given no list, it reads the input or writes the outputs.
template <class T> struct RadixList {
  void* keys;  // radix keys, each as wide as T
  u32* indices;
  i64 capacity;

#ifdef __CUDACC__
  __device__ __forceinline__ explicit operator bool() const { return capacity; }
  __device__ __forceinline__ Bits<T>* keys_of(i64 slice) const {
    return static_cast<Bits<T>*>(keys) + slice * capacity;
  }
  __device__ __forceinline__ u32* indices_of(i64 slice) const { return indices + slice * capacity; }
#endif
};

}  // namespace stride_by_stride
#endif
