// Address arithmetic that the compiler leaves as it is written. Kernels with small windows spend more instructions
// on addresses than on their taps.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_ADDRESSES_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_ADDRESSES_CUH

#include "../../common/integers.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// Returns a * b + c. Given the plain expression, the compiler often widens a and b, and multiplies in 64 bits.
__device__ __forceinline__ i64 multiply_add(int a, int b, i64 c) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(c) : "r"(a), "r"(b));
  return c;
}

// Returns global + steps * stride, for a small `steps`. Given the plain expression, the compiler rebuilds the whole
// 64-bit address from the tensor's start for each guarded access, which takes six instructions and not two.
template <class T> __device__ __forceinline__ T* stepped(T* global, int steps, int stride) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(global) : "r"(stride), "r"(steps * int(sizeof(T))));
  __builtin_assume(__isGlobal(global));
  return global;
}
#endif

}  // namespace stride_by_stride
#endif
