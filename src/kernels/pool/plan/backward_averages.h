// What the plans of an average's gradient share.
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_BACKWARD_AVERAGES_H
#define STRIDE_BY_STRIDE_POOL_PLAN_BACKWARD_AVERAGES_H

#include "problem.h"

namespace stride_by_stride::plans {

// At stride 1, the outputs that cover an input are a window of the same size. If they also share one divisor, the
// input's gradient is an average of the output's.
inline bool gradient_is_an_average(const PoolProblem& p) {
  return p.averages && p.axis(0).stride == 1 && p.axis(1).stride == 1 && p.axis(2).stride == 1 && p.is_fixed() &&
         p.common_divisor();
}

// Returns that average, as a forward problem. Its padding may be over half of the window.
inline PoolProblem gradient_as_average(const PoolProblem& p) {
  constexpr auto input = PoolProblem::Input, output = PoolProblem::Output;
  PoolProblem forward = p;
  forward.averaging.count_include_pad = true, forward.target.ignores_suits = false;
  std::swap(forward.addresses[input], forward.addresses[output]);
  for (PoolDim& dim : forward.dims) {
    dim.padding = dim.kernel - 1 - dim.padding;
    std::swap(dim.length, dim.outputs);
    dim.strides = {dim.strides[output], dim.strides[input], dim.strides[input]};
  }
  return forward;
}

}  // namespace stride_by_stride::plans
#endif
