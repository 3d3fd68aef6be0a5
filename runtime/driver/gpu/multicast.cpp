#include "runtime/driver/gpu/multicast.h"

#include "runtime/base/error.h"
#include "runtime/memory/heap_memory.h"

#include <algorithm>

namespace tilewire::gpu {

struct Multicast::Object {
  ~Object() {
    if (address != nullptr)
      gpu.driver.unmap(address, bytes);
    if (isBound)
      unbind(handle, gpu.ordinal, 0, bytes);
    if (handle != nullptr)
      gpu.driver.release(handle);
  }

  const Gpu &gpu;
  size_t bytes;
  int (*unbind)(MemoryHandle, int, size_t,
                size_t) = gpu.driver.find<MemoryHandle, int, size_t, size_t>("cuMulticastUnbind");
  MemoryHandle handle = nullptr;
  bool isBound = false;
  char *address = nullptr;
};

Multicast::Multicast(Bootstrap &bootstrap, std::shared_ptr<Gpu> owner, std::span<char> heap)
    : gpu(std::move(owner)), heap(heap) {
  const Driver &driver = gpu->driver;
  const std::vector<std::string> gpus = bootstrap.allGather(gpu->busId());
  bootstrap.together([&] {
    int hasIt = 0;
    if (driver.vendor != Vendor::Cuda ||
        driver.attribute(&hasIt, kHasMulticast, gpu->ordinal) != 0 || hasIt == 0)
      throw Error("TILEWIRE_MULTICAST is on, but its GPU has no multicast");
    if (std::ranges::count(gpus, gpu->busId()) > 1)
      throw Error("TILEWIRE_MULTICAST is on, but it shares its GPU with another PE");
    char *first = nullptr;
    driver.check(driver.reserve(&first, heap.size(), HeapMemory::kAlignment, nullptr, 0),
                 "reserve addresses for multicast");
    addresses.reset(first, [&driver, heap](char *start) { driver.unreserve(start, heap.size()); });
  });
}

void Multicast::add(Bootstrap &bootstrap, std::span<char> part) {
  const Driver &driver = gpu->driver;
  const std::shared_ptr<Object> object(new Object{*gpu, part.size()});
  File file;
  bootstrap.together([&] {
    if (bootstrap.pe() != 0)
      return;
    const MulticastProperties properties{static_cast<unsigned>(bootstrap.nPes()), part.size()};
    driver.check(driver.call("cuMulticastCreate", &object->handle, &properties),
                 "make a multicast object");
    int descriptor = -1;
    driver.check(driver.exportMemory(&descriptor, object->handle, kFileHandle, 0),
                 "share a multicast object");
    file = File(descriptor);
  });
  file = bootstrap.broadcastFile(0, std::move(file));
  bootstrap.together([&] {
    if (bootstrap.pe() != 0)
      object->handle = gpu->importMemory(file.get());
    driver.check(driver.call("cuMulticastAddDevice", object->handle, gpu->ordinal),
                 "join a multicast object");
  });
  // The driver would wait for ever for a GPU that has not joined.
  bootstrap.together([&] {
    driver.check(driver.call("cuMulticastBindAddr", object->handle, size_t{0}, part.data(),
                             part.size(), uint64_t{0}),
                 "bind the heap to a multicast object");
    object->isBound = true;
    char *address = part.data() + offset();
    driver.check(driver.map(address, part.size(), 0, object->handle, 0), "map a multicast object");
    object->address = address;
    const MemoryAccess access{.location = gpu->memory.location};
    driver.check(driver.setAccess(address, part.size(), &access, 1),
                 "get access to a multicast object");
  });
  objects.push_back(object);
}

} // namespace tilewire::gpu
