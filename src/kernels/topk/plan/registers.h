// What the plans of topk_short_rows, topk_columns and topk_filter share. They all sort ShortKeys in registers.
#ifndef STRIDE_BY_STRIDE_TOPK_PLAN_REGISTERS_H
#define STRIDE_BY_STRIDE_TOPK_PLAN_REGISTERS_H

#include "../detail/staging.cuh"
#include "problem.h"

namespace stride_by_stride::plans {

// With padding, an index must fit the 16 bits of a ShortKey.
inline bool has_short_keys(const TopkProblem& p) { return p.is_tunable() && p.length <= 32768; }

// The shared memory that `count` StagedKeys take, in whole vectors.
inline i64 staged_keys_bytes(const TopkProblem& p, i64 count) {
  const i64 key_bytes = KeyType::holding(8 * p.dtype.bytes + 16).bytes;
  return round_up((count + count * key_bytes / bank_row_bytes) * key_bytes, vector_bytes);
}

}  // namespace stride_by_stride::plans
#endif
