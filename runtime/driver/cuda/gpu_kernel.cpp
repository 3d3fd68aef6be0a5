#include "runtime/driver/cuda/gpu_kernel.h"

#include "runtime/driver/gpu/gpu_pe.h"
#include "runtime/driver/reference/arguments.h"

#include <algorithm>
#include <bit>

namespace tilewire::mosaic {
namespace {

constexpr int kInvalidValue = 1;
constexpr int kMajorVersion = 75, kMinorVersion = 76, kOrdinalOfPointer = 9;
constexpr int kSharedBytesLimit = 8, kAllowLargeClusters = 14, kPortableCluster = 8;
constexpr int kPromoteTo128Bytes = 2, kRelaxedCapture = 2;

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

// While this lasts, a capture of a graph allows what is no part of it, and the PE's neighbours know
// why it has not come to its launch.
class Loading {
public:
  explicit Loading(gpu::GpuPe *pe) : pe(pe) { turn(gpu::LaunchGate::Activity::Loading); }
  ~Loading() { turn(gpu::LaunchGate::Activity::Other); }

private:
  void turn(gpu::LaunchGate::Activity activity) {
    if (const auto exchange = launchCalls().driver.find<int *>("cuThreadExchangeStreamCaptureMode"))
      exchange(&captureMode);
    if (pe != nullptr)
      pe->setActivity(activity);
  }

  gpu::GpuPe *pe;
  int captureMode = kRelaxedCapture;
};

int encodeMap(EncodedMap &encoded, const TensorMap &map, void *array, const Peers &peers) {
  std::array<uint32_t, kTensorMapMaxRank> box{}, steps{1, 1, 1, 1, 1};
  std::ranges::copy(map.box, box.begin());
  const auto type = static_cast<int>(map.type);
  const auto rank = static_cast<uint32_t>(map.sizes.size());
  std::array<int64_t, kTensorMapMaxRank> sizes{}, strides{};
  std::ranges::copy(map.sizes, sizes.begin());
  std::ranges::copy(map.strides, strides.begin());
  int64_t offset = map.offset;
  if (map.reach != Reach::Own) {
    const bool isMulticast = map.reach == Reach::EveryPe && peers.multicast != 0;
    offset += isMulticast ? peers.multicast : -peers.pe * peers.stride;
    sizes[rank - 1] = isMulticast ? 1 : peers.count;
    strides[rank - 1] = peers.stride;
  }
  void *first = static_cast<char *>(array) + offset;
  const int swizzle = std::countr_zero(static_cast<uint64_t>(map.swizzle / 16));
  if (map.steps.empty())
    return launchCalls().encode(&encoded, type, rank, first, sizes.data(), strides.data() + 1,
                                box.data(), steps.data(), 0, swizzle, kPromoteTo128Bytes, 0);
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
      throw WrongType(saved.subject(index) + " must have elements of type " + parameter.element +
                      ", not " + element);
    const Shape shape(array.shape, std::max(array.rank, 0));
    if (!std::ranges::equal(shape, parameter.shape))
      throw std::invalid_argument(saved.subject(index) + " must have the shape " +
                                  describe(parameter.shape) + ", not " + describe(shape));
    if (reinterpret_cast<uintptr_t>(array.data) % kArgumentAlignment != 0)
      throw std::invalid_argument(saved.subject(index) + " must start at a multiple of 16 bytes");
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
    const int status = driver.pointerAttribute(&home, kOrdinalOfPointer, arrays[index].data);
    if (status == kInvalidValue)
      throw std::invalid_argument(saved.subject(index) + " is not in a GPU's memory");
    if (status != 0)
      driver.check(status, "find the GPU of " + saved.subject(index));
    if (device >= 0 && home != device)
      throw std::invalid_argument(saved.subject(index) + " is on GPU " + std::to_string(home) +
                                  ", but the kernel is launched on GPU " + std::to_string(device));
    device = home;
  }
  device = std::max(device, 0);
  if (!hasContext)
    gpu::openCuda(device)->enter();
  return device;
}

GpuKernel::Loaded GpuKernel::loadOn(int device, gpu::GpuPe *pe) const {
  const gpu::Driver &driver = launchCalls().driver;
  unsigned long long context = 0;
  driver.check(launchCalls().contextId(nullptr, &context), "find the GPU's context");
  const std::scoped_lock lock(mutex);
  if (const auto found = loaded.find(context);
      found != loaded.end() && found->second.function != nullptr)
    return found->second;

  int major = 0, minor = 0;
  driver.check(driver.attribute(&major, kMajorVersion, device), "query the GPU");
  driver.check(driver.attribute(&minor, kMinorVersion, device), "query the GPU");
  // A target that ends in "a" is for that one GPU. Others' PTX runs on later ones too.
  const int capability = 10 * major + minor;
  if (saved.target.ends_with('a') ? capability != saved.capability : capability < saved.capability)
    throw std::runtime_error("`" + saved.name + "` was compiled for " + saved.target +
                             ", but GPU " + std::to_string(device) + " is sm_" +
                             std::to_string(capability));
  const Loading loading(pe);
  Loaded &entry = loaded[context];
  if (!saved.traps.empty())
    entry.traps = gpu::registerTraps(driver, saved.traps);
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
  entry.function = function;
  return entry;
}

void GpuKernel::launch(std::span<const TilewireMosaicArray> arrays, gpu::Stream stream) const {
  checkArrays(arrays);
  const gpu::Driver &driver = launchCalls().driver;
  std::vector<void *> pointers(saved.parameters.size());
  std::ranges::transform(arrays.first(pointers.size()), pointers.begin(),
                         &TilewireMosaicArray::data);
  // An output that aliases an input stands in for it, and starts with its contents.
  for (size_t index = 0; index < saved.aliases.size(); index += 2)
    pointers[saved.aliases[index]] = pointers[saved.inputs + saved.aliases[index + 1]];
  const Peers peers = Peers::of(saved, pointers);
  const Loaded code = loadOn(enterDevice(arrays), peers.gpu);

  std::vector<EncodedMap> maps(saved.tensorMaps.size());
  std::array<int64_t, kGivens> givens{
      peers.pe,     peers.count,     code.traps.first,
      peers.stride, peers.multicast, reinterpret_cast<intptr_t>(code.traps.record)};
  std::vector<void *> arguments;
  arguments.reserve(pointers.size() + maps.size() + givens.size());
  for (void *&pointer : pointers)
    arguments.push_back(static_cast<void *>(&pointer));
  for (size_t index = 0; index < maps.size(); ++index) {
    const TensorMap &map = saved.tensorMaps[index];
    if (const int status = encodeMap(maps[index], map, pointers[map.parameter], peers))
      driver.check(status, "make a tensor map of " + saved.subject(map.parameter));
    arguments.push_back(&maps[index]);
  }
  // The driver reads the low bytes of those that have 32 bits.
  for (int64_t &given : givens)
    arguments.push_back(&given);

  const auto queue = [&] {
    for (size_t index = 0; index < saved.aliases.size(); index += 2)
      if (const int64_t input = saved.aliases[index]; pointers[input] != arrays[input].data)
        driver.check(driver.call("cuMemcpyAsync", pointers[input], arrays[input].data,
                                 static_cast<size_t>(saved.parameters[input].bytes()), stream),
                     "copy an input to the output that aliases it");
    const auto &[grid, block] = std::tie(saved.grid, saved.block);
    if (const int status =
            driver.launch(code.function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                          saved.sharedBytes, stream, arguments.data(), nullptr))
      driver.check(status, "launch `" + saved.name + "`");
  };
  if (peers.gpu != nullptr && saved.canWait)
    peers.gpu->gated(stream, {saved.name, {}}, queue);
  else
    queue();
}

} // namespace tilewire::mosaic
