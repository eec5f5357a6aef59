// Chosen when: no kernel for fixed windows suits, the input is not channels-last, and a window's rows are under 1 KB.
// If a window is the whole plane, that must not be made of whole vectors.
// Example: adaptive_max_pool2d --shape 4,8,13,17 --output-size 5
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_PLANES_H
#define STRIDE_BY_STRIDE_POOL_PLAN_PLANES_H

#include "../planes.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

inline constexpr Template pool_planes_template = {"pool_planes", "pool/planes.cuh"};

struct PoolPlanes {
  static constexpr const char* name = "pool_planes";
  static constexpr i64 most_bytes = 40 << 10, usual_bytes = 16 << 10;  // in a block's batch of planes
  static constexpr i64 resident = 8;                                   // the blocks that fill a multiprocessor
  static constexpr i64 fewest_threads = 128;                           // Teams grow until a block has this many.
  static constexpr i64 most_together = 4;                              // the planes that a thread walks at a time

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
    for (int d = int(p.dims.size()) - 1; d >= 0; step *= p.dims[d--].length)
      if (p.dims[d].length > 1 && p.dims[d].strides[PoolProblem::Input] != step) return false;
    return true;
  }

  static bool fits(const PoolProblem& p) {
    // The kernel computes in ints, and a window may reach far into the padding of a small plane.
    for (int a = 0; a < 3; ++a) {
      const PoolDim& dim = p.axis(a);
      const double unit = double(std::max<i64>({dim.strides[PoolProblem::Input], dim.weight, 1}));
      if (double(dim.extent()) * (dim.is_pooled() ? warp_size * unit : 1) > double(largest_int)) return false;
    }
    const Plane one = plane(p);
    return has_no_gaps(p) && one.inputs <= most_bytes / p.dtype.bytes && one.outputs <= planes_most_threads;
  }
  // Channels, long rows and planes of whole vectors can be read coalesced without shared memory.
  static bool suits(const PoolProblem& p) {
    const i64 row_bytes = p.axis(2).most_taps() * p.dtype.bytes;
    return !p.has_channels() && row_bytes < 1024 && (plane(p).outputs > 1 || row_bytes % vector_bytes);
  }

  static Kernel kernel(const PoolProblem& p, i64 together) {
    return pool_planes_template(p.reduction(1, type_of<int>), together);
  }
  static Kernels variants(const PoolProblem& p) { return {kernel(p, 1), kernel(p, most_together)}; }

  // A team's members form a grid over the window.
  struct Team {
    i64 along = 1, down = 1;
    i64 members() const { return along * down; }
  };

  // Starting a row has a cost, so members share only a long one, and otherwise take other rows. But if the plane's
  // rows are a multiple of 32 bytes long, they start in the same few banks, and then members share any row.
  static Team team(const PoolProblem& p, i64 windows) {
    const i64 rows = p.axis(1).most_taps(), columns = p.axis(2).most_taps();
    const i64 long_row = p.axis(2).length * p.dtype.bytes % 32 ? 12 : 2;
    Team found;
    while (found.members() < warp_size && windows * found.members() < fewest_threads) {
      if (columns >= long_row * found.along) found.along *= 2;
      else if (rows >= 2 * found.down) found.down *= 2;
      else if (columns >= 4 * found.along) found.along *= 2;
      else break;
    }
    return found;
  }

  static void plan(const PoolProblem& p, Plan& plan) {
    const Plane one = plane(p);
    const i64 planes = p.inputs() / one.inputs, bytes = one.inputs * p.dtype.bytes;
    const i64 together = most_together * bytes <= most_bytes ? most_together : 1;

    // A batch has groups of planes that are walked together. Some groups are abreast, and the rest take turns.
    // Half a batch makes twice the blocks. On an H100, 8 MB of bfloat16 planes of 16x16 then take 9 us and not 10.
    const bool fills_gpu = p.inputs() * p.dtype.bytes >= usual_bytes * resident * p.target.multiprocessors;
    const i64 groups = std::clamp<i64>((fills_gpu ? usual_bytes : usual_bytes / 2) / (together * bytes), 1,
                                       ceil_div(planes, together));
    const Team shared = team(p, groups * one.outputs);
    const i64 threads_per_group = one.outputs * shared.members();
    const i64 turns = ceil_div(groups, std::max<i64>(Plan::usual_threads / threads_per_group, 1));
    const i64 abreast = groups / turns, batch = turns * abreast * together;
    plan.launch(kernel(p, together), ceil_div(planes, batch), round_up(abreast * threads_per_group, warp_size),
                batch * bytes + vector_bytes,
                PoolPlanesForwardParams<Any>{p.params(one.items), planes, batch, one.inputs, fast_divmod(one.outputs),
                                             abreast, ceil_log2(shared.members()), ceil_log2(shared.along)});
  }
};

}  // namespace stride_by_stride::plans
#endif
