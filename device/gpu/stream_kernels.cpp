// The kernels behind the host's stream-ordered calls. One thread runs each.

#if defined(__NVPTX__) || defined(__AMDGCN__)

#include "device/core/barrier.h"
#include "device/core/dma.h"
#include "device/network/built_network.h"
#include "device/platform/gpu.h"

#define TILEWIRE_KERNEL extern "C" __attribute__((device_kernel, visibility("protected"))) void

namespace tilewire::device {

using ThisPlatform = Platform<BuiltNetwork>;

// Each takes the same four words, and ignores those that it does not need.

TILEWIRE_KERNEL tilewire_stream_barrier(uint64_t, uint64_t team, uint64_t, uint64_t) {
  const ThisPlatform platform("barrier_on_stream");
  dmaQuiet(platform);
  barrier(platform, static_cast<int>(team));
}

TILEWIRE_KERNEL tilewire_stream_quiet(uint64_t, uint64_t, uint64_t, uint64_t) {
  quiet(ThisPlatform("synchronize"));
}

TILEWIRE_KERNEL tilewire_stream_put(void *dest, const void *source, uint64_t bytes, uint64_t pe) {
  put(ThisPlatform("put_on_stream"), dest, source, bytes, {static_cast<int>(pe)});
}

TILEWIRE_KERNEL tilewire_stream_get(void *dest, const void *source, uint64_t bytes, uint64_t pe) {
  get(ThisPlatform("get_on_stream"), dest, source, bytes, {static_cast<int>(pe)});
}

// `bytes` is negative to add.
TILEWIRE_KERNEL tilewire_stream_signal(uint64_t address, uint64_t value, int64_t bytes,
                                       uint64_t pe) {
  auto send = [&]<class T>(T word) __attribute__((always_inline)) {
    signal(ThisPlatform("signal_on_stream"), reinterpret_cast<T *>(address), word,
           bytes < 0 ? SignalOp::Add : SignalOp::Set, {static_cast<int>(pe)});
  };
  if (bytes == 4 || bytes == -4)
    send(static_cast<uint32_t>(value));
  else
    send(value);
}

// `address` is already that on the other PE.
TILEWIRE_KERNEL tilewire_stream_add(void *address, uint64_t value, uint64_t bytes, uint64_t) {
  if (bytes == 4)
    ThisPlatform::update<Order::Release, uint32_t>(AtomicOp::Add, static_cast<uint32_t *>(address),
                                                   value, 0);
  else
    ThisPlatform::update<Order::Release, uint64_t>(AtomicOp::Add, static_cast<uint64_t *>(address),
                                                   value, 0);
}

// `bytes` is negative for a signed word.
TILEWIRE_KERNEL tilewire_stream_wait(uint64_t address, uint64_t value, int64_t bytes,
                                     uint64_t compare) {
  auto wait = [&]<class T>(T wanted) __attribute__((always_inline)) {
    waitUntil(ThisPlatform("wait_on_stream"), reinterpret_cast<const T *>(address),
              static_cast<Compare>(compare), wanted);
  };
  if (bytes == 4)
    wait(static_cast<uint32_t>(value));
  else if (bytes == -4)
    wait(static_cast<int32_t>(value));
  else if (bytes == 8)
    wait(value);
  else
    wait(static_cast<int64_t>(value));
}

} // namespace tilewire::device

#endif
