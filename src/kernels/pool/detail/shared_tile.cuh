// What pool_runs_backward and pool_box_backward share: a tile of the input's gradient, which one block adds up in
// shared memory and then writes once. Every array of four runs over depth, height, width and channels.
// A slot is a place in shared memory. The parameter structs are laid out so that they have no padding bytes.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_SHARED_TILE_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_SHARED_TILE_CUH

#include "../../common/shared.cuh"
#include "backward.cuh"

namespace stride_by_stride {

inline constexpr int shared_tile_most_threads = 512;
inline constexpr int shared_tile_vector = 4;  // the elements in one store of a contiguous tile
inline constexpr int walk_steps = 8;

// An Axis in 32 bits and with no branch, since every thread of a block works out where its tile lies.
// Window o reaches from input (o * advance) / scale - padding to input (o * advance + extent) / scale - padding.
// Fixed windows have a scale of 1, and adaptive ones the number of outputs.
struct TiledAxis {
  FastDivmod advance, scale;
  FastDivmod tiles;  // how many tiles lie along the axis
  int extent, padding, counted_padding;
  int length, outputs;
  int tile;    // the inputs of a whole tile
  int margin;  // how far shared memory reaches beyond the tile on each side
  int input_stride, output_stride, argmax_stride;

#ifdef __CUDACC__
  __device__ __forceinline__ int start(int output) const { return scale.divide(output * int(advance.value)) - padding; }
  __device__ __forceinline__ int last(int output) const {
    return scale.divide(output * int(advance.value) + extent) - padding;
  }
  __device__ __forceinline__ int counted(int output) const {
    return minimum(last(output) + 1, length + counted_padding) - maximum(start(output), -counted_padding);
  }
  __device__ __forceinline__ Range<int> covering_windows(int input) const {
    const int scaled = (input + padding) * int(scale.value);
    return {advance.divide(maximum(scaled - extent + int(advance.value) - 1, 0)),
            minimum(advance.divide(scaled + int(scale.value) - 1) + 1, outputs)};
  }
#endif
};

// How threads move a box between global memory, where it has any strides, and shared memory, where it is packed.
// Finding an element costs more than moving it, so a work item takes `walk_steps` of them, spaced along one dim.
struct Walk {
  FastDivmod items[4];             // the work items along each dim
  i64 dim;                         // the dim along which an item steps
  int is_dim[4];                   // 1 for that dim, and 0 for the others
  int count;                       // the work items in all
  int step;                        // the distance between an item's elements, along that dim
  int global_bytes, shared_bytes;  // the same distance, in each memory
  int pitches[4];                  // the box's strides in shared memory
};

// T is the element type, and Argmax the saved argmax's type or NoArgmax.
template <class T, class Argmax> struct SharedTileParams {
  T* grad_input;         // shaped as the input, and packed
  const T* grad_output;  // shaped as the output, with any strides
  const Argmax* argmax;  // likewise, or null for an average
  Strided<4, 3> outer;   // the outer dims, with the strides of those three
  TiledAxis axes[4];
  Walk walk;          // over a tile
  int count;          // the tiles
  int is_contiguous;  // whether a tile is one unbroken span of the input's gradient
};

#ifdef __CUDACC__
// Stepping by a count of bytes takes one addition. With a count of elements, the compiler scales every index anew.
template <class T> __device__ __forceinline__ T* past(T* address, int bytes) {
  return reinterpret_cast<T*>(const_cast<char*>(reinterpret_cast<const char*>(address)) + bytes);
}

// The elements of one work item of a Walk, in a box that has been cut down to `sizes` at the tensor's edge.
struct WalkItem {
  int at[4];     // the first element's coordinates
  int slot = 0;  // where shared memory keeps it
  int room = 0;  // Element j exists if j * step < room.

  __device__ __forceinline__ WalkItem(const Walk& walk, int item, const int (&sizes)[4]) {
    bool exists = true;
#pragma unroll
    for (int a = 3; a >= 0; --a) {
      at[a] = a ? walk.items[a].divmod(item) : item;
      slot += at[a] * walk.pitches[a];
      room += (sizes[a] - at[a]) * walk.is_dim[a];  // Indexing by walk.dim would move the arrays to local memory.
      exists &= at[a] < sizes[a];
    }
    if (!exists) room = 0;
  }
};

// One block's tile, and the outputs whose windows cover part of it. Those near its edge are its halo, which the
// neighbouring tiles read too.
template <class T, class Argmax> struct SharedTile {
  int first_input[4], inputs[4];
  int first_output[4], outputs[4];
  T* grad_input;         // at the first input
  const T* grad_output;  // at the first output
  const Argmax* argmax;  // likewise
  int lead;              // A contiguous tile starts this far into a vector, in global and in shared memory alike.

  __device__ __forceinline__ SharedTile(const SharedTileParams<T, Argmax>& p, int tile) {
    i64 input = 0, output = 0, winner = 0;
#pragma unroll
    for (int a = 3; a >= 0; --a) {
      const TiledAxis& axis = p.axes[a];
      first_input[a] = first_output[a] = 0, inputs[a] = axis.length, outputs[a] = axis.outputs;
      if (int(axis.tiles.value) == 1) continue;
      first_input[a] = axis.tiles.divmod(tile) * axis.tile;
      inputs[a] = minimum(axis.tile, axis.length - first_input[a]);
      first_output[a] = axis.covering_windows(first_input[a]).first;
      outputs[a] = axis.covering_windows(first_input[a] + inputs[a] - 1).end - first_output[a];
      input += i64(first_input[a]) * axis.input_stride;
      output += i64(first_output[a]) * axis.output_stride;
      winner += i64(first_output[a]) * axis.argmax_stride;
    }
    const Offsets<3> plane = p.outer.offsets(tile);
    grad_input = p.grad_input + (plane.of[0] + input);
    grad_output = p.grad_output + (plane.of[1] + output);
    argmax = p.argmax + (plane.of[2] + winner);
    lead = int(plane.of[0] + input) & (shared_tile_vector - 1);
  }

  // Rounds the tile's sums and writes them. `sums` lies `lead` elements past a multiple of 16 bytes.
  __device__ __forceinline__ void write(const SharedTileParams<T, Argmax>& p, const acc_t<T>* sums) const {
    if (p.is_contiguous) {
      constexpr int width = shared_tile_vector;
      const int count = inputs[0] * inputs[1] * inputs[2] * inputs[3];
      const int head = minimum(-lead & (width - 1), count), tail = count - (count - head) % width;
#pragma unroll 2
      for (int i = head + threadIdx.x * width; i < tail; i += blockDim.x * width)
        store(grad_input + i, convert<T>(load<width>(sums + i)));
      const int ragged = threadIdx.x < head ? threadIdx.x : tail + threadIdx.x - head;
      if (ragged < count) grad_input[ragged] = T(sums[ragged]);
      return;
    }
    const Walk& walk = p.walk;
    for (int i = threadIdx.x; i < walk.count; i += blockDim.x) {
      const WalkItem item(walk, i, inputs);
      int offset = 0;
#pragma unroll
      for (int a = 0; a < 4; ++a) offset += item.at[a] * p.axes[a].input_stride;
      T* target = grad_input + offset;
      const acc_t<T>* sum = sums + item.slot;
#pragma unroll
      for (int j = 0; j < walk_steps; ++j) {
        if (j * walk.step >= item.room) break;
        *target = T(*sum);
        target = past(target, walk.global_bytes), sum = past(sum, walk.shared_bytes);
      }
    }
  }
};
#endif

}  // namespace stride_by_stride
#endif
