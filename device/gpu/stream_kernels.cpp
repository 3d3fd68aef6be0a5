// The kernels behind the host's stream-ordered calls. One thread runs each.

#if defined(__NVPTX__) || defined(__AMDGCN__)

#include "device/core/barrier.h"
#include "device/core/dma.h"
#include "device/platform/gpu.h"

#define TILEWIRE_KERNEL extern "C" __attribute__((device_kernel, visibility("protected"))) void

namespace tilewire::device {

using ThisPlatform = Platform<NoNetwork>;

// Each takes the same four words, and ignores those that it does not need.

TILEWIRE_KERNEL tilewire_stream_barrier(uint64_t, uint64_t team, uint64_t, uint64_t) {
  const ThisPlatform platform("barrier_on_stream");
  dmaQuiet(platform);
  barrier(platform, static_cast<int>(team));
}

// `address` is already that on the other PE.
TILEWIRE_KERNEL tilewire_stream_signal(uint64_t address, uint64_t value, uint64_t bytes,
                                       uint64_t adds) {
  const AtomicOp op = adds != 0 ? AtomicOp::Add : AtomicOp::Swap;
  if (bytes == 4)
    ThisPlatform::update<Order::Release, uint32_t>(op, reinterpret_cast<uint32_t *>(address), value,
                                                   0);
  else
    ThisPlatform::update<Order::Release, uint64_t>(op, reinterpret_cast<uint64_t *>(address), value,
                                                   0);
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
