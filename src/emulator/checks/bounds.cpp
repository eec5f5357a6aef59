#include "bounds.h"

#include <sys/mman.h>
#include <unistd.h>

#include "fault.h"

namespace emulator {
namespace {

using std::to_string;

const Allocation* variable_near(const std::deque<Allocation>& variables, u64 index) {
  return index < variables.size() ? &variables[index] : nullptr;
}

// The variable that an address in a window is nearest to, or the allocation that holds a global one.
Region region_of(Context& context, u64 address, int bytes) {
  Grid& grid = context.grid;
  const u64 index = window::nearest_variable(address & low_bits(window::depth_shift));
  const auto in = [](const Allocation* variable, Storage& storage, History* history, u64 lane_stride, u64 shift) {
    return variable
               ? Region{variable, &storage, history, variable->address + shift, variable->layout_offset, lane_stride}
               : Region{};
  };
  switch (window::of(address)) {
    case window::shared: {
      const Allocation* variable =
          index == 0 ? &grid.dynamic_shared : variable_near(grid.program.shared_variables, index - 1);
      return in(variable, context.block.shared, &context.block.shared_history, 0, 0);
    }
    case window::param:
      return in(variable_near(grid.program.parameters, index), grid.parameters, nullptr, 0, 0);
    case window::local: {
      const u64 depth = (address - window::local) >> window::depth_shift;
      Frame* frame = &context.frame();
      while (frame && frame->depth != depth) frame = frame->caller;
      if (!frame) return {};
      const Function& function = *frame->function;
      return in(variable_near(function.locals, index), frame->locals, nullptr, function.local_bytes,
                depth << window::depth_shift);
    }
    default:
      Allocation* allocation = grid.memory.find(address, bytes);
      if (!allocation) return {};
      History* history = allocation->space == Space::global ? &grid.global_history : nullptr;
      return {allocation, &allocation->storage, history, allocation->address, 0, 0};
  }
}

bool is_host_memory(u64 address) {
  const u64 page = sysconf(_SC_PAGESIZE);
  return msync(reinterpret_cast<void*>(address / page * page), page, MS_ASYNC) == 0;
}

// A bad access, in words.
struct Stray {
  const Context& context;
  const Instruction& instruction;
  u64 address;
  int lane, bytes;
  Action action;

  std::string noun() const {
    return action == Action::load ? "read" : action == Action::store ? "write" : "atomic update";
  }

  Note note(const std::string& what, const Allocation* allocation = nullptr, u64 base = 0) const {
    const char* verb = action == Action::load ? "reads " : action == Action::store ? "writes " : "updates ";
    Note result{std::string("{thread} ") + verb + what, instruction.location, context.id(lane)};
    if (allocation) result.element = Element(*allocation, i64(address - base), bytes);
    return result;
  }

  Fault out_of_bounds(const Allocation& allocation, u64 base) const {
    const char* fix =
        &allocation == &context.grid.dynamic_shared
            ? "Give the launch as many bytes of dynamic shared memory as the kernel lays out in it."
        : allocation.space == Space::global
            ? "If this is a spare thread of the last block, guard the access with `if (i < n)`. If not, check the "
              "index, the strides and the array's size."
            : "Check the index against the array's size, for the first and the last thread.";
    return {"out-of-bounds " + noun() + " in " + name_of(allocation.space),
            {note("{element}, but {array}", &allocation, base)},
            fix};
  }

  Fault outside_every_allocation() const {
    const Allocation* nearest = context.grid.memory.nearest(address);
    if (nearest && nearest->is_freed)
      return {"use after free",
              {note("{element}, which has been freed", nearest, nearest->address)},
              "Free memory only after the last kernel that uses it."};
    // Tensors and pinned memory have the host's addresses, so what lies just beyond them is the host's too.
    const bool is_close = nearest && address - nearest->address + nearest->bytes + 4096 < 3 * nearest->bytes + 8192;
    if (!is_close && is_host_memory(address))
      return {"host pointer in a kernel",
              {note("the address " + hex(address) + ", which is in the host's memory")},
              "A kernel cannot reach memory from malloc, new or the stack. Allocate with cudaMalloc, and copy with "
              "cudaMemcpy."};
    if (address < 1 << 24)
      return {"null pointer", {note("the address " + hex(address))}, "Pass memory for this pointer, or test it first."};
    if (nearest) return out_of_bounds(*nearest, nearest->address);
    return {"out-of-bounds " + noun(),
            {note("the address " + hex(address) + ", which is far from any allocation")},
            "Check how the pointer was computed. An index that overflows 32 bits is a common cause."};
  }
};

// Whether an instruction that names a state space can reach memory in another.
bool reaches(Space named, Space actual) {
  if (named == Space::generic || named == actual) return true;
  return named == Space::param ? actual == Space::local : named == Space::global && actual == Space::constant;
}

}  // namespace

Region locate(Context& context, const Instruction& instruction, Space space, u64 address, int lane, int bytes,
              Action action) {
  const Region region = region_of(context, address, bytes);
  const Stray stray{context, instruction, address, lane, bytes, action};
  if (!region.allocation) throw stray.outside_every_allocation();
  const Allocation& allocation = *region.allocation;
  if (!region.holds(address, bytes)) throw stray.out_of_bounds(allocation, region.base);
  if (address % bytes)
    throw Fault{"misaligned " + stray.noun() + " in " + name_of(allocation.space),
                {stray.note(to_string(bytes) + " bytes from {element}, whose address is " + to_string(address % bytes) +
                                " past a multiple of " + to_string(bytes),
                            &allocation, region.base)},
                "An access must be aligned to its own size. Use the wide type only where the address allows it: a view "
                "may start at any element."};
  if (action != Action::load && (allocation.space == Space::constant || allocation.space == Space::param))
    throw Fault{std::string("write to ") + name_of(allocation.space),
                {stray.note("{element}", &allocation, region.base)},
                "A kernel can only read this memory."};
  if (!reaches(space, allocation.space))
    throw Fault{"wrong address space",
                {stray.note(std::string("{element}, in ") + name_of(allocation.space) + ", with an instruction for " +
                                name_of(space),
                            &allocation, region.base)},
                "Intrinsics such as __ldg take pointers to global memory only."};
  return region;
}

}  // namespace emulator
