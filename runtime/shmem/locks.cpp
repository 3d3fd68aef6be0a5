// Distributed locks: first come, first served, with each waiter polling only its own memory (an MCS
// queue). The lock's first half, on PE 0, names the last PE in the queue. Its second half, on each
// PE, names the next one. A PE is named by its number plus one.

#include "device/core/atomic.h"
#include "device/core/wait.h"
#include "runtime/shmem/call.h"

using namespace tilewire;
using namespace tilewire::shmem;
using device::AtomicOp;
using device::Compare;

namespace {

static_assert(sizeof(long) == 2 * sizeof(uint32_t));

class Lock {
public:
  Lock(Call call, long *lock)
      : call(call), tail(reinterpret_cast<uint32_t *>(lock)), link(tail + 1), pe(call.state().pe),
        self(pe + 1) {}

  void set() const {
    const uint32_t previous = device::fetchAtomic(call, AtomicOp::Swap, tail, self, 0U, {kHome});
    if (previous == 0)
      return;
    if (previous == self)
      fatal("%s: this PE already holds the lock", call.name);
    mark(previous, self);
    device::waitUntil(call, link, Compare::GreaterEqual, kGranted);
    device::fetchAtomic(call, AtomicOp::And, link, ~kGranted, 0U, {pe});
  }

  [[nodiscard]] bool trySet() const {
    return device::fetchAtomic(call, AtomicOp::CompareSwap, tail, self, 0U, {kHome}) == 0;
  }

  void clear() const {
    // The next holder must see this one's puts.
    device::quiet(call);
    const uint32_t last = device::fetchAtomic(call, AtomicOp::CompareSwap, tail, 0U, self, {kHome});
    if (last == self)
      return;
    if (last == 0)
      fatal("%s: the lock is not set", call.name);
    device::waitUntil(call, link, Compare::NotEqual, 0U);
    mark(device::fetchAtomic(call, AtomicOp::Swap, link, 0U, 0U, {pe}), kGranted);
  }

private:
  static constexpr int kHome = 0;
  // Set in a waiter's link to hand it the lock.
  static constexpr uint32_t kGranted = 1U << 31;

  void mark(uint32_t other, uint32_t bits) const {
    device::postAtomic(call, AtomicOp::Or, link, bits, {static_cast<int>(other - 1)});
  }

  Call call;
  uint32_t *tail;
  uint32_t *link;
  int pe;
  uint32_t self;
};

} // namespace

SHMEM_DEFINE(void, _set_lock, long *lock) {
  guarded(SHMEM_NAME, [&](Call call) { Lock(call, lock).set(); });
}

SHMEM_DEFINE(int, _test_lock, long *lock) {
  return guarded(SHMEM_NAME, [&](Call call) { return Lock(call, lock).trySet() ? 0 : 1; });
}

SHMEM_DEFINE(void, _clear_lock, long *lock) {
  guarded(SHMEM_NAME, [&](Call call) { Lock(call, lock).clear(); });
}
