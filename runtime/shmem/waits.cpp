// Waits and tests on this PE's own memory.

#include "device/core/wait.h"
#include "device/facades/native.h"
#include "runtime/shmem/call.h"

using namespace tilewire;
using namespace tilewire::shmem;
using device::Compare;

static_assert(SHMEM_CMP_EQ == static_cast<int>(Compare::Equal) &&
              SHMEM_CMP_NE == static_cast<int>(Compare::NotEqual) &&
              SHMEM_CMP_GT == static_cast<int>(Compare::Greater) &&
              SHMEM_CMP_GE == static_cast<int>(Compare::GreaterEqual) &&
              SHMEM_CMP_LT == static_cast<int>(Compare::Less) &&
              SHMEM_CMP_LE == static_cast<int>(Compare::LessEqual));

namespace {

constexpr size_t kNone = SIZE_MAX;

// A loop of failing tests is a wait. With more PEs than cores, it too must give up its core.
void noteFailedTest(Call call) {
  static const bool isCrowded = call.state().n_pes > usableCores();
  if (!isCrowded)
    return;
  thread_local Backoff backoff(Backoff::Scope::ManyWaits);
  backoff.pause();
}

// A search starts at a random place, so that no satisfied variable is passed over for ever.
size_t randomBelow(size_t bound) {
  thread_local uint64_t seed = 0;
  const uint64_t drawn = seed >> 33;
  seed = (seed * 6364136223846793005) + 1442695040888963407;
  return drawn % bound;
}

template <class T>
[[gnu::noinline]] T waitForOne(const char *function, const T *variable, int cmp, T value) noexcept {
  return guarded(function, [&](Call call) {
    return device::waitUntil(call, variable, device::native::compare(call, cmp), value);
  });
}

template <class T>
[[gnu::noinline]] int testOne(const char *function, const T *variable, int cmp, T value) noexcept {
  const Call call(function);
  if (device::holds(device::peek(call, variable), device::native::compare(call, cmp), value))
    return 1;
  noteFailedTest(call);
  return 0;
}

// The variables whose `status` is zero, and what each is compared with.
template <class T>
class WaitSet {
public:
  // `valueStep` is 0 if all share one value, or else 1.
  [[gnu::noinline]] WaitSet(const char *function, const T *variables, size_t count,
                            const int *status, int cmp, const T *values, size_t valueStep)
      : call(function), variables(variables), count(device::bytesOf(call, count)), status(status),
        compare(device::native::compare(call, cmp)), values(values), valueStep(valueStep) {}

  [[gnu::noinline]] void waitAll() const noexcept {
    for (size_t index = 0; index < count; ++index)
      if (includes(index))
        waitForOne(call.name, variables + index, static_cast<int>(compare), valueAt(index));
  }

  [[gnu::noinline]] size_t waitAny() const noexcept {
    return waitWhile(kNone, [&] { return findAny(); });
  }

  [[gnu::noinline]] size_t waitSome(size_t *indices) const noexcept {
    return waitWhile(0, [&] { return findSome(indices); });
  }

  [[gnu::noinline]] int testAll() const noexcept {
    for (size_t index = 0; index < count; ++index)
      if (includes(index) && !isSatisfied(index))
        return static_cast<int>(tested(0, 0));
    return 1;
  }

  [[gnu::noinline]] size_t testAny() const noexcept { return tested(findAny(), kNone); }

  [[gnu::noinline]] size_t testSome(size_t *indices) const noexcept {
    return tested(findSome(indices), 0);
  }

private:
  [[nodiscard]] bool includes(size_t index) const {
    return status == nullptr || status[index] == 0;
  }

  [[nodiscard]] T valueAt(size_t index) const { return values[index * valueStep]; }

  [[nodiscard]] bool isSatisfied(size_t index) const {
    return device::holds(device::peek(call, variables + index), compare, valueAt(index));
  }

  [[nodiscard, gnu::noinline]] size_t findAny() const {
    size_t index = count != 0 ? randomBelow(count) : 0;
    for (size_t left = count; left != 0; --left, index = index + 1 == count ? 0 : index + 1)
      if (includes(index) && isSatisfied(index))
        return index;
    return kNone;
  }

  [[gnu::noinline]] size_t findSome(size_t *indices) const {
    size_t found = 0;
    for (size_t index = 0; index < count; ++index)
      if (includes(index) && isSatisfied(index))
        indices[found++] = index;
    return found;
  }

  [[nodiscard]] size_t tested(size_t result, size_t failure) const {
    if (result == failure)
      noteFailedTest(call);
    return result;
  }

  // Repeats `find` while it gives `failure`, unless the set is empty.
  template <class Find>
  size_t waitWhile(size_t failure, Find find) const {
    size_t first = 0;
    while (first < count && !includes(first))
      ++first;
    if (first == count)
      return failure;
    return guarded(call.name, [&](Call) {
      // An error describes the first variable.
      TilewireWait wait = device::describeWait(variables + first, compare, valueAt(first), -1);
      wait.seen = static_cast<uint64_t>(device::peek(call, variables + first));
      for (Call::Waiter waiter(call);; waiter.pause(wait))
        if (const size_t result = find(); result != failure)
          return result;
    });
  }

  Call call;
  const T *variables;
  size_t count;
  const int *status;
  Compare compare;
  const T *values;
  size_t valueStep;
};

} // namespace

// clang-format off
#define SINGLE(T, N, S)                                                                            \
  SHMEM_DEFINE(void, N##_wait_until, T *ivar, int cmp, T value) {                                  \
    waitForOne(SHMEM_NAME, ivar, cmp, value);                                                      \
  }                                                                                                \
  SHMEM_DEFINE(void, N##_wait, T *ivar, T value) {                                                 \
    waitForOne(SHMEM_NAME, ivar, SHMEM_CMP_NE, value);                                             \
  }
#define ON_SET(T, Result, name, action, Value, values, step, ...)                                  \
  SHMEM_DEFINE(Result, name, T *ivars, size_t nelems, __VA_ARGS__ __VA_OPT__(,) const int *status, \
               int cmp, Value value) {                                                             \
    return WaitSet<T>(SHMEM_NAME, ivars, nelems, status, cmp, values, step).action;                \
  }
#define SETS(T, N, S, ...)                                                                         \
  ON_SET(T, void, N##_wait_until_all##S, waitAll(), __VA_ARGS__)                                   \
  ON_SET(T, size_t, N##_wait_until_any##S, waitAny(), __VA_ARGS__)                                 \
  ON_SET(T, size_t, N##_wait_until_some##S, waitSome(indices), __VA_ARGS__, size_t *indices)       \
  ON_SET(T, int, N##_test_all##S, testAll(), __VA_ARGS__)                                          \
  ON_SET(T, size_t, N##_test_any##S, testAny(), __VA_ARGS__)                                       \
  ON_SET(T, size_t, N##_test_some##S, testSome(indices), __VA_ARGS__, size_t *indices)
#define TYPED(T, N, S)                                                                             \
  SINGLE(T, N, S)                                                                                  \
  SHMEM_DEFINE(int, N##_test, T *ivar, int cmp, T value) {                                         \
    return testOne(SHMEM_NAME, ivar, cmp, value);                                                  \
  }                                                                                                \
  SETS(T, N, , T, &value, 0)                                                                       \
  SETS(T, N, _vector, const T *, value, 1)

TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_WAIT, TYPED, )
SINGLE(long, , )

SHMEM_DEFINE(uint64_t, _signal_fetch, const uint64_t *sig_addr) {
  return device::peek(Call(SHMEM_NAME), sig_addr);
}
// clang-format on

SHMEM_DEFINE(uint64_t, _signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value) {
  return waitForOne(SHMEM_NAME, sig_addr, cmp, cmp_value);
}
