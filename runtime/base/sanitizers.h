// Tells AddressSanitizer and ThreadSanitizer what they cannot see for themselves. In other builds
// all of this is empty.

#ifndef TILEWIRE_RUNTIME_BASE_SANITIZERS_H
#define TILEWIRE_RUNTIME_BASE_SANITIZERS_H

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace tilewire::sanitizers {

// For an order that a library without instrumentation makes: all that precedes a `release` happens
// before all that follows a later `acquire` of the same token.
#ifdef __SANITIZE_THREAD__
inline void release(void *token) { __tsan_release(token); }
inline void acquire(void *token) { __tsan_acquire(token); }
#else
inline void release(void *) {}
inline void acquire(void *) {}
#endif

// Follows the switches between one fiber and its resumer. Call `reset` when the fiber gets a stack,
// `beforeSwitch` on the stack that is left, and `afterSwitch` on the one that is entered.
#if defined(__SANITIZE_ADDRESS__)
class FiberTracker {
public:
  // A fiber is dropped without unwinding, which leaves the red zones of its frames poisoned.
  ~FiberTracker() { __asan_unpoison_memory_region(other, otherBytes); }
  void reset(std::span<std::byte> stack) {
    other = stack.data();
    otherBytes = stack.size();
    __asan_unpoison_memory_region(other, otherBytes);
  }
  void beforeSwitch() { __sanitizer_start_switch_fiber(&leftFrames, other, otherBytes); }
  void afterSwitch() {
    __sanitizer_finish_switch_fiber(std::exchange(otherFrames, leftFrames), &other, &otherBytes);
  }

private:
  // The stack that is not running.
  const void *other = nullptr;
  size_t otherBytes = 0;
  // Where ASan keeps each side's variables, if it is looking for uses after return.
  void *otherFrames = nullptr, *leftFrames = nullptr;
};
#elif defined(__SANITIZE_THREAD__)
class FiberTracker {
public:
  // A new one each time, since the old one's call stack was never unwound.
  void reset(std::span<std::byte>) { other.reset(__tsan_create_fiber(0)); }
  // Inlined, or it would return on another call stack than it was called on.
  [[gnu::always_inline]] void beforeSwitch() {
    void *next = other.release();
    other.reset(__tsan_get_current_fiber());
    __tsan_switch_to_fiber(next, 0);
  }
  void afterSwitch() {}

private:
  // Whichever of the fiber and its resumer is not running.
  std::unique_ptr<void, void (*)(void *)> other{nullptr, __tsan_destroy_fiber};
};
#else
struct FiberTracker {
  void reset(std::span<std::byte>) {}
  void beforeSwitch() {}
  void afterSwitch() {}
};
#endif

} // namespace tilewire::sanitizers

#endif // TILEWIRE_RUNTIME_BASE_SANITIZERS_H
