// Puts that a copy engine carries out while the kernel computes. On a platform without one they are
// ordinary puts.

#ifndef TILEWIRE_DEVICE_CORE_DMA_H
#define TILEWIRE_DEVICE_CORE_DMA_H

#include "abi/gpu_state.h"
#include "device/core/rma.h"
#include "device/core/wait.h"

namespace tilewire::device {

// An engine reaches only mapped PEs, and its signals would not be atomic against a network's.
template <class Platform>
concept HasCopyEngine = !Platform::Network::kPresent && requires { Platform::copyRing(); };

template <class Platform>
TILEWIRE_INLINE void awaitCopies(Platform platform, uint64_t count) {
  waitUntil(platform, &Platform::counters()->copiesDone, Compare::GreaterEqual, count);
}

// The addresses of `request` are already those on the other PE.
template <class Platform>
TILEWIRE_INLINE void queueCopy(Platform platform, const CopyRequest &request) {
  const uint64_t ticket = Platform::template update<Order::Relaxed>(
      AtomicOp::Add, &Platform::counters()->copiesIssued, uint64_t{1}, uint64_t{0});
  if (ticket >= kCopyRingSize)
    awaitCopies(platform, ticket - kCopyRingSize + 1);
  CopyRequest &entry = Platform::copyRing()[ticket % kCopyRingSize];
  entry.dest = request.dest;
  entry.source = request.source;
  entry.bytes = request.bytes;
  entry.signal = request.signal;
  entry.value = request.value;
  entry.signalBytes = request.signalBytes;
  entry.adds = request.adds;
  // Release: the host sees the entry, and the engine the caller's earlier stores to the source.
  Platform::template store<Order::Release>(&entry.sequence, ticket + 1);
}

template <class Platform>
TILEWIRE_INLINE CopyRequest copyTo(Platform platform, void *dest, const void *source, size_t bytes,
                                   int pe) {
  checkPe(platform, pe);
  CopyRequest request{};
  request.dest = bytes == 0 ? nullptr : advance(dest, offsetOf(platform, dest, bytes, pe));
  request.source = source;
  request.bytes = bytes;
  return request;
}

// One thread calls each of the functions below. `source` is in use until dmaQuiet.

template <class Platform>
TILEWIRE_INLINE void dmaPut(Platform platform, void *dest, const void *source, size_t bytes,
                            int pe) {
  if constexpr (HasCopyEngine<Platform>)
    queueCopy(platform, copyTo(platform, dest, source, bytes, pe));
  else
    put(platform, dest, source, bytes, {pe}, Completion::AtQuiet);
}

// A PE that sees the signal also sees the payload, and those of the caller's earlier DMA puts to
// it.
template <class Platform, class T>
TILEWIRE_INLINE void dmaPutSignal(Platform platform, void *dest, const void *source, size_t bytes,
                                  T *address, T value, SignalOp op, int pe) {
  if constexpr (HasCopyEngine<Platform>) {
    checkAligned(platform, address);
    CopyRequest request = copyTo(platform, dest, source, bytes, pe);
    request.signal = advance(address, offsetOf(platform, address, sizeof(T), pe));
    request.value = value;
    request.signalBytes = sizeof(T);
    request.adds = op == SignalOp::Add;
    queueCopy(platform, request);
  } else {
    putSignal(platform, dest, source, bytes, address, value, op, {pe}, Completion::AtQuiet);
  }
}

// A quiet that also completes the DMA puts that this PE has queued so far.
template <class Platform>
TILEWIRE_INLINE void dmaQuiet(Platform platform) {
  if constexpr (HasCopyEngine<Platform>)
    awaitCopies(platform, peek(platform, &Platform::counters()->copiesIssued));
  quiet(platform);
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_DMA_H
