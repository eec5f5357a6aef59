// A pooling call as its plans see it, in the shape of detail/geometry.cuh: (outer dims..., three axes, channels).
// The tensor that is written must be packed, as contiguous or as channels-last, and aligned to 16 bytes.
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_PROBLEM_H
#define STRIDE_BY_STRIDE_POOL_PLAN_PROBLEM_H

#include "../../common/plan/plan.h"
#include "../detail/backward.cuh"
#include "../detail/forward.cuh"
#include "dim.h"

namespace stride_by_stride::plans {

inline constexpr Template max_template = {"Max"};
inline constexpr Template max_with_argmax_template = {"MaxWithArgmax"};
inline constexpr Template sum_template = {"Sum"};

inline constexpr i64 most_taps_in_a_byte = 256;
// A backward kernel gathers from at most this many covering windows. With more, other methods are faster.
inline constexpr i64 most_gathered = 32;

// The arguments of a call. Only the last `dims` dims are pooled.
struct Pooling {
  int dims;
  const PoolWindows* windows;  // null if they are adaptive
  const Averaging* averaging;  // null for a maximum

  // Returns the windows of pooled dim number `axis`.
  PoolDim dim(int axis, i64 length, i64 outputs) const {
    return windows ? PoolDim::fixed((*windows)[axis], length, outputs) : PoolDim::adaptive(length, outputs);
  }

  // Whether one byte can number the taps of every window. These are the tensors' sizes.
  bool argmax_fits_a_byte(const Sizes& input, const Sizes& output) const {
    double taps = 1;
    for (int axis = 0, d = int(input.size()) - dims; axis < dims; ++axis, ++d)
      taps *= double(dim(axis, input[d], output[d]).numbered_taps());
    return taps <= most_taps_in_a_byte;
  }
};

// Whether a batch's strides grow from the channels to the last pooled dim, and on to the first.
inline bool is_channels_last(const Operand& tensor, int dims) {
  const int channel = tensor.rank() - dims - 1;
  if (channel < 1 || tensor.sizes[channel] < 2 || tensor.strides[channel] == 0) return false;
  i64 least = tensor.strides[channel] * tensor.sizes[channel];
  for (int d = tensor.rank() - 1; d > channel; --d) {
    if (tensor.sizes[d] <= 1) continue;
    if (tensor.strides[d] < least) return false;
    least = tensor.strides[d];
  }
  return true;
}

// The order of a packed tensor's dims: order(0) is the slowest.
struct MemoryOrder {
  int rank, dims;
  bool channels_last;

  int operator()(int i) const {
    const int channel = rank - dims - 1;
    return !channels_last || i < channel ? i : i == rank - 1 ? channel : i + 1;
  }
};

// The kernels' own name for the type of a caller's argmax, which is void if there is none.
template <class Argmax> auto saved_type_for() {
  if constexpr (std::is_void_v<Argmax>) return NoArgmax();
  else if constexpr (is_same<Argmax, u8>) return u8();
  else if constexpr (std::is_integral_v<Argmax> && sizeof(Argmax) == 8) return i64();
  else static_assert(!sizeof(Argmax*), "unsupported argmax type: use uint8_t or int64_t");
}

using Items = std::array<i64, 4>;  // a kernel's work items along depth, height, width and channels

// In a backward pass, "input" and "output" stand for their gradients.
struct PoolProblem : Problem {
  enum Tensor { Input, Output, Argmax };
  static constexpr int outer_dims = 4, widest_vec = 8;
  DType dtype;
  Type argmax_type;
  int argmax_bytes;  // 1 for a tap's number, 8 for torch's index, or 0 if there is no argmax
  bool averages;
  Averaging averaging;
  std::array<u64, 3> addresses;
  std::vector<PoolDim> dims;
  bool follows_sizes = true;  // whether the window changes with the input's size, as in global pooling

  PoolProblem(const Operand& input, const Operand& output, const Operand* argmax, Tensor written,
              const Pooling& pooling, const Target& device)
      : Problem{device}, dtype(input.dtype), argmax_type(argmax ? argmax->dtype.type : type_of<NoArgmax>),
        argmax_bytes(argmax ? argmax->dtype.bytes : 0), averages(pooling.averaging),
        averaging(averages ? *pooling.averaging : Averaging{false, 0}),
        addresses{input.address, output.address, argmax ? argmax->address : 0} {
    if ((error = check(input, output, argmax, pooling)) || (is_empty = output.count() == 0)) return;
    if (argmax_bytes == 1 && !pooling.argmax_fits_a_byte(input.sizes, output.sizes))
      error = "an argmax of one byte takes windows of at most 256 taps; use i64";

    // A tensor whose planes have one element is packed in both orders, and then the input decides.
    const Operand& fresh = written == Input ? input : output;
    MemoryOrder order = {input.rank(), pooling.dims, true};
    order.channels_last =
        !fresh.is_packed(row_major) || (fresh.is_packed(order) && is_channels_last(input, pooling.dims));
    if (!fresh.is_packed(order) || fresh.address % vector_bytes)
      error = "the tensor that is written must be contiguous or channels-last, and aligned to 16 bytes";
    if (!error) gather_dims(input, output, argmax ? *argmax : output, pooling, order);
  }

  int first_axis() const { return int(dims.size()) - 4; }
  const PoolDim& axis(int number) const { return dims[first_axis() + number]; }
  const PoolDim& channels() const { return dims.back(); }
  bool has_channels() const { return channels().length > 1; }
  bool has_indices() const { return argmax_bytes == 8; }
  bool is_fixed() const { return axis(0).kernel && axis(1).kernel && axis(2).kernel; }

  i64 inputs() const { return product_of(&PoolDim::length); }
  i64 outputs() const { return product_of(&PoolDim::outputs); }
  // A bound on the inputs in one window.
  i64 taps() const { return axis(0).most_taps() * axis(1).most_taps() * axis(2).most_taps(); }
  // A bound on the windows that cover one input.
  i64 covering() const { return axis(0).most_covering() * axis(1).most_covering() * axis(2).most_covering(); }

  // What the next tap along an axis adds to the argmax.
  i64 step(int number) const {
    if (argmax_bytes != 1) return axis(number).weight * axis(number).dilation;
    return number == 2 ? 1 : axis(number + 1).numbered_taps() * step(number + 1);
  }

  // Returns a bound on every count, coordinate and argmax. A double cannot overflow, and near 2^31 it is exact.
  double largest() const {
    double most = double(std::max(inputs(), outputs())), argmax = double(channels().length);
    for (int a = 0; a < 3; ++a) {
      const PoolDim& dim = axis(a);
      const double extent = double(dim.extent());
      const double adaptive_product = dim.kernel ? 0 : double(dim.length + 1) * double(dim.outputs + 1);
      most = std::max({most, extent, adaptive_product});
      argmax += extent * double(std::max(step(a), dim.weight));
    }
    return std::max(most, argmax);
  }
  Type index() const { return index_type(largest()); }

  int most_vec() const { return std::min(dtype.vector_width(), widest_vec); }

  // Returns the most elements along axis `number` that each of these tensors moves in one aligned access.
  // The channels count as axis 3.
  int vector_width(int number, std::initializer_list<Tensor> tensors) const {
    const PoolDim& along = axis(number);
    int width = most_vec();
    for (const Tensor t : tensors) {
      const int bytes = t == Argmax ? argmax_bytes : dtype.bytes;
      if (!bytes) continue;
      if (along.strides[t] != 1) return 1;
      const auto size = [&](const PoolDim& dim) { return t == Input ? dim.length : dim.outputs; };
      u64 starts = addresses[t];  // A bit is set here if it is set in the address of any row's start.
      for (const PoolDim& dim : dims)
        if (&dim != &along && size(dim) > 1) starts |= u64(dim.strides[t]) * bytes;
      while (width > 1 && (size(along) & (width - 1) || starts & (std::min(width * bytes, vector_bytes) - 1)))
        width /= 2;
    }
    return width;
  }
  // The channels that one thread can take.
  int vec() const { return vector_width(3, {Input, Output, Argmax}); }

  // `count` is the integer type in which the kernel tracks positions: u16, int or i64.
  i64 reduction_bytes(int width, Type count) const {
    if (!argmax_bytes) return width * (averages ? dtype.accumulator_bytes() : dtype.bytes);
    const int values = width * (count == type_of<u16> ? dtype.bytes : dtype.accumulator_bytes());
    const int positions = width * (count == type_of<u16> ? 2 : count == type_of<int> ? 4 : 8);
    return round_up(values + positions, std::min(std::max(values, positions), vector_bytes));
  }
  Instance reduction(int width, Type count) const {
    if (argmax_bytes) return max_with_argmax_template(dtype.type, width, argmax_type, count);
    return (averages ? sum_template : max_template)(dtype.type, width);
  }

  // Returns kernel(vec, index) for every vec and index type that a call with these element types can have.
  template <class Name> Kernels for_each_vec_and_index(Name kernel) const {
    Kernels all;
    for (int width = 1; width <= most_vec(); width *= 2)
      for (Type integer : index_types) all.push_back(kernel(*this, width, integer));
    return all;
  }

  Items output_items(int width = 1) const {
    return {axis(0).outputs, axis(1).outputs, axis(2).outputs, channels().length / width};
  }
  Items input_items(int width) const {
    return {axis(0).length, axis(1).length, axis(2).length, channels().length / width};
  }
  i64 total(const Items& items) const {
    i64 count = items[0] * items[1] * items[2] * items[3];
    for (int d = 0; d < first_axis(); ++d) count *= dims[d].length;
    return count;
  }

  // Returns the divisor of every average, or 0 if some windows count fewer taps than others.
  i64 common_divisor() const {
    if (!averages || averaging.divisor) return averaging.divisor;
    i64 count = 1;
    for (int a = 0; a < 3; ++a) {
      const PoolDim& dim = axis(a);
      const bool overhangs = (dim.outputs - 1) * dim.stride + dim.kernel > dim.length + 2 * dim.padding;
      if (!dim.kernel || overhangs || (dim.padding && !averaging.count_include_pad)) return 0;
      if (dim.kernel > largest_int / count) return 0;
      count *= dim.kernel;
    }
    return count;
  }

  Axis device_axis(int number) const {
    const PoolDim& dim = axis(number);
    return {fast_divmod(dim.length),
            fast_divmod(dim.outputs),
            dim.kernel,
            fast_divmod(dim.stride),
            fast_divmod(dim.dilation),
            dim.padding,
            averaging.count_include_pad ? dim.padding : 0,
            step(number),
            dim.weight,
            dim.strides[Input],
            dim.strides[Output],
            dim.strides[Argmax]};
  }
  Geometry geometry(const Items& items) const {
    Dims<3> outer;
    for (int d = 0; d < first_axis(); ++d) outer.list.push_back({dims[d].length, dims[d].strides});
    return {total(items),
            {fast_divmod(items[0]), fast_divmod(items[1]), fast_divmod(items[2]), fast_divmod(items[3])},
            outer.strided<outer_dims>(),
            {device_axis(0), device_axis(1), device_axis(2)},
            {channels().weight, channels().strides[Input], channels().strides[Output], channels().strides[Argmax]},
            common_divisor()};
  }

  template <class T = Any> T* data(Tensor tensor) const { return reinterpret_cast<T*>(addresses[tensor]); }
  PoolParams<Any> params(const Items& items) const {
    return {data(Input), data(Output), data(Argmax), geometry(items)};
  }
  template <class Saved = Any> PoolBackwardParams<Any, Saved> backward_params(const Items& items) const {
    return {data(Input), data(Output), data<Saved>(Argmax), geometry(items)};
  }

  static const char* check(const Operand& input, const Operand& output, const Operand* argmax, const Pooling& pooling) {
    const int leading = input.rank() - pooling.dims;
    if (leading < 1 || input.rank() != output.rank())
      return "input and output need the same rank, with a dim of channels";
    if (pooling.averaging && !input.dtype.is_float) return "an average needs a floating-point type";
    if (pooling.windows && int(pooling.windows->size()) != pooling.dims) return "give one window for each pooled dim";
    if (argmax && argmax->sizes != output.sizes) return "the argmax must have the output's sizes";
    if (!std::equal(input.sizes.begin(), input.sizes.begin() + leading, output.sizes.begin()))
      return "input and output need the same batch and channels";
    i64 plane = 1;  // the elements in the faster pooled dims
    for (int d = input.rank() - 1; d >= leading; plane *= input.sizes[d--]) {
      const i64 length = input.sizes[d];
      if (length < 1) return "a pooled dim needs at least 1 element";
      if (!pooling.windows) {
        if (output.sizes[d] < 0 || output.sizes[d] > (PoolWindow::limit - 1) / length)
          return "an output size must not be negative, and its product with the length must stay under 2^62";
        continue;
      }
      const PoolWindow& window = (*pooling.windows)[d - leading];
      const i64 outputs = window.outputs(length);
      if (!outputs)
        return "a window must be positive, pad by at most half its reach, fit the input, and hold more than padding";
      if (length + window.reach() + window.stride + window.dilation > (PoolWindow::limit - 1) / plane)
        return "a window reaches past element 2^62 of the plane";
      if (output.sizes[d] != outputs) return "the output's sizes are not those that the windows give";
    }
    return nullptr;
  }

 private:
  i64 product_of(i64 PoolDim::* size) const {
    i64 count = 1;
    for (const PoolDim& dim : dims) count *= dim.*size;
    return count;
  }

  void gather_dims(const Operand& input, const Operand& output, const Operand& argmax, const Pooling& pooling,
                   const MemoryOrder& order) {
    const int leading = input.rank() - pooling.dims;
    dims.reserve(outer_dims + 4);
    for (int i = 0; i < input.rank(); ++i) {
      const int d = order(i);
      PoolDim dim =
          d < leading ? PoolDim::unpooled(input.sizes[d]) : pooling.dim(d - leading, input.sizes[d], output.sizes[d]);
      dim.strides = {input.strides[d], output.strides[d], argmax.strides[d]};
      dim.weight = d >= leading && has_indices();
      for (int faster = d + 1; faster < input.rank(); ++faster) dim.weight *= input.sizes[faster];
      if (!dims.empty() && join(dims.back(), dim)) continue;
      if (dim.is_pooled() || dim.length > 1) dims.push_back(dim);
    }
    if (dims.empty() || dims.back().is_pooled()) dims.push_back(PoolDim::unpooled(1));
    if (dims.size() < 4) dims.insert(dims.begin(), 4 - dims.size(), PoolDim::unpooled(1));
    if (first_axis() > outer_dims)
      error = "it has more than 4 batch dims that do not merge; nest fewer calls of vmap, or materialize it first";
    for (const PoolDim& dim : dims) follows_sizes &= !pooling.windows || !dim.is_pooled() || dim.is_whole();
  }

  // Makes two dims one, if every tensor walks them as one, and either neither is pooled or both are pooled whole.
  static bool join(PoolDim& slower, const PoolDim& faster) {
    const auto is_even = [&](Tensor t) { return slower.strides[t] == faster.strides[t] * faster.length; };
    const bool as_unpooled =
        !slower.is_pooled() && !faster.is_pooled() && is_even(Input) && is_even(Output) && is_even(Argmax);
    const bool as_whole = slower.is_whole() && faster.is_whole() && is_even(Input);
    if (slower.weight != faster.weight * faster.length || !(as_unpooled || as_whole)) return false;
    const i64 length = slower.length * faster.length;
    slower = as_whole ? PoolDim::whole(length) : PoolDim::unpooled(length);
    slower.strides = faster.strides, slower.weight = faster.weight;
    return true;
  }
};

}  // namespace stride_by_stride::plans
#endif
