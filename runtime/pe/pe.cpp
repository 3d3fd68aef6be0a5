#include "runtime/pe/pe.h"

#include "device/core/ordering.h"
#include "device/kernel_abi.h"
#include "runtime/pe/host_platform.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace tilewire {
namespace {

// Pages are committed only when touched, so a generous heap costs only addresses.
size_t heapBytes(const Settings &settings, int nPes) {
  constexpr size_t kSmallestDefault = size_t{256} << 20;
  const size_t share = sysconf(_SC_PHYS_PAGES) * pageSize() / nPes;
  const size_t usable =
      settings.heapBytes != 0 ? settings.heapBytes : std::max(share, kSmallestDefault);
  return roundUp(usable + sizeof(TilewireReserved) + FreeList::kGranule, pageSize());
}

void checkPatience(const Settings &settings, int pe, uint64_t waited) {
  checkHostInterrupt();
  if (waited >= settings.timeout || tilewire_program_clock() >= settings.deadline)
    throw std::runtime_error("timed out waiting for PE " + std::to_string(pe));
}

const char *checkWait(const TilewireState *state, TilewireWait *wait) {
  thread_local std::string verdict;
  verdict = static_cast<Pe *>(state->owner)->watchdog().check(*wait);
  return verdict.empty() ? nullptr : verdict.c_str();
}

} // namespace

Pe::Pe(const Identity &identity, const Settings &settings)
    : settings(settings),
      channel(identity,
              [settings](int pe, uint64_t waited) { checkPatience(settings, pe, waited); }),
      roster(channel), memory(std::make_shared<SharedMemory>(
                           channel, heapBytes(settings, identity.nPes), "symmetric heap")),
      block{.pe = identity.pe,
            .n_pes = identity.nPes,
            .heap = memory->segment(),
            .reserved = reinterpret_cast<TilewireReserved *>(memory->segment().base),
            .network = nullptr,
            .timeout = settings.timeout,
            .globals = {},
            .check_wait = checkWait,
            .owner = this},
      watcher(block, roster, this->settings), teamTable(block), symmetricHeap(memory, teamTable) {}

void Pe::shareGlobals(std::span<char> pages) {
  if (globals)
    throw std::logic_error("this PE's static data is already symmetric");
  globals = std::make_unique<SharedMemory>(channel, pages.size(), "static data");
  globals->adopt(pages.data());
  block.globals = globals->segment();
  teamTable.barrier(device::kTeamWorld);
}

// Not a barrier, which a peer's barrier could pair with: a PE that waits for this one is told so.
void Pe::finalize() {
  device::quiet(HostPlatform(block, "finalize"));
  roster.leave();
  const uint64_t start = tilewire_program_clock();
  Backoff backoff;
  for (int pe = 0; pe < nPes(); ++pe) {
    while (!roster.hasLeft(pe) && !roster.aborted()) {
      if (backoff.pause())
        checkPatience(settings, pe, tilewire_program_clock() - start);
    }
  }
}

void Pe::abort(int status) {
  std::fflush(nullptr);
  if (settings.supervisor != 0 &&
      sigqueue(settings.supervisor, SIGUSR1, {.sival_int = status}) == 0)
    std::signal(SIGTERM, SIG_IGN);
  roster.abort(status);
  std::exit(status);
}

} // namespace tilewire
