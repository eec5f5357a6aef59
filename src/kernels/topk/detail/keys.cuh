// A key is one unsigned integer, with an element's radix key in its high bits and its inverted index in its low bits.
// No two elements of a slice have the same key, and the first k of a stable sort are the k highest keys. So no kernel
// has to think about ties.
//
// The type Key is the narrowest of u32, u64 (up to 62 bits) and WideKey that holds both parts.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_KEYS_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_KEYS_CUH

#include "slices.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// An unsigned integer of 128 bits. Shifts are by less than 128.
struct WideKey {
  u64 low, high;

  WideKey() = default;
  __device__ __forceinline__ WideKey(u64 low, u64 high = 0) : low(low), high(high) {}
  __device__ __forceinline__ explicit operator u64() const { return low; }
  __device__ __forceinline__ bool operator<(WideKey b) const {
    return (high < b.high) | ((high == b.high) & (low < b.low));
  }
  __device__ __forceinline__ WideKey operator+(WideKey b) const {
    return {low + b.low, high + b.high + (low + b.low < low)};
  }
  __device__ __forceinline__ WideKey operator-(WideKey b) const { return {low - b.low, high - b.high - (low < b.low)}; }
  __device__ __forceinline__ WideKey operator<<(int n) const {
    return n >= 64 ? WideKey(0, low << (n - 64)) : WideKey(low << n, high << n | low >> 1 >> (63 - n));
  }
  __device__ __forceinline__ WideKey operator>>(int n) const {
    return n >= 64 ? WideKey(high >> (n - 64)) : WideKey(low >> n | high << 1 << (63 - n), high >> n);
  }
};

__device__ __forceinline__ int bit_length(u32 key) { return 32 - __clz(key); }
__device__ __forceinline__ int bit_length(u64 key) { return 64 - __clzll(key); }
__device__ __forceinline__ int bit_length(WideKey key) {
  return key.high ? 64 + bit_length(key.high) : bit_length(key.low);
}

// Whether key `a` sorts before key `b`.
template <class Key> __device__ __forceinline__ bool is_better(Key a, Key b) {
#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900)
  // Integers under 2^62 order as the doubles with their bits do, and these chips' double units are fast and idle.
  if constexpr (is_same<Key, u64>) return bit_cast<double>(a) > bit_cast<double>(b);
#endif
  return b < a;
}

// Packs and unpacks the keys of elements of type T.
template <class T, class Key> struct KeyCodec {
  RadixOrder<T> order;
  int index_bits;  // at most 32

  __device__ __forceinline__ u32 last_index() const { return u32((1ull << index_bits) - 1); }
  __device__ __forceinline__ Key key(RadixKey<T> radix_key, u32 index) const {
    return (Key(radix_key) << index_bits) + Key(last_index() - index);
  }
  __device__ __forceinline__ RadixKey<T> radix_key(Key key) const { return RadixKey<T>(u64(key >> index_bits)); }
  __device__ __forceinline__ u32 index(Key key) const { return ~u32(u64(key)) & last_index(); }

  // Returns the value that has `key`. A zero or a NaN is read again for its own bits, by calling read().
  template <class Read> __device__ __forceinline__ T value(Key key, Read read) const {
    return order.is_ambiguous(radix_key(key)) ? read() : order.value(radix_key(key));
  }

  // Writes the element that has `key` to position `slot` of the outputs.
  __device__ __forceinline__ void write(const Slice<T>& slice, u32 slot, Key key, u32 first_index = 0) const {
    const u32 at = index(key) - first_index;
    slice.values[slot] = value(key, [&] { return slice.input[at]; });
    slice.indices[slot] = at;
  }
};
#endif

}  // namespace stride_by_stride
#endif
