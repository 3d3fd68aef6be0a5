"""Teams on the host. A team is an integer that means the same in its members' kernels."""

from tilewire import _runtime, pe_locals

TEAM_INVALID = -1
TEAM_WORLD = 0
TEAM_SHARED = 1
TEAM_NODE = 2


def team_split_strided(parent: int, start: int, stride: int, size: int) -> int:
    """Makes a team of the parent's PEs `start + i * stride`, for `i` below `size`.

    All the parent's PEs call this, and those outside the new team get `TEAM_INVALID`.
    """
    return _runtime.team_split_strided(parent, start, stride, size)


def team_destroy(team: int) -> None:
    """Called by all the team's PEs."""
    pe_locals.forget_team(team)
    pe_locals.await_streams()
    _runtime.team_destroy(team)


def team_my_pe(team: int) -> int:
    """This PE's number in the team, or -1."""
    return _runtime.team_my_pe(team)


def team_n_pes(team: int) -> int:
    """The team's size, or -1."""
    return _runtime.team_n_pes(team)


def team_translate_pe(from_team: int, pe: int, to_team: int) -> int:
    """A PE's number in another team, or -1."""
    return _runtime.team_translate_pe(from_team, pe, to_team)


def barrier(team: int = TEAM_WORLD) -> None:
    """Completes this PE's communication, and waits for the team."""
    pe_locals.await_streams()
    _runtime.barrier(team)
    pe_locals.raise_if_failed()
