"""Mixture-of-experts dispatch and combine. The host needs no count, so a graph can replay both.

The members first tell each other how many tokens each has for each expert. A token can then go
straight to its final row, and the rows are in the same order in every run.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import triton
import triton.language as tl

import tilewire.language as tw
from tilewire import _runtime
from tilewire.kernels import operands
from tilewire.kernels.group import Team
from tilewire.kernels.launch import await_earlier_kernels
from tilewire.kernels.operation import FLOATS, Operation, collective
from tilewire.kernels.wire import BAD_ROUTE, PAGE, Wire, ahead, inbox, meet, pe_of, report, send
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
    sent,
    tokens,
    local_experts,
    most_tokens,
    wire,
    TOP_K: tl.constexpr,
    CHOICES: tl.constexpr,
    SHARE: tl.constexpr,
):
    """Finds each choice's row among its expert's, `CHOICES` at a time. A lane sees to `SHARE`
    experts. `sent` gets each member's number of tokens, or -1 if their calls differ.
    """
    await_earlier_kernels()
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
    tl.store(staged + SHARE, tokens)
    for rank in range(wire.size):
        if rank != wire.rank:
            send(wire, rank, staged, SHARE + 1)
    agreed = meet(wire)
    before, total = tl.zeros_like(own), own
    if agreed:
        for rank in range(wire.size):
            if rank != wire.rank:
                theirs = tl.load(inbox(wire, rank, counts) + share)
                total += theirs
                before += tl.where(rank < wire.rank, theirs, 0)
    if first == 0:
        for rank in range(wire.size):
            theirs_sent = tokens.to(tl.int32)
            if agreed & (rank != wire.rank):
                theirs_sent = tl.load(inbox(wire, rank, counts) + SHARE)
            tl.store(sent + rank, tl.where(agreed, theirs_sent, -1))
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
def _scales_of(wide, ROUNDED: tl.constexpr):
    scale = tl.div_rn(tl.maximum(tl.max(tl.abs(wide), 1), 1e-30), _LARGEST_FP8)
    if ROUNDED:
        # Any bit of the fraction carries into the exponent.
        bits = (scale.to(tl.int32, bitcast=True) + 0x7FFFFF) & 0x7F800000
        scale = bits.to(tl.float32, bitcast=True)
    return scale


@triton.jit
def dispatch(
    source,
    experts,
    rows,
    sent,
    places,
    received,
    scales,
    staged,
    staged_scales,
    tokens,
    local_experts,
    most_tokens,
    wire,
    TOP_K: tl.constexpr,
    CHOICES: tl.constexpr,
    HIDDEN: tl.constexpr,
    GROUPS: tl.constexpr,
    QUANTISED: tl.constexpr,
    ROUNDED: tl.constexpr,
    MAPPED: tl.constexpr,
):
    """Stores each token at the rows that `route` found.

    Each member's `places` get, for each choice, its row among all of that member's, or -1.
    """
    await_earlier_kernels()
    # The members have then had their one round of this call.
    if tl.load(sent + wire.rank) < 0:
        return
    SCALES: tl.constexpr = (HIDDEN + GROUP - 1) // GROUP
    groups, ks = tl.arange(0, GROUPS), tl.arange(0, CHOICES)
    columns = groups[:, None] * GROUP + tl.arange(0, GROUP)
    inside, is_group = columns < HIDDEN, groups < SCALES
    local, pitch = local_experts.to(tl.int32), (wire.size * most_tokens).to(tl.int32)
    for token in range(tl.program_id(0), tokens, tl.num_programs(0)):
        values = tl.load(source + token * HIDDEN + columns, inside, 0)
        all_rows = tl.load(rows + token * TOP_K + ks, ks < TOP_K, -1)
        chosen = tl.load(experts + token * TOP_K + ks, ks < TOP_K, 0).to(tl.int32)
        own, own_scales = source + token * HIDDEN, staged_scales + token * SCALES
        if QUANTISED:
            wide = values.to(tl.float32)
            scale = _scales_of(wide, ROUNDED)
            values = (wide * tl.div_rn(1.0, scale)[:, None]).to(received.dtype.element_ty)
            own = staged + token * HIDDEN
            if not MAPPED:
                tl.store(own + columns, values, inside)
                tl.store(own_scales + groups, scale, is_group)
        for choice in range(token * TOP_K, (token + 1) * TOP_K):
            row, expert = tl.load(rows + choice), tl.load(experts + choice).to(tl.int32)
            if row >= 0:
                pe = pe_of(wire, expert // local)
                at = (expert % local * pitch + row).to(tl.int64)
                _deliver(received + at * HIDDEN, own, columns, values, inside, HIDDEN, pe, MAPPED)
                if QUANTISED:
                    there = scales + at * SCALES
                    _deliver(there, own_scales, groups, scale, is_group, SCALES, pe, MAPPED)
        entries = places + (wire.rank * most_tokens + token) * TOP_K + ks
        for rank in range(wire.size):
            is_theirs = (all_rows >= 0) & (chosen // local == rank)
            place = tl.where(is_theirs, chosen % local * pitch + all_rows, -1)
            tw.store(entries, place, pe_of(wire, rank), ks < TOP_K)
    meet(wire)


@triton.jit
def _count_pieces(tokens, HIDDEN: tl.constexpr, BLOCK: tl.constexpr):
    """Rows are cut into nearly equal pieces, which the lanes take in turn."""
    return tokens.to(tl.int32) * ((HIDDEN + BLOCK - 1) // BLOCK)


@triton.jit
def _piece(index, HIDDEN: tl.constexpr, BLOCK: tl.constexpr):
    """Its row, its first column, and its number of columns."""
    PIECES: tl.constexpr = (HIDDEN + BLOCK - 1) // BLOCK
    WIDTH: tl.constexpr = (HIDDEN + PIECES * 16 - 1) // (PIECES * 16) * 16
    start = index % PIECES * WIDTH
    return (index // PIECES).to(tl.int64), start, tl.minimum(HIDDEN - start, WIDTH)


@triton.jit
def add_up(
    returned,
    used,
    weights,
    out,
    tokens,
    results,
    places,
    TOP_K: tl.constexpr,
    HIDDEN: tl.constexpr,
    BLOCK: tl.constexpr,
    AT_ONCE: tl.constexpr,
):
    """Weighs this lane's pieces of the choices whose entry in `used` is not negative. Those that
    have one of `places`, which may be None, are read where they lie in `results`.
    """
    lanes, count = tl.num_programs(0), _count_pieces(tokens, HIDDEN, BLOCK)
    columns = tl.arange(0, BLOCK)[None, :]
    for first in range(tl.program_id(0), count, AT_ONCE * lanes):
        index = first + tl.arange(0, AT_ONCE)[:, None] * lanes
        token, start, width = _piece(index, HIDDEN, BLOCK)
        exists, inside = index < count, columns < width
        # All the loads come before the first use of any, so that a GPU has them in flight together.
        rows, terms = (), ()  # type: tuple[Any, ...], tuple[Any, ...]
        for k in tl.static_range(TOP_K):
            choice = token * TOP_K + k
            row = returned + choice * HIDDEN + start + columns
            is_used = tl.load(used + choice, exists, -1) >= 0
            if places is not None:
                own = tl.load(places + choice, exists, -1).to(tl.int64)
                row = tl.where(own >= 0, results + own * HIDDEN + start + columns, row)
            rows += ((row, is_used, tl.load(weights + choice, exists, 0.0)),)
        for k in tl.static_range(TOP_K):
            terms += (tl.load(rows[k][0], rows[k][1] & inside, 0.0),)
        total = tl.zeros([AT_ONCE, BLOCK], tl.float32)
        for k in tl.static_range(TOP_K):
            weight = tl.where(rows[k][1], rows[k][2].to(tl.float32), 0.0)
            total += weight * terms[k].to(tl.float32)
        tl.store(out + token * HIDDEN + start + columns, total, exists & inside)


@triton.jit
def combine(
    results,
    weights,
    out,
    rows,
    sent,
    places,
    returned,
    calls,
    half,
    most_tokens,
    wire,
    TOP_K: tl.constexpr,
    CHOICES: tl.constexpr,
    HIDDEN: tl.constexpr,
    BLOCK: tl.constexpr,
    AT_ONCE: tl.constexpr,
    MAPPED: tl.constexpr,
):
    """A lane sends back the pieces that the same lane of their token's PE will add up, so one round
    is enough. Calls use the halves of `returned` in turn: a member that came to the last call's
    round has ended the call before it.
    """
    await_earlier_kernels()
    lane, lanes = tl.program_id(0), tl.num_programs(0)
    turn = tl.load(calls + lane)
    returned += turn * half
    slots, columns = tl.arange(0, AT_ONCE * CHOICES)[:, None], tl.arange(0, BLOCK)[None, :]
    for distance in range(1, wire.size):
        rank = ahead(wire, distance)
        pe, theirs = pe_of(wire, rank), places + rank * most_tokens * TOP_K
        there = tw.remote_ptr(returned, pe) if MAPPED else returned
        count = _count_pieces(tl.load(sent + rank), HIDDEN, BLOCK)
        for first in range(lane, count, AT_ONCE * lanes):
            index, k = first + slots // CHOICES * lanes, slots % CHOICES
            token, start, width = _piece(index, HIDDEN, BLOCK)
            place = tl.load(theirs + token * TOP_K + k, (index < count) & (k < TOP_K), -1)
            source = results + place.to(tl.int64) * HIDDEN + start
            dest = there + (token * TOP_K + k) * HIDDEN + start
            if MAPPED:
                inside = (place >= 0) & (columns < width)
                tl.store(dest + columns, tl.load(source + columns, inside), inside)
            else:
                tw.put_nbi(dest, source, width, pe, place >= 0)
    if meet(wire):
        tl.store(calls + lane, 1 - turn)
        mine = places + wire.rank * most_tokens * TOP_K
        tokens = tl.load(sent + wire.rank)
        add_up(
            returned,
            rows,
            weights,
            out,
            tokens,
            results,
            mine,
            TOP_K,
            HIDDEN,
            BLOCK,
            AT_ONCE,
        )


class Dispatched(NamedTuple):
    """What this PE's experts were sent. It is theirs until the next `dispatch`."""

    # By local expert and row. An expert's first `counts` rows are its tokens, in order of rank.
    tokens: Any
    counts: Any
    # With fp8, what to multiply each group of 128 elements by.
    scales: Any


class Routes(NamedTuple):
    """All that the way back needs to know of a dispatch."""

    # For each of this PE's choices, its row among its expert's, or -1.
    rows: Any
    # Each member's number of tokens.
    sent: Any
    # By rank, token and choice: a row of all this PE's experts, counted as one matrix, or -1.
    places: Any


def piece_options(on_gpu: bool, hidden: int, top_k: int) -> dict[str, int]:
    """On a GPU, a lane takes enough of its tokens' results at once to keep the memory busy."""
    most = max((1 << 15) // triton.next_power_of_2(top_k), 128) if on_gpu else 1024
    block = max(min(triton.next_power_of_2(hidden), most, 4096), 16)
    at_once = min(most // block, 16) if on_gpu else 1
    return {"HIDDEN": hidden, "BLOCK": block, "AT_ONCE": at_once, "num_warps": 16, "maxnreg": 128}


class Exchange(Operation):
    """The steps of an exchange. Rows of any width and type can follow one set of routes."""

    def _plan(self, max_tokens: int, n_experts: int, top_k: int, returned: int, dtype: Any) -> None:
        """`returned` is the most elements of `dtype` in a row of results."""
        if n_experts % self._size:
            raise ValueError(f"{self._size} PEs cannot share {n_experts} experts equally")
        if max_tokens * max(n_experts, self._size * top_k) >= 2**31:
            raise ValueError(f"{max_tokens} tokens for each of {n_experts} experts are too many")
        self._most, self._top_k, self._local = max_tokens, top_k, n_experts // self._size
        self._share = triton.next_power_of_2(triton.cdiv(n_experts, self._workspace.lanes))
        own = self._own.buffers.slot_pages * PAGE.value if self._own else math.inf
        if 4 * self._share >= min(_runtime.all_gather(type(self).__name__, TEAM_WORLD, own)):
            raise ValueError(f"{n_experts} experts are too many")
        int32 = self._type("int32")
        shapes = (max_tokens * top_k,), (self._size,), (self._size, max_tokens, top_k)
        self.routes = Routes(*(self._zeros(shape, int32) for shape in shapes))
        self._returned = self._zeros((2, -(-max_tokens * top_k * returned // 16) * 16), dtype)
        self._counts = self._zeros((self._local,), int32)
        self._calls = self._zeros((self._workspace.lanes,), int32)
        self._tokens: int | None = None
        self._options = {
            "TOP_K": top_k,
            "CHOICES": triton.next_power_of_2(top_k),
            "MAPPED": not self._workspace.networked,
        }

    def _expect_routes(self, name: str, experts: Any, tokens: int) -> None:
        self._expect(name, experts, (tokens, self._top_k), ("int32", "int64"))
        if tokens > self._most:
            raise ValueError(f"{tokens} tokens are more than max_tokens={self._most}")

    def _route(self, experts: Any, wire: Wire) -> None:
        self._tokens = len(experts)
        buffers = experts, self.routes.rows, self._counts, self.routes.sent
        sizes = self._tokens, self._local, self._most, wire
        choices = min(triton.next_power_of_2(self._most * self._top_k), _MOST_CHOICES)
        options = {"TOP_K": self._top_k, "CHOICES": choices, "SHARE": self._share}
        self._launch(route, self._workspace.lanes, *buffers, *sizes, **options)

    def _carry(
        self, tokens: Any, experts: Any, targets: Sequence[Any], wire: Wire, rounded: bool = False
    ) -> None:
        """`targets` is `received` alone, or with the other buffers that quantising needs."""
        hidden, quantised = tokens.shape[1], len(targets) > 1
        self._launch(
            dispatch,
            self._workspace.lanes,
            *(tokens, experts, *self.routes),
            *(targets if quantised else [targets[0]] * 4),
            *(len(tokens), self._local, self._most, wire),
            HIDDEN=hidden,
            GROUPS=triton.next_power_of_2(triton.cdiv(hidden, GROUP.value)),
            QUANTISED=quantised,
            ROUNDED=rounded,
            num_warps=16,
            **self._options,
        )

    def _bring_back(self, results: Any, weights: Any, out: Any, routes: Routes, wire: Wire) -> None:
        returned = self._returned.view(results.dtype)
        self._launch(
            combine,
            self._workspace.lanes,
            *(results, weights, out, *routes, returned, self._calls),
            *(returned.shape[1], self._most, wire),
            **piece_options(self._workspace.on_gpu, results.shape[-1], self._top_k),
            **self._options,
        )


class ExpertExchange(Exchange):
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
        sent_as = self._type("float8_e4m3fn") if fp8 else dtype
        self._plan(max_tokens, n_experts, top_k, hidden, dtype)
        self._hidden, rows = hidden, (self._local, self._size * max_tokens)
        self._received = self._zeros((*rows, hidden), sent_as)
        self._targets, scales = [self._received], None
        if fp8:
            groups, float32 = triton.cdiv(hidden, GROUP.value), self._type("float32")
            staged = max_tokens if self._workspace.networked else 1
            scales = self._zeros((*rows, groups), float32)
            self._targets.append(scales)
            self._targets.append(self._zeros((staged, hidden), sent_as))
            self._targets.append(self._zeros((staged, groups), float32))
        self.dispatched = Dispatched(self._received, self._counts, scales)

    @collective
    def dispatch(self, tokens: Any, experts: Any, *, round_scales: bool = False) -> Dispatched:
        """Sends each row of `tokens` to the `top_k` experts in its row of `experts`, or -1.

        With `round_scales`, the scales of fp8 are powers of 2.
        """
        with self._checking("dispatch"):
            self._expect("tokens", tokens, (None, self._hidden))
            self._expect_routes("experts", experts, len(tokens))
        # The members write here while this PE reads its tokens.
        is_in_the_way = operands.may_overlap(tokens, self._received)
        tokens = operands.clone(tokens) if is_in_the_way else operands.plain(tokens)
        experts, wire = operands.plain(experts), self._begin("dispatch")
        self._route(experts, wire)
        self._carry(tokens, experts, self._targets, wire, bool(round_scales))
        self._group.check()
        return self.dispatched

    @collective
    def combine(self, results: Any, weights: Any, *, out: Any = None) -> Any:
        """Gives, for each token of the last `dispatch`, the weighted sum of its experts' results.

        `results` is laid out as the dispatched tokens were, and `weights` as `experts` was.
        """
        with self._checking("combine"):
            if self._tokens is None:
                raise ValueError("no dispatch has come before it")
            self._expect("results", results, self._received.shape)
            self._expect("weights", weights, (self._tokens, self._top_k), FLOATS)
            out = self._result(out, results, (self._tokens, self._hidden), weights)
        sums = operands.empty(out, out.shape) if operands.may_overlap(out, results) else out
        results, weights = operands.plain(results), operands.plain(weights)
        self._bring_back(results, weights, sums, self.routes, self._begin("combine"))
        self._group.check()
        return out if sums is out else operands.assign(out, sums)
