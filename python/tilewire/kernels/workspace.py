"""A PE's buffers for collectives, the teams that use them, and the failures that kernels report."""

import contextlib
import hashlib
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tilewire import _runtime, job, memory, pe_locals, teams
from tilewire.gpu.attachment import current_gpu, synchronize
from tilewire.gpu.stream_order import StreamOrder
from tilewire.kernels.launch import bind
from tilewire.kernels.wire import (
    BAD_ROUTE,
    CALLS_DIFFER,
    COUNTS_DIFFER,
    LINE,
    PAGE,
    HostWire,
    Wire,
    greet,
)

Team = int | Sequence[int]

_MOST_CPU_LANES = 16
_MOST_PLANS = 1024
_INBOX_BYTES = 64 << 20
_TEXT_BYTES = 240


class MismatchError(ValueError):
    """The members of a team did not make the same call."""


class Workspace:
    def __init__(self) -> None:
        gpu = current_gpu()
        self.on_gpu = gpu is not None
        self.device = "cpu" if gpu is None else f"cuda:{gpu.ordinal}"
        self.networked = _runtime.uses_network()
        own = _runtime.num_threads() if gpu is None else gpu.multiprocessors
        # How many run at once on every PE.
        self.programs = int(min(_runtime.all_gather("prepare", teams.TEAM_WORLD, own)))
        self.lanes = self.programs if self.on_gpu else min(self.programs, _MOST_CPU_LANES)

        slots = 2 * self.lanes * job.n_pes()
        # A slot should stay in a cache, and on a network should outlast a round trip.
        best = 1 << 20 if self.networked else 256 << 10
        self.slot_pages = max(min(best, _INBOX_BYTES // slots) // PAGE.value, 1)
        self.slot_bytes = self.slot_pages * PAGE.value
        # From this size, a copy that is spared pays for one more round.
        self.direct_bytes = 1 << 20 if self.on_gpu else 64 << 10
        self._inboxes = memory.zeros(slots * self.slot_bytes, np.int8)
        self._flags = memory.zeros(slots * LINE.value, np.int64)
        self._rounds = self.private(np.zeros(slots // 2 * LINE.value, np.int64))
        self._status: Any = np.zeros(2, np.int64)
        self.status = self._status.data
        generation = 0
        if gpu is not None:
            import torch

            if gpu.vendor == "cuda":
                generation = torch.cuda.get_device_capability(gpu.ordinal)[0]
            self._status = torch.zeros(2, dtype=torch.int64).pin_memory()
            self.status = self._status.numpy().data
        # That of NVIDIA's GPUs if all PEs have the same, and otherwise 0.
        seen = set(_runtime.all_gather("prepare", teams.TEAM_WORLD, generation))
        self.generation = generation if len(seen) == 1 else 0
        self.status_address = memory.address_of(self._status)

        self.plans: dict[Any, Any] = {}
        self._groups: dict[tuple[int, ...], Group] = {}
        self._texts: dict[int, str] = {}
        self._order = StreamOrder()
        self.serial_numbers = itertools.count(1)

    def private(self, values: np.ndarray) -> Any:
        """The values where this PE's kernels can read them."""
        if not self.on_gpu:
            return values
        import torch

        return torch.from_numpy(values).to(self.device)

    def group(self, team: Team) -> "Group":
        members = _members(team)
        if members not in self._groups:
            self._groups[members] = Group(self, members)
        return self._groups[members]

    def wire(self, group: "Group", text: str) -> Wire:
        digest = hashlib.blake2b(f"{text} {group.members}".encode(), digest_size=8).digest()
        call = int.from_bytes(digest) >> 2
        if max(len(self._texts), len(self.plans)) >= _MOST_PLANS:
            self._texts.clear()
            self.plans.clear()
            pe_locals.repeats.clear()
        self._texts[call] = text
        buffers = self._inboxes, self._flags, self._rounds, self._status, group.table
        swaps = int(not self.on_gpu and not self.networked)
        wire = HostWire(*buffers, group.rank, group.size, self.slot_pages, swaps, call)
        wire.team, wire.order = group.members, self._order
        return wire

    def take_failure(self) -> tuple[int, str]:
        """What a kernel has reported, and the text of its call."""
        failure, self.status[0] = self.status[0], 0
        return failure, self._texts.get(self.status[1], "a collective")

    def raise_if_failed(self) -> None:
        if self.status[0]:
            raise _error(*self.take_failure())


class Group:
    """Some PEs, in the order of their ranks."""

    def __init__(self, workspace: Workspace, members: tuple[int, ...]) -> None:
        self.workspace = workspace
        self.members = members
        self.rank, self.size = members.index(job.my_pe()), len(members)
        self.table = workspace.private(np.array(members, np.int32))

    def wire(self, text: str) -> Wire:
        """`text` describes a call, and must be the same on every member."""
        return self.workspace.wire(self, text)

    def lanes_for(self, size: int) -> int:
        """A lane waits for the same lane of its peers, which may have been given another size. So
        a GPU always runs all its lanes, and a CPU runs several only after a `greeting`.
        """
        wanted = self.workspace.on_gpu or size >= self.workspace.lanes << 17
        return self.workspace.lanes if wanted else 1

    def greeting(self, wire: Wire) -> Callable[[], None]:
        """A launch that only meets the members."""
        return bind(greet, self.lanes_for(0), (), wire)

    def meet(self, wire: Wire) -> None:
        """On a CPU, raises unless the members make the same call."""
        self.greeting(wire)()
        self.check()

    def check(self) -> None:
        """Raises what a kernel has reported. On a GPU that may be an earlier call's."""
        if self.workspace.status[0]:
            # On a GPU this raises, once every lane has made its report.
            synchronize()
            failure, text = self.workspace.take_failure()
            if failure != CALLS_DIFFER.value:
                raise _error(failure, text)
            raise self._compare(text)

    def agree(self, text: str) -> None:
        """Raises unless all members give the same text, even on a GPU."""
        self.meet(self.wire(text))
        synchronize()

    def refuse(self, function: str, error: Exception) -> NoReturn:
        """Raises an error in this PE's arguments, and does not leave the others waiting for it."""
        own = type(error)(f"{function}: {error}")
        with contextlib.suppress(MismatchError):
            self.agree(f"{function} with an error: {error}")
        raise own from None

    def _compare(self, text: str) -> Exception:
        """Every member has seen the mismatch, and so each can now say what it called."""
        from tilewire.kernels.movement import bind_all_gather

        own = np.frombuffer(text.encode()[:_TEXT_BYTES].ljust(_TEXT_BYTES), np.uint8)
        texts = np.empty((self.size, _TEXT_BYTES), np.uint8)
        bind_all_gather(self, self.wire("mismatch"), _TEXT_BYTES)(own, texts)
        if self.workspace.take_failure()[0]:
            return _error(CALLS_DIFFER.value, text)
        callers: dict[str, list[int]] = {}
        for pe, row in zip(self.members, texts, strict=True):
            callers.setdefault(row.tobytes().decode(errors="replace").rstrip(), []).append(pe)
        lines = (f"\n  PE {', '.join(map(str, pes))}: {call}" for call, pes in callers.items())
        return MismatchError("every PE of a team must make the same call, but:" + "".join(lines))


def _error(failure: int, text: str) -> Exception:
    if failure == BAD_ROUTE.value:
        return ValueError(f"{text}: an expert's number is out of range, or repeats in a token")
    if failure == COUNTS_DIFFER.value:
        return MismatchError(f"{text}: a PE sends another count than its peer expects")
    return MismatchError(f"PE {job.my_pe()} called {text}, but another PE of the team did not")


def _members(team: Team) -> tuple[int, ...]:
    if isinstance(team, Sequence):
        members = tuple(map(operator.index, team))
        if len(set(members)) != len(members) or not all(0 <= pe < job.n_pes() for pe in members):
            raise ValueError(f"a team must be different PEs below {job.n_pes()}, not {members}")
    else:
        ranks = range(teams.team_n_pes(operator.index(team)))
        members = tuple(teams.team_translate_pe(team, rank, teams.TEAM_WORLD) for rank in ranks)
    if job.my_pe() not in members:
        raise ValueError(f"PE {job.my_pe()} is not in the team {team}")
    return members


def prepare() -> None:
    """Allocates the buffers that all collectives share. All PEs call this together.

    The first collective of all PEs does so itself, but one of a smaller team cannot.
    """
    key = _runtime.pe_key()
    if key not in pe_locals.workspaces:
        pe_locals.workspaces[key] = Workspace()


def group_of(function: str, team: Team) -> Group:
    key = _runtime.pe_key()
    if key not in pe_locals.workspaces:
        if not job.is_initialized():
            raise RuntimeError(f"{function}: call tilewire.init() first")
        if len(_members(team)) != job.n_pes():
            raise RuntimeError(
                f"{function}: the job's first collective is on a team that leaves out some PEs. "
                "Call tilewire.kernels.prepare() on all PEs before it."
            )
        prepare()
    return pe_locals.workspaces[key].group(team)
