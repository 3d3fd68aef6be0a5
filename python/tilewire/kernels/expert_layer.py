"""A whole layer of experts, in which the tokens travel while the layer works.

A token goes once to each member that has one of its experts, and always to the same place there.
So nobody waits for counts before sending. The receiver only lists each expert's choices, and the
first product gathers its rows by those lists. The second product stores each tile straight to the
PEs that its rows came from, while it goes on to the next.

The order of a list differs from run to run, but no row's result depends on its neighbours.
"""

from typing import Any

import numpy as np
import triton
import triton.language as tl

import tilewire.language as tw
from tilewire.kernels import operands, tiles
from tilewire.kernels.experts import add_up, piece_options
from tilewire.kernels.group import Team
from tilewire.kernels.launch import await_earlier_kernels
from tilewire.kernels.operation import FLOATS, Operation, collective
from tilewire.kernels.wire import BAD_ROUTE, ahead, meet, pe_of, report
from tilewire.teams import TEAM_WORLD

# The choices that a lane sends or lists at once.
_CHOICES_AT_ONCE = 512
# The words between experts' counts. Atomics on one cache line take turns.
_APART = tl.constexpr(32)


@triton.jit
def spread(
    source,
    experts,
    gathered,
    wanted,
    sent,
    listed,
    counts,
    state,
    tokens,
    local_experts,
    most_tokens,
    wire,
    TOP_K: tl.constexpr,
    CHOICES: tl.constexpr,
    TOKENS: tl.constexpr,
    HIDDEN: tl.constexpr,
    BLOCK: tl.constexpr,
    AT_ONCE: tl.constexpr,
    MAPPED: tl.constexpr,
):
    """A lane sends its tokens and their choices, and lists those of the same lane of each member.

    The members are done with the buffers, since they came to the last call's second round. `state`
    gets whether they made the same call.
    """
    await_earlier_kernels()
    lane, lanes = tl.program_id(0), tl.num_programs(0)
    local, most, own = local_experts.to(tl.int32), most_tokens.to(tl.int32), tokens.to(tl.int32)
    ks, columns = tl.arange(0, CHOICES)[None, :], tl.arange(0, BLOCK)[None, :]
    for first in range(lane, own, AT_ONCE * lanes):
        few = first + tl.arange(0, AT_ONCE)[:, None] * lanes
        owners = tl.load(experts + few * TOP_K + ks, (few < own) & (ks < TOP_K), -1)
        owners = tl.where((owners >= 0) & (owners < local * wire.size), owners, -local)
        owners = owners.to(tl.int32) // local
        rows = source + few.to(tl.int64) * HIDDEN
        dests = gathered + (wire.rank * most_tokens + few) * HIDDEN
        if MAPPED:
            values = tl.load(rows + columns, (few < own) & (columns < HIDDEN))
        for distance in range(1, wire.size + 1):
            rank = ahead(wire, distance)
            is_needed = tl.max((owners == rank).to(tl.int32), 1, keep_dims=True) != 0
            if MAPPED:
                there = tw.remote_ptr(dests, pe_of(wire, rank)) + columns
                tl.store(there, values, is_needed & (columns < HIDDEN))
            else:
                tw.put_nbi(dests, rows, HIDDEN, pe_of(wire, rank), is_needed)

    is_bad = False
    for first in range(lane, own, TOKENS * lanes):
        token = first + tl.arange(0, TOKENS)[:, None] * lanes
        inside = (token < own) & (ks < TOP_K)
        chosen = tl.load(experts + token * TOP_K + ks, inside, -1)
        is_known = (chosen >= 0) & (chosen < local * wire.size)
        is_bad |= tl.max((~is_known & (chosen != -1)).to(tl.int32)) != 0
        known = tl.where(is_known, chosen, -1).to(tl.int32)
        for rank in range(wire.size):
            entries = wanted + (wire.rank * most + token) * TOP_K + ks
            tw.store(entries, known, pe_of(wire, rank), inside)
    if is_bad:
        report(wire, BAD_ROUTE)
    for rank in range(wire.size):
        tw.put_value(sent + lane * wire.size + wire.rank, own, pe_of(wire, rank))

    agreed = meet(wire)
    tl.store(state + lane, agreed)
    if agreed:
        for rank in range(wire.size):
            theirs = tl.load(sent + lane * wire.size + rank)
            for first in range(lane, theirs, TOKENS * lanes):
                token = first + tl.arange(0, TOKENS)[:, None] * lanes
                choice = (rank * most + token) * TOP_K + ks
                expert = tl.load(wanted + choice, (token < theirs) & (ks < TOP_K), -1)
                expert -= wire.rank * local
                is_mine = (expert >= 0) & (expert < local)
                row = tl.atomic_add(counts + expert * _APART, 1, is_mine, sem="relaxed")
                tl.store(listed + expert * (wire.size * most_tokens * TOP_K) + row, choice, is_mine)


@triton.jit
def find_rows(index, sizes, ends, M: tl.constexpr):
    """The expert of a band of `M` rows, its first row, and how many rows the expert has from there.

    `sizes` has each expert's rows, and `ends` the bands up to each expert's last.
    """
    starts = ends - tl.cdiv(sizes, M)
    is_it = (starts <= index) & (index < ends)
    first = (index - starts) * M
    # One reduction finds both numbers of 32 bits.
    both = tl.sum(tl.where(is_it, (first.to(tl.int64) << 32) | (sizes - first), 0))
    return tl.sum((ends <= index).to(tl.int32)).to(tl.int64), both >> 32, both.to(tl.int32)


@triton.jit
def multiply(a, rows, b, top, n, k, tile: tl.constexpr, GATED: tl.constexpr):
    """Multiplies `rows` of `a` by rows of `b` from `top`, whose matrices have `n` of them. A scalar
    names the first of consecutive rows. If `GATED`, the next matrix's product is gated by this one.
    """
    M: tl.constexpr = tile[0]
    N: tl.constexpr = tile[1]
    K: tl.constexpr = tile[2]
    end = (top // n + 1) * n
    total, up = tl.zeros([M, N], tl.float32), tl.zeros([M, N], tl.float32)
    for step in range((k + K - 1) // K):
        inner = step * K
        if len(rows.shape) == 0:
            left = tiles.load_block(a, rows, inner, rows + M, k, M, K)
        else:
            depth = inner + tl.arange(0, K)
            left = tl.load(a + rows[:, None] * k + depth, (k % K == 0) | (depth < k), 0.0)
        right = tiles.load_block(b, top, inner, end, k, N, K)
        total = tl.dot(left, right.T, total, input_precision="ieee")
        if GATED:
            right = tiles.load_block(b, top + n, inner, end + n, k, N, K)
            up = tl.dot(left, right.T, up, input_precision="ieee")
    if GATED:
        total = total * tl.sigmoid(total) * up
    return total


@triton.jit
def expand(
    gathered,
    gate_up,
    activations,
    listed,
    counts,
    local_experts,
    pitch,
    TOP_K: tl.constexpr,
    EXPERTS: tl.constexpr,
    HIDDEN: tl.constexpr,
    INNER: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
):
    """The first product. `activations` has `M` rows for each band."""
    await_earlier_kernels()
    ACROSS: tl.constexpr = (INNER + N - 1) // N
    local, down, across = tl.arange(0, EXPERTS), tl.arange(0, M), tl.arange(0, N)
    sizes = tl.load(counts + local * _APART, local < local_experts, 0)
    ends = tl.cumsum(tl.cdiv(sizes, M), 0)
    for tile in range(tl.program_id(0), tl.max(ends) * ACROSS, tl.num_programs(0)):
        band, column = tile // ACROSS, tile % ACROSS * N
        expert, first, left = find_rows(band, sizes, ends, M)
        # Rows past the end repeat the last, so that the product needs no mask.
        choices = tl.load(listed + expert * pitch + first + tl.minimum(down, left - 1))
        rows, top = (choices // TOP_K).to(tl.int64), 2 * expert * INNER + column
        total = multiply(gathered, rows, gate_up, top, INNER, HIDDEN, (M, N, K), True)
        dest = activations + band.to(tl.int64) * (M * INNER) + column
        tl.store(dest + down[:, None] * INNER + across, total, column + across < INNER)


@triton.jit
def contract(
    activations,
    weights,
    returned,
    staged,
    listed,
    counts,
    members,
    local_experts,
    pitch,
    per_member,
    EXPERTS: tl.constexpr,
    HIDDEN: tl.constexpr,
    INNER: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    MAPPED: tl.constexpr,
):
    """The second product, whose rows go to `returned` at their choices."""
    await_earlier_kernels()
    ACROSS: tl.constexpr = (HIDDEN + N - 1) // N
    local, down, across = tl.arange(0, EXPERTS), tl.arange(0, M), tl.arange(0, N)
    sizes = tl.load(counts + local * _APART, local < local_experts, 0)
    ends = tl.cumsum(tl.cdiv(sizes, M), 0)
    each = per_member.to(tl.int32)
    for tile in range(tl.program_id(0), tl.max(ends) * ACROSS, tl.num_programs(0)):
        band, column = tile // ACROSS, tile % ACROSS * N
        expert, first, left = find_rows(band, sizes, ends, M)
        choices = tl.load(listed + expert * pitch + first + tl.minimum(down, left - 1))
        pes = tl.load(members + choices // each)
        dests = returned + (choices % each).to(tl.int64) * HIDDEN + column
        row, top = band.to(tl.int64) * M, expert * HIDDEN + column
        total = multiply(activations, row, weights, top, HIDDEN, INNER, (M, N, K), False)
        if MAPPED:
            inside = (down < left)[:, None] & (column + across < HIDDEN)
            tl.store(tw.remote_ptr(dests, pes)[:, None] + across, total, inside)
        else:
            own = staged + (tl.program_id(0) * M + down) * N
            tl.store(own[:, None] + across, total)
            tw.put(dests, own, tl.minimum(HIDDEN - column, N), pes, down < left)
    if not MAPPED:
        tw.quiet()


@triton.jit
def weigh(
    returned,
    wanted,
    weights,
    out,
    counts,
    state,
    tokens,
    local_experts,
    most_tokens,
    wire,
    TOP_K: tl.constexpr,
    EXPERTS: tl.constexpr,
    HIDDEN: tl.constexpr,
    BLOCK: tl.constexpr,
    AT_ONCE: tl.constexpr,
):
    """A member that comes to this round has ended its second product."""
    await_earlier_kernels()
    lane, local = tl.program_id(0), tl.arange(0, EXPERTS)
    tl.store(counts + local * _APART, 0, (local < local_experts) & (lane == 0))
    if tl.load(state + lane) == 0:
        return
    if meet(wire):
        wanted += wire.rank * most_tokens * TOP_K
        add_up(returned, wanted, weights, out, tokens, None, None, TOP_K, HIDDEN, BLOCK, AT_ONCE)


class ExpertLayer(Operation):
    """Gives each token the weighted sum of its experts, each of which is a SwiGLU network.

    All PEs make this together. Each rank has an equal, consecutive share of the experts.
    """

    def __init__(
        self,
        max_tokens: int,
        hidden: int,
        intermediate: int,
        n_experts: int,
        top_k: int,
        dtype: Any,
        *,
        team: Team = TEAM_WORLD,
    ) -> None:
        sizes = {"max_tokens": max_tokens, "hidden": hidden, "intermediate": intermediate}
        super().__init__(team, dtype, None, **sizes, n_experts=n_experts, top_k=top_k)
        size, workspace, int32 = self._size, self._workspace, self._type("int32")
        if n_experts % size:
            raise ValueError(f"{size} PEs cannot share {n_experts} experts equally")
        self._choices = size * max_tokens * top_k
        if self._choices >= 2**31:
            raise ValueError(f"{max_tokens} tokens with {top_k} choices are too many")
        self._most, self._hidden, self._inner = max_tokens, hidden, intermediate
        self._local, self._top_k = n_experts // size, top_k
        # They depend on no batch, so neither do the bits of a token's result.
        self._first, self._second = self._tiles(self._choices // n_experts)
        self._describes = tiles.tiling_for(
            workspace.on_gpu, workspace.generation, self._dtype
        ).has_descriptors

        rows = self._first["M"]
        bands = self._choices // rows + self._local
        programs = workspace.programs * self._second["together"]
        staged = programs * rows * self._second["N"] if workspace.networked else 1
        self._gathered = self._zeros((size * max_tokens, hidden), dtype)
        self._wanted = self._zeros((self._choices,), int32)
        self._sent = self._zeros((workspace.lanes, size), int32)
        self._listed = self._zeros((self._local, self._choices), int32)
        # A network would carry atomics on symmetric memory.
        self._counts = workspace.private(np.zeros((self._local, _APART.value), np.int32))
        self._state = self._zeros((workspace.lanes,), int32)
        self._activations = self._zeros((bands * rows, intermediate), dtype)
        self._returned = self._zeros((max_tokens * top_k, hidden), dtype)
        self._staged = self._zeros((staged,), dtype)

    def _tiles(self, rows: int) -> tuple[dict[str, int], dict[str, int]]:
        """Of the two products, where an expert has about so many rows."""
        workspace = self._workspace
        if not workspace.on_gpu:
            first = second = min(max(triton.next_power_of_2(rows), 16), 128), 128, 128, 1, 4, 1
        elif workspace.generation != 9 or self._dtype == "float32":
            first = second = 64, 64, 16 if self._dtype == "float32" else 32, 2, 8, 1
        elif rows <= 64:
            first, second = (64, 64, 64, 4, 4, 2), (64, 128, 64, 4, 4, 2)
        else:
            first, second = (128, 128, 64, 4, 8, 1), (128, 128, 64, 3, 4, 2)
        names = "M", "N", "K", "num_stages", "num_warps", "together"
        return dict(zip(names, first, strict=True)), dict(zip(names, second, strict=True))

    def _matrix(self, tensor: Any, block: list[int]) -> Any:
        matrix = operands.plain(tensor).reshape(-1, tensor.shape[-1])
        is_described = self._describes and tiles.can_describe(matrix)
        return tiles.describe(matrix, block) if is_described else matrix

    def _multiply(self, kernel: Any, tile: dict[str, int], *arguments: Any, **options: Any) -> None:
        tile = dict(tile)
        together = tile.pop("together")
        registers = min(2048 // (together * tile["num_warps"]) // 8 * 8, 255)
        options |= {"HIDDEN": self._hidden, "INNER": self._inner, "maxnreg": registers, **tile}
        self._launch(kernel, together * self._workspace.programs, *arguments, **options)

    @collective
    def __call__(
        self, tokens: Any, experts: Any, weights: Any, gate_up: Any, down: Any, *, out: Any = None
    ) -> Any:
        """`experts` and `weights` have a row of `top_k` for each token. The expert -1 is none.

        For each of this PE's experts, `gate_up` has the gate's rows and then as many more, and the
        result is `(silu(x @ gate.T) * (x @ up.T)) @ down.T`.
        """
        hidden, inner, local, top_k = self._hidden, self._inner, self._local, self._top_k
        with self._checking("__call__"):
            self._expect("tokens", tokens, (None, hidden))
            if (count := len(tokens)) > self._most:
                raise ValueError(f"{count} tokens are more than max_tokens={self._most}")
            self._expect("experts", experts, (count, top_k), ("int32", "int64"))
            self._expect("weights", weights, (count, top_k), FLOATS)
            self._expect("gate_up", gate_up, (local, 2 * inner, hidden))
            self._expect("down", down, (local, hidden, inner))
            out = self._result(out, tokens, (count, hidden), weights)
        tokens, experts, weights = map(operands.plain, (tokens, experts, weights))
        first, second, workspace = self._first, self._second, self._workspace
        gate_up = self._matrix(gate_up, [first["N"], first["K"]])
        down = self._matrix(down, [second["N"], second["K"]])
        activations = self._matrix(self._activations, [second["M"], second["K"]])
        sizes = count, local, self._most, self._begin("__call__")
        lists, mapped = (self._listed, self._counts), not workspace.networked
        choices, block = triton.next_power_of_2(top_k), triton.next_power_of_2(hidden)
        padded = triton.next_power_of_2(local)

        self._launch(
            spread,
            workspace.lanes,
            *(tokens, experts, self._gathered, self._wanted, self._sent, *lists, self._state),
            *sizes,
            TOP_K=top_k,
            CHOICES=choices,
            TOKENS=max(_CHOICES_AT_ONCE // choices, 1),
            HIDDEN=hidden,
            BLOCK=block,
            AT_ONCE=min(max((1 << 14) // block, 1), 16) if workspace.on_gpu else 1,
            MAPPED=mapped,
            num_warps=16,
        )
        matrices = self._gathered, gate_up, self._activations
        self._multiply(
            expand, first, *matrices, *lists, local, self._choices, TOP_K=top_k, EXPERTS=padded
        )
        self._multiply(
            contract,
            second,
            *(activations, down, self._returned, self._staged, *lists, self._group.table),
            *(local, self._choices, self._most * top_k),
            EXPERTS=padded,
            MAPPED=mapped,
        )
        self._launch(
            weigh,
            workspace.lanes,
            *(self._returned, self._wanted, weights, out, self._counts, self._state, *sizes),
            TOP_K=top_k,
            EXPERTS=padded,
            **piece_options(workspace.on_gpu, hidden, top_k),
        )
        self._group.check()
        return out
