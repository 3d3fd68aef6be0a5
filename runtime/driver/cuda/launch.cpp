// Loads and launches a saved kernel.

#include "runtime/base/error.h"
#include "runtime/driver/cuda/cuda_gpu.h"
#include "runtime/driver/cuda/early_launch.h"
#include "runtime/driver/cuda/saved_kernel.h"
#include "runtime/driver/gpu/gpu_pe.h"
#include "runtime/pe/current.h"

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
    throw Error("the GPU's driver is too old: it has no ", name);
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

// The job as the kernel sees it. Outside a job there is one PE.
struct Peers {
  int64_t pe = 0, count = 1;
  // The distance from one PE's heap to the next's. With one PE, any that a tensor map accepts.
  int64_t stride = kArgumentAlignment;
  // The distance from this PE's heap to its multicast mapping, or 0.
  int64_t multicast = 0;
  // Null unless the kernel reaches other PEs.
  gpu::GpuPe *gpu = nullptr;
};

int64_t strideOfHeaps(const Executable &kernel, const TilewireState &state) {
  const std::span offsets(state.heap.offsets, state.n_pes);
  if (const auto far = std::ranges::find(offsets, TILEWIRE_UNMAPPED); far != offsets.end())
    throw Error("`", kernel.signature->name, "` needs every PE's memory to be mapped, but PE ",
                far - offsets.begin(), " is reached only by the network");
  const int64_t stride = offsets[1] - offsets[0];
  for (int peer = 0; peer < state.n_pes; ++peer)
    if (stride <= 0 || offsets[peer] != (peer - state.pe) * stride)
      throw Error("`", kernel.signature->name, "` needs the PEs' heaps to be evenly spaced");
  return stride;
}

// Throws unless the kernel can reach each PE's copy of its arguments.
Peers findPeers(const Executable &kernel, std::span<void *const> arguments) {
  const Pe *own = currentPe();
  if (kernel.needs.leastPes == 0 || own == nullptr)
    return {};
  Peers peers{own->myPe(), own->nPes()};
  if (peers.count == 1 || kernel.signature->symmetric.empty())
    return peers;
  peers.gpu = &gpu::requireGpu(kernel.signature->name.c_str());
  const TilewireState &state = peers.gpu->state();
  peers.stride = strideOfHeaps(kernel, state);
  peers.multicast = peers.gpu->multicastOffset();
  for (const int64_t index : kernel.signature->symmetric) {
    const uint64_t start = reinterpret_cast<uintptr_t>(arguments[index]) -
                           reinterpret_cast<uintptr_t>(state.heap.base);
    if (start >= state.heap.bytes ||
        start + kernel.signature->parameters[index].bytes() > state.heap.bytes)
      throw Error(Error::Invalid, kernel.signature->describeArgument(index),
                  " is not symmetric memory, but the kernel reaches other PEs' copies of it. "
                  "Allocate it with tilewire.zeros().");
  }
  return peers;
}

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

SavedKernel::~SavedKernel() {
  for (const auto &[context, each] : loaded)
    if (each.module != nullptr && !isInGraph)
      launchCalls().driver.unload(each.module);
}

int SavedKernel::enterDevice(std::span<const TilewireMosaicArray> arrays) const {
  const gpu::Driver &driver = launchCalls().driver;
  int device = -1;
  const bool hasContext = launchCalls().currentDevice(&device) == 0;
  for (size_t index = 0; index < signature->parameters.size(); ++index) {
    if (signature->parameters[index].bytes() == 0)
      continue;
    int home = 0;
    const int status = driver.pointerAttribute(&home, kOrdinalOfPointer, arrays[index].data);
    if (status == kInvalidValue)
      throw Error(Error::Invalid, signature->describeArgument(index), " is not in a GPU's memory");
    if (status != 0)
      driver.check(status, "find the GPU of " + signature->describeArgument(index));
    if (device >= 0 && home != device)
      throw Error(Error::Invalid, signature->describeArgument(index), " is on GPU ", home,
                  ", but the kernel is launched on GPU ", device);
    device = home;
  }
  device = std::max(device, 0);
  if (!hasContext)
    gpu::openCuda(device)->enter();
  return device;
}

SavedKernel::Loaded SavedKernel::loadOn(int device, gpu::GpuPe *pe) const {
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
  const int own = 10 * major + minor;
  if (target.ends_with('a') ? own != capability : own < capability)
    throw Error("`", signature->name, "` was compiled for ", target, ", but GPU ", device,
                " is sm_", own);
  const Loading loading(pe);
  Loaded &entry = loaded[context];
  if (!traps.empty())
    entry.traps = gpu::registerTraps(driver, traps);
  // A cubin from a newer toolkit may be beyond the driver, which can then still compile the PTX.
  if (entry.module == nullptr && (cubin.empty() || driver.load(&entry.module, cubin.data()) != 0))
    driver.check(driver.load(&entry.module, ptx.c_str()), "load `" + signature->name + "`");
  gpu::Function function = nullptr;
  driver.check(driver.findFunction(&function, entry.module, kGpuKernelSymbol), "find the kernel");
  driver.check(
      driver.call("cuFuncSetAttribute", function, kSharedBytesLimit, static_cast<int>(sharedBytes)),
      concat("give the kernel ", sharedBytes, " bytes of shared memory"));
  if (cluster[0] * cluster[1] * cluster[2] > kPortableCluster)
    driver.check(driver.call("cuFuncSetAttribute", function, kAllowLargeClusters, 1),
                 "allow clusters of over 8 blocks");
  entry.function = function;
  return entry;
}

int SavedKernel::start(gpu::Function function, gpu::Stream stream, void **arguments) const {
  const gpu::Driver &driver = launchCalls().driver;
  if (!awaitsEarlierKernels)
    return driver.launch(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                         sharedBytes, stream, arguments, nullptr);
  const gpu::EarlyLaunch::Attribute attribute;
  gpu::EarlyLaunch early{{}, {}, static_cast<unsigned>(sharedBytes), stream, &attribute};
  std::ranges::copy(grid, early.grid.begin());
  std::ranges::copy(block, early.block.begin());
  return driver.call("cuLaunchKernelEx", &early, function, arguments, nullptr);
}

void SavedKernel::run(const Launch &launch) const {
  const std::span arrays = launch.arrays.first(signature->parameters.size());
  for (size_t index = 0; index < arrays.size(); ++index)
    if (!signature->parameters[index].element.empty() &&
        reinterpret_cast<uintptr_t>(arrays[index].data) % kArgumentAlignment != 0)
      throw Error(Error::Invalid, signature->describeArgument(index),
                  " must start at a multiple of 16 bytes");
  const gpu::Driver &driver = launchCalls().driver;
  std::vector<void *> pointers(arrays.size());
  std::ranges::transform(arrays, pointers.begin(), &TilewireMosaicArray::data);
  for (const auto [input, output] : signature->aliases)
    pointers[input] = pointers[output];
  const Peers peers = findPeers(*this, pointers);
  const Loaded code = loadOn(enterDevice(arrays), peers.gpu);
  if (int capturing = 0; driver.isCapturing(launch.stream, &capturing) == 0 && capturing != 0)
    isInGraph = true;

  std::vector<EncodedMap> maps(tensorMaps.size());
  std::array<int64_t, kGivens> givens{
      peers.pe,     peers.count,     code.traps.first,
      peers.stride, peers.multicast, reinterpret_cast<intptr_t>(code.traps.record)};
  std::vector<void *> arguments;
  arguments.reserve(pointers.size() + maps.size() + givens.size());
  for (void *&pointer : pointers)
    arguments.push_back(static_cast<void *>(&pointer));
  for (size_t index = 0; index < maps.size(); ++index) {
    const TensorMap &map = tensorMaps[index];
    if (const int status = encodeMap(maps[index], map, pointers[map.parameter], peers))
      driver.check(status, "make a tensor map of " + signature->describeArgument(map.parameter));
    arguments.push_back(&maps[index]);
  }
  // The driver reads the low bytes of those that have 32 bits.
  for (int64_t &given : givens)
    arguments.push_back(&given);

  const auto queue = [&] {
    for (const auto [input, output] : signature->aliases)
      if (pointers[input] != arrays[input].data)
        driver.check(driver.call("cuMemcpyAsync", pointers[input], arrays[input].data,
                                 static_cast<size_t>(signature->parameters[input].bytes()),
                                 launch.stream),
                     "copy an input to the output that aliases it");

    if (const int status = start(code.function, launch.stream, arguments.data()))
      driver.check(status, "launch `" + signature->name + "`");
  };
  if (peers.gpu != nullptr && needs.canWait)
    peers.gpu->gated(launch.stream, {signature->name, {}}, queue);
  else
    queue();
}

} // namespace tilewire::mosaic
