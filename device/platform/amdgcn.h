// AMD's instructions, for code objects of version 5 and later. LLVM's own atomics have system scope
// there. This compiles, and has not run on hardware.

#ifndef TILEWIRE_DEVICE_PLATFORM_AMDGCN_H
#define TILEWIRE_DEVICE_PLATFORM_AMDGCN_H

#include "device/platform/cpu_memory.h"
#include "device/platform/gpu_copy.h"

namespace tilewire::device {

__attribute__((loader_uninitialized)) static TILEWIRE_SHARED_SPACE uint64_t tilewireBroadcast;
// Set by a block's leader before each sync, and cleared by a wave that fails.
__attribute__((loader_uninitialized)) static volatile TILEWIRE_SHARED_SPACE uint32_t tilewireAlive;

class Machine {
public:
  static TILEWIRE_INLINE uint64_t programs() {
    const auto *counts = launchShape()->blocks;
    return uint64_t{counts[0]} * counts[1] * counts[2];
  }

  template <Order O, class T>
  static TILEWIRE_INLINE T load(const T *address) {
    return CpuMemory::load<O>(asGlobal(address));
  }

  template <Order O, class T>
  static TILEWIRE_INLINE void store(T *address, T value) {
    CpuMemory::store<O>(asGlobal(address), value);
  }

  template <Order O>
  static TILEWIRE_INLINE void fence() {
    CpuMemory::fence<O>();
  }

  template <Order O, class T>
  static TILEWIRE_INLINE T update(AtomicOp op, T *address, T value, T expected) {
    return CpuMemory::update<O>(op, asGlobal(address), value, expected);
  }

  // Runs `act` in one active lane at a time, for code in which lanes wait for each other. The lanes
  // that `mayJoin` run it together.
  template <class Action>
  static TILEWIRE_INLINE void eachLane(Action act, bool mayJoin) {
    const uint64_t joining = __builtin_amdgcn_ballot_w64(mayJoin);
    for (uint64_t left = __builtin_amdgcn_ballot_w64(true); left != 0;) {
      const uint64_t turn = (left & joining) != 0 ? joining : left & -left;
      if (isAmong(turn))
        act();
      __builtin_amdgcn_wave_barrier();
      left &= ~turn;
    }
  }

  // The active lanes of one wave.
  struct Lanes {
    uint32_t rank, size;

    static TILEWIRE_INLINE void sync() { syncWarp(true); }

    // The first lane's value. It is also a sync.
    static TILEWIRE_INLINE uint64_t fromFirst(uint64_t value) {
      sync();
      return fromFirstLane(value) | uint64_t{fromFirstLane(value >> 32)} << 32;
    }
  };

  // Calls `act` with the active lanes that have the same key, one group of up to `most` at a time.
  template <class Action>
  static TILEWIRE_INLINE void inGroups(uint64_t key, uint32_t most, Action act) {
    for (uint64_t left = __builtin_amdgcn_ballot_w64(true); left != 0;) {
      const int first = __builtin_ctzll(left);
      const uint32_t low = __builtin_amdgcn_readlane(key, first);
      const uint32_t high = __builtin_amdgcn_readlane(key >> 32, first);
      const uint64_t alike =
          left & __builtin_amdgcn_ballot_w64(key == (uint64_t{high} << 32 | low));
      const uint32_t rank = countBelow(alike);
      const uint64_t turn = alike & __builtin_amdgcn_ballot_w64(rank < most);
      if (isAmong(turn))
        act(Lanes{rank, static_cast<uint32_t>(__builtin_popcountll(turn))});
      __builtin_amdgcn_wave_barrier();
      left &= ~turn;
    }
  }

protected:
  template <int kAxis>
  static TILEWIRE_INLINE Member along() {
    const uint32_t size = launchShape()->threads[kAxis];
    if constexpr (kAxis == 0)
      return {__builtin_amdgcn_workitem_id_x(), size};
    else if constexpr (kAxis == 1)
      return {__builtin_amdgcn_workitem_id_y(), size};
    else
      return {__builtin_amdgcn_workitem_id_z(), size};
  }

  static TILEWIRE_INLINE uint32_t warpSize() { return __builtin_amdgcn_wavefrontsize(); }

  // A block's waves share their caches, so the leader's release also writes back the others'
  // stores.
  static TILEWIRE_INLINE void gatherBlock() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  }

  static TILEWIRE_INLINE void syncBlock(bool leads) {
    if (leads)
      tilewireAlive = 1;
    gatherBlock();
    if (__builtin_amdgcn_readfirstlane(tilewireAlive) == 0)
      __builtin_amdgcn_endpgm();
  }

  // A wave exits whole, so its leader cannot be missing.
  static TILEWIRE_INLINE void syncWarp(bool) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
  }

  static TILEWIRE_INLINE uint32_t fromFirstLane(uint32_t value) {
    return __builtin_amdgcn_readfirstlane(value);
  }

  static TILEWIRE_INLINE TILEWIRE_SHARED_SPACE uint64_t *blockSlot() { return &tilewireBroadcast; }

  // The counter runs at 100 MHz on the Instinct MI300.
  static TILEWIRE_INLINE uint64_t nanoseconds() { return 10 * __builtin_readsteadycounter(); }

  [[noreturn]] static TILEWIRE_INLINE void leave() {
    tilewireAlive = 0;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
    __builtin_amdgcn_endpgm();
  }

private:
  static TILEWIRE_INLINE uint32_t countBelow(uint64_t lanes) {
    return __builtin_amdgcn_mbcnt_hi(lanes >> 32, __builtin_amdgcn_mbcnt_lo(lanes, 0));
  }

  static TILEWIRE_INLINE bool isAmong(uint64_t lanes) {
    return (lanes >> countBelow(~uint64_t{0}) & 1) != 0;
  }

  // The start of a kernel's hidden arguments. Clang's own builtins would tie the bitcode to one
  // version of the code object.
  struct LaunchShape {
    uint32_t blocks[3];
    uint16_t threads[3];
  };

  static TILEWIRE_INLINE const TILEWIRE_CONSTANT_SPACE LaunchShape *launchShape() {
    return (const TILEWIRE_CONSTANT_SPACE LaunchShape *)__builtin_amdgcn_implicitarg_ptr();
  }
};

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_PLATFORM_AMDGCN_H
