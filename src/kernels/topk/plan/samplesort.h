// Chosen when: the result is sorted, and one block per slice would be slow. That is so for over 16,384 winners of 32
// bits, for k over 4,096 in slices 32 times as long, and in slices too few to fill the GPU, for k as low as 700.
// Example: topk --shape 2,100000 --k 20000
#ifndef STRIDE_BY_STRIDE_TOPK_PLAN_SAMPLESORT_H
#define STRIDE_BY_STRIDE_TOPK_PLAN_SAMPLESORT_H

#include <cmath>

#include "../samplesort.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

inline constexpr Template topk_samplesort_template = {"topk_samplesort", "topk/samplesort.cuh"};
inline constexpr Template topk_partition_template = {"topk_partition", "topk/samplesort.cuh"};

struct TopkSamplesort {
  static constexpr const char* name = "topk_samplesort";
  static constexpr i64 most_threads = 1024, least_spacing = 32, sparse_spacing = 128, usual_samples = 2048;
  // The elements between m samples number about m spacings, and the square root of that strays by about 1/2.
  // This margin is five standard deviations, which about one bucket in a million exceeds.
  static constexpr double margin = 2.5;

  static i64 shared_bytes(const TopkProblem& p, i64 threads) {
    return threads * (order_bytes_per_thread + keys_per_thread * p.key().bytes);
  }
  static i64 largest_block(const TopkProblem& p) {
    i64 threads = most_threads;
    while (shared_bytes(p, threads) + static_shared_bytes > p.target.shared_bytes) threads /= 2;
    return threads;
  }

  // A denser sample fills the buckets better, but one block must read and sort it.
  static TopkSamplesortParams<Any> params(const TopkProblem& p) {
    const i64 most_keys = largest_block(p) * keys_per_thread;
    const i64 widest = p.length < 4 * p.k ? least_spacing : sparse_spacing;
    const i64 spacing =
        std::max(std::clamp(p.length / usual_samples, least_spacing, widest), ceil_div(p.length, most_keys));
    // Small buckets share an SM, so one sorts while another waits. Long slices would need too many of them.
    const bool is_short = p.length <= least_spacing * usual_samples;
    const i64 capacity = std::min((is_short ? most_threads / 2 : most_threads) * keys_per_thread, most_keys);
    const double most_samples = std::pow(std::max(std::sqrt(double(capacity) / spacing) - margin, 1.0), 2);
    const i64 wanted = i64(std::pow(std::sqrt(double(p.k) / spacing) + margin, 2)) + 1;
    const i64 samples = std::min(wanted, ceil_div(p.length, spacing)), buckets = ceil_div(samples, i64(most_samples));
    return {p.slices(), p.index_bits(), {},      spacing, buckets, ceil_div(samples, buckets),
            capacity,   nullptr,        nullptr, nullptr};
  }

  static bool fits(const TopkProblem& p) {
    const TopkSamplesortParams<Any> sort = params(p);
    return p.is_tunable() && p.sorted && sort.buckets <= most_buckets && sort.capacity >= 20 * sort.spacing;
  }

  // Three launches spread a slice over the GPU. Times are in microseconds on an H100, with the best other method's in
  // brackets, for float32 slices x length, k.
  static bool suits(const TopkProblem& p) {
    const TopkSamplesortParams<Any> sort = params(p);
    const i64 bytes = p.dtype.bytes, scratch = sort.buckets * sort.capacity * p.key().bytes;
    if (p.lies_across() || p.length < 12000 || scratch > 2 * p.k * (bytes + 8) + p.length * bytes / 3) return false;
    // Narrow keys take a radix sort few passes.
    if (bytes < 4 && p.length < 5 * p.k) return false;
    const double slices_per_sm = double(p.count) / p.target.multiprocessors;
    const i64 least_k = p.length * bytes >= 512 << 10 ? 700 : 1400;  // 8 x 182,400, 700: 24 (27)
    return (bytes >= 4 && p.k * bytes > 65536) ||    // 1,024 x 20,000, all: 451 (889); 961 x 16,086, 14,314: 329 (319)
           (p.k > 4096 && p.length >= 32 * p.k) ||   // 32 x 460,800, 12,000: 71 (106); 600 x 40,000, 5,000: 171 (152)
           (p.k >= 3000 && slices_per_sm <= 0.5) ||  // 48 x 177,703, 3,786: 48 (56)
           (p.k >= least_k && slices_per_sm <= 0.125);  // 6 x 626,282, 1,942: 34 (47); 256 x 131,072, 2,048: 125 (93)
  }

  static Kernel sorter(const TopkProblem& p, KeyType key, bool sample) {
    return topk_samplesort_template(p.dtype.type, key.type, sample);
  }
  static Kernel dealer(const TopkProblem& p, KeyType key) { return topk_partition_template(p.dtype.type, key.type); }
  static Kernels variants(const TopkProblem& p) {
    Kernels all;
    for (const KeyType key : p.key_types())
      all.insert(all.end(), {sorter(p, key, true), dealer(p, key), sorter(p, key, false)});
    return all;
  }

  static void plan(const TopkProblem& p, Plan& plan) {
    TopkSamplesortParams<Any> sort = params(p);
    sort.sizes = plan.take_scratch<u32>(p.count * sort.buckets * i64(sizeof(u32)));
    sort.splitters = plan.take_scratch(p.count * sort.buckets * p.key().bytes);
    sort.lists = plan.take_scratch(p.count * sort.buckets * sort.capacity * p.key().bytes);
    const auto launch = [&](Kernel kernel, i64 blocks, i64 threads, i64 shared) {
      sort.blocks = fast_divmod(blocks);
      plan.launch(std::move(kernel), p.count * blocks, threads, shared, sort);
    };
    // Where slices are too few to fill the GPU, more threads sort a sample sooner.
    const i64 samples = ceil_div(p.length, sort.spacing);
    const i64 filling = std::min({p.busy_threads() / p.count, samples, largest_block(p)});
    const i64 threads = round_up(std::max(ceil_div(samples, keys_per_thread), filling), warp_size);
    const i64 tile = partition_threads * (p.dtype.bytes == 1 ? partition_vectors<1> : partition_vectors<2>) * p.width();
    const i64 bucket_threads = sort.capacity / keys_per_thread;
    launch(sorter(p, p.key(), true), 1, threads, shared_bytes(p, threads));
    launch(dealer(p, p.key()), ceil_div(p.positions(), tile), partition_threads, 0);
    launch(sorter(p, p.key(), false), sort.buckets, bucket_threads, shared_bytes(p, bucket_threads));
  }
};

}  // namespace stride_by_stride::plans
#endif
