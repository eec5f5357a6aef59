// Chosen when: the copy is no transpose, or its planes are too small or thin for copy_tiles.
// Example: materialize --shape 500,301 --layout crop --cast bfloat16
#ifndef STRIDE_BY_STRIDE_COPY_PLAN_ROWS_H
#define STRIDE_BY_STRIDE_COPY_PLAN_ROWS_H

#include "../rows.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

struct CopyRows : Anywhere {
  static constexpr const char* name = "copy_rows";

  static bool fits(const CopyProblem& p) { return p.input.rank() <= p.outer_dims + 1 && p.output.strides[p.last] == 1; }

  static int widest_gather(const CopyProblem& p) { return std::min(p.output.dtype.vector_width(), p.most_singles); }

  // In a packed output a vector may run on into the next row, but not past it.
  static int gather_width(const CopyProblem& p) {
    const Operand& output = p.output;
    const auto runs_on = [&](int width) {
      return output.is_packed(row_major) && width <= output.sizes[p.last] + 1 &&
             output.address % (width * output.dtype.bytes) == 0;
    };
    int width = widest_gather(p);
    while (!output.moves_in_vectors(p.last, width) && !runs_on(width)) width /= 2;
    return width;
  }

  // No offset reaches this, nor does any product that the kernel makes on the way to one.
  static double span(const Operand& tensor) {
    double total = 0;
    for (int d = 0; d < tensor.rank(); ++d) total += double(tensor.sizes[d]) * double(tensor.strides[d]);
    return total;
  }

  static Kernel kernel(const CopyProblem& p, int width, bool gathers, const char* index) {
    return {"copy/rows.cuh", spell(name, p.from, p.to, width, gathers, index)};
  }
  static Kernels variants(const CopyProblem& p) {
    Kernels all;
    for (const char* index : index_types) {
      all.push_back(kernel(p, p.full_width(), false, index));
      for (int width = 1; width <= widest_gather(p); width *= 2) all.push_back(kernel(p, width, true, index));
    }
    return all;
  }

  static void plan(const CopyProblem& p, Plan& plan) {
    const bool gathers =
        !p.input.moves_in_vectors(p.last, p.full_width()) || !p.output.moves_in_vectors(p.last, p.full_width());
    const int width = gathers ? gather_width(p) : p.full_width();
    const double largest = std::max({double(p.count()), span(p.input), span(p.output)});
    plan.for_each(
        kernel(p, width, gathers, index_type(largest)), ceil_div(p.count(), width),
        CopyRowsParams<Any, Any>{p.input.data(), p.output.data(), p.count(), fast_divmod(p.output.sizes[p.last]),
                                 p.input.strides[p.last], p.dims_but({p.last})});
  }
};

}  // namespace stride_by_stride::plans
#endif
