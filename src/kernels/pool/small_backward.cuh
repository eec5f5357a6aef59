// The gradient of pooling with a small window that is compiled in, as a gather in registers.
//
// A thread owns a tile of inputs. It fetches the gradient of each window that covers part of the tile once, and the
// compiler works out which tap lands on which input. There are no atomics, and each input is written once.
//
// Limits: fixed windows of at most 256 taps that reach at most 64 elements along an axis, with strides whose product
// is at most 64. There are under 2^31 tiles, and offsets within a tile fit an int.
#ifndef STRIDE_BY_STRIDE_POOL_SMALL_BACKWARD_CUH
#define STRIDE_BY_STRIDE_POOL_SMALL_BACKWARD_CUH

#include "detail/backward.cuh"
#include "detail/tiles.cuh"
#include "detail/warp_stores.cuh"

namespace stride_by_stride {

#ifdef __CUDACC__
// The windows that cover part of a tile, along the axis whose Taps are A. They are the outputs from -before to
// after - 1, counted from the first one that starts in the tile.
template <class A> struct Reaching {
  static constexpr int before = (A::reach - 1 - A::padding) / A::stride;
  static constexpr int after = (A::advance - 1 + A::padding) / A::stride + 1;
};

// Calls visit(tap, input) for each tap of the window of `output` that lands in the tile.
template <class A, class Visit> __device__ __forceinline__ void for_taps(int output, Visit visit) {
#pragma unroll
  for (int tap = 0; tap < A::kernel; ++tap) {
    const int input = output * A::stride - A::padding + tap * A::dilation;
    if (input >= 0 && input < A::advance) visit(tap, input);
  }
}

// An average's divisor is a product of one count for each axis. For each window that covers part of a tile along
// the axis whose Taps are A, this holds 1 over that count, or 1 until count_taps is called.
template <class A, class Real> struct Fractions {
  static constexpr int before = Reaching<A>::before, after = Reaching<A>::after;
  Real of[before + after];

  __device__ __forceinline__ Fractions() {
#pragma unroll
    for (Real& fraction : of) fraction = 1;
  }
  __device__ __forceinline__ void count_taps(const Axis& axis, int first_output) {
#pragma unroll
    for (int i = 0; i < before + after && A::kernel > 1; ++i)
      of[i] = quotient<Real>(1, Real(A::counted(axis, first_output + i - before)));
  }
  __device__ __forceinline__ Real operator[](int output) const { return of[output + before]; }
};

template <class T, int Vec>
__device__ __forceinline__ void add_scaled(Sum<T, Vec>& sum, const Vector<acc_t<T>, Vec>& terms, acc_t<T> scale) {
#pragma unroll
  for (int c = 0; c < Vec; ++c) sum.totals[c] += terms[c] * scale;
}

// T        the element type
// Vec      the channels that a thread takes
// Argmax   the saved argmax's type: u8 or i64, or NoArgmax for an average
// D, H, W  the Taps along depth, height and width. The tile has D::advance x H::advance x W::advance inputs.
// Read     the columns in one load, which is over 1 only where they lie side by side
// Write    the columns in one store, likewise
// Packed   whether columns lie side by side in every tensor, so that a row needs only one address
template <class T, int Vec, class Argmax, class D, class H, class W, int Read, int Write, bool Packed>
__global__ void __launch_bounds__(tile_threads)
    pool_small_backward(const __grid_constant__ PoolBackwardParams<T, Argmax> p) {
  constexpr bool averages = is_same<Argmax, NoArgmax>;
  constexpr int before = Reaching<W>::before, after = Reaching<W>::after;
  constexpr int rows = D::advance * H::advance, stores = W::advance / Write;
  // Storing as a warp takes three registers for each store, and a copy of the row in shared memory.
  constexpr bool is_affordable = stores <= 32 && sizeof(T) * W::advance <= 128 && rows <= 32;
  constexpr bool stores_as_warp = Packed && Vec == 1 && stores >= 2 && is_affordable;
  const Geometry& g = p.geometry;
  const Axis &depth = g.axes[0], &height = g.axes[1], &width = g.axes[2];

  // A warp that stores together stays together. Its spare lanes make the last tile again, and store none of it.
  const int lane = stores_as_warp ? threadIdx.x % warp_size : 0;
  for (i64 i = global_thread_id(); i - lane < g.count; i += total_threads()) {
    const Site<int> site = g.site<Vec>(int(stores_as_warp ? minimum(i, g.count - 1) : i));
    const int d0 = site.at[0] * D::tile, h0 = site.at[1] * H::tile, w0 = site.at[2] * W::tile;
    const int front = d0 * D::stride, top = h0 * H::stride, left = w0 * W::stride;
    const T* first_grad = p.grad_output + site.output + g.output_offset(d0, h0, w0);
    [[maybe_unused]] const Argmax* first_argmax = p.argmax + site.argmax + g.argmax_offset(d0, h0, w0);
    [[maybe_unused]] const int first_index = front * int(depth.weight) + top * int(height.weight) +
                                             left * int(width.weight) + site.channel * int(g.channels.weight);
    Sum<T, Vec> sums[D::advance][H::advance][W::advance] = {};

    [[maybe_unused]] Fractions<D, acc_t<T>> of_depth;
    [[maybe_unused]] Fractions<H, acc_t<T>> of_height;
    [[maybe_unused]] Fractions<W, acc_t<T>> of_width;
    if (averages && !g.divisor)
      of_depth.count_taps(depth, d0), of_height.count_taps(height, h0), of_width.count_taps(width, w0);
    [[maybe_unused]] const acc_t<T> common = quotient<acc_t<T>>(1, acc_t<T>(g.divisor | !g.divisor));

#pragma unroll
    for (int d = -Reaching<D>::before; d < Reaching<D>::after; ++d) {
#pragma unroll
      for (int h = -Reaching<H>::before; h < Reaching<H>::after; ++h) {
        const bool has_row = is_below(d0 + d, depth.outputs) && is_below(h0 + h, height.outputs);
        const RegisterRow<T, Vec, Read, before, after> grads(
            first_grad + (d * int(depth.output_stride) + h * int(height.output_stride)),
            Packed ? 1 : int(width.output_stride), has_row, w0, width.outputs, T(0.0f));
        if constexpr (averages) {
          // An average is separable, so this row of windows is spread along the width only once.
          Sum<T, Vec> spread[W::advance] = {};
#pragma unroll
          for (int w = -before; w < after; ++w) {
            const Vector<acc_t<T>, Vec> grad = convert<acc_t<T>>(grads[w]);
            for_taps<W>(w, [&](int, int x) { add_scaled(spread[x], grad, of_width[w]); });
          }
          const acc_t<T> part = common * of_depth[d] * of_height[h];
          for_taps<D>(d, [&](int, int z) {
            for_taps<H>(h, [&](int, int y) {
#pragma unroll
              for (int x = 0; x < W::advance; ++x) add_scaled(sums[z][y][x], spread[x].totals, part);
            });
          });
        } else {
          const RegisterRow<Argmax, Vec, Read, before, after> argmax(
              first_argmax + (d * int(depth.argmax_stride) + h * int(height.argmax_stride)),
              Packed ? 1 : int(width.argmax_stride), has_row, w0, width.outputs, 0);
#pragma unroll
          for (int w = -before; w < after; ++w) {
            const Vector<acc_t<T>, Vec> grad = convert<acc_t<T>>(grads[w]);
            const Vector<Argmax, Vec> winners = argmax[w];
            for_taps<D>(d, [&](int tap_d, int z) {
              for_taps<H>(h, [&](int tap_h, int y) {
                for_taps<W>(w, [&](int tap_w, int x) {
                  const int tap = (tap_d * H::kernel + tap_h) * W::kernel + tap_w;
                  const int index =
                      first_index + z * int(depth.weight) + y * int(height.weight) + x * int(width.weight);
#pragma unroll
                  for (int c = 0; c < Vec; ++c) {
                    const int mine = sizeof(Argmax) == 1 ? tap : index + c * int(g.channels.weight);
                    if (int(winners[c]) == mine) sums[z][y][x].totals[c] += grad[c];
                  }
                });
              });
            });
          }
        }
      }
    }

    const i64 corner = site.input + g.input_offset(front, top, left);
    const auto exists = [&](int row) {
      return is_below(front + row / H::advance, depth.length) && is_below(top + row % H::advance, height.length);
    };
    const auto offset = [&](int row) {
      return row / H::advance * int(depth.input_stride) + row % H::advance * int(height.input_stride);
    };
    Vector<T, Vec> rounded[rows][W::advance];
#pragma unroll
    for (int row = 0; row < rows; ++row)
#pragma unroll
      for (int x = 0; x < W::advance; ++x) rounded[row][x] = sums[row / H::advance][row % H::advance][x].rounded();

    if constexpr (stores_as_warp) {
      u32 own_rows = 0;
#pragma unroll
      for (int row = 0; row < rows; ++row) own_rows |= u32(i < g.count && exists(row)) << row;
      const WarpStores<T, Write, stores> warp(p.grad_input, corner, own_rows, int(width.length.value) - left);
#pragma unroll
      for (int row = 0; row < rows; ++row) warp.write(row, offset(row), rounded[row]);
    } else {
#pragma unroll
      for (int row = 0; row < rows; ++row)
        if (exists(row))
          write_row<Write>(p.grad_input + corner + offset(row), Packed ? 1 : int(width.input_stride), left,
                           width.length, rounded[row]);
    }
  }
}
#endif

}  // namespace stride_by_stride
#endif
