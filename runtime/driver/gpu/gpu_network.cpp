#include "runtime/driver/gpu/gpu_network.h"

#include "runtime/base/error.h"
#include "runtime/driver/gpu/gpu_memory.h"
#include "runtime/memory/routed_memory.h"
#include "runtime/transport/network.h"

#include <algorithm>
#include <cstdio>
#include <functional>

namespace tilewire::gpu {

// Host pages that a GPU maps for as long as this lasts.
class PinnedRanges {
public:
  explicit PinnedRanges(std::shared_ptr<Gpu> gpu) : gpu(std::move(gpu)) {}
  PinnedRanges(const PinnedRanges &) = delete;
  PinnedRanges &operator=(const PinnedRanges &) = delete;
  ~PinnedRanges() {
    for (char *start : starts)
      gpu->driver.unpin(start);
  }

  // Maps whole pages, and returns their address on the GPU. It serves as the network's `Pin`.
  char *add(std::span<char> pages, bool areRegisters) {
    const Driver &driver = gpu->driver;
    const unsigned flags = kPortableAndMapped | (areRegisters ? kIoMemory : 0);
    driver.check(driver.pin(pages.data(), pages.size(), flags),
                 areRegisters ? "map a NIC's doorbell (try TILEWIRE_NETWORK_PATH=proxy)"
                              : "pin host memory");
    starts.push_back(pages.data());
    void *address = nullptr;
    driver.check(driver.pinnedAddress(&address, pages.data(), 0), "map host memory on the GPU");
    if (address != pages.data() && !areRegisters)
      throw Error("the network needs a GPU that sees host memory where the host does");
    return static_cast<char *>(address);
  }

private:
  std::shared_ptr<Gpu> gpu;
  std::vector<char *> starts;
};

namespace {

struct MappedSlices {
  SharedMemory memory;
  PinnedRanges pinned;
};

std::shared_ptr<HeapMemory> mapHeaps(Bootstrap &machine, const std::shared_ptr<Gpu> &gpu,
                                     size_t bytes) {
  const std::shared_ptr<MappedSlices> slices(
      new MappedSlices{{machine, bytes, "GPU heap"}, PinnedRanges(gpu)});
  machine.together([&] {
    // Only the network updates a word that PEs share, but a grid's barrier counts its programs
    // here.
    if (!gpu->hasAtomicsOnHost())
      throw Error("the network needs a GPU with atomics on host memory, and this one "
                  "has none. Enable PCIe atomics.");
    for (int rank = 0; rank < machine.nPes(); ++rank)
      slices->pinned.add({slices->memory.slice(rank), bytes}, false);
  });
  return {slices, &slices->memory};
}

// The result points to the block, and also owns the tables that the block points to.
std::shared_ptr<void> copyToGpu(const std::shared_ptr<Gpu> &gpu, TilewireNetwork block,
                                size_t nPes) {
  std::vector<std::shared_ptr<void>> parts;
  auto move = [&]<class T>(T *values, size_t count) {
    void *part = nullptr;
    gpu->driver.check(gpu->driver.allocate(&part, count * sizeof(T)), "allocate GPU memory");
    parts.emplace_back(part, [gpu](void *address) { gpu->driver.free(address); });
    gpu->copyNow(part, values, count * sizeof(T));
    return static_cast<T *>(part);
  };
  block.queues = move(block.queues, nPes * block.queues_per_pe);
  block.mapped = move(block.mapped, nPes);
  block.neighbours = move(block.neighbours, block.n_neighbours);
  for (TilewireStage *stage : {&block.small, &block.large})
    stage->slots = move(stage->slots, stage->count);
  void *start = move(&block, 1);
  return {std::make_shared<decltype(parts)>(std::move(parts)), start};
}

// Applies `change` to each element of an array in GPU memory.
template <class T>
void edit(const Gpu &gpu, T *onGpu, size_t count, auto change) {
  std::vector<T> values(count);
  gpu.copyNow(values.data(), onGpu, count * sizeof(T));
  for (T &value : values)
    change(value);
  gpu.copyNow(onGpu, values.data(), count * sizeof(T));
}

// Why `gpu` may not use atomics on the memory of one of these GPUs, or empty if it may.
std::string findLinkWithoutAtomics(const Gpu &gpu, const std::vector<std::string> &busIds) {
  const std::string own = gpu.busId();
  for (size_t peer = 0; peer < busIds.size(); ++peer) {
    if (busIds[peer] == own)
      continue;
    int other = 0;
    if (gpu.driver.findByBusId(&other, busIds[peer].c_str()) != 0)
      return "cannot see that of PE " + std::to_string(peer);
    if (!gpu.hasAtomicsOn(other))
      return "has no atomics on that of PE " + std::to_string(peer);
  }
  return "";
}

} // namespace

void addNetworkIfNeeded(Pe &pe, const Gpu &gpu) {
  Bootstrap &machine = pe.bootstrap();
  const std::vector<std::string> lacks =
      machine.allGather(findLinkWithoutAtomics(gpu, machine.allGather(gpu.busId())));
  const auto first =
      std::ranges::find_if(lacks, [](const std::string &lack) { return !lack.empty(); });
  if (first == lacks.end())
    return;
  const std::string cause = concat("the GPU of PE ", first - lacks.begin(), " ", *first);
  try {
    pe.addNetwork();
  } catch (const std::runtime_error &error) {
    throw Error(cause, ", and ", error.what());
  }
  if (pe.myPe() == 0)
    std::fprintf(stderr, "tilewire: %s, so this job uses the slower network transport\n",
                 cause.c_str());
}

GpuNetwork::GpuNetwork(Pe &pe, const std::shared_ptr<Gpu> &gpu, size_t heapBytes)
    : gpu(gpu), nPes(pe.nPes()), queuePages(std::make_unique<PinnedRanges>(gpu)) {
  const std::shared_ptr<HeapMemory> local =
      mapHeaps(pe.bootstrap(), gpu, roundUp(heapBytes, pageSize()));
  Network &network = *pe.network();
  memory = std::make_shared<RoutedMemory>(local, network.routesFor(local->segment()), 0, true);
  original = network.connect(local, std::bind_front(&PinnedRanges::add, queuePages.get()));
  pe.bootstrap().together([&] { copy = copyToGpu(gpu, *original, pe.nPes()); });
}

GpuNetwork::~GpuNetwork() = default;

void GpuNetwork::releaseClaims() const {
  edit(*gpu, onGpu(), 1, [&](TilewireNetwork &block) {
    edit(*gpu, block.queues, size_t{block.queues_per_pe} * nPes,
         [](TilewireQueue &queue) { queue.reserved = queue.published; });
    for (TilewireStage *stage : {&block.small, &block.large}) {
      stage->next = 0;
      edit(*gpu, stage->slots, stage->count, [](TilewireStageSlot &slot) { slot.round = 0; });
    }
  });
}

} // namespace tilewire::gpu
