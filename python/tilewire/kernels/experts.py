"""Mixture-of-experts dispatch and combine. The host needs no count, so a graph can replay both.

The members first tell each other how many tokens each has for each expert. A token can then go
straight to its final row, and the rows are in the same order in every run.
"""

import math
from typing import Any, NamedTuple

import triton
import triton.language as tl

import tilewire.language as tw
from tilewire import _runtime
from tilewire.kernels import operands
from tilewire.kernels.group import Team
from tilewire.kernels.operation import Operation, collective
from tilewire.kernels.wire import BAD_ROUTE, PAGE, inbox, meet, pe_of, report, send
from tilewire.teams import TEAM_WORLD

# The elements that share a scale.
GROUP = tl.constexpr(128)
_LARGEST_FP8 = tl.constexpr(448.0)
_MOST_CHOICES = 1024


@triton.jit
def _load_choices(experts, choices, count, n_experts, first):
    """Gives each one's expert counted from `first`, whether it has one, and whether it is bad."""
    chosen = tl.load(experts + choices, choices < count, -1)
    is_known = (chosen >= 0) & (chosen < n_experts)
    is_bad = ~is_known & (chosen != -1)
    return tl.where(is_known, chosen - first, -1).to(tl.int32), is_known, is_bad


@triton.jit
def route(
    experts,
    rows,
    counts,
    tokens,
    local_experts,
    most_tokens,
    wire,
    TOP_K: tl.constexpr,
    CHOICES: tl.constexpr,
    SHARE: tl.constexpr,
):
    """Finds each choice's row among its expert's, `CHOICES` at a time. A lane sees to `SHARE`
    experts.
    """
    n_experts, first = local_experts * wire.size, tl.program_id(0) * SHARE
    count, share = tokens * TOP_K, tl.arange(0, SHARE)
    own, bad = tl.zeros([SHARE], tl.int32), tl.zeros([CHOICES], tl.int1)
    for done in range(0, count, CHOICES):
        choices = done + tl.arange(0, CHOICES)
        chosen, _, is_bad = _load_choices(experts, choices, count, n_experts, first)
        bad |= is_bad
        for expert in range(SHARE):
            own += tl.where(share == expert, tl.sum((chosen == expert).to(tl.int32)), 0)
    if (tl.max(own) > most_tokens) | (tl.max(bad.to(tl.int32)) != 0):
        report(wire, BAD_ROUTE)
    own = tl.minimum(own, most_tokens.to(tl.int32))

    staged = inbox(wire, wire.rank, counts)
    tl.store(staged + share, own)
    for rank in range(wire.size):
        if rank != wire.rank:
            send(wire, rank, staged, SHARE)
    agreed = meet(wire)
    before, total = tl.zeros_like(own), own
    if agreed:
        for rank in range(wire.size):
            if rank != wire.rank:
                theirs = tl.load(inbox(wire, rank, counts) + share)
                total += theirs
                before += tl.where(rank < wire.rank, theirs, 0)
    local = first + share - wire.rank * local_experts
    tl.store(counts + local, tl.where(agreed, total, 0), (local >= 0) & (local < local_experts))

    ends = before + own
    for done in range(0, count, CHOICES):
        choices = done + tl.arange(0, CHOICES)
        chosen, is_known, _ = _load_choices(experts, choices, count, n_experts, first)
        row = tl.full([CHOICES], -1, tl.int32)
        for expert in range(SHARE):
            hit = (chosen == expert).to(tl.int32)
            start = tl.sum(tl.where(share == expert, before, 0))
            end = tl.sum(tl.where(share == expert, ends, 0))
            place = start + tl.cumsum(hit, 0) - 1
            row = tl.where((hit != 0) & (place < end) & agreed, place, row)
            if done + CHOICES < count:
                before += tl.where(share == expert, tl.sum(hit), 0)
        is_mine = tl.where(is_known, (chosen >= 0) & (chosen < SHARE), first == 0)
        tl.store(rows + choices, row, (choices < count) & is_mine)


@triton.jit
def _deliver(dest, staged, offsets, values, mask, count, pe, MAPPED: tl.constexpr):
    """A network takes the first `count` of the values from `staged`, where they already are."""
    if MAPPED:
        tl.store(tw.remote_ptr(dest, pe) + offsets, values, mask)
    else:
        tw.put_nbi(dest, staged, count, pe)


@triton.jit
def dispatch(
    source,
    experts,
    rows,
    received,
    scales,
    origins,
    staged,
    staged_scales,
    tokens,
    local_experts,
    most_tokens,
    wire,
    TOP_K: tl.constexpr,
    HIDDEN: tl.constexpr,
    GROUPS: tl.constexpr,
    MAPPED: tl.constexpr,
):
    """Stores each token at the rows that `route` found, with where it came from."""
    FP8: tl.constexpr = received.dtype.element_ty.is_fp8()
    SCALES: tl.constexpr = (HIDDEN + GROUP - 1) // GROUP
    groups = tl.arange(0, GROUPS)
    columns = groups[:, None] * GROUP + tl.arange(0, GROUP)
    inside, is_group = columns < HIDDEN, groups < SCALES
    for token in range(tl.program_id(0), tokens, tl.num_programs(0)):
        values = tl.load(source + token * HIDDEN + columns, inside, 0.0)
        own, own_scales = source + token * HIDDEN, staged_scales + token * SCALES
        if FP8:
            wide = values.to(tl.float32)
            scale = tl.div_rn(tl.maximum(tl.max(tl.abs(wide), 1), 1e-30), _LARGEST_FP8)
            values = (wide * tl.div_rn(1.0, scale)[:, None]).to(received.dtype.element_ty)
            own = staged + token * HIDDEN
            if not MAPPED:
                tl.store(own + columns, values, inside)
                tl.store(own_scales + groups, scale, is_group)
        for choice in range(token * TOP_K, (token + 1) * TOP_K):
            row, expert = tl.load(rows + choice), tl.load(experts + choice)
            if row >= 0:
                pe = pe_of(wire, expert // local_experts)
                at = expert % local_experts * wire.size * most_tokens + row
                _deliver(received + at * HIDDEN, own, columns, values, inside, HIDDEN, pe, MAPPED)
                if FP8:
                    there = scales + at * SCALES
                    _deliver(there, own_scales, groups, scale, is_group, SCALES, pe, MAPPED)
                origin = (choice * wire.size + wire.rank).to(tl.int32)
                if MAPPED:
                    tl.store(tw.remote_ptr(origins + at, pe), origin)
                else:
                    tw.put_value(origins + at, origin, pe)
    meet(wire)


@triton.jit
def give_back(
    results,
    counts,
    origins,
    returned,
    local_experts,
    most_tokens,
    wire,
    HIDDEN: tl.constexpr,
    GROUPS: tl.constexpr,
    EXPERTS: tl.constexpr,
    MAPPED: tl.constexpr,
):
    """Stores each expert's results at the choices that they came from."""
    # The members are then done with what the last call returned to them.
    if meet(wire):
        local, columns = tl.arange(0, EXPERTS), tl.arange(0, GROUPS * GROUP)
        sizes = tl.load(counts + local, local < local_experts, 0)
        ends = tl.cumsum(sizes, 0)
        inside = columns < HIDDEN
        for index in range(tl.program_id(0), tl.sum(sizes), tl.num_programs(0)):
            # Each earlier expert leaves a gap of rows that it does not use.
            at = index + tl.sum(tl.where(ends <= index, wire.size * most_tokens - sizes, 0))
            origin, own = tl.load(origins + at), results + at * HIDDEN
            dest = returned + (origin // wire.size).to(tl.int64) * HIDDEN
            values = tl.load(own + columns, inside)
            pe = pe_of(wire, origin % wire.size)
            _deliver(dest, own, columns, values, inside, HIDDEN, pe, MAPPED)
        meet(wire)


@triton.jit
def weigh(
    returned, rows, weights, out, TOP_K: tl.constexpr, HIDDEN: tl.constexpr, BLOCK: tl.constexpr
):
    BLOCKS: tl.constexpr = (HIDDEN + BLOCK - 1) // BLOCK
    token = (tl.program_id(0) // BLOCKS).to(tl.int64)
    columns = tl.program_id(0) % BLOCKS * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for k in tl.static_range(TOP_K):
        choice = token * TOP_K + k
        was_sent = tl.load(rows + choice) >= 0
        result = tl.load(returned + choice * HIDDEN + columns, was_sent & (columns < HIDDEN), 0.0)
        total += tl.load(weights + choice, was_sent, 0.0).to(tl.float32) * result.to(tl.float32)
    tl.store(out + token * HIDDEN + columns, total, columns < HIDDEN)


class Dispatched(NamedTuple):
    """What this PE's experts were sent. It is theirs until the next `dispatch`."""

    # By local expert and row. An expert's first `counts` rows are its tokens, in order of rank.
    tokens: Any
    counts: Any
    # With fp8, what to multiply each group of 128 elements by.
    scales: Any


class ExpertExchange(Operation):
    """Carries tokens to their experts and back. Each rank has an equal, consecutive share of them.

    All PEs make this together. With `fp8`, tokens travel as float8_e4m3fn, and return as `dtype`.
    """

    def __init__(
        self,
        max_tokens: int,
        hidden: int,
        n_experts: int,
        top_k: int,
        dtype: Any,
        *,
        fp8: bool = False,
        team: Team = TEAM_WORLD,
    ) -> None:
        sizes = {"max_tokens": max_tokens, "hidden": hidden, "n_experts": n_experts, "top_k": top_k}
        super().__init__(team, dtype, fp8=fp8, **sizes)
        if n_experts % self._size:
            raise ValueError(f"{self._size} PEs cannot share {n_experts} experts equally")
        self._most, self._hidden, self._top_k = max_tokens, hidden, top_k
        self._local = n_experts // self._size
        self._share = triton.next_power_of_2(triton.cdiv(n_experts, self._workspace.lanes))
        own = self._own.buffers.slot_pages * PAGE.value if self._own else math.inf
        if 4 * self._share > min(_runtime.all_gather("ExpertExchange", TEAM_WORLD, own)):
            raise ValueError(f"{n_experts} experts are too many")

        rows, groups = (self._local, self._size * max_tokens), triton.cdiv(hidden, GROUP.value)
        sent_as = self._type("float8_e4m3fn") if fp8 else dtype
        staged = max_tokens if fp8 and self._workspace.networked else 1
        self._received = self._zeros((*rows, hidden), sent_as)
        self._scales = self._zeros((*rows, groups * fp8), self._type("float32"))
        self._origins = self._zeros(rows, self._type("int32"))
        self._returned = self._zeros((max_tokens * top_k, hidden), dtype)
        self._staged = self._zeros((staged, hidden), sent_as)
        self._staged_scales = self._zeros((staged, groups), self._type("float32"))
        self._rows = self._zeros((max_tokens * top_k,), self._type("int32"))
        self._counts = self._zeros((self._local,), self._type("int32"))
        self._fp8 = fp8
        self._tokens: int | None = None
        self._row_options = {
            "HIDDEN": hidden,
            "GROUPS": triton.next_power_of_2(groups),
            "MAPPED": not self._workspace.networked,
            "num_warps": 16,
        }

    @collective
    def dispatch(self, tokens: Any, experts: Any) -> Dispatched:
        """Sends each row of `tokens` to the `top_k` experts in its row of `experts`, or -1."""
        with self._checking("dispatch"):
            self._expect("tokens", tokens, (None, self._hidden))
            self._expect("experts", experts, (len(tokens), self._top_k), ("int32", "int64"))
            if len(tokens) > self._most:
                raise ValueError(f"{len(tokens)} tokens are more than max_tokens={self._most}")
        # The members write here while this PE reads its tokens.
        is_in_the_way = operands.may_overlap(tokens, self._received)
        tokens = operands.clone(tokens) if is_in_the_way else operands.plain(tokens)
        experts = operands.plain(experts)
        wire, lanes = self._begin("dispatch"), self._workspace.lanes
        sizes = (len(tokens), self._local, self._most, wire)
        choices = min(triton.next_power_of_2(self._most * self._top_k), _MOST_CHOICES)
        options = {"TOP_K": self._top_k, "CHOICES": choices, "SHARE": self._share}
        self._launch(route, lanes, experts, self._rows, self._counts, *sizes, **options)
        targets = self._received, self._scales, self._origins, self._staged, self._staged_scales
        options = {"TOP_K": self._top_k, **self._row_options}
        self._launch(dispatch, lanes, tokens, experts, self._rows, *targets, *sizes, **options)
        self._tokens = len(tokens)
        self._group.check()
        return Dispatched(self._received, self._counts, self._scales if self._fp8 else None)

    @collective
    def combine(self, results: Any, weights: Any, *, out: Any = None) -> Any:
        """Gives, for each token of the last `dispatch`, the weighted sum of its experts' results.

        `results` is laid out as the dispatched tokens were, and `weights` as `experts` was.
        """
        with self._checking("combine"):
            if self._tokens is None:
                raise ValueError("no dispatch has come before it")
            self._expect("results", results, self._received.shape)
            floats = ("float32", "float16", "bfloat16")
            self._expect("weights", weights, (self._tokens, self._top_k), floats)
            out = self._result(out, results, (self._tokens, self._hidden), weights)
        results, weights = operands.plain(results), operands.plain(weights)
        buffers = results, self._counts, self._origins, self._returned
        sizes = self._local, self._most, self._begin("combine")
        options = {"EXPERTS": triton.next_power_of_2(self._local), **self._row_options}
        self._launch(give_back, self._workspace.lanes, *buffers, *sizes, **options)
        block = min(1024, triton.next_power_of_2(self._hidden))
        options = {"TOP_K": self._top_k, "HIDDEN": self._hidden, "BLOCK": block}
        programs = self._tokens * triton.cdiv(self._hidden, block)
        self._launch(weigh, programs, self._returned, self._rows, weights, out, **options)
        self._group.check()
        return out
