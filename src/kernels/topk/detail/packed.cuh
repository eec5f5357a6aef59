// Comparing all the unsigned fields of a word at once, which is called SIMD within a register.
// A field has FieldBits bits, and may be the whole word.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_PACKED_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_PACKED_CUH

#include "rows.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// Returns the larger of each two fields, which have at least 16 bits.
template <int FieldBits, class Word> __device__ __forceinline__ Word packed_max(Word a, Word b) {
  if constexpr (FieldBits > 16) {
    return max(a, b);
  } else {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    return (max(a, b) & 0xffff0000) | max(a & 0xffff, b & 0xffff);
#endif
  }
}

// Returns 32 bits, in which the top bit of each field is set if that field is at least `threshold`.
template <int FieldBits, class Word> __device__ __forceinline__ u32 packed_reach(Word word, Word threshold) {
  if constexpr (FieldBits > 16) {
    return word >= threshold ? 1u << 31 : 0;
  } else {
    constexpr u32 ones = ~0u / ((1u << FieldBits) - 1), tops = ones << (FieldBits - 1);
    // With the top bits set aside, no field borrows from the next. They decide wherever they differ.
    const u32 thresholds = threshold * ones, rest = (word | tops) - (thresholds & ~tops);
    return ((word & ~thresholds) | (~(word ^ thresholds) & rest)) & tops;
  }
}

// The radix keys of a vector of T, packed as its elements are.
template <class T> using RadixVector = Vector<RadixKey<T>, 16 / sizeof(RadixKey<T>)>;

// One bit for each of up to 32 elements of type T, in several vectors. A thread first marks the elements that reach a
// threshold, with no branch, and then visits the few marks. Each mark is where packed_reach leaves it, shifted down
// by its word's number.
template <class T> struct Marks {
  static constexpr int vectors = 32 / vector_width<T>, words = sizeof(RadixVector<T>) / sizeof(RadixKey<T>);
  static constexpr int field_bits = minimum<int>(8 * sizeof(T), 32), per_word = 32 / field_bits;
  struct Element {
    u32 vector, item;
  };
  u32 mask = 0;

  __device__ __forceinline__ void mark(int vector, const RadixVector<T>& keys, RadixKey<T> threshold) {
#pragma unroll
    for (int w = 0; w < words; ++w)
      mask |= packed_reach<field_bits>(keys[w], threshold) >> (field_bits - 1 - vector * words - w);
  }
  __device__ __forceinline__ void clear(int vector, int item) {
    mask &= ~(1u << (item % per_word * field_bits + vector * words + item / per_word));
  }
  __device__ __forceinline__ u32 count() const { return __popc(mask); }

  // Clears one mark, and returns its element.
  __device__ __forceinline__ Element pop() {
    const u32 bit = 31 - __clz(mask), word = bit % field_bits;
    mask ^= 1u << bit;
    return {word / words, word % words * per_word + bit / field_bits};
  }
};
#endif

}  // namespace stride_by_stride
#endif
