// Loads that tell the L2 cache which lines to evict first.
//
// An input that is read once would push everything else out of the cache, and each line that an earlier kernel wrote
// must first be written back. Lines that are evicted first push out only one another. Unlike a streaming load, this
// leaves the L1 cache alone, so a sector's elements may still be loaded one by one. It does nothing before sm_90.
#ifndef STRIDE_BY_STRIDE_COMMON_CACHE_POLICY_CUH
#define STRIDE_BY_STRIDE_COMMON_CACHE_POLICY_CUH

#include "vector.cuh"

namespace stride_by_stride {

// Evicting first saves at most one cache's worth of writes, but some lines leave too early and are fetched twice. So it
// pays only for an input of up to about twice the size of an H100's L2 cache.
inline constexpr i64 most_bytes_to_evict_first = 96 << 20;

#ifdef __CUDACC__
// Without CacheHint, the loads are plain ones, which the compiler is freer to arrange.
template <bool CacheHint> struct CachePolicy {
  u64 bits = 0;

  __device__ __forceinline__ explicit CachePolicy([[maybe_unused]] bool evicts_first = false) {
#if __CUDA_ARCH__ >= 900
    u64 first, normal;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
    bits = evicts_first ? first : normal;
#endif
  }

  // Loads N elements of global memory that the kernel does not write, up to 16 bytes in all.
  template <int N, class T> __device__ __forceinline__ Words<T, N> load(const T* address) const {
#if __CUDA_ARCH__ >= 900
    if constexpr (CacheHint) {
      static_assert(sizeof(T) * N <= 16);
      Words<T, N> w;
      if constexpr (sizeof w == 16) {
        asm("ld.global.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], %5;"
            : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
            : "l"(address), "l"(bits));
      } else if constexpr (sizeof w == 8) {
        asm("ld.global.L2::cache_hint.v2.b32 {%0, %1}, [%2], %3;" : "=r"(w[0]), "=r"(w[1]) : "l"(address), "l"(bits));
      } else if constexpr (sizeof w == 4) {
        asm("ld.global.L2::cache_hint.b32 %0, [%1], %2;" : "=r"(w[0]) : "l"(address), "l"(bits));
      } else if constexpr (sizeof w == 2) {
        asm("ld.global.L2::cache_hint.b16 %0, [%1], %2;" : "=h"(w) : "l"(address), "l"(bits));
      } else {
        u16 widened;  // No register is narrower.
        asm("ld.global.L2::cache_hint.u8 %0, [%1], %2;" : "=h"(widened) : "l"(address), "l"(bits));
        w = u8(widened);
      }
      return w;
    } else
#endif
      return *reinterpret_cast<const Words<T, N>*>(address);
  }
};
#endif

}  // namespace stride_by_stride
#endif
