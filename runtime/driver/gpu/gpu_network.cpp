#include "runtime/driver/gpu/gpu_network.h"

#include "device/core/team.h"
#include "runtime/base/error.h"
#include "runtime/driver/gpu/gpu_memory.h"
#include "runtime/driver/gpu/uploader.h"
#include "runtime/memory/routed_memory.h"
#include "runtime/transport/network.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <optional>

namespace tilewire::gpu {

namespace {

class NetworkedGpu final : public Accelerator {
public:
  explicit NetworkedGpu(std::shared_ptr<Gpu> owner) : gpu(std::move(owner)) {
    isAmd = gpu->driver.vendor == Vendor::Hip;
    ordinal = gpu->ordinal;
    busId = gpu->busId();
    seesWritesInOrder = gpu->admitNics();
  }
  ~NetworkedGpu() override {
    if (stream != nullptr)
      gpu->driver.destroyStream(stream);
  }

  std::shared_ptr<char> map(std::span<char> pages, bool areRegisters) override {
    const Driver &driver = gpu->driver;
    const unsigned flags = kPortableAndMapped | (areRegisters ? gpu->registerFlags : 0);
    driver.check(driver.pin(pages.data(), pages.size(), flags),
                 areRegisters ? "map a NIC's doorbell on the GPU" : "pin host memory");
    std::shared_ptr<char> pinned(pages.data(), [&driver](char *start) { driver.unpin(start); });
    void *address = nullptr;
    driver.check(driver.pinnedAddress(&address, pages.data(), 0), "map host memory on the GPU");
    return {pinned, static_cast<char *>(address)};
  }

  File exportMemory(std::span<char> memory) override { return gpu->exportDmaBuf(memory); }

  void prepareCopies() override {
    pinnedBuffer = map(buffer->bytes, false);
    uploader.emplace(gpu->driver, heap, buffer->bytes.data());
    enter = gpu->separate();
    enter();
    stream = gpu->newStream();
    gpu->enter();
  }

  void copy(void *dest, const void *source, size_t bytes) override {
    if (!std::exchange(hasEntered, true))
      enter();
    if (uploader->isFull())
      finishCopies();
    if (!uploader->upload(static_cast<char *>(dest), source, bytes, stream))
      gpu->copy(dest, source, bytes, stream);
  }

  void finishCopies() override {
    gpu->driver.check(gpu->driver.synchronizeStream(stream), "copy to or from the GPU");
    uploader->reset();
  }

  std::span<char> heap;

private:
  // It has whole pages of any size.
  struct alignas(64 << 10) Buffer {
    std::array<char, Uploader::kBufferBytes> bytes;
  };

  std::shared_ptr<Gpu> gpu;
  std::unique_ptr<Buffer> buffer = std::make_unique<Buffer>();
  std::shared_ptr<char> pinnedBuffer;
  std::optional<Uploader> uploader;
  std::function<void()> enter;
  Stream stream = nullptr;
  bool hasEntered = false;
};

// The result points to the block, and also owns the tables that the block points to.
std::shared_ptr<void> copyToGpu(const std::shared_ptr<Gpu> &gpu, const QueueSet &set, size_t nPes) {
  std::vector<std::shared_ptr<void>> parts;
  auto move = [&]<class T>(T *values, size_t count) {
    void *part = nullptr;
    gpu->driver.check(gpu->driver.allocate(&part, count * sizeof(T)), "allocate GPU memory");
    parts.emplace_back(part, [gpu](void *address) { gpu->driver.free(address); });
    gpu->copyNow(part, values, count * sizeof(T));
    return static_cast<T *>(part);
  };
  TilewireNetwork block = set.network();
  std::vector queues(set.queues().begin(), set.queues().end());
  for (TilewireQueue &queue : queues) {
    queue.blocks = set.forProducers(queue.blocks);
    queue.completions = set.forProducers(queue.completions);
    queue.record = set.forProducers(queue.record);
  }
  block.queues = move(queues.data(), queues.size());
  block.used = set.forProducers(block.used);
  block.sink = set.forProducers(block.sink);
  block.mapped = move(block.mapped, nPes);
  block.neighbours = move(block.neighbours, block.n_neighbours);
  for (TilewireStage *stage : {&block.small, &block.large}) {
    stage->slots = move(stage->slots, stage->count);
    stage->buffers = set.forProducers(stage->buffers);
  }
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

// Collective: whether each of this machine's GPUs can map the memory of every other.
bool mapEachOther(Bootstrap &machine, const Gpu &gpu) {
  const bool mapsAll =
      std::ranges::all_of(machine.allGather(gpu.busId()), [&](const std::string &busId) {
        int other = 0;
        int can = 0;
        return busId == gpu.busId() ||
               (gpu.driver.findByBusId(&other, busId.c_str()) == 0 &&
                gpu.driver.canMap(&can, gpu.ordinal, other) == 0 && can != 0);
      });
  return std::ranges::count(machine.allGather(mapsAll ? "yes" : ""), "") == 0;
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
    : gpu(gpu), nPes(pe.nPes()) {
  Network &network = *pe.network();
  Bootstrap &machine = pe.bootstrap();
  // A dma-buf has whole pages, and on HIP it is a whole allocation.
  const GpuMemory::Shape shape{roundUp(heapBytes + Uploader::kLongest, GpuMemory::kSmallestStep),
                               true, network.mapsNeighbours() && mapEachOther(machine, *gpu)};
  std::shared_ptr<NetworkedGpu> accelerator;
  std::shared_ptr<GpuMemory> local;
  machine.together([&] {
    accelerator = std::make_shared<NetworkedGpu>(gpu);
    local = std::make_shared<GpuMemory>(gpu, machine.pe(), machine.nPes(), shape);
  });
  local->grow(machine, shape.bytesPerPe);
  accelerator->heap = {local->segment().base, local->segment().bytes};
  if (!shape.mapsPeers)
    pe.state().reserved->teams[device::kTeamShared] = {pe.myPe(), 1, 1, 0};
  memory =
      std::make_shared<RoutedMemory>(local, network.routesFor(*local), Uploader::kLongest, false);
  const QueueSet &set = network.connectGpu(local, accelerator);
  original = &set.network();
  machine.together([&] { copy = copyToGpu(gpu, set, pe.nPes()); });
}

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
