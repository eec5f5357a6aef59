// The gradient of global pooling, which fills each plane from one number.
//
// The gradient is written as one flat array, with one 16-byte store for each thread.
//
// Limits: one window covers the whole of each plane, a plane has 16 bytes or more, and the input is not channels-last.
#ifndef STRIDE_BY_STRIDE_POOL_WHOLE_BACKWARD_CUH
#define STRIDE_BY_STRIDE_POOL_WHOLE_BACKWARD_CUH

#include "../common/strided.cuh"
#include "detail/reductions.cuh"

namespace stride_by_stride {

template <class T, class Argmax> struct PoolWholeBackwardParams {
  T* grad_input;         // (planes, plane_size), packed
  const T* grad_output;  // (planes)
  const Argmax* argmax;  // (planes), or null for an average
  i64 count;             // the elements of grad_input
  double fraction;       // 1 over an average's divisor
  FastDivmod plane_size;
  Strided<4, 2> planes;  // with the strides of grad_output and argmax
};

#ifdef __CUDACC__
// T is the element type. Argmax is the saved argmax's type: u8 or i64, or NoArgmax for an average.
template <class T, class Argmax>
__global__ void pool_whole_backward(const __grid_constant__ PoolWholeBackwardParams<T, Argmax> p) {
  constexpr int width = 16 / sizeof(T);
  [[maybe_unused]] const acc_t<T> fraction = acc_t<T>(p.fraction);
  for (i64 i = global_thread_id() * width; i < p.count; i += total_threads() * width) {
    i64 plane = i;
    const i64 position = p.plane_size.divmod(plane);
    const int in_first = int(minimum<i64>(p.plane_size.value - position, width));
    Vector<T, width> grads;
    // A vector ends in the plane where it starts, or in the next.
#pragma unroll
    for (int next = 0; next < 2; ++next) {
      const int from = next * in_first;
      if (from == width || i + from == p.count) break;
      const auto& strides = p.planes.dims[0].strides;
      const i64 own = plane + next;
      const Offsets<2> at = p.planes.rank > 1 ? p.planes.offsets(own) : Offsets<2>{own * strides[0], own * strides[1]};
      T grad = p.grad_output[at.of[0]];
      [[maybe_unused]] int winner = 0;
      if constexpr (is_same<Argmax, NoArgmax>) grad = T(acc_t<T>(grad) * fraction);
      else winner = int(maximum<i64>(minimum<i64>(p.argmax[at.of[1]] + (next ? from : -position), width), -1));
#pragma unroll
      for (int j = 0; j < width; ++j)
        if (j >= from) grads[j] = is_same<Argmax, NoArgmax> || j == winner ? grad : T(0.0f);
    }
    if (i + width <= p.count) {
      store(p.grad_input + i, grads);
    } else {
#pragma unroll
      for (int j = 0; j < width; ++j)
        if (i + j < p.count) p.grad_input[i + j] = grads[j];
    }
  }
}
#endif

}  // namespace stride_by_stride
#endif
