#include "runtime/driver/cuda/saved_kernel.h"

#include "runtime/executable/stored_reader.h"

namespace tilewire::mosaic {

SavedKernel::SavedKernel(std::string_view file) {
  StoredReader reader(file, kGpuKernelMagic, kGpuKernelVersion,
                      "a Mosaic GPU kernel that was compiled for a GPU");
  signature = std::make_unique<Signature>();
  signature->name = reader.text();
  target = reader.text();
  capability = reader.number();
  for (std::array<int64_t, 3> *sizes : {&grid, &cluster, &block})
    for (int64_t &size : *sizes)
      size = reader.number();
  sharedBytes = reader.number();

  signature->isOpenEnded = reader.number() != 0;
  signature->parameters.resize(reader.length());
  for (Signature::Parameter &each : signature->parameters)
    each = {reader.text(), reader.number(), reader.numbers()};
  signature->inputs = reader.number();
  signature->semaphores = reader.number();
  signature->setAliases(reader.numbers());

  const int64_t count = std::ssize(signature->parameters);
  needs.leastPes = reader.number();
  needs.mostPes = reader.number();
  needs.canWait = reader.number() != 0;
  signature->symmetric = reader.numbers();
  for (const int64_t index : signature->symmetric)
    StoredReader::require(index >= 0 && index < count);

  traps.resize(reader.length());
  for (std::string &text : traps)
    text = "`" + signature->name + "` has trapped: " + reader.text();

  tensorMaps.resize(reader.length());
  for (TensorMap &map : tensorMaps) {
    map = {reader.number(),
           reader.number(),
           static_cast<CopyType>(reader.number()),
           reader.number(),
           reader.numbers(),
           reader.numbers(),
           reader.numbers(),
           reader.numbers(),
           reader.numbers(),
           reader.numbers(),
           static_cast<Reach>(reader.number())};
    const size_t spatial = map.steps.size();
    StoredReader::require(map.parameter >= 0 && map.parameter < count && !map.sizes.empty() &&
                          std::ssize(map.sizes) <= kTensorMapMaxRank &&
                          map.strides.size() == map.sizes.size() &&
                          map.lowerBounds.size() == spatial && map.upperBounds.size() == spatial &&
                          (spatial == 0 ? map.box.size() == map.sizes.size()
                                        : map.box.size() == 2 && map.sizes.size() == spatial + 2));
  }
  ptx = reader.text();
  awaitsEarlierKernels = ptx.find("\tgriddepcontrol.wait;") != std::string::npos;
  cubin = reader.text();
}

} // namespace tilewire::mosaic
