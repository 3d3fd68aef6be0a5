#include "runtime/pe/teams.h"

#include "device/core/barrier.h"
#include "device/core/rma.h"
#include "runtime/pe/host_platform.h"

#include <algorithm>
#include <bitset>
#include <cstring>
#include <string>

namespace tilewire {
namespace {

constexpr const char *kSplit = "team split";

// One PE's part in a split. The team is given by positions, and has size 0 if it was not valid.
struct Offer {
  std::bitset<TILEWIRE_MAX_TEAMS> used;
  int start, stride, size;
};

TilewireTeam subset(const TilewireTeam &parent, int start, int stride, int size) {
  if (size == 1)
    stride = 1;
  const int64_t last = start + int64_t{stride} * (int64_t{size} - 1);
  if (size < 1 || stride == 0 || start < 0 || start >= parent.size || last < 0 ||
      last >= parent.size)
    return {};
  return {device::positionOf(parent, start), stride * parent.stride, size, -1};
}

// The entries that no member of any new team uses. Throws if the offers make no sense together.
std::bitset<TILEWIRE_MAX_TEAMS> freeEntries(const TilewireTeam &parent, const std::vector<int> &pes,
                                            const std::vector<Offer> &offers) {
  std::bitset<TILEWIRE_MAX_TEAMS> used;
  for (int rank = 0; rank < parent.size; ++rank) {
    const Offer &offer = offers[rank];
    const std::string who = concat(kSplit, ": PE ", pes[rank]);
    if (offer.size == 0)
      throw Error(Error::Invalid, who, " asks for PEs that its parent team of ", parent.size,
                  " does not have");
    const TilewireTeam team{offer.start, offer.stride, offer.size, -1};
    if (device::rankAt(team, device::positionOf(parent, rank)) < 0)
      continue;
    used |= offer.used;
    for (int member = 0; member < team.size; ++member) {
      const int other = device::rankAt(parent, device::positionOf(team, member));
      const Offer &theirs = offers[other];
      if (theirs.start != offer.start || theirs.stride != offer.stride || theirs.size != offer.size)
        throw Error(Error::Invalid, who, " and PE ", pes[other], " ask for different teams");
    }
  }
  return ~used;
}

// `pes` are either all the PEs of this machine, or only `self`.
TilewireTeam teamOf(const std::vector<int> &pes, int self) {
  const int size = static_cast<int>(pes.size());
  const auto own = static_cast<int>(std::ranges::find(pes, self) - pes.begin());
  const TilewireTeam team{pes[0], size > 1 ? pes[1] - pes[0] : 1, size, own};
  for (int rank = 0; rank < size; ++rank) {
    if (team.start + int64_t{rank} * team.stride != pes[rank])
      return {TILEWIRE_FIRST_NEIGHBOUR, 1, size, own};
  }
  return team;
}

} // namespace

Teams::Teams(const TilewireState &state, const std::vector<int> &neighbours) : state(state) {
  std::vector<int> mapped = neighbours;
  // The network may carry the traffic to a PE that is mapped all the same.
  const int64_t *offsets = state.network != nullptr ? state.network->mapped : state.heap.offsets;
  std::erase_if(mapped, [&](int pe) { return offsets[pe] == TILEWIRE_UNMAPPED; });
  state.reserved->teams[device::kTeamWorld] = {0, 1, state.n_pes, state.pe};
  state.reserved->teams[device::kTeamShared] = teamOf(mapped, state.pe);
  state.reserved->teams[device::kTeamNode] = teamOf(neighbours, state.pe);
}

size_t Teams::relayBytes(int nPes) {
  return sizeof(TilewireExchange) * TILEWIRE_MAX_TEAMS * 2 * nPes;
}

// Element `i` is for the value of the member `i` places behind this PE.
TilewireExchange *Teams::relayOf(int team, uint64_t epoch) const {
  char *start = state.heap.base + state.heap.bytes - relayBytes(state.n_pes);
  return reinterpret_cast<TilewireExchange *>(start) + (2 * team + epoch % 2) * state.n_pes;
}

TilewireTeam Teams::find(int team) const { return findTeam(HostPlatform(state, "team"), team); }

std::vector<int> Teams::members(int team) const {
  std::vector<int> pes(find(team).size);
  for (int rank = 0; rank < std::ssize(pes); ++rank)
    pes[rank] = translate(team, rank, device::kTeamWorld);
  return pes;
}

int Teams::translate(int from, int rank, int to) const {
  return translatePe(HostPlatform(state, "team"), from, rank, to);
}

int Teams::splitStrided(int parent, int start, int stride, int size) {
  TilewireTeam team = subset(find(parent), start, stride, size);
  team.rank = device::rankIn(HostPlatform(state, kSplit), team, state.pe);
  TilewireTeam *table = state.reserved->teams;
  // Another thread's split may take the chosen entry first. Then all try again, further on.
  for (int skip = 0;; skip += 1 + parent) {
    Offer offer{{}, team.start, team.stride, team.size};
    for (const std::scoped_lock lock(mutex); const TilewireTeam &entry : state.reserved->teams)
      offer.used[&entry - table] = entry.size != 0;
    const auto candidates =
        freeEntries(find(parent), members(parent), allGather(parent, offer, kSplit));
    if (candidates.none())
      throw Error(Error::OutOfResources, kSplit, ": all ", TILEWIRE_MAX_TEAMS, " teams are in use");
    int entry = skip % TILEWIRE_MAX_TEAMS;
    while (!candidates[entry])
      entry = (entry + 1) % TILEWIRE_MAX_TEAMS;

    bool taken = false;
    if (const std::scoped_lock lock(mutex); team.rank >= 0 && table[entry].size == 0) {
      table[entry] = team;
      taken = true;
    }
    const int content = taken || team.rank < 0;
    if (std::ranges::min(allGather(parent, content, kSplit)) != 0)
      return taken ? entry : device::kTeamInvalid;
    if (const std::scoped_lock lock(mutex); taken)
      table[entry] = {};
  }
}

void Teams::destroy(int team) {
  if (team == device::kTeamInvalid)
    return;
  if (team >= 0 && team < device::kPredefinedTeams)
    throw Error(Error::Invalid, "team destroy: a predefined team cannot be destroyed");
  // After this no peer reads or writes the team's counters here.
  meet(team, "team destroy");
  const std::scoped_lock lock(mutex);
  state.reserved->sync[team] = {};
  if (state.network != nullptr)
    std::fill_n(relayOf(team, 0), 2 * state.n_pes, TilewireExchange{});
  state.reserved->teams[team] = {};
}

// Mapped values are read where they lie. Over a network they ride on the barrier's messages, from
// `relay` to the peers' copies of it.
void Teams::meet(int team, const char *function, TilewireExchange *relay) const {
  if (driverBarrier != nullptr)
    return driverBarrier(state, team, function);
  const HostPlatform platform(state, function);
  device::drain(platform);
  device::disseminate(platform, team, [&](int pe, int distance, int count) {
    if (relay != nullptr)
      put(platform, relay + distance, relay, count * sizeof(*relay), {pe},
          device::Completion::AtQuiet);
  });
}

void Teams::barrier(int team) const { meet(team, "barrier"); }

void Teams::allGather(int team, const void *mine, void *all, size_t bytes,
                      const char *function) const {
  const HostPlatform platform(state, function);
  TilewireTeamSync &counters = syncOf(platform, team);
  const uint64_t epoch = counters.epoch + 1;
  // This slot was last used at least two barriers ago, and its readers have since entered the
  // barrier in between, so it is free.
  TilewireExchange *relay = state.network != nullptr ? relayOf(team, epoch) : nullptr;
  TilewireExchange &slot = relay != nullptr ? relay[0] : counters.exchange[epoch % 2];
  slot.epoch = epoch;
  std::memcpy(slot.payload, mine, bytes);
  meet(team, function, relay);

  const TilewireTeam members = find(team);
  for (int index = 0; index < members.size; ++index) {
    const int rank =
        relay != nullptr ? (members.rank + members.size - index) % members.size : index;
    const int pe = device::worldPe(platform, members, rank);
    const TilewireExchange &theirs =
        relay != nullptr ? relay[index] : *remotePointer(platform, &slot, pe);
    if (theirs.epoch != epoch)
      throw Error(function, " is collective, but PE ", pe, " called a barrier in its place");
    std::memcpy(static_cast<char *>(all) + rank * bytes, theirs.payload, bytes);
  }
}

} // namespace tilewire
