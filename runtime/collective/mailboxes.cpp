#include "runtime/collective/mailboxes.h"

#include "device/core/rma.h"
#include "device/core/wait.h"
#include "runtime/pe/host_platform.h"

#include <algorithm>
#include <bit>

namespace tilewire {
namespace {

constexpr uint64_t kCells = 8;
// A receiver tells the sender of this many free cells at a time.
constexpr uint64_t kCellsFreed = kCells / 4;

// The rings take a small part of the heap, and a cell is no larger than fits in a cache.
size_t cellBytesFor(const TilewireState &state) {
  const size_t all = std::min<size_t>(state.heap.bytes / 64, size_t{64} << 20);
  return std::bit_floor(std::clamp<size_t>(all / (kCells * state.n_pes), 512, size_t{128} << 10));
}

} // namespace

Mailboxes::Mailboxes(Pe &pe)
    : state(pe.state()), cellBytes(cellBytesFor(state)),
      theirs(static_cast<Counters *>(
          pe.heap().allocate(pe.nPes() * (sizeof(Counters) + kCells * cellBytes)))),
      cells(reinterpret_cast<char *>(theirs + pe.nPes())), posted(pe.nPes()), taken(pe.nPes()) {}

char *Mailboxes::cell(int sender, uint64_t number) const {
  return cells + (sender * kCells + number % kCells) * cellBytes;
}

bool Mailboxes::tryPost(int pe, const Frame &frame, const char *payload) {
  const HostPlatform platform(state, "send");
  if (posted[pe] - device::peek(platform, &theirs[pe].taken) == kCells)
    return false;
  char *dest = cell(state.pe, posted[pe]);
  device::put(platform, dest + sizeof(Frame), payload, frame.payload, {pe});
  device::putSignal(platform, dest, &frame, sizeof(Frame), &theirs[state.pe].posted, posted[pe] + 1,
                    device::SignalOp::Set, {pe});
  ++posted[pe];
  return true;
}

bool Mailboxes::drain(const std::function<void(int, const Frame &, const char *)> &take) {
  const HostPlatform platform(state, "receive");
  bool hasTaken = false;
  for (int pe = 0; pe < state.n_pes; ++pe) {
    for (const uint64_t end = device::peek(platform, &theirs[pe].posted); taken[pe] < end;) {
      const char *start = cell(pe, taken[pe]);
      take(pe, *reinterpret_cast<const Frame *>(start), start + sizeof(Frame));
      hasTaken = true;
      if (++taken[pe] % kCellsFreed == 0)
        device::signal(platform, &theirs[state.pe].taken, taken[pe], device::SignalOp::Set, {pe});
    }
  }
  return hasTaken;
}

} // namespace tilewire
