#include "runtime/mosaic_gpu/gpu_kernel.h"

#include "runtime/gpu/gpu.h"
#include "runtime/mosaic/arguments.h"

#include <algorithm>
#include <bit>

namespace tilewire::mosaic {
namespace {

constexpr int kMajorVersion = 75, kMinorVersion = 76, kOrdinalOfPointer = 9;
constexpr int kSharedBytesLimit = 8, kAllowLargeClusters = 14, kPortableCluster = 8;
constexpr int kPromoteTo128Bytes = 2;

struct alignas(kTensorMapAlignment) EncodedMap {
  std::array<char, kTensorMapBytes> bytes;
};

// The calls that each launch makes beyond those of the driver's table.
struct LaunchCalls {
  template <class... Parameters>
  auto require(const char *name) const -> int (*)(Parameters...) {
    if (const auto call = driver.find<Parameters...>(name))
      return call;
    throw std::runtime_error(std::string("the GPU's driver is too old: it has no ") + name);
  }

  const gpu::Driver &driver = gpu::cudaDriver();
  int (*currentDevice)(int *) = require<int *>("cuCtxGetDevice");
  int (*contextId)(void *,
                   unsigned long long *) = require<void *, unsigned long long *>("cuCtxGetId");
  int (*encode)(EncodedMap *, int, uint32_t, void *, const int64_t *, const int64_t *,
                const uint32_t *, const uint32_t *, int, int, int, int) =
      require<EncodedMap *, int, uint32_t, void *, const int64_t *, const int64_t *,
              const uint32_t *, const uint32_t *, int, int, int, int>("cuTensorMapEncodeTiled");
};

const LaunchCalls &launchCalls() {
  static const LaunchCalls calls;
  return calls;
}

int encodeMap(EncodedMap &encoded, const TensorMap &map, void *array) {
  std::array<uint32_t, kTensorMapMaxRank> box{}, steps{1, 1, 1, 1, 1};
  std::ranges::copy(map.box, box.begin());
  const auto type = static_cast<int>(map.type);
  const auto rank = static_cast<uint32_t>(map.sizes.size());
  void *first = static_cast<char *>(array) + map.offset;
  const int swizzle = std::countr_zero(static_cast<uint64_t>(map.swizzle / 16));
  if (map.steps.empty())
    return launchCalls().encode(&encoded, type, rank, first, map.sizes.data(),
                                map.strides.data() + 1, box.data(), steps.data(), 0, swizzle,
                                kPromoteTo128Bytes, 0);
  std::array<int, kTensorMapMaxRank> lower{}, upper{};
  std::ranges::copy(map.lowerBounds, lower.begin());
  std::ranges::copy(map.upperBounds, upper.begin());
  std::ranges::copy(map.steps, steps.begin() + 1);
  return launchCalls().driver.call("cuTensorMapEncodeIm2col", &encoded, type, rank, first,
                                   map.sizes.data(), map.strides.data() + 1, lower.data(),
                                   upper.data(), box[0], box[1], steps.data(), 0, swizzle,
                                   kPromoteTo128Bytes, 0);
}

} // namespace

GpuKernel::~GpuKernel() {
  for (const auto &[context, each] : loaded)
    if (each.module != nullptr)
      launchCalls().driver.unload(each.module);
}

std::string GpuKernel::subject(size_t index) const {
  return "argument " + std::to_string(index) + " of `" + saved.name + "`";
}

void GpuKernel::checkArrays(std::span<const TilewireMosaicArray> arrays) const {
  const size_t wanted = saved.parameters.size();
  if (arrays.size() < wanted || (arrays.size() > wanted && !saved.isOpenEnded))
    throw WrongType("`" + saved.name + "` takes " + std::to_string(wanted) +
                    " arguments, its inputs and then its outputs, but got " +
                    std::to_string(arrays.size()));
  for (size_t index = 0; index < wanted; ++index) {
    const SavedKernel::Parameter &parameter = saved.parameters[index];
    const TilewireMosaicArray &array = arrays[index];
    if (parameter.element.empty())
      continue;
    const char *element = array.element != nullptr ? array.element : "?";
    if (parameter.element != element)
      throw WrongType(subject(index) + " must have elements of type " + parameter.element +
                      ", not " + element);
    const Shape shape(array.shape, std::max(array.rank, 0));
    if (!std::ranges::equal(shape, parameter.shape))
      throw std::invalid_argument(subject(index) + " must have the shape " +
                                  describe(parameter.shape) + ", not " + describe(shape));
    if (reinterpret_cast<uintptr_t>(array.data) % kArgumentAlignment != 0)
      throw std::invalid_argument(subject(index) + " must start at a multiple of 16 bytes");
  }
}

int GpuKernel::enterDevice(std::span<const TilewireMosaicArray> arrays) const {
  const gpu::Driver &driver = launchCalls().driver;
  int device = -1;
  const bool hasContext = launchCalls().currentDevice(&device) == 0;
  for (size_t index = 0; index < saved.parameters.size(); ++index) {
    if (saved.parameters[index].bytes() == 0)
      continue;
    int home = 0;
    if (driver.pointerAttribute(&home, kOrdinalOfPointer, arrays[index].data) != 0)
      throw std::invalid_argument(subject(index) + " is not in a GPU's memory");
    if (device >= 0 && home != device)
      throw std::invalid_argument(subject(index) + " is on GPU " + std::to_string(home) +
                                  ", but the kernel is launched on GPU " + std::to_string(device));
    device = home;
  }
  device = std::max(device, 0);
  if (!hasContext)
    gpu::openCuda(device)->enter();
  return device;
}

gpu::Function GpuKernel::functionOn(int device) const {
  const gpu::Driver &driver = launchCalls().driver;
  unsigned long long context = 0;
  driver.check(launchCalls().contextId(nullptr, &context), "find the GPU's context");
  const std::scoped_lock lock(mutex);
  if (const auto found = loaded.find(context);
      found != loaded.end() && found->second.function != nullptr)
    return found->second.function;

  int major = 0, minor = 0;
  driver.check(driver.attribute(&major, kMajorVersion, device), "query the GPU");
  driver.check(driver.attribute(&minor, kMinorVersion, device), "query the GPU");
  // A target that ends in "a" is for that one GPU. Others' PTX runs on later ones too.
  const int capability = 10 * major + minor;
  if (saved.target.ends_with('a') ? capability != saved.capability : capability < saved.capability)
    throw std::runtime_error("`" + saved.name + "` was compiled for " + saved.target +
                             ", but GPU " + std::to_string(device) + " is sm_" +
                             std::to_string(capability));
  Loaded &entry = loaded[context];
  // A cubin from a newer toolkit may be beyond the driver, which can then still compile the PTX.
  if (entry.module == nullptr &&
      (saved.cubin.empty() || driver.load(&entry.module, saved.cubin.data()) != 0))
    driver.check(driver.load(&entry.module, saved.ptx.c_str()), "load `" + saved.name + "`");
  gpu::Function function = nullptr;
  driver.check(driver.findFunction(&function, entry.module, kGpuKernelSymbol), "find the kernel");
  driver.check(driver.call("cuFuncSetAttribute", function, kSharedBytesLimit,
                           static_cast<int>(saved.sharedBytes)),
               "give the kernel " + std::to_string(saved.sharedBytes) + " bytes of shared memory");
  if (saved.cluster[0] * saved.cluster[1] * saved.cluster[2] > kPortableCluster)
    driver.check(driver.call("cuFuncSetAttribute", function, kAllowLargeClusters, 1),
                 "allow clusters of over 8 blocks");
  return entry.function = function;
}

void GpuKernel::launch(std::span<const TilewireMosaicArray> arrays, gpu::Stream stream) const {
  checkArrays(arrays);
  const gpu::Driver &driver = launchCalls().driver;
  gpu::Function function = functionOn(enterDevice(arrays));

  std::vector<void *> pointers(saved.parameters.size());
  std::ranges::transform(arrays.first(pointers.size()), pointers.begin(),
                         &TilewireMosaicArray::data);
  // An output that aliases an input starts with its contents, and stands in for it.
  for (size_t index = 0; index < saved.aliases.size(); index += 2) {
    const int64_t input = saved.aliases[index];
    void *output = pointers[saved.inputs + saved.aliases[index + 1]];
    if (pointers[input] != output)
      driver.check(driver.call("cuMemcpyAsync", output, pointers[input],
                               static_cast<size_t>(saved.parameters[input].bytes()), stream),
                   "copy an input to the output that aliases it");
    pointers[input] = output;
  }

  std::vector<EncodedMap> maps(saved.tensorMaps.size());
  std::vector<void *> arguments;
  arguments.reserve(pointers.size() + maps.size());
  for (void *&pointer : pointers)
    arguments.push_back(static_cast<void *>(&pointer));
  for (size_t index = 0; index < maps.size(); ++index) {
    const TensorMap &map = saved.tensorMaps[index];
    if (const int status = encodeMap(maps[index], map, pointers[map.parameter]))
      driver.check(status, "make a tensor map of " + subject(map.parameter));
    arguments.push_back(&maps[index]);
  }
  const auto &[grid, block] = std::tie(saved.grid, saved.block);
  if (const int status =
          driver.launch(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                        saved.sharedBytes, stream, arguments.data(), nullptr))
    driver.check(status, "launch `" + saved.name + "`");
}

} // namespace tilewire::mosaic
