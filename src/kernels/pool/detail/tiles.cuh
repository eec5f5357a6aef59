// What the kernels with compiled-in windows share: such a window, and a row of global memory held in registers.
// Every loop that indexes registers is unrolled, so the index is a constant and no array ever reaches memory.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_TILES_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_TILES_CUH

#include "../../common/cache_policy.cuh"
#include "addresses.cuh"
#include "windows.cuh"

namespace stride_by_stride {

inline constexpr int tile_threads = 128;

#ifdef __CUDACC__
// The window of one axis, with torch's arguments. A thread's tile has Tile neighbouring outputs along the axis.
template <int Kernel, int Stride, int Padding, int Dilation, int Tile> struct Taps {
  static constexpr int kernel = Kernel, stride = Stride, padding = Padding, dilation = Dilation, tile = Tile;
  static constexpr int reach = (Kernel - 1) * Dilation + 1;  // the inputs from a window's first tap to its last
  static constexpr int advance = Tile * Stride;              // the inputs from one tile to the next
  static constexpr int span = advance - Stride + reach;      // the inputs under one tile

  // Whether a window has a tap this far from its start.
  static __device__ constexpr bool has_tap(int distance) {
    return distance >= 0 && distance < reach && distance % Dilation == 0;
  }
  // Whether the j-th input under a tile is inside the input, when inputs `first` to `end - 1` are. Only the first
  // few can lie in the left padding, so most take one comparison with a constant.
  static __device__ __forceinline__ bool is_inside(int j, int first, int end) {
    return (j >= Padding || j >= first) && j < end;
  }
  // How far the first tap inside the input lies from the window's start.
  static __device__ __forceinline__ int first_inside(int output) {
    return Padding ? ceil_div(maximum(Padding - output * Stride, 0), Dilation) * Dilation : 0;
  }
  // This is Axis::counted, but it gives at least 1, since a tile may hang over the output's edge.
  static __device__ __forceinline__ int counted(const Axis& axis, int output) {
    const int from = output * Stride - Padding, margin = Padding ? int(axis.counted_padding) : 0;
    return Kernel == 1 ? 1
                       : maximum(minimum(from + Kernel, int(axis.length.value) + margin) - maximum(from, -margin), 1);
  }
};

// The same window as the Taps A, with another tile.
template <class A, int Tile> using Retiled = Taps<A::kernel, A::stride, A::padding, A::dilation, Tile>;

// Whether 0 <= coordinate < size, in one comparison.
__device__ __forceinline__ bool is_below(int coordinate, const FastDivmod& size) {
  return u32(coordinate) < u32(size.value);
}

// Returns the address of a column. Columns that move in vectors lie side by side.
template <int Width, class T> __device__ __forceinline__ T* at_column(T* row, int column, int stride) {
  return Width > 1 ? row + column : stepped(row, column, stride);
}

// Part of a row in registers: the columns from origin - Before to origin + After - 1, each with Vec channels of type
// T. One load fetches Width columns, and either Vec or Width is 1. Columns outside the row hold `fill`.
template <class T, int Vec, int Width, int Before, int After> struct RegisterRow {
  static constexpr int lead = ceil_div(Before, Width), count = lead + ceil_div(After, Width);
  Words<T, Vec * Width> chunks[count];

  // Width divides `origin` and `size`, so a chunk lies wholly inside the row or wholly outside.
  template <class Policy = CachePolicy<false>>
  __device__ __forceinline__ RegisterRow(const T* at_origin, int stride, bool exists, int origin,
                                         const FastDivmod& size, T fill, Policy policy = Policy()) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int column = (i - lead) * Width;
      chunks[i] = bit_cast<Words<T, Vec * Width>>(splat<Vec * Width>(fill));
      const T* const address = at_column<Width>(at_origin, column, stride);
      if (exists && is_below(origin + column, size)) chunks[i] = policy.template load<Vec * Width>(address);
    }
  }
  __device__ __forceinline__ Vector<T, Vec> operator[](int column) const {
    const int from_first = column + lead * Width;
    return bit_cast<Vector<Vector<T, Vec>, Width>>(chunks[from_first / Width])[from_first % Width];
  }
};

// Writes those of Count columns that lie inside the row, Width columns in a store.
template <int Width, class T, int Vec, int Count>
__device__ __forceinline__ void write_row(T* at_origin, int stride, int origin, const FastDivmod& size,
                                          const Vector<T, Vec> (&columns)[Count]) {
#pragma unroll
  for (int first = 0; first < Count; first += Width) {
    Vector<Vector<T, Vec>, Width> chunk;
#pragma unroll
    for (int i = 0; i < Width; ++i) chunk[i] = columns[first + i];
    T* const address = at_column<Width>(at_origin, first, stride);
    if (is_below(origin + first, size)) store(address, bit_cast<Vector<T, Vec * Width>>(chunk));
  }
}
#endif

}  // namespace stride_by_stride
#endif
