// A warp passes its rows and its winners through shared memory, so that its global loads and stores are coalesced.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_STAGING_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_STAGING_CUH

#include "rows.cuh"

namespace stride_by_stride {

inline constexpr int bank_row_bytes = 128;

#ifdef __CUDACC__
// Returns a value that all lanes of the warp have. The shuffle tells the compiler so. It then knows that a branch on
// the value keeps the lanes together, and makes no second copy of later shuffles for a warp that has diverged.
__device__ __forceinline__ u32 warp_uniform(u32 value) { return __shfl_sync(whole_warp, value, 0); }

// Starts to copy N elements, of 4, 8 or 16 bytes in all, from global to shared memory. An asynchronous copy needs no
// register, so any number can be in flight.
template <int N, class T> __device__ __forceinline__ void copy_async(T* to, const T* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  constexpr int bytes = N * sizeof(T);
  const u32 address = __cvta_generic_to_shared(to);
  if constexpr (bytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(bytes) : "memory");
#else
  store(to, load<N>(from));
#endif
}

// Waits for this thread's copies. Other threads may read them after a barrier.
__device__ __forceinline__ void wait_for_async_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The warp starts to copy a packed row to the same positions of `tile`. `filler` completes its first and last vector.
template <class T> __device__ __forceinline__ void stage_packed(const Row<T>& row, T* tile, T filler) {
  constexpr u32 width = vector_width<T>, half_warp = warp_size / 2;
  const u32 lane = threadIdx.x % warp_size, first = row.begin != 0, last = row.end / width;
#pragma unroll 1
  for (u32 number = first + lane; number < last; number += warp_size)
    copy_async<width>(tile + number * width, row.origin + number * width);
  if ((row.begin | row.end) % width) {  // Each half of the warp takes one ragged end.
    const bool is_ragged = lane < half_warp ? first : last >= first && row.end % width;
    const u32 position = (lane < half_warp ? 0 : last * width) + lane % half_warp;
    if (is_ragged && lane % half_warp < width) tile[position] = row.holds(position) ? row.origin[position] : filler;
  }
}

// The thread starts to copy every `step`-th of a line's `length` elements to `tile`, from number `first` on.
template <int Loads, class T>
__device__ __forceinline__ void stage_strided(Line<const T> line, int length, int first, int step, T* tile) {
  const T* next = &line[first];
  const i64 jump = step * line.stride;
  if constexpr (sizeof(T) >= 4) {
#pragma unroll 4
    for (int index = first; index < length; index += step, next += jump) copy_async<1>(tile + index, next);
  } else {  // These are too narrow for an asynchronous copy, so Loads of them wait in registers.
#pragma unroll 1
    for (int start = first; start < length; start += Loads * step) {
      T items[Loads];
#pragma unroll
      for (int i = 0; i < Loads; ++i, next += jump) items[i] = start + i * step < length ? *next : T();
#pragma unroll
      for (int i = 0; i < Loads; ++i)
        if (start + i * step < length) tile[start + i * step] = items[i];
    }
  }
}

// A list of keys in shared memory. Each lane stores a few neighbours, so a gap after every row of banks keeps the
// lanes from meeting in one.
template <class Key> struct StagedKeys {
  Key* keys;

  __device__ __forceinline__ Key& operator[](u32 at) const { return keys[at + at / (bank_row_bytes / sizeof(Key))]; }
};
#endif

}  // namespace stride_by_stride
#endif
