"""Who is in the job, and barriers among them."""

from typing import Any

import triton.language as tl

from tilewire.device_library import device_constants
from tilewire.integrations.triton.calls import builtin, call, choose

_TEAMS = device_constants("TILEWIRE_TEAM_")
TEAM_INVALID = tl.constexpr(_TEAMS["INVALID"])
TEAM_WORLD = tl.constexpr(_TEAMS["WORLD"])
TEAM_SHARED = tl.constexpr(_TEAMS["SHARED"])
TEAM_NODE = tl.constexpr(_TEAMS["NODE"])

_CALLERS = {"grid": "grid_", "pe": ""}


@builtin
def my_pe(_semantic: Any = None) -> tl.tensor:
    """This PE's number."""
    return call("my_pe", semantic=_semantic)


@builtin
def n_pes(_semantic: Any = None) -> tl.tensor:
    """How many PEs the job has."""
    return call("n_pes", semantic=_semantic)


@builtin
def team_my_pe(team: Any, _semantic: Any = None) -> tl.tensor:
    """This PE's number in the team, or -1."""
    return call("team_my_pe", team, semantic=_semantic)


@builtin
def team_n_pes(team: Any, _semantic: Any = None) -> tl.tensor:
    """The team's size, or -1."""
    return call("team_n_pes", team, semantic=_semantic)


@builtin
def team_translate_pe(from_team: Any, pe: Any, to_team: Any, _semantic: Any = None) -> tl.tensor:
    """A PE's number in another team, or -1."""
    return call("team_translate_pe", from_team, pe, to_team, semantic=_semantic)


@builtin
def barrier(team: Any = TEAM_WORLD, callers: str = "grid", _semantic: Any = None) -> None:
    """Completes this PE's communication, and waits for the team.

    Every program of each member's grid calls it. With `callers="pe"`, one program on each does.
    """
    call(choose("barrier", "callers", callers, _CALLERS) + "barrier", team, semantic=_semantic)


@builtin
def barrier_all(callers: str = "grid", _semantic: Any = None) -> None:
    """A `barrier` of all PEs."""
    barrier(TEAM_WORLD, callers, _semantic=_semantic)


@builtin
def sync(team: Any = TEAM_WORLD, callers: str = "grid", _semantic: Any = None) -> None:
    """As `barrier`, but it orders only stores and does not complete puts."""
    call(choose("sync", "callers", callers, _CALLERS) + "sync", team, semantic=_semantic)
