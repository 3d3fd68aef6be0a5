#include "runtime/transport/proxy.h"

#include "device/network/mlx5.h"
#include "runtime/transport/mlx5_consumer.h"

#include <algorithm>
#include <utility>

namespace tilewire {
namespace {

using device::Verb;
using device::Work;

constexpr size_t kMostInFlight = 512;
// Beside a write this long, an answer costs nothing.
constexpr size_t kLongWrite = 64 << 10;
// A fabric's keys are too wide for an entry, which names a window by its index instead.
constexpr uint32_t kHeapKey = 1, kStageKey = 2;

bool isWrite(const Work &work) {
  return work.verb == Verb::Write || work.verb == Verb::WriteInline;
}

} // namespace

Proxy::Proxy(Fabric &fabric, QueueSet &set, const std::vector<Windows> &windows, int pe,
             Producers producers)
    : fabric(fabric), traits(fabric.traits()), set(set), windows(windows), producers(producers),
      pool(fabric, kMostInFlight), heapDescriptor(windows[pe][TILEWIRE_WINDOW_HEAP].descriptor),
      setDescriptor(fabric.expose(set.memory(), Fabric::Access::Local).descriptor),
      lanes(set.queues().size()) {
  TilewireNetwork &network = set.network();
  network.largest = traits.largest;
  network.heap_key = kHeapKey;
  network.stage_key = kStageKey;
  // A watched producer is a device, whose memory and atomics are not the processor's.
  network.reaches_all = traits.reachesAll && producers == Producers::Call;
  network.owns_atomics = !traits.coherentAtomics || producers != Producers::Call;
  for (TilewireQueue &queue : set.queues()) {
    for (uint32_t window = 0; window < TILEWIRE_WINDOWS; ++window)
      queue.windows[window] = {0, window};
  }
}

Proxy::Lane &Proxy::laneOf(const TilewireQueue &queue) {
  std::unique_ptr<Lane> &lane = lanes[&queue - set.queues().data()];
  if (!lane) {
    lane = std::make_unique<Lane>();
    lane->queue = &queue;
  }
  if (!std::exchange(lane->isActive, true))
    active.push_back(lane.get());
  return *lane;
}

void Proxy::ring(const TilewireQueue &queue, bool awaited) {
  if (isStopped)
    return;
  Lane &lane = laneOf(queue);
  if (awaited)
    lane.wanted = lane.next;
  advance(lane);
  lane.wasAwaited |= awaited;
}

void Proxy::watch() {
  const TilewireNetwork &network = set.network();
  while (active.size() < lanes.size()) {
    const uint32_t used = __atomic_load_n(network.used + active.size(), __ATOMIC_ACQUIRE);
    if (used == 0)
      break;
    laneOf(network.queues[used - 1]);
  }
}

bool Proxy::advance() {
  if (producers == Producers::AreWatched)
    watch();
  bool moved = false;
  for (Lane *lane : active) {
    if (isStopped)
      mlx5::fail(*lane->queue);
    else
      moved |= advance(*lane);
  }
  if (producers == Producers::Call) {
    std::erase_if(active, [](Lane *lane) {
      lane->isActive = !lane->flights.empty() || lane->isHeldUp || lane->isBroken;
      return !lane->isActive;
    });
  }
  return moved;
}

bool Proxy::advance(Lane &lane) {
  bool moved = retire(lane);
  lane.isHeldUp = false;
  while (!lane.isBroken && !lane.isHeldUp && mlx5::isPosted(*lane.queue, lane.next)) {
    const std::optional<Work> work = mlx5::readEntry(*lane.queue, set.network().depth, lane.next);
    if (!work || work->remoteKey >= TILEWIRE_WINDOWS)
      lane.isBroken = true;
    else if (mayStart(lane, *work) && start(lane, *work))
      moved = true;
    else
      lane.isHeldUp = true;
  }
  if (lane.confirmed < lane.wanted && !lane.isBroken && !flush(lane))
    lane.isHeldUp = true;
  return moved;
}

bool Proxy::retire(Lane &lane) {
  uint64_t completed = 0;
  bool moved = false;
  for (; !lane.flights.empty(); lane.flights.pop_front()) {
    const Flight &flight = lane.flights.front();
    if (flight.transfer->state != Transfer::State::Done) {
      lane.isBroken |= flight.transfer->state == Transfer::State::Failed;
      break;
    }
    if (flight.work.verb == Verb::Atomic)
      mlx5::writeResult(flight.work, flight.transfer->result);
    lane.fetches -= isWrite(flight.work) ? 0 : 1;
    completed = std::max(completed, flight.confirms);
    pool.release(flight.transfer);
    lane.stillSince = 0;
    moved = true;
  }
  if (completed != 0)
    mlx5::complete(*lane.queue, completed);
  return moved;
}

// Only atomics and fenced entries follow the earlier ones. The rest may arrive in any order.
bool Proxy::mayStart(const Lane &lane, const Work &work) const {
  if (work.fenced)
    return traits.ordered ? lane.fetches == 0 : lane.flights.empty();
  return work.verb != Verb::Atomic || traits.ordered || lane.flights.empty();
}

// On an ordered fabric a later answer vouches for this write too.
bool Proxy::wantsAnswer(const Lane &lane, const Work &work, uint64_t end) const {
  if (!isWrite(work) || !traits.ordered || work.bytes >= kLongWrite ||
      end - lane.confirmed >= set.network().depth / 4)
    return true;
  return producers == Producers::Call ? lane.wasAwaited : !mlx5::isPosted(*lane.queue, end);
}

bool Proxy::start(Lane &lane, const Work &work) {
  const Region &window = windows[lane.queue->pe][work.remoteKey];
  const Remote remote{lane.queue->pe, window.base + work.remote, window.key};
  const uint64_t end = lane.next + device::Mlx5::blocksOf(work);
  const bool answered = wantsAnswer(lane, work, end);
  if (answered || work.bytes > traits.injectBytes ||
      !fabric.inject(remote, work.local, work.bytes)) {
    const std::span local(static_cast<char *>(work.local), work.bytes);
    void *descriptor = work.localKey == kHeapKey ? heapDescriptor : setDescriptor;
    Transfer *launched = pool.launch([&](Transfer &transfer) {
      if (isWrite(work))
        return fabric.write(transfer, remote, local, descriptor, answered);
      if (work.verb == Verb::Read)
        return fabric.read(transfer, remote, local, descriptor);
      transfer.operand = work.value;
      transfer.expected = work.expected;
      return fabric.update(transfer, remote, work.op, work.bytes);
    });
    if (launched == nullptr)
      return false;
    record(lane, {launched, work, answered ? end : 0});
  }
  lane.next = end;
  lane.wasAwaited &= !isWrite(work);
  if (lane.flights.empty())
    lane.stillSince = 0;
  return true;
}

// A read follows the writes before it, so its answer confirms them.
bool Proxy::flush(Lane &lane) {
  const Region &heap = windows[lane.queue->pe][TILEWIRE_WINDOW_HEAP];
  Transfer *launched = pool.launch([&](Transfer &transfer) {
    return fabric.read(transfer, {lane.queue->pe, heap.base, heap.key}, resultOf(transfer),
                       transfer.descriptor);
  });
  Work read{};
  read.verb = Verb::Read;
  if (launched != nullptr)
    record(lane, {launched, read, lane.next});
  return launched != nullptr;
}

void Proxy::record(Lane &lane, Flight flight) {
  lane.flights.push_back(flight);
  lane.fetches += isWrite(flight.work) ? 0 : 1;
  lane.confirmed = std::max(lane.confirmed, flight.confirms);
}

bool Proxy::isHeldUp() const { return !isStopped && std::ranges::any_of(active, &Lane::isHeldUp); }

std::optional<Proxy::Loss> Proxy::findLoss(uint64_t now, uint64_t patience) {
  for (Lane *lane : active) {
    // A lane that others have starved of transfers says nothing about its own PE.
    if (lane->flights.empty() && (!lane->isHeldUp || pool.isEmpty()))
      lane->stillSince = 0;
    else if (lane->stillSince == 0)
      lane->stillSince = now;
    if (lane->isBroken || (lane->stillSince != 0 && now - lane->stillSince >= patience))
      return Loss{lane->queue->pe, lane->isBroken};
  }
  return std::nullopt;
}

void Proxy::stop() {
  isStopped = true;
  advance();
}

} // namespace tilewire
