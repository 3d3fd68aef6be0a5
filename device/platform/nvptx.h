// NVIDIA's instructions, for sm_70 and later. The atomics are PTX text, because the LLVMs inside
// Triton differ in which orders and scopes they keep.

#ifndef TILEWIRE_DEVICE_PLATFORM_NVPTX_H
#define TILEWIRE_DEVICE_PLATFORM_NVPTX_H

#include "device/platform/gpu_copy.h"

namespace tilewire::device {

// Triton's own shared memory starts where this ends, and its swizzled tiles need that aligned. The
// array goes from any kernel that uses no broadcast's result.
__attribute__((loader_uninitialized,
               aligned(1024))) static TILEWIRE_SHARED_SPACE uint64_t tilewireBroadcast[128];

// A program of Triton's may be a cluster of blocks, or leave some warps of its block to other work.
// gpu_programs.py then rewrites the instructions that carry a comment. Otherwise ptxas folds them.
class Machine {
public:
  static TILEWIRE_INLINE uint64_t programs() {
    uint32_t shift = 0;
    asm("mov.u32 %0, 0; /*log2 of blocks*/" : "=r"(shift));
    const uint64_t blocks = uint64_t{static_cast<uint32_t>(__nvvm_read_ptx_sreg_nctaid_x())} *
                            __nvvm_read_ptx_sreg_nctaid_y() * __nvvm_read_ptx_sreg_nctaid_z();
    return blocks >> shift;
  }

  template <Order O, class T>
  static TILEWIRE_INLINE T load(const T *address) {
    uint64_t wide = 0;
    uint32_t narrow = 0;
    if constexpr (sizeof(T) == 8)
      asm volatile((instruction("ld", O, ".b", 8, " %0, [%1];"))
                   : "=l"(wide)
                   : "l"(address)
                   : "memory");
    else
      asm volatile((instruction("ld", O, ".b", sizeof(T), " %0, [%1];"))
                   : "=r"(narrow)
                   : "l"(address)
                   : "memory");
    return reinterpret<T>(wide | narrow);
  }

  template <Order O, class T>
  static TILEWIRE_INLINE void store(T *address, T value) {
    if constexpr (sizeof(T) == 8)
      asm volatile((instruction("st", O, ".b", 8, " [%0], %1;"))::"l"(address),
                   "l"(reinterpret<uint64_t>(value))
                   : "memory");
    else
      asm volatile((instruction("st", O, ".b", sizeof(T), " [%0], %1;"))::"l"(address),
                   "r"(reinterpret<uint32_t>(value))
                   : "memory");
  }

  template <Order O>
  static TILEWIRE_INLINE void fence() {
    if constexpr (O == Order::Sequential)
      asm volatile("fence.sc.sys;" ::: "memory");
    else
      asm volatile("fence.acq_rel.sys;" ::: "memory");
  }

  template <Order O, class T>
  static TILEWIRE_INLINE T update(AtomicOp op, T *address, T value, T expected) {
    if (op == AtomicOp::Fetch)
      return load<Order::Acquire>(address);
    if constexpr (sizeof(T) < 4) {
      return updateNarrow<O>(op, address, value, expected);
    } else {
      switch (op) {
      case AtomicOp::Swap:
        return atom<O, AtomicOp::Swap>(address, value, expected);
      case AtomicOp::Add:
        return atom<O, AtomicOp::Add>(address, value, expected);
      case AtomicOp::And:
        return atom<O, AtomicOp::And>(address, value, expected);
      case AtomicOp::Or:
        return atom<O, AtomicOp::Or>(address, value, expected);
      case AtomicOp::Xor:
        return atom<O, AtomicOp::Xor>(address, value, expected);
      default:
        return atom<O, AtomicOp::CompareSwap>(address, value, expected);
      }
    }
  }

  // Some lanes of one warp.
  struct Lanes {
    uint32_t rank, size, mask;

    // Orders the lanes' accesses. They all exit if the first has.
    TILEWIRE_INLINE void sync() const {
      asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0; bar.warp.sync %1;"
                   " vote.sync.any.pred p, p, %1; @!p exit; }" ::"r"(rank),
                   "r"(mask)
                   : "memory");
    }

    // The first lane's value. It is also a sync.
    [[nodiscard]] TILEWIRE_INLINE uint64_t fromFirst(uint64_t value) const {
      sync();
      asm volatile("{ .reg .b32 a, b; mov.b64 {a, b}, %0; shfl.sync.idx.b32 a, a, %1, 31, %2;"
                   " shfl.sync.idx.b32 b, b, %1, 31, %2; mov.b64 %0, {a, b}; }"
                   : "+l"(value)
                   : "r"(__builtin_ctz(mask)), "r"(mask));
      return value;
    }
  };

  // Calls `act` with the lanes that are here now and have the same key, in groups of up to `most`.
  template <class Action>
  static TILEWIRE_INLINE void inGroups(uint64_t key, uint32_t most, Action act) {
    uint32_t mask = 0;
    asm volatile("activemask.b32 %0; match.any.sync.b64 %0, %1, %0;" : "=&r"(mask) : "l"(key));
    const uint32_t rank = __builtin_popcount(mask & __nvvm_read_ptx_sreg_lanemask_lt());
    asm volatile("match.any.sync.b32 %0, %1, %0;" : "+r"(mask) : "r"(rank / most));
    act(Lanes{rank % most, static_cast<uint32_t>(__builtin_popcount(mask)), mask});
  }

protected:
  template <int kAxis>
  static TILEWIRE_INLINE Member along() {
    auto member = [](uint32_t rank, uint32_t size) { return Member{rank, size}; };
    if constexpr (kAxis == 0) {
      constexpr uint32_t kMostThreads = 16 * 1024;
      uint32_t first = 0;
      uint32_t size = 0;
      asm("mov.u32 %0, 0; /*first thread*/" : "=r"(first));
      asm("mov.u32 %0, %%ntid.x; /*threads*/" : "=r"(size));
      __builtin_assume(first < kMostThreads && size - 1 < kMostThreads);
      return member(first + __nvvm_read_ptx_sreg_tid_x(), size);
    } else if constexpr (kAxis == 1) {
      return member(__nvvm_read_ptx_sreg_tid_y(), __nvvm_read_ptx_sreg_ntid_y());
    } else {
      return member(__nvvm_read_ptx_sreg_tid_z(), __nvvm_read_ptx_sreg_ntid_z());
    }
  }

  static constexpr uint32_t warpSize() { return 32; }

  // In a kernel with tensor descriptors, gpu_link.py puts fences in the two comments.
  static TILEWIRE_INLINE void gatherBlock() {
    asm volatile("/*before sync*/ bar.sync 0; /*after sync*/" ::: "memory");
  }

  // Threads that have exited do not hold a barrier up, so its vote tells whether the leader has.
  static TILEWIRE_INLINE void syncBlock(bool leads) {
    asm volatile("{ /*before sync*/ .reg .pred p; setp.ne.u32 p, %0, 0; bar.red.or.pred p, 0, p;"
                 " @!p exit; /*after sync*/ }" ::"r"(uint32_t{leads})
                 : "memory");
  }

  static TILEWIRE_INLINE void syncWarp(bool leads) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; bar.warp.sync -1;"
                 " vote.sync.any.pred p, p, -1; @!p exit; }" ::"r"(uint32_t{leads})
                 : "memory");
  }

  static TILEWIRE_INLINE uint32_t fromFirstLane(uint32_t value) {
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
    return value;
  }

  static TILEWIRE_INLINE TILEWIRE_SHARED_SPACE uint64_t *blockSlot() {
    // LLVM would shrink an array that it indexes only by constants.
    uint32_t zero = 0;
    asm("mov.u32 %0, 0;" : "=r"(zero));
    return tilewireBroadcast + zero;
  }

  static TILEWIRE_INLINE uint64_t nanoseconds() {
    uint64_t now = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }

  [[noreturn]] static TILEWIRE_INLINE void leave() {
    asm volatile("exit; /*failed*/" ::: "memory");
    __builtin_unreachable();
  }

private:
  struct Text {
    char characters[64]{};
    size_t length = 0;

    constexpr Text &operator<<(const char *more) {
      while (*more != '\0')
        characters[length++] = *more++;
      return *this;
    }
    [[nodiscard]] constexpr const char *data() const { return characters; }
    [[nodiscard]] constexpr size_t size() const { return length; }
  };

  static constexpr Text instruction(const char *name, Order order, const char *operation,
                                    size_t bytes, const char *operands) {
    constexpr const char *kOrders[] = {".relaxed", ".acquire", ".release", ".acq_rel"};
    constexpr const char *kBits[] = {"8", "16", "32", "64"};
    return Text{} << name << kOrders[static_cast<int>(order)] << ".sys.global" << operation
                  << kBits[__builtin_ctz(bytes)] << operands;
  }

  static constexpr Text atomText(Order order, AtomicOp op, size_t bytes) {
    constexpr const char *kNames[] = {".exch.b", ".add.u", ".and.b", ".or.b", ".xor.b", ".cas.b"};
    return instruction("atom", order, kNames[static_cast<int>(op)], bytes,
                       op == AtomicOp::CompareSwap ? " %0, [%1], %3, %2;" : " %0, [%1], %2;");
  }

  // Keeps the low bytes, or adds zeros.
  template <class To, class From>
  static TILEWIRE_INLINE To reinterpret(From value) {
    To result{};
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
  }

  template <Order O, AtomicOp kOp, class T>
  static TILEWIRE_INLINE T atom(T *address, T value, T expected) {
    T old;
    if constexpr (sizeof(T) == 8)
      asm volatile((atomText(O, kOp, 8))
                   : "=l"(old)
                   : "l"(address), "l"(value), "l"(expected)
                   : "memory");
    else
      asm volatile((atomText(O, kOp, 4))
                   : "=r"(old)
                   : "l"(address), "r"(value), "r"(expected)
                   : "memory");
    return old;
  }

  // Swaps the whole word that holds the value.
  template <Order O, class T>
  static TILEWIRE_INLINE T updateNarrow(AtomicOp op, T *address, T value, T expected) {
    auto *word = reinterpret_cast<uint32_t *>(toInteger(address) & ~int64_t{3});
    const uint32_t shift = toInteger(address) % 4 * 8;
    for (uint32_t seen = load<Order::Relaxed>(word);;) {
      const T old = seen >> shift;
      const T next = op == AtomicOp::Add                       ? old + value
                     : op == AtomicOp::And                     ? old & value
                     : op == AtomicOp::Or                      ? old | value
                     : op == AtomicOp::Xor                     ? old ^ value
                     : op == AtomicOp::Swap || old == expected ? value
                                                               : old;
      const uint32_t changed = seen ^ reinterpret<uint32_t>(static_cast<T>(old ^ next)) << shift;
      const uint32_t found = atom<O, AtomicOp::CompareSwap>(word, changed, seen);
      if (found == seen)
        return old;
      seen = found;
    }
  }
};

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_PLATFORM_NVPTX_H
