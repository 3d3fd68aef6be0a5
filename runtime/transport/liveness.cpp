#include "runtime/transport/liveness.h"

#include "runtime/base/backoff.h"

#include <algorithm>
#include <bit>
#include <sstream>
#include <utility>

namespace tilewire {
namespace {

constexpr uint64_t kHeartbeat = 250 * kMillisecond;
// A peer's status is read again when it is older than kFresh, and ignored when older than kStale.
constexpr uint64_t kFresh = 100 * kMillisecond, kStale = 400 * kMillisecond;
// A PE also closes its connections when it exits because another has failed. So the notice that
// names the first failure gets this long to arrive, before this PE blames the one that closed.
constexpr uint64_t kNoticeDelay = 200 * kMillisecond;
// How long to wait for the others to acknowledge a notice. Those that are cut off never will.
constexpr uint64_t kNotifyTimeout = 500 * kMillisecond;
// A provider tries to reconnect for ever, and reports no error. So a PE that used to answer counts
// as gone once it has accepted no connection for this long.
constexpr uint64_t kReconnectTimeout = 3000 * kMillisecond;
constexpr size_t kMostProbesInFlight = 256;

} // namespace

std::string Notice::describe(uint64_t peerTimeout) const {
  std::ostringstream text;
  text << "PE " << pe;
  if (kind == Kind::Silent)
    text << " has not answered PE " << detail << " for " << static_cast<double>(peerTimeout) / 1e9
         << " s: it has died, or the network to it is down";
  else if (kind == Kind::Broken)
    text << " has left the job, or its connection to PE " << detail << " has broken";
  else if (kind == Kind::Exited)
    text << " has left the job with status " << detail;
  else
    text << " ended the job with status " << detail;
  return text.str();
}

Liveness::Liveness(Fabric &fabric, int pe, int nPes, uint64_t peerTimeout)
    : fabric(fabric), self(pe), nPes(nPes), peerTimeout(peerTimeout),
      pool(fabric, kMostProbesInFlight),
      ownRegion(fabric.registerMemory({reinterpret_cast<char *>(own.get()), sizeof(StatusBlock)},
                                      Fabric::Access::Remote)),
      peers(nPes) {}

const Liveness::PeerStatus &Liveness::ask(int pe, uint64_t now, uint64_t freshness) {
  PeerStatus &latest = peers[pe];
  if (now > latest.heard + freshness && pe != self && !announced &&
      !std::exchange(latest.isAsked, true)) {
    requests.push_back({pe, offsetof(StatusBlock, status), std::nullopt, now});
    stalled = true;
  }
  return latest;
}

bool Liveness::hasLeft(int pe, uint64_t now) {
  return peers[pe].status == Status::Left || ask(pe, now, kFresh).status == Status::Left;
}

bool Liveness::isStuck(int pe, uint64_t now) {
  const PeerStatus &latest = ask(pe, now, kFresh);
  return latest.status == Status::Stuck && now < latest.heard + kStale;
}

void Liveness::advance(uint64_t now) {
  Status status = isLeaving ? Status::Left : now < stuckUntil ? Status::Stuck : Status::Running;
  __atomic_store(&own->status, &status, __ATOMIC_RELAXED);
  ask((self + 1) % nPes, now, kHeartbeat);
  if (isLeaving)
    advanceExitBarrier(now);
  stalled = isLeaving;
  requests.remove_if([&](Request &request) { return finishes(request, now); });
  settle(now);
}

bool Liveness::finishes(Request &request, uint64_t now) {
  if (request.transfer == nullptr && !settled) {
    const Remote remote{request.pe, statusBlocks[request.pe].base + request.offset,
                        statusBlocks[request.pe].key};
    request.transfer = pool.launch([&](FabricTransfer &transfer) {
      transfer.operand = request.value.value_or(0);
      return request.value
                 ? fabric.update(transfer, remote, device::AtomicOp::Swap, sizeof(uint64_t))
                 : fabric.read(transfer, remote, resultOf(transfer), transfer.descriptor);
    });
    stalled |= request.transfer == nullptr;
  }
  if (request.transfer == nullptr || request.transfer->state == FabricTransfer::State::InFlight) {
    if (request.transfer == nullptr && peers[request.pe].heard != 0 &&
        now > request.since + kReconnectTimeout)
      suspect(request.pe, true, now);
    else if (now > request.since + peerTimeout)
      suspect(request.pe, false, now);
    return false;
  }
  if (request.transfer->state == FabricTransfer::State::Failed)
    suspect(request.pe, true, now);
  else if (!request.value)
    peers[request.pe] = {static_cast<Status>(request.transfer->result), now, false};
  pool.release(request.transfer);
  return true;
}

void Liveness::advanceExitBarrier(uint64_t now) {
  while (int64_t{1} << exitRoundsSent < nPes &&
         (exitRoundsSent == 0 ||
          __atomic_load_n(&own->exitRounds[exitRoundsSent - 1], __ATOMIC_RELAXED) != 0)) {
    requests.push_back({(self + (1 << exitRoundsSent)) % nPes,
                        offsetof(StatusBlock, exitRounds) + exitRoundsSent * sizeof(uint64_t), 1,
                        now});
    ++exitRoundsSent;
  }
  const int rounds = std::bit_width(static_cast<unsigned>(nPes - 1));
  if (allLeftAt == 0 && exitRoundsSent == rounds &&
      (rounds == 0 || __atomic_load_n(&own->exitRounds[rounds - 1], __ATOMIC_RELAXED) != 0))
    allLeftAt = now;
}

// A peer that has passed the barrier may exit before it acknowledges this PE's last store.
bool Liveness::allHaveLeft(uint64_t now) const {
  return allLeftAt != 0 && (now > allLeftAt + kNotifyTimeout ||
                            std::ranges::none_of(requests, [](const Request &request) {
                              return request.value.has_value();
                            }));
}

void Liveness::suspect(int pe, bool isBroken, uint64_t now) {
  if (suspicion)
    return;
  suspicion = Notice{isBroken ? Notice::Kind::Broken : Notice::Kind::Silent,
                     static_cast<uint32_t>(pe), self};
  // PEs close their connections as they finish leaving, and this one is then about to as well.
  announceAt = now + (isLeaving ? 5 * kNoticeDelay : kNoticeDelay);
}

void Liveness::announce(Notice notice, uint64_t now) {
  if (announced || settled)
    return;
  announced = notice;
  settleAt = now + kNotifyTimeout;
  for (int pe = 0; pe < nPes; ++pe) {
    if (pe != self && pe != static_cast<int>(notice.pe))
      requests.push_back({pe, offsetof(StatusBlock, notice), std::bit_cast<uint64_t>(notice), now});
  }
  stalled = true;
}

void Liveness::settle(uint64_t now) {
  if (settled)
    return;
  if (announced) {
    const bool allTold = std::ranges::none_of(requests, [](const Request &request) {
      return request.offset == offsetof(StatusBlock, notice);
    });
    if (allTold || now > settleAt)
      settled = announced;
  } else if (const uint64_t heard = __atomic_load_n(&own->notice, __ATOMIC_RELAXED); heard != 0) {
    settled = std::bit_cast<Notice>(heard);
  } else if (suspicion && now > announceAt) {
    announce(*suspicion, now);
  }
}

} // namespace tilewire
