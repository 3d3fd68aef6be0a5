#include "runtime/driver/cuda/saved_kernel.h"

#include "abi/mosaic_program.h"

#include <charconv>
#include <memory>
#include <stdexcept>

namespace tilewire::mosaic {
namespace {

void requireIntact(bool holds) {
  if (!holds)
    throw std::invalid_argument("the saved kernel is damaged or cut short");
}

struct FileReader {
  int64_t number() {
    int64_t value = 0;
    const char *first = std::to_address(rest.begin());
    const char *last = first + rest.size();
    const auto [end, error] = std::from_chars(first, last, value);
    requireIntact(error == std::errc() && end != last && *end == ' ');
    rest.remove_prefix(end + 1 - first);
    return value;
  }

  size_t length() {
    const int64_t count = number();
    requireIntact(count >= 0 && count <= std::ssize(rest));
    return count;
  }

  std::string text() {
    const size_t count = length();
    std::string value(rest.substr(0, count));
    rest.remove_prefix(count);
    return value;
  }

  std::vector<int64_t> list() {
    std::vector<int64_t> values(length());
    for (int64_t &value : values)
      value = number();
    return values;
  }

  std::string_view rest;
};

} // namespace

int64_t SavedKernel::Parameter::bytes() const {
  uint64_t total = bits;
  for (const int64_t size : shape)
    total *= size;
  return static_cast<int64_t>((total + 7) / 8);
}

std::string SavedKernel::subject(size_t index) const {
  return "argument " + std::to_string(index) + " of `" + name + "`";
}

SavedKernel::SavedKernel(std::string_view file) {
  if (!file.starts_with(kGpuKernelMagic))
    throw std::invalid_argument("this is not a Mosaic GPU kernel that was compiled for a GPU");
  FileReader reader{file.substr(kGpuKernelMagic.size())};
  if (const int64_t version = reader.number(); version != kGpuKernelVersion)
    throw std::invalid_argument("the saved kernel has format version " + std::to_string(version) +
                                ", but this Tilewire reads version " +
                                std::to_string(kGpuKernelVersion) + ". Compile it again.");
  const int64_t expected = reader.number();
  requireIntact(expected == checksum(reader.rest));

  name = reader.text();
  target = reader.text();
  capability = reader.number();
  for (std::array<int64_t, 3> *sizes : {&grid, &cluster, &block})
    for (int64_t &size : *sizes)
      size = reader.number();
  sharedBytes = reader.number();
  isOpenEnded = reader.number() != 0;
  parameters.resize(reader.length());
  for (Parameter &each : parameters)
    each = {reader.text(), reader.number(), reader.list()};
  inputs = reader.number();
  semaphores = reader.number();
  aliases = reader.list();
  const int64_t count = std::ssize(parameters);
  bool areAliasesValid = aliases.size() % 2 == 0 && inputs >= 0 && inputs <= count;
  for (size_t index = 0; areAliasesValid && index < aliases.size(); index += 2)
    areAliasesValid =
        aliases[index] >= 0 && aliases[index] < inputs && aliases[index + 1] >= 0 &&
        aliases[index + 1] < count - inputs &&
        parameters[aliases[index]].bytes() == parameters[inputs + aliases[index + 1]].bytes();
  if (!areAliasesValid)
    throw std::invalid_argument("`tilewire.aliases` does not fit the kernel's parameters");

  leastPes = reader.number();
  mostPes = reader.number();
  canWait = reader.number() != 0;
  symmetric = reader.list();
  for (const int64_t index : symmetric)
    requireIntact(index >= 0 && index < count);
  traps.resize(reader.length());
  for (std::string &text : traps)
    text = "`" + name + "` has trapped: " + reader.text();

  tensorMaps.resize(reader.length());
  for (TensorMap &map : tensorMaps) {
    map = {reader.number(),
           reader.number(),
           static_cast<CopyType>(reader.number()),
           reader.number(),
           reader.list(),
           reader.list(),
           reader.list(),
           reader.list(),
           reader.list(),
           reader.list(),
           static_cast<Reach>(reader.number())};
    const size_t spatial = map.steps.size();
    requireIntact(map.parameter >= 0 && map.parameter < count && !map.sizes.empty() &&
                  std::ssize(map.sizes) <= kTensorMapMaxRank &&
                  map.strides.size() == map.sizes.size() && map.lowerBounds.size() == spatial &&
                  map.upperBounds.size() == spatial &&
                  (spatial == 0 ? map.box.size() == map.sizes.size()
                                : map.box.size() == 2 && map.sizes.size() == spatial + 2));
  }
  ptx = reader.text();
  cubin = reader.text();
}

} // namespace tilewire::mosaic
