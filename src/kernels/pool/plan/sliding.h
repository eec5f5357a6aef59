// What the plans of pool_long and pool_box share.
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_SLIDING_H
#define STRIDE_BY_STRIDE_POOL_PLAN_SLIDING_H

#include "../../common/warp.cuh"
#include "../detail/stretch.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

// Whether only the last `axes` axes are pooled, by fixed windows with no gaps, and coordinates fit an int.
inline bool slides(const PoolProblem& p, int axes) {
  constexpr i64 longest_row = (i64(1) << 30) - 1;
  for (int a = 0; a < 3; ++a) {
    const PoolDim& dim = p.axis(a);
    if ((a < 3 - axes ? dim.is_pooled() : dim.dilation != 1) || std::max(dim.length, dim.stride) > longest_row)
      return false;
  }
  return p.is_fixed() && !p.has_channels() && p.axis(2).kernel <= longest_row;
}

// How the rows are cut into stretches, one for each block.
struct Stretches {
  const PoolProblem& p;
  i64 threads;

  // Neighbouring stretches share a halo as long as a window, so a stretch is four windows long if the row allows.
  static Stretches of(const PoolProblem& problem, i64 most_threads) {
    const PoolDim& row = problem.axis(2);
    const i64 extent = std::max((row.outputs - 1) * row.stride + row.kernel, 2 * row.kernel);
    const i64 wanted = std::max<i64>(Plan::usual_threads, next_power_of_two(ceil_div(4 * row.kernel, stretch_piece)));
    return {problem, std::min({round_up(ceil_div(extent, stretch_piece), warp_size), wanted, most_threads})};
  }

  i64 inputs() const { return threads * stretch_piece; }
  i64 slots() const { return inputs() + threads; }  // There is at most one spare slot for each piece.
  i64 in_a_row() const { return ceil_div(p.axis(2).outputs, (inputs() - p.axis(2).kernel) / p.axis(2).stride + 1); }
  Items items() const { return {p.axis(0).length, p.axis(1).length, in_a_row(), 1}; }
  bool fit() const { return p.axis(2).kernel <= inputs() / 2 && p.total(items()) <= largest_int; }

  void launch(Kernel kernel, i64 shared_bytes, Plan& plan) const {
    plan.launch(std::move(kernel), p.total(items()), threads, shared_bytes,
                PoolStretchParams<Any>{p.params(items()), ceil_div(p.axis(2).outputs, in_a_row())});
  }
};

}  // namespace stride_by_stride::plans
#endif
