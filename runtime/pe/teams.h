// One PE's teams, and the host's collectives over them.

#ifndef TILEWIRE_RUNTIME_PE_TEAMS_H
#define TILEWIRE_RUNTIME_PE_TEAMS_H

#include "device/core/team.h"
#include "runtime/base/error.h"

#include <mutex>
#include <type_traits>
#include <vector>

namespace tilewire {

// A team is a small integer, the same on its PEs and in their kernels (device::kTeamWorld, ...).
// Different threads may use different teams at once.
class Teams {
public:
  // Enters the predefined teams in the state's table. `neighbours` are the PEs of this machine.
  // With a network, the state's heap ends in `relayBytes` that nothing else uses.
  Teams(const TilewireState &state, const std::vector<int> &neighbours);
  static size_t relayBytes(int nPes);

  // Of size 0 unless this PE is in the team.
  [[nodiscard]] TilewireTeam find(int team) const;

  // The team's PEs, by rank.
  [[nodiscard]] std::vector<int> members(int team) const;

  // A PE's number in another team, or -1.
  [[nodiscard]] int translate(int from, int rank, int to) const;

  // Collective over `parent`: makes a team of its PEs `start + i * stride` for `i < size`. Each PE
  // may ask for another team, so long as the members of each agree. A PE outside the team that it
  // asked for gets device::kTeamInvalid.
  int splitStrided(int parent, int start, int stride, int size);

  // Collective over the team. Does nothing for device::kTeamInvalid.
  void destroy(int team);

  // Completes this PE's communication and waits for the team.
  void barrier(int team) const;

  // Every member's value, in order. Also a barrier. `function` names the caller in errors.
  template <class T>
  std::vector<T> allGather(int team, const T &value, const char *function) const {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= TILEWIRE_EXCHANGE_BYTES);
    std::vector<T> values(find(team).size);
    allGather(team, &value, values.data(), sizeof(T), function);
    return values;
  }

  // A driver that orders the PEs itself puts its barrier here, in place of the device library's.
  void (*driverBarrier)(const TilewireState &state, int team, std::string_view function) = nullptr;

private:
  void meet(int team, const char *function, TilewireExchange *relay = nullptr) const;
  void allGather(int team, const void *mine, void *all, size_t bytes, const char *function) const;
  [[nodiscard]] TilewireExchange *relayOf(int team, uint64_t epoch) const;

  const TilewireState &state;
  // Guards changes to the table.
  std::mutex mutex;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_PE_TEAMS_H
