// Chosen when: no other pooling kernel suits, as for adaptive windows of under 48 taps in channels-last.
// Example: adaptive_max_pool2d --shape 4,8,13,17 --output-size 5 --layout channels_last
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_GENERAL_H
#define STRIDE_BY_STRIDE_POOL_PLAN_GENERAL_H

#include "../general.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

struct PoolGeneral : Anywhere {
  static constexpr const char* name = "pool_general";

  static Kernel kernel(const PoolProblem& p, int vec, const char* index) {
    return {"pool/general.cuh", spell(name, p.reduction(vec, index), index)};
  }
  static Kernels variants(const PoolProblem& p) { return p.for_each_vec_and_index(kernel); }

  static void plan(const PoolProblem& p, Plan& plan) {
    const int vec = p.vec();
    const Items items = p.output_items(vec);
    plan.for_each(kernel(p, vec, p.index()), p.total(items), p.params(items));
  }
};

}  // namespace stride_by_stride::plans
#endif
