// Plays the kernels of a PE on the fake driver, whose memory the host can use:
// `posting_program DEVICE [fail|stall]`. Each PE adds to a word of PE 0, and puts to the next PE.

#include "abi/gpu_state.h"
#include "device/core/barrier.h"
#include "device/core/rma.h"
#include "device/network/queue_network.h"
#include "device/platform/cpu_memory.h"

#include <tilewire/gpu.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <numeric>
#include <string_view>
#include <unistd.h>
#include <vector>

using namespace tilewire::device;

namespace {

// The fake driver takes a module's handle for the address of its state.
GpuState module;

void require(bool holds, const char *what = nullptr) {
  if (holds)
    return;
  std::fprintf(stderr, "failed: %s\n", what != nullptr ? what : tilewire_gpu_error());
  std::exit(1);
}

struct Thread : CpuMemory {
  using Network = QueueNetwork;

  static const TilewireState &state() { return module.block; }
  [[noreturn]] static void fail(Fault, long long, long long) { std::abort(); }

  struct Waiter {
    explicit Waiter(Thread) {}
    void pause(const TilewireWait &) {
      usleep(200);
      require(++polls < 200'000, "a wait never ends");
    }
    int polls = 0;
  };
};

// Leaves what threads do that exit while they wait for their turn.
void failWhilePosting() {
  TilewireNetwork &network = *module.block.network;
  for (uint32_t index = 0; index < network.queues_per_pe * module.block.n_pes; ++index)
    network.queues[index].reserved += network.queues[index].published != 0 ? 2 : 0;
  ++network.small.next;
  module.mailbox->failure.function = "put";
  module.mailbox->failure.kind = GpuFailure::kWait;
  require(tilewire_gpu_synchronize() != 0, "the failure went unnoticed");
}

// Queues a DMA put that the driver never gets to run, and waits until the host ends the wait.
int waitForStalledCopy() {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  *static_cast<uint64_t *>(dlsym(driver, "fakeBusyStreams")) = UINT64_MAX;
  (*static_cast<CopyRequest **>(dlsym(driver, "fakeCopyRing")))->sequence = 1;
  volatile GpuMailbox &mailbox = *module.mailbox;
  mailbox.awaited = -1;
  for (Thread::Waiter waiter{Thread()}; mailbox.stop == 0; waiter.pause({}))
    mailbox.heartbeat = waiter.polls;
  mailbox.failure.function = "dma_quiet";
  mailbox.failure.kind = GpuFailure::kWait;
  require(tilewire_gpu_synchronize() != 0, "the failure went unnoticed");
  std::puts(tilewire_gpu_error());
  return tilewire_gpu_finalize();
}

// A kernel would fault on the host's address of memory that its GPU sees at another.
void checkAddresses() {
  const auto isHosts = reinterpret_cast<int (*)(const void *)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "fakeIsHostsAlias"));
  const TilewireNetwork &network = *module.block.network;
  const TilewireQueue &queue = network.queues[1];
  for (const void *address : std::initializer_list<const void *>{
           network.used, network.sink, network.small.buffers, network.large.buffers, queue.blocks,
           queue.completions, queue.record, queue.doorbell})
    require(isHosts(address) == 0, "a queue has one of the host's addresses");
}

// Copies that take many messages go both ways at once, from the heap and from other memory.
void copyMuch(int right) {
  constexpr size_t kCount = 1'500'001, kBytes = kCount * sizeof(uint32_t);
  auto *inbox = static_cast<uint32_t *>(tilewire_gpu_malloc(2 * kBytes));
  std::vector<uint32_t> other(kCount);
  for (uint32_t *local : {inbox + kCount, other.data()}) {
    const uint32_t first = local == other.data() ? 7 : 1000;
    std::iota(local, local + kCount, first + right);
    put(Thread(), inbox, local, kBytes, {right});
    for (uint32_t index = 0; index < 300; ++index)
      putValue(Thread(), inbox + index, local[index], {right});
    std::fill_n(local, kCount, 0);
    barrier(Thread(), kTeamWorld);
    get(Thread(), local, inbox, kBytes, {right});
    for (uint32_t index = 0; index < kCount; ++index)
      require(inbox[index] == first + module.block.pe + index &&
                  local[index] == first + right + index,
              "a long copy is wrong");
    barrier(Thread(), kTeamWorld);
  }
}

const char *route() {
  constexpr uint32_t kStagedPiece = 256 << 10;
  const TilewireNetwork *network = module.block.network;
  return network == nullptr                     ? "memory"
         : network->queues->doorbell != nullptr ? "a NIC"
         : network->largest == kStagedPiece     ? "the copy engine"
                                                : "the provider";
}

} // namespace

int main(int argc, char **argv) {
  require(tilewire_gpu_init(argv[1]) == 0);
  require(tilewire_gpu_init_module(&module) == 0);
  if (argc > 2 && std::string_view(argv[2]) == "stall")
    return waitForStalledCopy();
  const int me = module.block.pe;
  std::array<uint32_t, 100> message{};
  auto *words = static_cast<uint32_t *>(tilewire_gpu_malloc(sizeof(message) + sizeof(uint32_t)));
  for (uint32_t round = 1; round <= 2; ++round) {
    if (round == 2 && argc > 2)
      failWhilePosting();
    message.fill(10 * round + me);
    putSignal(Thread(), words + 1, &message, sizeof(message), words, 1U, SignalOp::Add,
              {(me + 1) % module.block.n_pes});
    postAtomic(Thread(), AtomicOp::Add, words, 10U, {0});
    quiet(Thread());
    require(tilewire_gpu_barrier_all() == 0);
  }
  const int right = (me + 1) % module.block.n_pes;
  if (module.block.network != nullptr) {
    checkAddresses();
    copyMuch(right);
  }
  std::printf("PE %d has %u and %u, through %s, and maps %d\n", me, words[0], words[message.size()],
              route(), module.block.reserved->teams[kTeamShared].size);
  require((remotePointer(Thread(), words, right) != nullptr) ==
              (translatePe(Thread(), kTeamWorld, right, kTeamShared) >= 0),
          "TEAM_SHARED is not the PEs that are mapped");
  require(tilewire_gpu_finalize() == 0);
}
