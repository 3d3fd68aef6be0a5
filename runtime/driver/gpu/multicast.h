// A second mapping of the heap, in which an NVSwitch makes one access reach every PE's copy. It has
// one multicast object for each step by which the heap has grown.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_MULTICAST_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_MULTICAST_H

#include "runtime/bootstrap/bootstrap.h"
#include "runtime/driver/gpu/gpu.h"

#include <span>
#include <vector>

namespace tilewire::gpu {

inline constexpr int kHasMulticast = 132;

struct MulticastProperties {
  unsigned gpus;
  size_t bytes;
  uint64_t handleTypes = kFileHandle;
  uint64_t flags = 0;
};

class Multicast {
public:
  // Collective. Throws on every PE unless each has a GPU of its own, with multicast.
  Multicast(Bootstrap &bootstrap, std::shared_ptr<Gpu> gpu, std::span<char> heap);

  // Collective: covers this part of the heap too, or throws on every PE and changes nothing.
  void add(Bootstrap &bootstrap, std::span<char> part);

  // The distance from a place in the heap to the same place in this mapping.
  [[nodiscard]] int64_t offset() const { return addresses.get() - heap.data(); }

private:
  struct Object;

  std::shared_ptr<Gpu> gpu;
  std::span<char> heap;
  std::shared_ptr<char> addresses;
  std::vector<std::shared_ptr<Object>> objects;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_MULTICAST_H
