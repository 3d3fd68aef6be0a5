#include "runtime/transport/liveness.h"

#include "runtime/base/backoff.h"

#include <algorithm>
#include <bit>
#include <sstream>
#include <utility>

namespace tilewire {
namespace {

constexpr uint64_t kHeartbeat = 250 * kMillisecond;
// News is asked for again at the first age, and no longer believed at the second.
constexpr uint64_t kFresh = 100 * kMillisecond, kStale = 400 * kMillisecond;
// A connection also breaks when its PE leaves because of another, whose notice gets this long.
constexpr uint64_t kNoticeFlight = 200 * kMillisecond;
// How long telling the others may take. Those that are cut off never answer.
constexpr uint64_t kTelling = 500 * kMillisecond;
// A provider reconnects without a word for ever, so a PE that used to answer and now takes no
// connection for this long has gone.
constexpr uint64_t kRefusal = 3000 * kMillisecond;
constexpr size_t kMostProbesInFlight = 256;

} // namespace

std::string Notice::describe(uint64_t patience) const {
  std::ostringstream text;
  text << "PE " << pe;
  if (kind == Kind::Silent)
    text << " has not answered PE " << detail << " for " << static_cast<double>(patience) / 1e9
         << " s: it has died, or the network to it is down";
  else if (kind == Kind::Broken)
    text << " has left the job, or its connection to PE " << detail << " has broken";
  else if (kind == Kind::Exited)
    text << " has left the job with status " << detail;
  else
    text << " ended the job with status " << detail;
  return text.str();
}

Liveness::Liveness(Fabric &fabric, int pe, int nPes, uint64_t patience)
    : fabric(fabric), self(pe), nPes(nPes), patience(patience), pool(fabric, kMostProbesInFlight),
      ownBoard(fabric.expose({reinterpret_cast<char *>(own.get()), sizeof(Board)},
                             Fabric::Access::Remote)),
      news(nPes) {}

const Liveness::News &Liveness::ask(int pe, uint64_t now, uint64_t freshness) {
  News &latest = news[pe];
  if (now > latest.heard + freshness && pe != self && !announced &&
      !std::exchange(latest.isAsked, true)) {
    tasks.push_back({pe, offsetof(Board, standing), std::nullopt, now});
    heldUp = true;
  }
  return latest;
}

bool Liveness::hasLeft(int pe, uint64_t now) {
  return news[pe].standing == Standing::Left || ask(pe, now, kFresh).standing == Standing::Left;
}

bool Liveness::isStuck(int pe, uint64_t now) {
  const News &latest = ask(pe, now, kFresh);
  return latest.standing == Standing::Stuck && now < latest.heard + kStale;
}

void Liveness::advance(uint64_t now) {
  Standing standing = isLeaving          ? Standing::Left
                      : now < stuckUntil ? Standing::Stuck
                                         : Standing::Running;
  __atomic_store(&own->standing, &standing, __ATOMIC_RELAXED);
  ask((self + 1) % nPes, now, kHeartbeat);
  if (isLeaving)
    sayFarewell(now);
  heldUp = isLeaving;
  tasks.remove_if([&](Task &task) { return finishes(task, now); });
  settle(now);
}

bool Liveness::finishes(Task &task, uint64_t now) {
  if (task.transfer == nullptr && !settled) {
    const Remote remote{task.pe, boards[task.pe].base + task.offset, boards[task.pe].key};
    task.transfer = pool.launch([&](Transfer &transfer) {
      transfer.operand = task.value.value_or(0);
      return task.value ? fabric.update(transfer, remote, device::AtomicOp::Swap, sizeof(uint64_t))
                        : fabric.read(transfer, remote, resultOf(transfer), transfer.descriptor);
    });
    heldUp |= task.transfer == nullptr;
  }
  if (task.transfer == nullptr || task.transfer->state == Transfer::State::Flying) {
    if (task.transfer == nullptr && news[task.pe].heard != 0 && now > task.since + kRefusal)
      suspect(task.pe, true, now);
    else if (now > task.since + patience)
      suspect(task.pe, false, now);
    return false;
  }
  if (task.transfer->state == Transfer::State::Failed)
    suspect(task.pe, true, now);
  else if (!task.value)
    news[task.pe] = {static_cast<Standing>(task.transfer->result), now, false};
  pool.release(task.transfer);
  return true;
}

void Liveness::sayFarewell(uint64_t now) {
  while (int64_t{1} << farewellsSent < nPes &&
         (farewellsSent == 0 ||
          __atomic_load_n(&own->farewells[farewellsSent - 1], __ATOMIC_RELAXED) != 0)) {
    tasks.push_back({(self + (1 << farewellsSent)) % nPes,
                     offsetof(Board, farewells) + farewellsSent * sizeof(uint64_t), 1, now});
    ++farewellsSent;
  }
  const int rounds = std::bit_width(static_cast<unsigned>(nPes - 1));
  if (allLeftAt == 0 && farewellsSent == rounds &&
      (rounds == 0 || __atomic_load_n(&own->farewells[rounds - 1], __ATOMIC_RELAXED) != 0))
    allLeftAt = now;
}

// A PE that has had its farewell may close before its answer arrives.
bool Liveness::allHaveLeft(uint64_t now) const {
  return allLeftAt != 0 &&
         (now > allLeftAt + kTelling ||
          std::ranges::none_of(tasks, [](const Task &task) { return task.value.has_value(); }));
}

void Liveness::suspect(int pe, bool isBroken, uint64_t now) {
  if (suspicion)
    return;
  suspicion = Notice{isBroken ? Notice::Kind::Broken : Notice::Kind::Silent,
                     static_cast<uint32_t>(pe), self};
  // PEs close their connections as they finish leaving, and this one is then about to as well.
  announceAt = now + (isLeaving ? 5 * kNoticeFlight : kNoticeFlight);
}

void Liveness::announce(Notice notice, uint64_t now) {
  if (announced || settled)
    return;
  announced = notice;
  settleAt = now + kTelling;
  for (int pe = 0; pe < nPes; ++pe) {
    if (pe != self && pe != static_cast<int>(notice.pe))
      tasks.push_back({pe, offsetof(Board, notice), std::bit_cast<uint64_t>(notice), now});
  }
  heldUp = true;
}

void Liveness::settle(uint64_t now) {
  if (settled)
    return;
  if (announced) {
    const bool allTold = std::ranges::none_of(
        tasks, [](const Task &task) { return task.offset == offsetof(Board, notice); });
    if (allTold || now > settleAt)
      settled = announced;
  } else if (const uint64_t heard = __atomic_load_n(&own->notice, __ATOMIC_RELAXED); heard != 0) {
    settled = std::bit_cast<Notice>(heard);
  } else if (suspicion && now > announceAt) {
    announce(*suspicion, now);
  }
}

} // namespace tilewire
