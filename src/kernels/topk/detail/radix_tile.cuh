// One pass of a stable radix sort within a block: it orders a tile of items by one digit of their keys.
#ifndef STRIDE_BY_STRIDE_TOPK_DETAIL_RADIX_TILE_CUH
#define STRIDE_BY_STRIDE_TOPK_DETAIL_RADIX_TILE_CUH

#include "../../common/shared.cuh"
#include "block.cuh"
#include "radix_list.cuh"

namespace stride_by_stride {

inline constexpr int digit_bits = 8, digits = 1 << digit_bits;
// A thread keeps 17 narrow items in its registers: 16, so that a k like 8,192 fills whole blocks, and a spare one for
// the few more that radix select lets through.
inline constexpr int item_bytes_per_thread = 17 * 8;

#ifdef __CUDACC__
// The best keys have the lowest digits, so that they come first.
template <class Key> __device__ __forceinline__ u32 digit_of(Key key, int shift) {
  return ~u32(key >> shift) & (digits - 1);
}

// Returns the lanes whose key has the same lowest digit as this one's. __match_any_sync takes twice as long.
__device__ __forceinline__ u32 lanes_with(u32 key) {
  u32 lanes = whole_warp;
#pragma unroll
  for (int bit = 1; bit < digits; bit *= 2) {
    // This is `key & bit ? votes : ~votes`, for which the compiler would test the bit twice.
    u32 alike;
    asm volatile(R"({ .reg .pred is_set;
                      setp.ne.u32 is_set, %1, 0;
                      vote.sync.ballot.b32 %0, is_set, 0xffffffff;
                      @!is_set not.b32 %0, %0; })"
                 : "=r"(alike)
                 : "r"(key & bit));
    lanes &= alike;
  }
  return lanes;
}

// Each warp holds a run of neighbouring items, and takes 32 of them in each round.
// Shared memory holds a row of digit counts for each warp, a row of their totals, and then the sorted items.
template <class T> struct RadixTile {
  static constexpr int most_rounds = item_bytes_per_thread / sizeof(Item<T>);
  Item<T> items[most_rounds];
  const int rounds;
  const int lane = threadIdx.x % warp_size, warp = threadIdx.x / warp_size, warps = blockDim.x / warp_size;

  __device__ __forceinline__ explicit RadixTile(u32 count) : rounds(ceil_div(count, blockDim.x)) {}

  __device__ __forceinline__ u32* counts(int row) const { return shared_memory<u32>() + row * digits; }
  __device__ __forceinline__ u32* totals() const { return counts(warps); }
  __device__ __forceinline__ Item<T>* sorted() const { return reinterpret_cast<Item<T>*>(counts(warps + 1)); }
  // After a sort, this is the slot of the first item with this digit.
  __device__ __forceinline__ u32 start_of(int digit) const { return counts(warps - 1)[digit] - totals()[digit]; }

  // Calls work(item, position in the tile) for each of this thread's items.
  template <class Work> __device__ __forceinline__ void for_items(Work work) {
    const int first = warp * rounds * warp_size + lane;
#pragma unroll
    for (int round = 0; round < most_rounds; ++round) {
      if (round >= rounds) break;
      work(items[round], first + round * warp_size);
    }
  }

  // After a sort, calls work(item, slot) for the first `count` items. Neighbouring threads take neighbouring slots.
  template <class Work> __device__ __forceinline__ void for_sorted(int count, Work work) const {
#pragma unroll 4
    for (int slot = threadIdx.x; slot < count; slot += blockDim.x) work(sorted()[slot], slot);
  }

  // Loads `count` items from position `first` on. The rest get the key `worst`, and a stable sort leaves them last.
  __device__ __forceinline__ void load(const RadixList<T>& list, i64 number, Line<const T> input, RadixOrder<T> order,
                                       u32 first, int count, RadixKey<T> worst) {
    if (list) {
      const Bits<T>* const keys = list.keys_of(number) + first;
      const u32* const indices = list.indices_of(number) + first;
      for_items([&](Item<T>& item, int at) { item = at < count ? Item<T>{keys[at], indices[at]} : Item<T>{worst, 0}; });
    } else {
      // All the loads are issued before the first is used.
      const Line<const Bits<T>> words = {reinterpret_cast<const Bits<T>*>(&input[first]), input.stride};
      for_items([&](Item<T>& item, int at) { item.key = at < count ? words[at] : 0; });
      for_items([&](Item<T>& item, int at) {
        item = {at < count ? order.radix_key(bit_cast<T>(Bits<T>(item.key))) : worst, first + at};
      });
    }
  }

  // Writes the items to sorted(), ordered by the digit at `shift`. Those with the same digit keep their order.
  __device__ __forceinline__ void sort_by_digit(int shift) {
    // 1. Each warp counts its digits. A lane looks after 8 neighbouring counts.
    constexpr int lane_digits = digits / warp_size;
    u32* const mine = counts(warp);
    store(mine + lane * lane_digits, splat<lane_digits>(0u));
    __syncwarp();
    for_items([&](Item<T>& item, int) { atomicAdd(mine + digit_of(item.key, shift), 1u); });
    __syncthreads();

    // 2. A warp's first slot for a digit comes after that digit's items in earlier warps, and after all lower digits.
    for (int digit = threadIdx.x; digit < digits; digit += blockDim.x) {
      u32 total = 0;
#pragma unroll 4
      for (int row = 0; row < warps; ++row) {
        const u32 count = counts(row)[digit];
        counts(row)[digit] = total, total += count;
      }
      totals()[digit] = total;
    }
    __syncthreads();
    u32 sum = 0;
    for (const u32 total : stride_by_stride::load<lane_digits>(totals() + lane * lane_digits).items) sum += total;
    u32 lower = warp_inclusive_scan(sum) - sum;
#pragma unroll
    for (int digit = lane * lane_digits, half = 0; half < 2; ++half, digit += 4) {
      const Vector<u32, 4> in_block = stride_by_stride::load<4>(totals() + digit);
      Vector<u32, 4> slots = stride_by_stride::load<4>(mine + digit);
#pragma unroll
      for (int i = 0; i < 4; lower += in_block[i++]) slots[i] += lower;
      store(mine + digit, slots);
    }
    __syncwarp();

    // 3. Lanes with the same digit take the next slots in turn, and the last of them notes where to go on.
    for_items([&](Item<T>& item, int) {
      const u32 digit = digit_of(item.key, shift), peers = lanes_with(u32(item.key >> shift));
      const u32 slot = mine[digit] + __popc(peers & ((1u << lane) - 1));
      __syncwarp();
      if (peers >> lane == 1) mine[digit] = slot + 1;
      sorted()[slot] = item;
      __syncwarp();
    });
    __syncthreads();
  }
};
#endif

}  // namespace stride_by_stride
#endif
