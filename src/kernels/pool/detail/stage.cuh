// Copying a run of neighbouring elements into shared memory, 16 bytes at a time, however it is aligned.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_STAGE_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_STAGE_CUH

#include "../../common/cache_policy.cuh"
#include "../../common/shared.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// From sm_80 on, this is an asynchronous copy. It takes no register, so a thread can have any number in flight.
// The elements are read only once, so where it can, it tells the cache to evict them first.
template <class T> __device__ __forceinline__ void start_copy(T* shared, const T* global) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(u32(__cvta_generic_to_shared(shared))),
      "l"(global), "l"(CachePolicy<true>(true).bits)
      : "memory");
#elif __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(u32(__cvta_generic_to_shared(shared))), "l"(global)
               : "memory");
#else
  store(shared, load_once<16 / sizeof(T)>(global));
#endif
}

// The whole block starts to copy `count` elements, and gets the address of the copy. That is as far from a 16-byte
// boundary as `source` is, so shared memory needs 16 spare bytes.
template <class T> __device__ __forceinline__ const T* start_staging(const T* source, int count) {
  constexpr int wide = 16 / sizeof(T);
  const int thread = threadIdx.x, skew = int(reinterpret_cast<u64>(source) / sizeof(T) % wide);
  const int first = minimum((wide - skew) % wide, count), end = first + (count - first) / wide * wide;
  T* const staged = shared_memory<T>() + skew;
#pragma unroll 2
  for (int i = first + thread * wide; i < end; i += blockDim.x * wide) start_copy(staged + i, source + i);
  // The elements before the first whole vector and after the last one move singly.
  const int single = thread < first ? thread : end + thread - first;
  if (single < count) staged[single] = source[single];
  return staged;
}

// Waits until the whole block may read the copy.
__device__ __forceinline__ void finish_staging() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}
#endif

}  // namespace stride_by_stride
#endif
