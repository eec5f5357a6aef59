// The one shape that every pooling call is brought to: (outer dims..., depth, height, width, channels).
//
// Dims come in the order of the tensor that is written, slowest first. Depth, height and width are the three axes.
// An axis need not be pooled: for an NCHW image, "depth" is batch times channels. `channels` is a last dim that is
// not pooled, as in a channels-last image, and its size is 1 if there is none.
//
// The argmax says where each maximum was found. As a u8 it is the tap's number within its window, which is all
// that training needs. As an i64 it is torch's index into the plane.
#ifndef STRIDE_BY_STRIDE_POOL_DETAIL_GEOMETRY_CUH
#define STRIDE_BY_STRIDE_POOL_DETAIL_GEOMETRY_CUH

#include "../../common/strided.cuh"
#include "windows.cuh"

namespace stride_by_stride {

// Where one work item lies. Each kernel decides what an item is: an output, an input, or a tile of them.
template <class Index> struct Site {
  Index at[3];                // its coordinates along depth, height and width, counted in items
  Index channel;              // its first channel
  i64 input, output, argmax;  // what its outer dims and its channel add to the offset in each tensor
};

// In a backward pass, "input" and "output" stand for their gradients.
struct Geometry {
  i64 count;            // the number of work items
  FastDivmod items[4];  // how many lie along depth, height, width and channels
  Strided<4, 3> outer;  // the outer dims, with the strides of the input, the output and the argmax
  Axis axes[3];
  struct {
    i64 weight, input_stride, output_stride, argmax_stride;
  } channels;
  i64 divisor;  // an average's divisor, or 0 if each window must count its own taps

#ifdef __CUDACC__
  // Locates work item number `flat`. An item spans Vec channels. A kernel that has no channels dim may say so.
  template <int Vec, bool HasChannels = true, class Index>
  __device__ __forceinline__ Site<Index> site(Index flat) const {
    Site<Index> site;
    site.channel = HasChannels ? items[3].divmod(flat) * Vec : 0;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) site.at[axis] = items[axis].divmod(flat);
    site.input = site.channel * channels.input_stride;
    site.output = site.channel * channels.output_stride;
    site.argmax = site.channel * channels.argmax_stride;
    // Most calls have no outer dim, or one. Unrolled, this loop would have every thread fetch the sizes of all four.
#pragma unroll 1
    for (int dim = 0; dim < int(outer.rank); ++dim) {
      const auto& [size, strides] = outer.dims[dim];
      const Index index = size.divmod(flat);
      site.input += index * strides[0], site.output += index * strides[1], site.argmax += index * strides[2];
    }
    return site;
  }

  __device__ __forceinline__ i64 input_offset(i64 d, i64 h, i64 w) const {
    return d * axes[0].input_stride + h * axes[1].input_stride + w * axes[2].input_stride;
  }
  __device__ __forceinline__ i64 output_offset(i64 d, i64 h, i64 w) const {
    return d * axes[0].output_stride + h * axes[1].output_stride + w * axes[2].output_stride;
  }
  __device__ __forceinline__ i64 argmax_offset(i64 d, i64 h, i64 w) const {
    return d * axes[0].argmax_stride + h * axes[1].argmax_stride + w * axes[2].argmax_stride;
  }

  template <class Real, class Index> __device__ __forceinline__ Real average_divisor(Index d, Index h, Index w) const {
    return divisor ? Real(divisor) : Real(axes[0].counted(d)) * Real(axes[1].counted(h)) * Real(axes[2].counted(w));
  }

  // Decodes the argmax of the output at `site`, and returns the offset of the input that it names.
  template <class Argmax> __device__ __forceinline__ i64 winner(const Site<i64>& site, const Argmax* argmax) const {
    constexpr bool is_tap = sizeof(Argmax) == 1;
    i64 rest = argmax[site.argmax + argmax_offset(site.at[0], site.at[1], site.at[2])], offset = site.input;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      const i64 unit = is_tap ? axes[a].step : axes[a].weight, digit = unit ? rest / unit : site.at[a];
      rest -= digit * unit;
      offset += (is_tap ? axes[a].start(site.at[a]) + digit * axes[a].dilation.value : digit) * axes[a].input_stride;
    }
    return offset;
  }
#endif
};

}  // namespace stride_by_stride
#endif
