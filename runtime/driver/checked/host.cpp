#include "runtime/driver/checked/host.h"

#include "runtime/pe/host_platform.h"

#include <cstring>

namespace tilewire::check {

HostActor::HostActor(const TilewireState *state, std::string_view name)
    : Actor(Checker::of(state), Checker::of(state).host()), call{0, name} {
  const std::string site = std::string(name) + " at " + hostPlace();
  const auto guard = checker.lock();
  call.site = session.intern(site);
}

void HostActor::activate(bool mayBeHelped) {
  const auto interrupt = [this] {
    checkHostInterrupt();
    if (const std::string reason = checker.reasonToStop(); !reason.empty()) {
      const auto guard = checker.lock();
      throw Error(reason, "\n", describeWait());
    }
    return false;
  };
  thread.emplace(checker, interrupt, [this] { return describeWait(); });
  thread->mayBeHelped = mayBeHelped;
  thread->begin();
}

void HostActor::block() {
  if (!thread)
    activate();
  thread->idle(1);
}

void hostAccess(const TilewireState &state, std::string_view name, uint64_t first,
                uint64_t elementBytes, std::span<Axis> axes, bool writes) {
  const HostActor host(&state, name);
  const auto guard = host.checker.lock();
  if (isInHeap(host.checker.memory.locate(first)))
    host.recordTile(host.stamp(host.call.site, writes ? Use::Write : Use::Read),
                    Tile(first, elementBytes, axes), nullptr);
}

// A host may poll, so under a seed it takes its turn as a kernel does.
void hostReadFlag(const TilewireState &state, uint64_t address, uint8_t bytes) {
  HostActor host(&state, "read");
  if (!isInHeap(host.checker.memory.locate(address)))
    return;
  host.activate();
  host.fetch(host.call, readOf(reinterpret_cast<void *>(address), bytes), kEveryPe);
}

bool hostWriteFlag(const TilewireState &state, uint64_t address, uint8_t bytes, uint64_t value) {
  HostActor host(&state, "write");
  if (!isInHeap(host.checker.memory.locate(address)))
    return false;
  host.activate();
  const auto guard = host.checker.lock();
  const Buffer word{address, bytes};
  static_cast<void>(host.admit(host.call.site, word));
  const uint64_t before = loadWord(address, bytes);
  std::memcpy(reinterpret_cast<void *>(address), &value, bytes);
  host.recordWord(host.call.site,
                  {word, before, value,
                   TILEWIRE_CHECK_WRITES | TILEWIRE_CHECK_RELEASES | TILEWIRE_CHECK_SYSTEM});
  return true;
}

} // namespace tilewire::check
