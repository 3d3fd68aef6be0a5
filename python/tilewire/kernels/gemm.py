"""The two products of a tensor-parallel layer, each with its collective inside the kernel.

A launch has a program for each multiprocessor or thread, and they take the tiles in turn. A flag
counts the programs of other members that have delivered, over all calls, and so is never cleared.
"""

from typing import Any

import triton
import triton.language as tl

import tilewire.language as tw
from tilewire.device_library import device_constants
from tilewire.integrations.triton.calls import builtin, call
from tilewire.kernels import operands, tiles
from tilewire.kernels.group import Team
from tilewire.kernels.operation import Operation, collective
from tilewire.kernels.wire import ahead, meet, on_cpu, pe_of
from tilewire.teams import TEAM_WORLD

_AT_LEAST = device_constants("TILEWIRE_CMP_")["GE"]
# About how many rows of `a` a program sends in the time that it takes for a tile.
_ROWS_PER_TILE = tl.constexpr(256)
_SEND_BLOCK = tl.constexpr(32768)


@builtin
def _wait_between_tiles(flag: Any, least: Any, _semantic: Any = None) -> None:
    """Unlike `wait_until`, lets a GPU load the next tile's factors meanwhile."""
    call("wait_until_int64", flag, _AT_LEAST, least, semantic=_semantic, in_pipeline=True)


@triton.jit
def _begin(calls, wire):
    """Meets the members, which are then done with the last call's buffers. On a CPU the host has.

    Gives how many programs of each member have taken part so far, or 0 if their calls differ.
    """
    arrivals, agreed = tl.zeros([], tl.int64), True
    if not on_cpu():
        agreed = meet(wire)
    if agreed:
        count = tl.atomic_add(calls + tl.program_id(0), 1, sem="relaxed") + 1
        arrivals = count * tl.num_programs(0)
    return arrivals


@triton.jit
def _rows_to_send(m, n_tiles, wire):
    """This program's first row, and how many. Those that have one tile fewer send more."""
    program, programs = tl.program_id(0), tl.num_programs(0)
    busier = (n_tiles + programs - 1) % programs + 1
    idler = programs - busier
    extra = tl.minimum(tl.cdiv(m, tl.maximum(idler, 1)), _ROWS_PER_TILE // (wire.size - 1))
    even = tl.cdiv(tl.maximum(m - idler * extra, 0), programs)
    first = tl.minimum(program * even + tl.maximum(program - busier, 0) * extra, m)
    return first, tl.minimum(even + tl.where(program < busier, 0, extra), m - first)


@triton.jit
def _send(dest, source, count, flag, pe, WIDE: tl.constexpr):
    """A put keeps few loads in flight, to spare registers. A program here has plenty."""
    if WIDE and count >= _SEND_BLOCK:
        there, offsets = tw.remote_ptr(dest, pe), tl.arange(0, _SEND_BLOCK)
        for done in range(0, count, _SEND_BLOCK):
            # A mask would take registers too, so the last block overlaps its neighbour.
            start = tl.minimum(done, count - _SEND_BLOCK)
            tl.store(there + start + offsets, tl.load(source + start + offsets))
        tw.signal(flag, 1, pe, "add")
    else:
        tw.put_signal_nbi(dest, source, count, flag, 1, pe, "add")


@triton.jit
def all_gather_gemm(
    shard,
    gathered,
    a,
    others,
    b,
    out,
    flags,
    calls,
    m,
    n,
    k,
    wire,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    MAPPED: tl.constexpr,
):
    """`a` and `others` are `shard` and `gathered` as matrices.

    Each member's rows have a turn, this PE's first. During each, the shard goes to the member that
    needs it in the next. Programs send between different tiles, so most multiply at any time.
    """
    arrivals = _begin(calls, wire)
    if arrivals == 0:
        return
    WIDE: tl.constexpr = MAPPED and tiles.is_descriptor(a)
    if WIDE:
        # A descriptor's rows are aligned, which this tells the compiler.
        k = k // 8 * 8
    program, programs = tl.program_id(0), tl.num_programs(0)
    each, steps = tiles.count(m, n, M, N), tiles.steps(k, K)
    waves, pitch = each // programs, tl.cdiv(m, tiles.MOST_ROWS) * tiles.MOST_ROWS
    index, distance = program, 1
    while (index < wire.size * each) | (distance < wire.size):
        due = ((distance - 1) * waves + program % tl.maximum(waves, 1)) * programs
        due = tl.where(distance < wire.size, due, wire.size * each)
        if index >= due:
            first, rows = _rows_to_send(m, wire.size * each, wire)
            pe = pe_of(wire, ahead(wire, wire.size - distance))
            dest, source = gathered + (wire.rank * pitch + first) * k, shard + first * k
            _send(dest, source, rows * k, flags + wire.rank, pe, WIDE)
            distance += 1
        else:
            turn = index // each
            rank, start = ahead(wire, turn), turn * each
            left, top = a, tl.zeros([], tl.int64)
            if turn != 0:
                tw.wait_until(flags + rank, ">=", arrivals)
                left, top = others, rank * pitch
            end = tl.minimum(due - start, each)
            for tile in tl.range(index - start, end, programs, flatten=tiles.is_descriptor(out)):
                row, column = tiles.locate(tile, m, n, M, N)
                total = tiles.multiply(
                    left, b, top + row, column, top + m, n, k, steps, M, N, K, TRANSPOSED
                )
                # Loads run some steps ahead, and would be held back if this used `tile` too.
                row, column = tiles.locate(index - start, m, n, M, N)
                tiles.store(out, total, rank, row, column, m, n, M, N)
                index += programs
    tw.quiet()


@triton.jit
def _signal_others(flag, wire):
    # Triton flattens a loop only if it holds no second `for`.
    distance = 1
    while distance < wire.size:
        tw.signal(flag, 1, pe_of(wire, ahead(wire, distance)), "add")
        distance += 1


@triton.jit
def gemm_reduce_scatter(
    a,
    b,
    out,
    partials,
    staged,
    flag,
    calls,
    m,
    n,
    k,
    wire,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    MAPPED: tl.constexpr,
    FRAGMENTS: tl.constexpr,
):
    """Each member's `m` rows go to it tile by tile. This PE's own come last, and add the rest."""
    arrivals = _begin(calls, wire)
    if arrivals == 0:
        return
    AREA: tl.constexpr = M * N
    index, programs = tl.program_id(0), tl.num_programs(0)
    each, steps = tiles.count(m, n, M, N), tiles.steps(k, K)
    foreign = (wire.size - 1) * each
    if index >= foreign:
        _signal_others(flag, wire)
    for tile in tl.range(index, foreign + each, programs, flatten=tiles.is_descriptor(out)):
        row, column = tiles.locate(tile % each, m, n, M, N)
        top = ahead(wire, tile // each + 1) * m
        total = tiles.multiply(a, b, top + row, column, top + m, n, k, steps, M, N, K, TRANSPOSED)
        # The accumulator must have one use, outside the branches. Triton 3.6 waits for the tensor
        # cores at each, and may copy its registers before the first wait if there is a second.
        total += 0.0
        # Loads run some steps ahead, and would be held back if the rest used `tile` too.
        if index < foreign:
            pe, at = pe_of(wire, ahead(wire, index // each + 1)), index.to(tl.int64) * AREA
            rounded = total.to(partials.dtype.element_ty)
            if MAPPED:
                tiles.save(tw.remote_ptr(partials + at, pe), rounded, FRAGMENTS)
            else:
                tiles.save(staged + at, rounded, FRAGMENTS)
                tw.put_nbi(partials + at, staged + at, AREA, pe)
            if index + programs >= foreign:
                _signal_others(flag, wire)
        else:
            if index - programs < foreign:
                _wait_between_tiles(flag, arrivals * (wire.size - 1))
            term = index - foreign
            while term < foreign:
                source = partials + term.to(tl.int64) * AREA
                total += tiles.restore(source, total.shape[1], FRAGMENTS)
                term += each
            row, column = tiles.locate(index - foreign, m, n, M, N)
            tiles.store(out, total, 0, row, column, m, n, M, N)
        index += programs
    if not MAPPED:
        tw.quiet()


class _Gemm(Operation):
    def __init__(self, team: Team, dtype: Any, **sizes: int) -> None:
        super().__init__(team, dtype, None, **sizes)
        workspace = self._workspace
        self._tiling = tiles.tiling_for(workspace.on_gpu, workspace.generation, self._dtype)
        self._flags = self._zeros((self._size,), self._type("int64"))
        self._calls = self._zeros((workspace.programs,), self._type("int64"))

    def _tile(self, m: int, n: int) -> tiles.Tile:
        return self._tiling.choose(self._size, m, n, self._workspace.programs)

    def _matrices(
        self, tile: tiles.Tile, lefts: list[Any], b: Any, out: Any
    ) -> tuple[list[Any], bool]:
        """Each as a kernel takes it, and whether `b` is stored transposed."""
        transposed = not operands.is_plain(b) and operands.is_plain(b.T)
        factors = [*lefts, b.T if transposed else operands.plain(b)]
        if self._tiling.has_descriptors and all(map(tiles.can_describe, factors)):
            right = [tile.columns, tile.depth] if transposed else [tile.depth, tile.columns]
            blocks = [[tile.rows, tile.depth]] * len(lefts) + [right]
            factors = list(map(tiles.describe, factors, blocks))
            if tiles.can_describe(out):
                out = tiles.describe(out, tile.out_block())
        return [*factors, out], transposed

    def _run(self, kernel: Any, text: str, *arguments: Any, **options: Any) -> None:
        wire = self._begin(text)
        workspace = self._workspace
        options["MAPPED"] = not workspace.networked
        self._launch(kernel, workspace.programs, *arguments, wire, **options)
        self._group.check()


class AllGatherGemm(_Gemm):
    """Multiplies the members' rows of `a`, one after another, by this PE's `b`.

    All PEs make this together. Each member's `a` has `k` columns and up to `max_rows` rows.
    """

    def __init__(self, max_rows: int, k: int, dtype: Any, *, team: Team = TEAM_WORLD) -> None:
        super().__init__(team, dtype, max_rows=max_rows, k=k)
        self._most, self._k = max_rows, k
        # A descriptor loads whole tiles, which must not reach into the next member's rows.
        pitch = triton.cdiv(max_rows, tiles.MOST_ROWS.value) * tiles.MOST_ROWS.value
        self._gathered = self._zeros((self._size * pitch, k), dtype)

    @collective
    def __call__(self, a: Any, b: Any, *, out: Any = None) -> Any:
        with self._checking("__call__"):
            self._expect("a", a, (None, self._k))
            self._expect("b", b, (self._k, None))
            m, n = len(a), b.shape[1]
            if m > self._most:
                raise ValueError(f"`a` has {m} rows, which are more than max_rows={self._most}")
            out = self._result(out, a, (self._size * m, n), a, b)
        a, tile = operands.plain(a), self._tile(m, n)
        stacked = out.reshape(self._size, m, n)
        matrices, transposed = self._matrices(tile, [a, self._gathered], b, stacked)
        self._run(
            all_gather_gemm,
            f"__call__({m} rows)",
            *(a, self._gathered, *matrices, self._flags, self._calls, m, n, self._k),
            TRANSPOSED=transposed,
            **tile.options(),
        )
        return out


class GemmReduceScatter(_Gemm):
    """Sums `a @ b` over the members, and gives each its share of the rows.

    All PEs make this together. A share has `n` columns and up to `max_rows` rows.
    """

    def __init__(self, max_rows: int, n: int, dtype: Any, *, team: Team = TEAM_WORLD) -> None:
        super().__init__(team, dtype, max_rows=max_rows, n=n)
        self._most, self._n = max_rows, n
        padded = max(
            each.how_many(max_rows, n) * each.rows * each.columns for each in self._tiling.tiles
        )
        self._partials = self._zeros((self._size - 1, padded), dtype)
        self._staged = self._partials
        if self._workspace.networked:
            self._staged = self._zeros(self._partials.shape, dtype)

    @collective
    def __call__(self, a: Any, b: Any, *, out: Any = None) -> Any:
        with self._checking("__call__"):
            self._expect("a", a, (None, None))
            self._expect("b", b, (a.shape[1], self._n))
            m, k = operands.split_shape(a, self._size)
            if m > self._most:
                raise ValueError(f"a share of {m} rows is more than max_rows={self._most}")
            out = self._result(out, a, (m, self._n), a, b)
        # The members must cut their terms alike, so nothing that they may differ in has a say.
        tile = self._tile(m, self._n)
        matrices, transposed = self._matrices(tile, [operands.plain(a)], b, out[None])
        self._run(
            gemm_reduce_scatter,
            f"__call__({len(a)} rows)",
            *(*matrices, self._partials, self._staged, self._flags, self._calls, m, self._n, k),
            TRANSPOSED=transposed,
            FRAGMENTS=self._tiling.has_fragments,
            **tile.options(),
        )
        return out
