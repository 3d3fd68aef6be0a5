#include "runtime/collective/messenger.h"

#include "abi/kernel_abi.h"
#include "runtime/pe/host_platform.h"

#include <algorithm>
#include <cstdio>
#include <thread>
#include <unistd.h>

namespace tilewire {
namespace {

constexpr size_t kPage = 4096;

// FNV-1a, which every PE computes alike.
uint64_t hashOf(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text)
    hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

} // namespace

Messenger::Messenger(Pe &pe, std::span<char> pool)
    : owner(&pe), process(getpid()), matcher(pe), pool(pool), freeList(0, pool.size()),
      freeBytes(pool.size()) {}

std::shared_ptr<Messenger> Messenger::create(Pe &pe, std::span<char> pool) {
  using Weak = std::weak_ptr<Messenger>;
  const auto messenger = std::make_shared<Messenger>(pe, pool);
  pe.beforeLeaving.emplace_back([messenger] { messenger->finish(true); });
  const auto atExit = [](int status, void *argument) {
    try {
      if (const auto alive = std::unique_ptr<Weak>(static_cast<Weak *>(argument))->lock())
        alive->finish(status == 0);
    } catch (const std::exception &error) {
      std::fprintf(stderr, "tilewire: at exit: %s\n", error.what());
    }
  };
  on_exit(atExit, new Weak(messenger));
  return messenger;
}

Pe &Messenger::pe() const {
  if (Pe *pe = owner; pe != nullptr && getpid() == process)
    return *pe;
  throw Error("this process is no longer a PE of the group's job");
}

uint64_t Messenger::open(const std::string &name, const std::vector<int> &members) {
  std::string whole = name;
  for (const int member : members)
    whole += " " + std::to_string(member);
  uint64_t channel = 0;
  update([&] {
    channel = hashOf(whole + " #" + std::to_string(timesOpened[hashOf(whole)]++));
    matcher.open(channel, members);
  });
  return channel;
}

void Messenger::close(uint64_t channel) {
  if (owner != nullptr && getpid() == process)
    update([&] { matcher.close(channel); });
}

void Messenger::post(const TransferPtr &transfer) {
  update([&] { matcher.post(transfer); });
}

void Messenger::cancel(const TransferPtr &transfer, const std::string &reason) {
  if (!transfer->hasEnded)
    update([&] { matcher.cancel(transfer, reason); });
}

std::vector<Messenger::TransferPtr> Messenger::pending() {
  const std::scoped_lock lock(mutex);
  return matcher.pending();
}

void Messenger::update(const std::function<void()> &change) {
  const std::scoped_lock lock(mutex);
  static_cast<void>(pe());
  change();
  advance();
  if (!matcher.isIdle() && !std::exchange(isServed, true))
    std::thread(&Messenger::serve, shared_from_this()).detach();
}

bool Messenger::advance() {
  try {
    return owner != nullptr && matcher.advance();
  } catch (const Error &error) {
    // The network has lost a PE, and carries nothing more.
    for (const TransferPtr &transfer : matcher.pending())
      matcher.cancel(transfer, error.what());
    return false;
  }
}

bool Messenger::tryToAdvance() {
  const std::unique_lock lock(mutex, std::try_to_lock);
  return lock && advance();
}

// Peers cannot wake this thread, so it polls: often while frames are moving, and otherwise each
// millisecond. It outlasts the last transfer a little, since another usually follows.
void Messenger::serve() {
  using namespace std::chrono_literals;
  constexpr uint64_t kEager = 5 * kMillisecond, kLingering = 100 * kMillisecond;
  for (uint64_t movedAt = monotonicNanoseconds(), busyAt = movedAt;;) {
    const uint64_t now = monotonicNanoseconds();
    const bool isNeeded = waiters == 0;
    if (isNeeded) {
      const std::scoped_lock lock(mutex);
      if (advance())
        movedAt = now;
      if (!matcher.isIdle())
        busyAt = now;
      if (owner == nullptr || now - busyAt > kLingering) {
        isServed = false;
        return;
      }
    }
    std::this_thread::sleep_for(isNeeded && now - movedAt < kEager ? 10us : 1000us);
  }
}

// The peer may have answered just before it left, so its frames come first.
void Messenger::giveUp(const TransferPtr &transfer, const std::string &reason) {
  if (reason.empty())
    return;
  update([&] {
    advance();
    matcher.cancel(transfer, reason);
  });
}

bool Messenger::test(const TransferPtr &transfer) {
  if (!transfer->hasEnded && !tryToAdvance())
    giveUp(transfer, pe().watchdog().checkUntimedWait(transfer->peer));
  return transfer->hasEnded;
}

bool Messenger::wait(const TransferPtr &transfer, uint64_t patience) {
  if (transfer->hasEnded)
    return true;
  const TilewireState &state = pe().state();
  ++waiters;
  const std::shared_ptr<void> leave(nullptr, [&](void *) { --waiters; });
  const uint64_t since = tilewire_program_clock();
  uint64_t lookedAt = since;
  const auto isOver = [&] {
    if (tryToAdvance())
      device::noteProgress(state);
    if (const uint64_t now = tilewire_program_clock();
        !transfer->hasEnded && now - lookedAt > kMillisecond) {
      lookedAt = now;
      giveUp(transfer, pe().watchdog().reasonToEnd(since, transfer->peer));
    }
    return transfer->hasEnded.load();
  };
  return await(transfer->describe(), isOver, patience);
}

bool Messenger::await(const std::string &what, const std::function<bool()> &isOver,
                      uint64_t patience) {
  const TilewireState &state = pe().state();
  const uint64_t start = monotonicNanoseconds();
  bool hasEnded = false;
  const auto mayReturn = [&] {
    HostPlatform::Network::poll(state);
    return (hasEnded = isOver()) ||
           (patience != UINT64_MAX && monotonicNanoseconds() - start >= patience);
  };
  // A wait with a time limit always ends, so the host's driver must not take it for a deadlock.
  Device &host = *pe().host;
  if (patience == UINT64_MAX)
    host.await(what, mayReturn);
  else
    host.Device::await(what, mayReturn);
  device::noteProgress(state);
  return hasEnded;
}

std::pair<size_t, size_t> Messenger::reserve(uint64_t channel, size_t wanted, size_t least) {
  const std::scoped_lock lock(mutex);
  advance();
  std::erase_if(buffers, [&](const auto &entry) {
    if (matcher.exists(entry.first))
      return false;
    const size_t bytes = freeList.sizeOf(entry.second).value_or(0);
    pe().heap().renew(&pool[entry.second], bytes);
    freeList.free(entry.second);
    freeBytes += bytes;
    return true;
  });
  if (const auto found = buffers.find(channel); found != buffers.end())
    return {found->second, freeList.sizeOf(found->second).value_or(0)};
  // The first channel may have a quarter of the pool. Later shares shrink with the square of what
  // is left, so that hundreds fit.
  const size_t share = std::min(freeBytes * freeBytes / (4 * pool.size()), freeList.largestGap());
  const size_t bytes = roundUp(std::max(least, std::min(wanted, share / kPage * kPage)), kPage);
  const std::optional<size_t> offset = freeList.allocate(bytes, kPage);
  if (!offset)
    return {};
  freeBytes -= bytes;
  return {buffers[channel] = *offset, bytes};
}

uint64_t Messenger::propose(uint64_t channel) {
  const std::scoped_lock lock(mutex);
  return launchTimes[channel] = ++clock;
}

void Messenger::settle(uint64_t channel, uint64_t time) {
  const std::scoped_lock lock(mutex);
  clock = std::max(clock, launchTimes[channel] = time);
}

// Of equal times, the first in the map has the lowest channel, on every PE.
bool Messenger::isFirst(uint64_t channel) {
  const std::scoped_lock lock(mutex);
  const auto timeOf = [](const auto &entry) { return entry.second; };
  return std::ranges::min_element(launchTimes, {}, timeOf)->first == channel;
}

void Messenger::retire(uint64_t channel) {
  const std::scoped_lock lock(mutex);
  launchTimes.erase(channel);
}

void Messenger::finish(bool completesSends) {
  if (owner == nullptr || getpid() != process)
    return;
  const std::shared_ptr<void> stop(nullptr, [&](void *) {
    const std::scoped_lock lock(mutex);
    for (const TransferPtr &transfer : matcher.pending()) {
      transfer->needsReport = false;
      matcher.cancel(transfer, "this PE has left the job");
    }
    owner = nullptr;
  });
  if (!completesSends)
    return;
  update([&] { matcher.closeAll(); });
  for (const TransferPtr &transfer : pending())
    wait(transfer);
  // A sender that has not had its answer would take its message for lost.
  await("room for its last answers", [&] {
    const std::scoped_lock lock(mutex);
    advance();
    return std::ranges::all_of(matcher.unansweredPes(), [&](int peer) {
      return !pe().watchdog().checkUntimedWait(peer).empty();
    });
  });
}

} // namespace tilewire
