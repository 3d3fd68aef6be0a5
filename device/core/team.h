// Team queries. A team is an index into the state block's table, the same on all of its PEs.

#ifndef TILEWIRE_DEVICE_CORE_TEAM_H
#define TILEWIRE_DEVICE_CORE_TEAM_H

#include "device/core/platform.h"

namespace tilewire::device {

inline constexpr int kTeamInvalid = -1;
inline constexpr int kTeamWorld = 0;
// The PEs whose heaps are mapped here.
inline constexpr int kTeamShared = 1;
// The PEs of this machine.
inline constexpr int kTeamNode = 2;
inline constexpr int kPredefinedTeams = 3;

// Empty for anything but a team that this PE is in.
template <class Platform>
TILEWIRE_INLINE TilewireTeam findTeam(Platform platform, int team) {
  if (static_cast<uint32_t>(team) >= TILEWIRE_MAX_TEAMS)
    return {};
  return platform.state().reserved->teams[team];
}

TILEWIRE_INLINE int worldPe(const TilewireTeam &team, int rank) {
  return rank >= 0 && rank < team.size ? team.start + rank * team.stride : -1;
}

TILEWIRE_INLINE int rankIn(const TilewireTeam &team, int pe) {
  if (team.size == 0 || pe < 0 || (pe - team.start) % team.stride != 0)
    return -1;
  const int rank = (pe - team.start) / team.stride;
  return rank >= 0 && rank < team.size ? rank : -1;
}

// The three queries give -1 for an invalid team, and for a PE that is not in its team.

template <class Platform>
TILEWIRE_INLINE int teamMyPe(Platform platform, int team) {
  const TilewireTeam found = findTeam(platform, team);
  return found.size == 0 ? -1 : found.rank;
}

template <class Platform>
TILEWIRE_INLINE int teamNPes(Platform platform, int team) {
  const TilewireTeam found = findTeam(platform, team);
  return found.size == 0 ? -1 : found.size;
}

template <class Platform>
TILEWIRE_INLINE int translatePe(Platform platform, int from, int rank, int to) {
  return rankIn(findTeam(platform, to), worldPe(findTeam(platform, from), rank));
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_TEAM_H
