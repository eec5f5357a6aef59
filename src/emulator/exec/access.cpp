#include "access.h"

#include <algorithm>
#include <cstring>

#include "../checks/bounds.h"
#include "../checks/undefined.h"

namespace emulator {
namespace {

// A copy whose size the compiler knows is one move. Through the library, it would cost more than all the checks.
void copy_small(void* to, const void* from, int bytes) {
  switch (bytes) {
    case 1:
      std::memcpy(to, from, 1);
      break;
    case 2:
      std::memcpy(to, from, 2);
      break;
    case 4:
      std::memcpy(to, from, 4);
      break;
    case 8:
      std::memcpy(to, from, 8);
      break;
    case 16:
      std::memcpy(to, from, 16);
      break;
    default:
      std::memcpy(to, from, bytes);
  }
}

constexpr u8 all_defined[16] = {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};

int first_undefined(const u8* defined, int bytes) {
  return int(std::find_if(defined, defined + bytes, [](u8 bits) { return bits != 0xff; }) - defined);
}

}  // namespace

void Request::aim(int source, u64 offset) {
  address_slot = instruction.sources[source];
  const Row& bases = context.frame().rows[address_slot];
  const u64 kept = space == Space::shared ? low_bits(32) : ~u64(0), start = space == Space::shared ? window::shared : 0;
  for (int lane = 0; lane < warp_size; ++lane) addresses[lane] = start + ((bases[lane] + offset) & kept);
}

Mask Request::reversed(Mask lanes) {
  Mask result = 0;
  for (int lane : each(lanes)) result |= only(warp_size - 1 - lane);
  return result;
}

void Request::check_addresses(Mask lanes) const {
  require_defined(context, instruction, address_slot, lanes, Use::address);
}

Mask Request::next_region(Mask lanes, Region& region) const {
  const int first = first_lane(lanes);
  region = locate(context, instruction, space, addresses[first], first, bytes, action);
  context.grid.has_effects |= region.allocation->is_on_host();
  const u64 last_offset = region.allocation->bytes - bytes, misaligned = bytes - 1;
  Mask inside = 0;
  for (int lane = 0; lane < warp_size; ++lane)
    inside |= Mask((addresses[lane] - region.base <= last_offset) & !(addresses[lane] & misaligned)) << lane;
  inside &= lanes;
  // A stray lane is reported before any lane has touched memory.
  if (const Mask outside = lanes & ~inside)
    locate(context, instruction, space, addresses[first_lane(outside)], first_lane(outside), bytes, action);
  return inside;
}

void Request::read(const Region& region, int lane, Datum& datum) const {
  const Storage& storage = *region.storage;
  const u64 offset = region.offset_of(addresses[lane], lane);
  copy_small(datum.bytes, storage.data + offset, bytes);
  datum.is_defined = true;
  if (!storage.defined) return;
  const int byte = first_undefined(storage.defined + offset, bytes);
  if (byte == bytes) return;
  datum.is_defined = false;
  copy_small(datum.defined, storage.defined + offset, bytes);
  const Origin* stored = storage.origin(offset + byte);
  datum.origin = stored ? *stored
                        : Origin{Origin::unwritten_memory, instruction.location, context.id(lane), region.allocation,
                                 i64(addresses[lane] + byte - region.base)};
}

void Request::write(const Region& region, int lane, const Datum& datum) const {
  Storage& storage = *region.storage;
  const u64 offset = region.offset_of(addresses[lane], lane);
  check_write(context, instruction, region, addresses[lane], lane, bytes, datum.is_defined ? datum.bytes : nullptr);
  if ((!datum.is_defined || !context.block.unfinished_results.empty()) && region.allocation->holds_results())
    check_result(context, instruction, lane, *region.allocation, addresses[lane], bytes,
                 datum.is_defined ? nullptr : datum.defined, datum.origin);
  // A thread's own memory is part of its state, which checks/progress.h compares apart.
  if (!context.grid.changed_memory && region.history)
    context.grid.changed_memory = std::memcmp(storage.data + offset, datum.bytes, bytes);
  const u8* defined = datum.is_defined ? all_defined : datum.defined;
  if (!context.grid.has_effects && region.allocation->space == Space::global)
    context.grid.has_effects = std::memcmp(storage.data + offset, datum.bytes, bytes) ||
                               (storage.defined && std::memcmp(storage.defined + offset, defined, bytes));
  copy_small(storage.data + offset, datum.bytes, bytes);
  if (!storage.defined) return;
  copy_small(storage.defined + offset, defined, bytes);
  if (datum.is_defined) return;
  for (int byte = 0; byte < bytes; byte += 4) storage.set_origin(offset + byte, datum.origin);
}

void pack(const Context& context, const Instruction& instruction, Slot slot, int lane, Datum& datum, int at,
          int bytes) {
  const Frame& frame = context.frame();
  copy_small(datum.bytes + at, &frame.rows[slot][lane], bytes);
  if (!has(frame.undefined[slot], lane)) return;
  const u64 defined = ~undefined_bits(frame, slot, lane);
  if (!(~defined & low_bits(8 * bytes))) return;
  if (std::exchange(datum.is_defined, false)) {
    copy_small(datum.defined, all_defined, sizeof all_defined);
    datum.origin = origin_of(context, frame, slot, lane, instruction);
  }
  copy_small(datum.defined + at, &defined, bytes);
}

void unpack(const Datum& datum, int at, Type type, Frame& frame, Slot slot, int lane) {
  u64 value = 0, defined = 0;
  copy_small(&value, datum.bytes + at, type.bytes());
  frame.write(slot, lane, extend(value, type));
  if (datum.is_defined) return;
  copy_small(&defined, datum.defined + at, type.bytes());
  set_undefined(frame, slot, lane, extend(~defined, type), datum.origin);
}

}  // namespace emulator
