// Values that nobody wrote. Reading one is no bug, since it may be dropped. So, as in Valgrind's Memcheck, each bit
// is marked and followed, and is reported only if it reaches a result, an address or a branch.
#pragma once
#include "../exec/state.h"
#include "fault.h"

namespace emulator {

enum class Use { branch, address, argument };

u64 undefined_bits(const Frame& frame, Slot slot, int lane);
// `reader` is the instruction that reads the slot, which is all that can be said of a variable never written.
Origin origin_of(const Context& context, const Frame& frame, Slot slot, int lane, const Instruction& reader);
void set_undefined(Frame& frame, Slot slot, int lane, u64 bits, const Origin& origin);

// Marks the results of a Compute, in lanes where a source is undefined. `sources` still hold their old values.
void propagate_undefined(Context& context, const Instruction& instruction, const Row* const* sources, Mask lanes);

// For lanes whose guard is undefined. If it only chooses between values, as `selp` does, the lanes go on from where
// the paths meet, with all that either path sets undefined. If a path does more than arithmetic, this throws.
void pass_undefined_guard(Context& context, const Instruction& instruction, Mask lanes);

// `use` says what was done with the value.
Fault undefined_value(Note use, const Origin& origin);

// Checks a store to memory that the host reads. `defined` has a set bit for each defined one, or is null if all are.
// nvcc may store a vector whose constant part alone is set, and then the rest over it. So unset variables in part of a
// store are reported only if they are still there when the block ends.
void check_result(Context& context, const Instruction& instruction, int lane, const Allocation& allocation, u64 address,
                  int bytes, const u8* defined, const Origin& origin);
void require_finished_results(const Block& block);

[[noreturn]] void report_undefined(const Context& context, const Instruction& instruction, const Origin& origin,
                                   int lane, Use use);

inline void require_defined(const Context& context, const Instruction& instruction, Slot slot, Mask lanes, Use use) {
  const Mask undefined = context.frame().undefined[slot] & lanes;
  if (!undefined) return;
  const int lane = first_lane(undefined);
  report_undefined(context, instruction, origin_of(context, context.frame(), slot, lane, instruction), lane, use);
}

}  // namespace emulator
