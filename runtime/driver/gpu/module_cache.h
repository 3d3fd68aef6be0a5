// The modules of the PEs that share a process and a GPU. A module holds its PE's state, so each PE
// has its own, and all are loaded when the first is asked for: later a kernel may be in the way.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_MODULE_CACHE_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_MODULE_CACHE_H

#include "runtime/driver/gpu/gpu.h"

#include <map>
#include <mutex>
#include <vector>

namespace tilewire::gpu {

class ModuleCache {
public:
  ModuleCache(const Driver &driver, int count) : driver(driver), count(count) {}
  ~ModuleCache();

  // `key` stands for `image`, which is PTX, a cubin or a code object.
  Module get(const Gpu &gpu, int slot, const std::string &key, const std::string &image);

private:
  const Driver &driver;
  size_t count;
  std::mutex mutex;
  std::map<std::string, std::vector<Module>> modules;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_MODULE_CACHE_H
