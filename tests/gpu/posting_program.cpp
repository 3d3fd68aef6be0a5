// Plays the kernels of a PE on the fake driver, whose memory the host can use:
// `posting_program DEVICE [fail|stall]`. Each PE adds to a word of PE 0, and puts to the next PE.

#include "abi/gpu_state.h"
#include "device/core/rma.h"
#include "device/network/mlx5.h"
#include "device/network/queue_network.h"
#include "device/platform/cpu_memory.h"

#include <tilewire/gpu.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string_view>
#include <unistd.h>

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
  using Network = QueueNetwork<Mlx5>;

  static const TilewireState &state() { return module.block; }
  [[noreturn]] static void fail(Fault, long long, long long) { std::abort(); }

  struct Waiter {
    explicit Waiter(Thread) {}
    void pause(const TilewireWait &) {
      usleep(1000);
      require(++polls < 20'000, "a wait never ends");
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
  std::printf("PE %d has %u and %u, through %s\n", me, words[0], words[message.size()],
              module.block.network != nullptr ? "the network" : "memory");
  require(tilewire_gpu_finalize() == 0);
}
