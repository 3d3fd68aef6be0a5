#include "runtime/collective/wire.h"

#include "device/core/rma.h"
#include "runtime/pe/host_platform.h"

#include <algorithm>
#include <cstring>

namespace tilewire::collective {
namespace {

// A sender's area has two flags and then two slots. Processors fetch cache lines in pairs.
constexpr size_t kFlagBytes = 128, kSlotsAt = 2 * kFlagBytes, kSlotStep = 256;
// The low bits of a flag. The first differs from that of the flag's last value.
constexpr uint64_t kAlternates = 1, kIsUsed = 2, kDisagrees = 4, kVote = 8, kStampShift = 4;
constexpr uint64_t kInGlobals = uint64_t{1} << 62;
// A slot holds at least a granule of the widest elements. It should stay in a cache, and on a
// network should outlast a round trip.
constexpr size_t kLeastSlot = 1 << 10, kNearSlot = 128 << 10, kFarSlot = 1 << 20;
constexpr size_t kLargestShare = 64 << 20;

size_t areaBytes(size_t slotBytes) { return kSlotsAt + 2 * slotBytes; }

uint64_t *flagOf(char *area, uint64_t turn) {
  return reinterpret_cast<uint64_t *>(area + turn % 2 * kFlagBytes);
}

// It is 1 once the sender has cut its wire.
uint64_t *cutOf(char *area) { return flagOf(area, 0) + 1; }

bool hasArrived(const Link &link) {
  return HostPlatform::load<device::Order::Acquire>(flagOf(link.here, link.turn)) !=
         link.seen[link.turn % 2];
}

char *tradedSlot(const Link &link, bool isThere) {
  return (isThere ? device::advance(link.there, link.mapping) : link.here) + kSlotsAt;
}

} // namespace

size_t Wire::wantedBytes(Pe &pe, size_t members, int lanes) {
  const size_t slotBytes = pe.state().network != nullptr ? kFarSlot : kNearSlot;
  return std::min(areaBytes(slotBytes) * members * lanes, kLargestShare);
}

size_t Wire::leastBytes(size_t members, int lanes) {
  return areaBytes(kLeastSlot) * members * lanes;
}

Wire::Wire(Pe &pe, char *pool, const Shares &shares, int laneCount,
           const std::atomic<uint64_t> *timeout)
    : pe(pe), medium(Medium::of(pe.state())), timeout(timeout), lanes(laneCount) {
  size_t smallest = SIZE_MAX;
  for (const auto &[member, share] : shares)
    smallest = std::min(smallest, share.bytes);
  slotBytes = (smallest / shares.size() / laneCount - kSlotsAt) / 2 / kSlotStep * kSlotStep;
  const auto own = shares.find(pe.myPe());
  const size_t ownIndex = std::distance(shares.begin(), own);
  for (size_t index = 0; const auto &[member, share] : shares) {
    for (int lane = 0; lane < laneCount; ++lane) {
      const auto areaOf = [&](size_t sender) {
        return (sender * laneCount + lane) * areaBytes(slotBytes);
      };
      lanes[lane][member] = {member, share.machine, pool + own->second.offset + areaOf(index),
                             pool + share.offset + areaOf(ownIndex),
                             pe.state().heap.offsets[member]};
    }
    ++index;
  }
}

void Wire::cut() const {
  for (const auto &[member, link] : lanes[0]) {
    for (size_t lane = 0; link.mapping != TILEWIRE_UNMAPPED && lane < lanes.size(); ++lane) {
      char *area = device::advance(lanes[lane].at(member).there, link.mapping);
      HostPlatform::store<device::Order::Release>(cutOf(area), uint64_t{1});
    }
  }
}

void Rounds::send(int peer, const void *source, size_t bytes) {
  const Link &link = *links[peer];
  if (link.mapping != TILEWIRE_UNMAPPED)
    return copy(outbox(peer, 0), source, bytes);
  // A small message is copied, which is quicker than waiting to hear that it has arrived.
  const TilewireState &state = wire.pe.state();
  const bool lends = bytes > state.network->small.bytes;
  hasLentMemory |= lends;
  device::put(HostPlatform(state, function), link.there + kSlotsAt + link.turn % 2 * wire.slotBytes,
              source, bytes, {link.pe},
              lends ? device::Completion::AtQuiet : device::Completion::OnReturn);
}

char *Rounds::outbox(int peer, size_t bytes) const {
  return writing(tradedSlot(*links[peer], links[peer]->turn % 2 == 0), bytes);
}

const char *Rounds::inbox(int peer, size_t bytes) const {
  const Link &link = *links[peer];
  const uint64_t turn = link.turn - 1;
  return reading(link.mapping != TILEWIRE_UNMAPPED
                     ? tradedSlot(link, turn % 2 != 0)
                     : link.here + kSlotsAt + turn % 2 * wire.slotBytes,
                 bytes);
}

void Rounds::receive(int peer, void *dest, size_t bytes) const {
  copy(dest, inbox(peer, 0), bytes);
}

uint64_t Rounds::stampOf(uint64_t turn) const {
  return (call + turn) << kStampShift | kIsUsed | (turn / 2 & kAlternates);
}

bool Rounds::meet(std::span<const int> peers) {
  const uint64_t vote = std::exchange(isInFavour, false) ? kVote : 0;
  for (const int peer : peers) {
    const Link &link = *links[peer];
    medium.raise(function, flagOf(link.there, link.turn),
                 stampOf(link.turn) | vote | (agreed ? 0 : kDisagrees), link.pe);
  }
  for (; !peers.empty(); peers = peers.first(peers.size() - 1)) {
    Link &link = *links[peers.back()];
    uint64_t &seen = link.seen[link.turn % 2];
    seen = medium.await(function, flagOf(link.here, link.turn), seen, link.pe,
                        [this, &peers](uint64_t since) { lookForFailure(peers, since); });
    agreed &= (seen & ~kVote) == stampOf(link.turn++);
    isSplit |= (seen & kVote) != vote;
  }
  if (std::exchange(hasLentMemory, false))
    device::drain(HostPlatform(wire.pe.state(), function));
  return isAgreed();
}

// The peer that this PE happens to be waiting for may be late because another has died.
void Rounds::lookForFailure(std::span<const int> awaited, uint64_t since) const {
  if (isAbandoned != nullptr && *isAbandoned)
    throw Error(function, ": another of its threads has failed");
  std::optional<Watchdog::ThreadLimit> limit;
  if (wire.timeout != nullptr)
    limit.emplace(*wire.timeout);
  const auto failIf = [&](const Link &link, const std::string &reason) {
    // The flag is read again, since the peer may have raised it just before it left.
    if (!reason.empty() && !hasArrived(link))
      throw Error(function, ": PE ", wire.pe.myPe(), " waits for PE ", link.pe, ", but ", reason);
  };
  for (const int peer : awaited) {
    if (!hasArrived(*links[peer]))
      failIf(*links[peer], wire.pe.watchdog().reasonToEnd(since, links[peer]->pe));
  }
  for (const int peer : awaited) {
    if (HostPlatform::load<device::Order::Acquire>(cutOf(links[peer]->here)) != 0)
      failIf(*links[peer], "a collective of the team has failed or was interrupted there");
  }
}

void Rounds::copy(void *dest, const void *source, size_t bytes) const {
  if (bytes != 0 && dest != source)
    std::memcpy(writing(static_cast<char *>(dest), bytes),
                reading(static_cast<const char *>(source), bytes), bytes);
}

const char *Rounds::reading(const char *address, size_t bytes) const {
  medium.note(function, address, bytes, false);
  return address;
}

char *Rounds::writing(char *address, size_t bytes) const {
  medium.note(function, address, bytes, true);
  return address;
}

uint64_t Rounds::nameOf(const void *address, size_t bytes) const {
  const TilewireState &state = wire.pe.state();
  if (bytes == 0)
    return 0;
  if (device::contains(state.heap, address, bytes))
    return static_cast<const char *>(address) - state.heap.base;
  if (device::contains(state.globals, address, bytes))
    return kInGlobals | (static_cast<const char *>(address) - state.globals.base);
  return kPrivate;
}

char *Rounds::find(int peer, uint64_t name) const {
  const TilewireState &state = wire.pe.state();
  const TilewireSegment &segment = (name & kInGlobals) != 0 ? state.globals : state.heap;
  return device::advance(segment.base + (name & ~kInGlobals), segment.offsets[links[peer]->pe]);
}

} // namespace tilewire::collective
