// Coalesced stores for a warp in which each thread has made a tile of its own, several stores wide.
//
// If each thread stored its own, one store of the warp would leave gaps between its lanes, and every sector would be
// written in part several times. So each row passes through shared memory, and neighbouring lanes store neighbours.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_WARP_STORES_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_WARP_STORES_CUH

#include "../../common/warp.cuh"
#include "tiles.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// A row of a tile is Count stores of Width elements of type T. All 32 lanes must make every call.
template <class T, int Width, int Count> struct WarpStores {
  T* targets[Count];  // where this lane stores its j-th vector of row 0
  u32 rows[Count];    // Bit r says whether that vector exists in row r.

  // `corner` is the first element of our own tile, of which `own_rows` and the first `own_columns` columns exist.
  __device__ __forceinline__ WarpStores(T* tensor, i64 corner, u32 own_rows, int own_columns) {
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      const u32 vector = j * warp_size + threadIdx.x % warp_size, owner = vector / Count;
      const int column = vector % Count * Width;
      targets[j] = tensor + (__shfl_sync(whole_warp, corner, owner) + column);
      rows[j] = __shfl_sync(whole_warp, own_rows, owner);
      if (column >= __shfl_sync(whole_warp, own_columns, owner)) rows[j] = 0;
    }
  }

  // Writes row number `row` of every lane's tile, which lies `offset` elements past row 0.
  __device__ __forceinline__ void write(int row, int offset, const Vector<T, 1> (&own)[Count * Width]) const {
    __shared__ Words<T, Width> vectors[tile_threads * Count];
    const int lane = threadIdx.x % warp_size;
    Words<T, Width>* const ours = vectors + (threadIdx.x - lane) * Count;
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      Vector<T, Width> vector;
#pragma unroll
      for (int x = 0; x < Width; ++x) vector[x] = own[j * Width + x][0];
      ours[lane * Count + j] = bit_cast<Words<T, Width>>(vector);
    }
    __syncwarp();
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      const Words<T, Width> vector = ours[j * warp_size + lane];
      if (rows[j] >> row & 1) store(targets[j] + offset, bit_cast<Vector<T, Width>>(vector));
    }
    __syncwarp();
  }
};
#endif

}  // namespace stride_by_stride
#endif
