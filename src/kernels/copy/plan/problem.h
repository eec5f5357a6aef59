// A copy as its plans see it. The dims are in the output's order, slowest first, and are merged wherever both
// tensors allow. The output must overlap neither itself nor the input.
#ifndef STRIDE_BY_STRIDE_COPY_PLAN_PROBLEM_H
#define STRIDE_BY_STRIDE_COPY_PLAN_PROBLEM_H

#include "../../common/plan/plan.h"

namespace stride_by_stride::plans {

struct CopyProblem : Problem {
  static constexpr int outer_dims = 5;    // the dims that a kernel takes besides the one that it works along
  static constexpr int most_singles = 8;  // the widest vector that a thread puts together from single elements
  Operand input, output;
  int last = 0;                 // the output's fastest dim
  std::vector<int> read_order;  // the dims in the input's order, slowest first
  Type from, to;                // the kernels' element types

  CopyProblem(const Operand& source, const Operand& destination, const Target& device)
      : Problem{device}, input{{}, {}, source.address, source.dtype},
        output{{}, {}, destination.address, destination.dtype} {
    // With no cast to make, only the size of an element matters.
    const bool casts = input.dtype.type != output.dtype.type;
    from = casts ? input.dtype.type : input.dtype.bits, to = casts ? output.dtype.type : output.dtype.bits;
    if (source.sizes != destination.sizes) error = "input and output must have the same sizes";
    if (error || (is_empty = destination.count() == 0)) return;

    Dims<2> dims;
    for (const int d : dims_by(destination.rank(), [&](int dim) { return destination.strides[dim]; }))
      dims.merge({destination.sizes[d], {source.strides[d], destination.strides[d]}});
    if (dims.list.empty()) dims.list = {{1, {1, 1}}};
    for (const auto& [size, strides] : dims.list)
      input.sizes.push_back(size), input.strides.push_back(strides[0]), output.strides.push_back(strides[1]);
    output.sizes = input.sizes, last = dims.rank() - 1;
    read_order = dims_by(dims.rank(), [&](int dim) { return broadcast_first(input.strides[dim]); });
  }

  i64 count() const { return output.count(); }
  // The elements in a vector of the wider dtype.
  int full_width() const { return std::min(input.dtype.vector_width(), output.dtype.vector_width()); }
  // Whether the output's fastest dim has no gaps, and the others are few enough for a tuned kernel.
  bool has_rows() const { return output.strides[last] == 1 && input.rank() <= outer_dims + 1; }

  template <int Capacity = outer_dims> Strided<Capacity, 2> dims_but(const std::vector<int>& left_out) const {
    Dims<2> dims;
    for (int d = 0; d <= last; ++d)
      if (std::count(left_out.begin(), left_out.end(), d) == 0)
        dims.list.push_back({input.sizes[d], {input.strides[d], output.strides[d]}});
    return dims.strided<Capacity>();
  }
};

}  // namespace stride_by_stride::plans
#endif
