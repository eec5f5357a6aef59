// Top-k across a strided dim, for k up to 16, with one slice in each thread's registers.
//
// Neighbouring threads take neighbouring slices, so a warp's loads are coalesced though no slice is packed. A thread
// sorts K new keys with a sorting network, and merges them into its best K.
//
// Limits: k up to 16, and slices of up to 32,768 elements, which are spread over at most 6 dims.
#ifndef STRIDE_BY_STRIDE_TOPK_COLUMNS_CUH
#define STRIDE_BY_STRIDE_TOPK_COLUMNS_CUH

#include "detail/network.cuh"

namespace stride_by_stride {

template <class T> struct TopkColumnsParams {
  Slices<T> slices;
};

#ifdef __CUDACC__
// T      the element type
// K      k, rounded up to a power of two
// Width  the slices that a thread takes. If it is over 1, they lie side by side and make aligned vectors.
template <class T, int K, int Width>
__global__ void __launch_bounds__(128) topk_columns(const __grid_constant__ TopkColumnsParams<T> p) {
  using Key = ShortKey<T>;
  constexpr int batch = maximum(K, Width == 1 && sizeof(T) <= 4 ? 16 : 8);
  const KeyCodec<T, Key> codec = {RadixOrder<T>(p.slices.largest), short_index_bits};
  const int length = p.slices.length;
  for (i64 number = global_thread_id() * Width; number < p.slices.count; number += total_threads() * Width) {
    const T* next = p.slices[number].input.first;
    Key best[Width][K] = {};
    for (int start = 0; start < length; start += batch) {
      Vector<T, Width> vectors[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i, next += p.slices.strides[0]) {
        vectors[i] = splat<Width>(codec.order.worst());
        if (start + i < length) vectors[i] = load_once<Width>(next);
      }
#pragma unroll
      for (int first = 0; first < batch; first += K) {
        if (first % 8 == 0 && start + first >= length) break;
#pragma unroll
        for (int column = 0; column < Width; ++column) {
          Key fresh[K];
#pragma unroll
          for (int i = 0; i < K; ++i)
            fresh[i] = codec.key(codec.order.radix_key(vectors[first + i], column), start + first + i);
          sort_registers<true>(fresh);
          keep_best(best[column], fresh);
        }
      }
    }
#pragma unroll
    for (int column = 0; column < Width; ++column) {
      const Slice<T> slice = p.slices[number + column];
#pragma unroll
      for (int slot = 0; slot < K; ++slot)
        if (slot < p.slices.k) codec.write(slice, slot, best[column][slot]);
    }
  }
}
#endif

}  // namespace stride_by_stride
#endif
