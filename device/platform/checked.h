// The platform of a kernel under `tilewire run --check`. The core's operations are overloaded for
// it, so that the checker hears what each one promises rather than how a CPU keeps the promise.

#ifndef TILEWIRE_DEVICE_PLATFORM_CHECKED_H
#define TILEWIRE_DEVICE_PLATFORM_CHECKED_H

#include "abi/check_abi.h"
#include "device/core/barrier.h"
#include "device/core/rma.h"
#include "device/platform/cpu.h"

namespace tilewire::device {

struct Checked : Platform<NoNetwork> {
  TILEWIRE_INLINE explicit Checked(const char *function) : Platform(function), name(function) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the core takes this very type.
  [[noreturn]] TILEWIRE_INLINE void fail(Fault fault, long long a, long long b) const {
    tilewire_check_fail(name, static_cast<int32_t>(fault), a, b);
  }

  struct Waiter {
    TILEWIRE_INLINE explicit Waiter(const Checked &platform) : name(platform.name) {}
    TILEWIRE_INLINE void pause(TilewireWait &wait) const { tilewire_check_pause(name, &wait); }

    const char *name;
  };

  const char *name;
};

TILEWIRE_INLINE uint32_t flagsOf(Completion completion) {
  return completion == Completion::AtQuiet ? TILEWIRE_CHECK_NBI : 0;
}

template <class T>
TILEWIRE_INLINE TilewireCheckUpdate describeUpdate(AtomicOp op, T *word, T value, T expected = {}) {
  return {word, static_cast<uint64_t>(value), static_cast<uint64_t>(expected), sizeof(T),
          static_cast<uint8_t>(op)};
}

template <Scope S = Scope::Thread>
TILEWIRE_INLINE void put(Checked platform, void *dest, const void *source, size_t bytes,
                         Route route, Completion completion = Completion::OnReturn) {
  tilewire_check_put(platform.name, dest, source, bytes, route.pe, flagsOf(completion));
}

template <Scope S = Scope::Thread>
TILEWIRE_INLINE void get(Checked platform, void *dest, const void *source, size_t bytes,
                         Route route, Completion completion = Completion::OnReturn) {
  tilewire_check_get(platform.name, dest, source, bytes, route.pe, flagsOf(completion));
}

template <class T>
TILEWIRE_INLINE void putValue(Checked platform, T *dest, T value, Route route) {
  tilewire_check_put_value(platform.name, dest, &value, sizeof(T), route.pe);
}

template <class T>
TILEWIRE_INLINE T getValue(Checked platform, const T *source, Route route) {
  T value;
  tilewire_check_get_value(platform.name, &value, source, sizeof(T), route.pe);
  return value;
}

template <class T>
TILEWIRE_INLINE T fetchAtomic(Checked platform, AtomicOp op, T *dest, T value, T expected,
                              Route route) {
  const TilewireCheckUpdate update = describeUpdate(op, dest, value, expected);
  return static_cast<T>(tilewire_check_fetch(platform.name, &update, route.pe));
}

template <class T>
TILEWIRE_INLINE void postAtomic(Checked platform, AtomicOp op, T *dest, T value, Route route,
                                uint32_t flags = 0) {
  const TilewireCheckUpdate update = describeUpdate(op, dest, value);
  tilewire_check_post(platform.name, &update, route.pe, flags);
}

template <class T>
TILEWIRE_INLINE void signal(Checked platform, T *address, T value, SignalOp op, Route route) {
  postAtomic(platform, op == SignalOp::Set ? AtomicOp::Swap : AtomicOp::Add, address, value, route,
             TILEWIRE_CHECK_SIGNALS);
}

template <Scope S = Scope::Thread, class T>
TILEWIRE_INLINE void putSignal(Checked platform, void *dest, const void *source, size_t bytes,
                               T *address, T value, SignalOp op, Route route,
                               Completion completion = Completion::OnReturn) {
  tilewire_check_put(platform.name, dest, source, bytes, route.pe,
                     flagsOf(completion) | TILEWIRE_CHECK_SIGNALS);
  signal(platform, address, value, op, route);
}

template <class T>
TILEWIRE_INLINE T peek(Checked platform, const T *address) {
  return static_cast<T>(tilewire_check_peek(platform.name, address, sizeof(T)));
}

template <class T>
TILEWIRE_INLINE T waitUntil(Checked platform, const T *address, Compare compare, T wanted) {
  TilewireWait wait = describeWait(address, compare, wanted, -1);
  tilewire_check_wait(platform.name, &wait, sizeof(T));
  return static_cast<T>(wait.seen);
}

TILEWIRE_INLINE void fence(Checked platform, Route route = kEveryRoute) {
  tilewire_check_fence(platform.name, route.pe);
}

TILEWIRE_INLINE void drain(Checked platform, Route route = kEveryRoute) {
  tilewire_check_quiet(platform.name, route.pe);
}

TILEWIRE_INLINE void sync(Checked platform, int team) {
  tilewire_check_sync(platform.name, team, false, false);
}

TILEWIRE_INLINE void barrier(Checked platform, int team) {
  tilewire_check_sync(platform.name, team, false, true);
}

TILEWIRE_INLINE void gridSync(Checked platform, int team) {
  tilewire_check_sync(platform.name, team, true, false);
}

TILEWIRE_INLINE void gridBarrier(Checked platform, int team) {
  tilewire_check_sync(platform.name, team, true, true);
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_PLATFORM_CHECKED_H
