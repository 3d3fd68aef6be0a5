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

// From a rank to its position (see TilewireTeam) and back. Each gives -1 outside the team.

TILEWIRE_INLINE int positionOf(const TilewireTeam &team, int rank) {
  return rank >= 0 && rank < team.size ? team.start + rank * team.stride : -1;
}

TILEWIRE_INLINE int rankAt(const TilewireTeam &team, int position) {
  if (team.size == 0 || position < 0 || (position - team.start) % team.stride != 0)
    return -1;
  const int rank = (position - team.start) / team.stride;
  return rank >= 0 && rank < team.size ? rank : -1;
}

template <class Platform>
TILEWIRE_INLINE int peAt(Platform platform, int position) {
  if constexpr (Platform::Network::kPresent) {
    if (position >= TILEWIRE_FIRST_NEIGHBOUR)
      return Platform::Network::neighbour(platform, position - TILEWIRE_FIRST_NEIGHBOUR);
  }
  return position;
}

// From a rank to its PE and back. Each gives -1 outside the team.

template <class Platform>
TILEWIRE_INLINE int worldPe(Platform platform, const TilewireTeam &team, int rank) {
  return peAt(platform, positionOf(team, rank));
}

template <class Platform>
TILEWIRE_INLINE int rankIn(Platform platform, const TilewireTeam &team, int pe) {
  if (!Platform::Network::kPresent || team.start < TILEWIRE_FIRST_NEIGHBOUR)
    return rankAt(team, pe);
  for (int rank = 0; rank < team.size; ++rank) {
    if (worldPe(platform, team, rank) == pe)
      return rank;
  }
  return -1;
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
  return rankIn(platform, findTeam(platform, to),
                worldPe(platform, findTeam(platform, from), rank));
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_TEAM_H
