// Copy and cast from interleaved channels (RGBRGB...) to planes (RR... GG... BB...).
// A thread takes Width whole pixels. They are Channels vectors on each side, so it can sort them in its own
// registers, with no shared memory and no barrier. The way back would store parts of sectors, which is slow.
// Limits: 2 to 4 channels and at most 4 further dims; each plane is made of whole aligned vectors, and the
// pixels are packed and aligned.
#ifndef STRIDE_BY_STRIDE_COPY_CHANNELS_CUH
#define STRIDE_BY_STRIDE_COPY_CHANNELS_CUH

#include "../common/strided.cuh"
#include "cast.cuh"

namespace stride_by_stride {

template <class From, class To> struct CopyChannelsParams {
  const From* input;
  To* output;
  i64 groups;            // of Width pixels, in all images
  Divisor image_groups;  // and in one
  i64 plane_stride;
  Strided<4, 2> images;
};

// [copy-channels]
template <class From, class To, int Channels, int Width>
__global__ void copy_channels(const __grid_constant__ CopyChannelsParams<From, To> p) {
  for (i64 group = first_thread(); group < p.groups; group += all_threads()) {
    i64 image = group;
    const i64 pixel = p.image_groups.peel(image) * Width;
    const Offsets<2> start = p.images.offsets(image);
    Vector<From, Width> from[Channels];
    Vector<To, Width> to[Channels];
#pragma unroll
    for (int v = 0; v < Channels; ++v) from[v] = load<Width>(p.input + start.of[0] + pixel * Channels + v * Width);
    // Every index is a constant once the loop is unrolled, so this only renames registers.
#pragma unroll
    for (int i = 0; i < Channels * Width; ++i) to[i % Channels][i / Channels] = cast<To>(from[i / Width][i % Width]);
#pragma unroll
    for (int v = 0; v < Channels; ++v) store_whole(p.output + start.of[1] + v * p.plane_stride + pixel, to[v]);
  }
}
// [/copy-channels]

}  // namespace stride_by_stride
#endif
