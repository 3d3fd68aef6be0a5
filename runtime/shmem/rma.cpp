// Puts, gets, puts with a signal, and their ordering.

#include "device/core/rma.h"
#include "runtime/shmem/call.h"
#include "runtime/shmem/strided.h"
#include "runtime/shmem/word.h"

#include <bit>

using namespace tilewire;
using namespace tilewire::shmem;
using device::Completion;
using enum Completion;

namespace {

// These are out of line, so that each of the many typed functions is one jump.

template <size_t Width, Completion When>
[[gnu::noinline]] void put(void *dest, const void *source, size_t count, Target target) noexcept {
  guarded(target.function, [&](Call call) {
    device::put(call, dest, source, device::bytesOf(call, count, Width), {target.pe}, When);
  });
}

template <size_t Width, Completion When>
[[gnu::noinline]] void get(void *dest, const void *source, size_t count, Target target) noexcept {
  guarded(target.function, [&](Call call) {
    device::get(call, dest, source, device::bytesOf(call, count, Width), {target.pe}, When);
  });
}

template <size_t Width, Completion When>
[[gnu::noinline]] void putSignal(void *dest, const void *source, size_t count, uint64_t *address,
                                 uint64_t value, int op, Target target) noexcept {
  guarded(target.function, [&](Call call) {
    device::check(call, op == SHMEM_SIGNAL_SET || op == SHMEM_SIGNAL_ADD,
                  device::Fault::InvalidSignalOp, op);
    device::putSignal(call, dest, source, device::bytesOf(call, count, Width), address, value,
                      op == SHMEM_SIGNAL_SET ? device::SignalOp::Set : device::SignalOp::Add,
                      {target.pe}, When);
  });
}

template <class W>
[[gnu::noinline]] void putWord(W *dest, W value, Target target) noexcept {
  guarded(target.function, [&](Call call) { device::putValue(call, dest, value, {target.pe}); });
}

template <class W>
[[gnu::noinline]] W getWord(const W *source, Target target) noexcept {
  return guarded(target.function,
                 [&](Call call) { return device::getValue(call, source, {target.pe}); });
}

template <class T>
void putOne(T *dest, T value, Target target) {
  if constexpr (sizeof(T) == sizeof(Word<T>))
    putWord(wordAt(dest), std::bit_cast<Word<T>>(value), target);
  else
    put<sizeof(T), OnReturn>(dest, &value, 1, target);
}

template <class T>
T getOne(const T *source, Target target) {
  if constexpr (sizeof(T) == sizeof(Word<T>)) {
    return std::bit_cast<T>(getWord(wordAt(source), target));
  } else {
    T value;
    get<sizeof(T), OnReturn>(&value, source, 1, target);
    return value;
  }
}

} // namespace

// clang-format off
#define TRANSFERS(T, N, S, width, nbi, When)                                                       \
  SHMEM_DEFINE_REMOTE(void, N##_put##S##nbi, (put<width, When>(dest, source, nelems, target)),     \
                      T *dest, const T *source, size_t nelems)                                     \
  SHMEM_DEFINE_REMOTE(void, N##_get##S##nbi, (get<width, When>(dest, source, nelems, target)),     \
                      T *dest, const T *source, size_t nelems)                                     \
  SHMEM_DEFINE_REMOTE(void, N##_put##S##_signal##nbi,                                              \
                      (putSignal<width, When>(dest, source, nelems, address, value, op, target)),  \
                      T *dest, const T *source, size_t nelems, uint64_t *address, uint64_t value,  \
                      int op)
#define CONTIGUOUS(T, N, S, width)                                                                 \
  TRANSFERS(T, N, S, width, , OnReturn)                                                            \
  TRANSFERS(T, N, S, width, _nbi, AtQuiet)
#define STRIDED(T, name, move, width)                                                              \
  SHMEM_DEFINE_REMOTE(void, name, move(dest, source, {dst, sst, nelems, width}, target),           \
                      T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define ARRAYS(T, N, S, width)                                                                     \
  CONTIGUOUS(T, N, S, width)                                                                       \
  STRIDED(T, N##_iput##S, putStrided, width)                                                       \
  STRIDED(T, N##_iget##S, getStrided, width)
#define SIZED(T, N, S) ARRAYS(T, N, S, (S) / 8)
#define TYPED(T, N, S)                                                                             \
  ARRAYS(T, N, S, sizeof(T))                                                                       \
  SHMEM_DEFINE_REMOTE(void, N##_p, putOne(dest, value, target), T *dest, T value)                  \
  SHMEM_DEFINE_REMOTE(T, N##_g, getOne(source, target), const T *source)

TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, TYPED, )
TILEWIRE_SHMEM_EACH_SIZE(SIZED)
CONTIGUOUS(void, , mem, 1)

SHMEM_DEFINE(void, _fence) { guarded(SHMEM_NAME, [](Call call) { device::fence(call); }); }
// clang-format on

SHMEM_DEFINE(void, _quiet) {
  guarded(SHMEM_NAME, [](Call call) { device::quiet(call); });
}

SHMEM_DEFINE(void, _ctx_fence, shmem_ctx_t ctx) {
  guarded(SHMEM_NAME, [](Call call) { device::fence(call); });
}

SHMEM_DEFINE(void, _ctx_quiet, shmem_ctx_t ctx) {
  guarded(SHMEM_NAME, [](Call call) { device::quiet(call); });
}
