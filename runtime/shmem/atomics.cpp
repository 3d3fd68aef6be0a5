#include "device/core/atomic.h"
#include "runtime/shmem/call.h"
#include "runtime/shmem/word.h"

#include <bit>

using namespace tilewire;
using namespace tilewire::shmem;
using device::AtomicOp;
using enum AtomicOp;

namespace {

// These two are out of line, so that each of the many typed functions is one jump.

template <AtomicOp Op, class W>
[[gnu::noinline]] W fetchWord(W *dest, W value, W expected, Target target) noexcept {
  return guarded(target.function, [&](Call call) {
    return device::fetchAtomic(call, Op, dest, value, expected, {target.pe});
  });
}

template <AtomicOp Op, class W>
[[gnu::noinline]] void postWord(W *dest, W value, Target target) noexcept {
  guarded(target.function,
          [&](Call call) { device::postAtomic(call, Op, dest, value, {target.pe}); });
}

template <AtomicOp Op, class T>
T fetch(Target target, const T *dest, std::type_identity_t<T> value = {}, T expected = {}) {
  return std::bit_cast<T>(fetchWord<Op>(wordAt(dest), std::bit_cast<Word<T>>(value),
                                        std::bit_cast<Word<T>>(expected), target));
}

template <AtomicOp Op, class T>
void post(Target target, T *dest, std::type_identity_t<T> value) {
  postWord<Op>(wordAt(dest), std::bit_cast<Word<T>>(value), target);
}

} // namespace

// clang-format off
// The non-blocking form may finish at once, and does.
#define FETCHING(T, name, expression, ...)                                                         \
  SHMEM_DEFINE_REMOTE(T, name, expression, __VA_ARGS__)                                            \
  SHMEM_DEFINE_REMOTE(void, name##_nbi, void(*fetched = (expression)), T *fetched, __VA_ARGS__)
#define UPDATE(T, N, op, Op)                                                                       \
  FETCHING(T, N##_atomic_fetch##op, fetch<Op>(target, dest, value), T *dest, T value)              \
  SHMEM_DEFINE_REMOTE(void, N##_atomic##op, post<Op>(target, dest, value), T *dest, T value)
#define STANDARD(T, N, S)                                                                          \
  UPDATE(T, N, _add, Add)                                                                          \
  FETCHING(T, N##_atomic_compare_swap, fetch<CompareSwap>(target, dest, value, cond),              \
           T *dest, T cond, T value)                                                               \
  FETCHING(T, N##_atomic_fetch_inc, fetch<Add>(target, dest, 1), T *dest)                          \
  SHMEM_DEFINE_REMOTE(void, N##_atomic_inc, post<Add>(target, dest, 1), T *dest)
#define EXTENDED(T, N, S)                                                                          \
  FETCHING(T, N##_atomic_fetch, fetch<Fetch>(target, source), const T *source)                     \
  FETCHING(T, N##_atomic_swap, fetch<Swap>(target, dest, value), T *dest, T value)                 \
  SHMEM_DEFINE_REMOTE(void, N##_atomic_set, post<Swap>(target, dest, value), T *dest, T value)
#define BITWISE(T, N, S) UPDATE(T, N, _and, And) UPDATE(T, N, _or, Or) UPDATE(T, N, _xor, Xor)

#define OLD(Result, name, expression, ...)                                                         \
  SHMEM_DEFINE(Result, name, __VA_ARGS__, int pe) {                                                \
    const Target target{SHMEM_NAME, pe};                                                           \
    return expression;                                                                             \
  }
#define OLD_STANDARD(T, N, S)                                                                      \
  OLD(T, N##_cswap, fetch<CompareSwap>(target, dest, value, cond), T *dest, T cond, T value)       \
  OLD(T, N##_finc, fetch<Add>(target, dest, 1), T *dest)                                           \
  OLD(void, N##_inc, post<Add>(target, dest, 1), T *dest)                                          \
  OLD(T, N##_fadd, fetch<Add>(target, dest, value), T *dest, T value)                              \
  OLD(void, N##_add, post<Add>(target, dest, value), T *dest, T value)
#define OLD_EXTENDED(T, N, S)                                                                      \
  OLD(T, N##_fetch, fetch<Fetch>(target, source), const T *source)                                 \
  OLD(void, N##_set, post<Swap>(target, dest, value), T *dest, T value)                            \
  OLD(T, N##_swap, fetch<Swap>(target, dest, value), T *dest, T value)

TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_AMO, STANDARD, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_EXTENDED_AMO, EXTENDED, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_AMO, BITWISE, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_AMO, OLD_STANDARD, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_EXTENDED_AMO, OLD_EXTENDED, )
OLD(long, _swap, fetch<Swap>(target, dest, value), long *dest, long value)
// clang-format on
