// Chosen when: a window has 48 taps or more, or a row of 16, and no kernel for overlapping windows or for small
// planes suits.
// Example: adaptive_avg_pool2d --shape 8,64,28,28 --output-size 1
#ifndef STRIDE_BY_STRIDE_POOL_PLAN_TEAMS_H
#define STRIDE_BY_STRIDE_POOL_PLAN_TEAMS_H

#include "../teams.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

inline constexpr Template pool_teams_template = {"pool_teams", "pool/teams.cuh"};

struct PoolTeams : Anywhere {
  static constexpr const char* name = "pool_teams";
  static constexpr i64 threads = teams_threads, loads = teams_loads_in_flight, warp = warp_size;
  static constexpr i64 fewest_taps = 48, shortest_row = 16;
  static constexpr i64 fewest_bytes_across = 64;  // Narrower loads would waste the memory's bandwidth.

  static bool suits(const PoolProblem& p) {
    return p.taps() >= fewest_taps || (!p.has_channels() && p.axis(2).most_taps() >= shortest_row);
  }

  static Kernel kernel(const PoolProblem& p, int vec, Type index, int walk) {
    return pool_teams_template(p.reduction(vec, index), index, walk);
  }
  static Kernels variants(const PoolProblem& p) {
    Kernels all;
    for (int vec = 1; vec <= p.most_vec(); vec *= 2)
      for (Type index : index_types)
        for (const int walk : {along_rows, down_columns, whole_axis}) all.push_back(kernel(p, vec, index, walk));
    return all;
  }

  // How workers can share one window.
  struct Sharing {
    int walk;
    i64 along;  // the workers that one row can keep busy
    i64 most;   // the workers that the whole window can
  };

  static Sharing sharing(const PoolProblem& p, int vec) {
    const PoolDim& width = p.axis(2);
    const i64 rows = p.axis(1).most_taps(), taps = width.most_taps(), wide = p.dtype.vector_width();
    if (rows >= loads && taps < 16 * wide) {
      const i64 along = next_power_of_two(ceil_div(taps, loads));
      return {down_columns, along, along * next_power_of_two(ceil_div(rows, loads))};
    }
    const bool is_whole = width.is_whole() && !p.axis(0).is_pooled() && !p.axis(1).is_pooled();
    const bool in_vectors = vec == 1 && width.strides[PoolProblem::Input] == 1 && taps >= loads * wide;
    const i64 along = next_power_of_two(ceil_div(taps, loads * (in_vectors ? wide : 1)));
    return {is_whole ? whole_axis : along_rows, along, along * next_power_of_two(rows)};
  }

  // Returns the threads on each streaming multiprocessor that keep the memory busy.
  static i64 busy_threads(const PoolProblem& p, const Sharing& shared) {
    if (p.has_channels()) return 384;  // On an H100, planes of 28x28 take 1.10 times as long with 512.
    // A whole row costs so little to set up that several short waves beat one long one.
    return shared.walk == whole_axis ? 4096 : 512;
  }

  static void plan(const PoolProblem& p, Plan& plan) {
    const int vec = p.vec();
    const Type index = p.index();
    const Items items = p.output_items(vec);
    const Sharing shared = sharing(p, vec);
    const i64 windows = p.total(items);
    i64 across = next_power_of_two(std::min(items[3], warp));

    // A row is shared so that a warp's loads are coalesced. More workers join only to fill the GPU.
    i64 workers = std::min(shared.along, warp / across);
    while (workers < shared.most && windows * workers < busy_threads(p, shared) * p.target.multiprocessors)
      workers *= 2;

    // A split takes a second launch. It is cheaper to give a block fewer channels, or even to do with half the workers.
    const i64 largest_team = threads / std::min<i64>(across, fewest_bytes_across / (vec * p.dtype.bytes));
    if (workers <= 2 * largest_team && p.has_channels()) {
      workers = std::min(workers, largest_team);
      across = std::min(across, threads / workers);
    }
    const i64 team = std::min(workers, threads / across), splits = workers / team;

    const i64 bytes = p.reduction_bytes(vec, index);
    Any* const partials = splits > 1 ? plan.take_scratch(windows * splits * bytes) : nullptr;
    const auto launch = [&](i64 neighbours, i64 members, i64 blocks, i64 along, i64 partials_to_merge) {
      plan.launch(kernel(p, vec, index, shared.walk), ceil_div(windows, threads / members) * blocks, threads,
                  neighbours * members > warp ? threads * bytes : 0,
                  PoolTeamsParams<Any>{p.params(items), partials, ceil_log2(neighbours), ceil_log2(members),
                                       ceil_log2(blocks), ceil_log2(along), partials_to_merge});
    };
    launch(across, team, splits, std::min(shared.along, workers), 0);
    if (splits > 1) launch(1, std::min(splits, threads), 1, 1, splits);
  }
};

}  // namespace stride_by_stride::plans
#endif
