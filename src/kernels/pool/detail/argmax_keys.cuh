// A maximum and its position as one integer, so that comparing two of them settles ties and NaNs too.
//
// The value is in the key's high bits, in a form that orders as an integer. The position is in the low bits. It is
// inverted so that the first maximum wins, but not for a NaN, because the last NaN wins. Unlike MaxWithArgmax's
// `combine`, the maximum of two keys is right in whichever order the taps come.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_ARGMAX_KEYS_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_ARGMAX_KEYS_CUH

#include "reductions.cuh"

namespace stride_by_stride {

// A 16-bit float that is widened to a float has at least this many zeros at its end, which the position can take.
inline constexpr int key_position_bits = 13;

#ifdef __CUDACC__
// R is a MaxWithArgmax whose elements have at most 4 bytes.
template <class R> struct ArgmaxKeys {
  using T = typename R::Element;
  static constexpr bool is_wide = sizeof(T) == 4;
  using Key = conditional_t<is_wide, i64, int>;
  using Reduction = Max<Key, R::vec>;
  static constexpr int last_position = (1 << key_position_bits) - 1, nan = 0x7fffffff - last_position;

  static __device__ __forceinline__ Reduction pack(const R& reduced) {
    Reduction keys;
#pragma unroll
    for (int c = 0; c < R::vec; ++c) {
      const acc_t<T> value = acc_t<T>(reduced.values[c]);
      int high, low = last_position - reduced.argmax[c];
      if constexpr (is_float<T>) high = value != value ? nan : swap_sign_form(bit_cast<int>(value));
      else high = is_wide ? value : value * (last_position + 1);
      if (value != value) low = reduced.argmax[c];
      keys.values[c] = is_wide ? Key(u64(high) << 32 | u32(low)) : Key(high | low);
    }
    return keys;
  }

  static __device__ __forceinline__ R unpack(const Reduction& keys) {
    R reduced;
#pragma unroll
    for (int c = 0; c < R::vec; ++c) {
      const Key key = keys.values[c];
      const int high = is_wide ? int(i64(key) >> 32) : int(key) & ~last_position;
      if constexpr (is_float<T>) reduced.values[c] = typename R::Kept(bit_cast<float>(swap_sign_form(high)));
      else reduced.values[c] = is_wide ? high : high >> key_position_bits;
      reduced.argmax[c] = int(is_float<T> && high == nan ? key : ~key) & last_position;
    }
    return reduced;
  }

 private:
  // Converts a float's sign and magnitude to two's complement, or back. Both zeros become 0, so they tie.
  static __device__ __forceinline__ int swap_sign_form(int bits) { return bits < 0 ? int(0x80000000u - bits) : bits; }
};
#endif

}  // namespace stride_by_stride
#endif
