#include "runtime/driver/cuda/peers.h"

#include "runtime/driver/gpu/gpu_pe.h"
#include "runtime/pe/current.h"

namespace tilewire::mosaic {
namespace {

void checkJobSize(const SavedKernel &kernel, int64_t count) {
  if (count >= kernel.leastPes && count <= kernel.mostPes)
    return;
  throw std::runtime_error("`" + kernel.name + "` needs a job of " +
                           (kernel.leastPes < kernel.mostPes ? "at least " : "") +
                           std::to_string(kernel.leastPes) + " PEs, but this one has " +
                           std::to_string(count));
}

int64_t strideOfHeaps(const SavedKernel &kernel, const TilewireState &state) {
  const std::span offsets(state.heap.offsets, state.n_pes);
  if (const auto far = std::ranges::find(offsets, TILEWIRE_UNMAPPED); far != offsets.end())
    throw std::runtime_error("`" + kernel.name + "` needs every PE's memory to be mapped, but PE " +
                             std::to_string(far - offsets.begin()) +
                             " is reached only by the network");
  const int64_t stride = offsets[1] - offsets[0];
  for (int peer = 0; peer < state.n_pes; ++peer)
    if (stride <= 0 || offsets[peer] != (peer - state.pe) * stride)
      throw std::runtime_error("`" + kernel.name + "` needs the PEs' heaps to be evenly spaced");
  return stride;
}

} // namespace

Peers Peers::of(const SavedKernel &kernel, std::span<void *const> arguments) {
  Peers peers;
  if (kernel.leastPes == 0)
    return peers;
  if (const Pe *own = currentPe()) {
    peers.pe = own->myPe();
    peers.count = own->nPes();
  }
  checkJobSize(kernel, peers.count);
  if (peers.count == 1 || kernel.symmetric.empty())
    return peers;

  peers.gpu = &gpu::requireGpu(kernel.name.c_str());
  const TilewireState &state = peers.gpu->state();
  peers.stride = strideOfHeaps(kernel, state);
  peers.multicast = peers.gpu->multicastOffset();
  for (const int64_t index : kernel.symmetric) {
    const uint64_t start = reinterpret_cast<uintptr_t>(arguments[index]) -
                           reinterpret_cast<uintptr_t>(state.heap.base);
    if (start >= state.heap.bytes || start + kernel.parameters[index].bytes() > state.heap.bytes)
      throw std::invalid_argument(kernel.subject(index) +
                                  " is not symmetric memory, but the kernel reaches other PEs' "
                                  "copies of it. Allocate it with tilewire.zeros().");
  }
  return peers;
}

} // namespace tilewire::mosaic
