// Chosen when: TODO
// Example: adaptive_max_pool2d --shape 4,8,13,17 --output-size 5
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_PLANES_H
#define STRIDE_BY_STRIDE_POOL_PLAN_PLANES_H

#include "../planes.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

struct PoolPlanes {
  static constexpr const char* name = "pool_planes";
  static constexpr i64 most_threads = planes_most_threads, largest_plane_bytes = 40 << 10;

  // A plane is all but the batch: it starts at the first axis that is pooled, or that torch's index counts.
  struct Plane {
    Items items;
    i64 inputs, outputs;
  };
  static Plane plane(const PoolProblem& p) {
    Items outputs = p.output_items(), inputs = p.input_items(1);
    for (int a = 0; a < 3 && !p.axis(a).is_pooled() && !p.axis(a).weight; ++a) outputs[a] = inputs[a] = 1;
    const auto count = [](const Items& sizes) { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; };
    return {outputs, count(inputs), count(outputs)};
  }

  static bool has_no_gaps(const PoolProblem& p) {
    i64 step = 1;
    for (auto dim = p.dims.rbegin(); dim != p.dims.rend(); step *= dim++->length)
      if (dim->length > 1 && dim->strides[PoolProblem::Input] != step) return false;
    return true;
  }

  static bool fits(const PoolProblem& p) {
    return has_no_gaps(p) && plane(p).inputs <= largest_plane_bytes / p.dtype.bytes && plane(p).outputs <= most_threads;
  }
  static bool suits(const PoolProblem&) { return false; }

  static Kernel kernel(const PoolProblem& p, i64 together) {
    return {"pool/planes.cuh", spell(name, p.reduction(1, "int"), together)};
  }
  static Kernels variants(const PoolProblem& p) { return {kernel(p, 1), kernel(p, 4)}; }

  static void plan(const PoolProblem& p, Plan& plan) {
    const Plane one = plane(p);
    const i64 planes = p.inputs() / one.inputs, bytes = one.inputs * p.dtype.bytes;
    i64 together = knob("PP", 4);
    if (together * bytes > largest_plane_bytes) together = 1;
    const i64 groups = std::clamp<i64>((knob("PB", 16) << 10) / (together * bytes), 1, ceil_div(planes, together));

    const i64 rows = p.axis(1).most_taps(), columns = p.axis(2).most_taps();
    const i64 row_bytes = p.axis(1).strides[PoolProblem::Input] * p.dtype.bytes;
    i64 along = 1, down = 1;
    while (along * down < warp_size && groups * one.outputs * along * down < knob("PT", 64)) {
      if (columns >= along * (row_bytes % 32 ? knob("PA", 12) : 2)) along *= 2;
      else if (rows >= 2 * down) down *= 2;
      else if (columns >= 4 * along) along *= 2;
      else break;
    }
    const i64 per_plane = one.outputs * along * down, most = knob("PM", 256);
    const i64 rounds = ceil_div(groups, std::max<i64>(most / per_plane, 1)), abreast = groups / rounds;
    const i64 per_batch = rounds * abreast * together, batches = ceil_div(planes, per_batch);
    const i64 shared = per_batch * bytes + vector_bytes, threads = round_up(abreast * per_plane, warp_size);
    const i64 resident = p.target.multiprocessors * std::clamp<i64>(std::min(p.target.shared_bytes / (shared + 1024), 1536 / threads), 1, 32);
    const i64 each = std::clamp<i64>(ceil_div(batches, resident * knob("PW", 2)), 1, knob("PE", 4));
    plan.launch(kernel(p, together), ceil_div(batches, each), threads, shared,
                PoolPlanesForwardParams<Any>{p.params(one.items), planes, per_batch, one.inputs, fast_divmod(one.outputs),
                                      abreast, ceil_log2(along * down), ceil_log2(along)});
  }
};

}  // namespace stride_by_stride::plans
#endif
