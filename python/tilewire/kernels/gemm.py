"""The two products of a tensor-parallel layer, each with its collective inside the kernel.

A tile is M x N, in steps of K. It waits only for programs that come earlier in their grids, so a
grid of any size makes progress.
"""

from typing import Any

import triton
import triton.language as tl
from triton.language.core import builtin
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewire.language as tw
from tilewire import memory
from tilewire.kernels import operands
from tilewire.kernels.operation import Operation
from tilewire.kernels.wire import ahead, meet, pe_of
from tilewire.kernels.workspace import Team
from tilewire.teams import TEAM_WORLD

# The rows of tiles that run together, and so share the columns of `b` in a cache.
_BAND = tl.constexpr(8)


@builtin
def _is_pointer(value: Any, _semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(isinstance(value, tl.tensor))


@triton.jit
def _block(matrix, row, column, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Of a contiguous matrix or a descriptor of one, with zeros past its edges."""
    if _is_pointer(matrix):
        down, across = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
        inside = (down < rows - row) & (across < columns - column)
        block = tl.load(matrix + row * columns + column + down * columns + across, inside, 0.0)
    else:
        block = matrix.load([row.to(tl.int32), column.to(tl.int32)])
    return block


@triton.jit
def _product(
    a,
    b,
    row,
    column,
    m,
    n,
    k,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    TRANSPOSED: tl.constexpr,
):
    total = tl.zeros([M, N], tl.float32)
    # If the loop might not run, ptxas may take the products one at a time.
    for inner in range(0, tl.maximum(k.to(tl.int32), 1), K):
        left = _block(a, row, inner, m, k, M, K)
        if TRANSPOSED:
            right = _block(b, column, inner, n, k, N, K).T
        else:
            right = _block(b, inner, column, k, n, K, N)
        total = tl.dot(left, right, total, input_precision="ieee")
    return total


@triton.jit
def _locate(index, m, n, M: tl.constexpr, N: tl.constexpr):
    """Which turn round the team a program has, and the row and the column of its tile."""
    down, across = tl.cdiv(m, M).to(tl.int32), tl.cdiv(n, N).to(tl.int32)
    tile = index % (down * across)
    top = tile // (_BAND * across) * _BAND
    height, within = tl.minimum(down - top, _BAND), tile % (_BAND * across)
    return index // (down * across), (top + within % height) * M, within // height * N


@triton.jit
def _store_tile(out, tile, row, column, m, n):
    down, across = tl.arange(0, tile.shape[0])[:, None], tl.arange(0, tile.shape[1])[None, :]
    inside = (down < m - row) & (across < n - column)
    tl.store(out + row * n + column + down * n + across, tile, inside)


@triton.jit
def begin(flags, agreed, count, wire):
    """Clears the flags and meets the members, which are then done with the last call's buffers."""
    for start in range(tl.program_id(0) * 256, count, tl.num_programs(0) * 256):
        offsets = start + tl.arange(0, 256)
        tl.store(flags + offsets, 0, offsets < count)
    matched = meet(wire)
    if tl.program_id(0) == 0:
        tl.store(agreed, matched.to(tl.int32))


@triton.jit
def all_gather_gemm(
    shard,
    gathered,
    a,
    others,
    b,
    out,
    flags,
    agreed,
    m,
    n,
    k,
    senders,
    wire,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    PIECES: tl.constexpr,
):
    """`a` and `others` are `shard` and `gathered` as `_block` takes them.

    The first programs send the shard, in `PIECES` for each row of tiles. The next multiply it, by
    which time the other members' have arrived.
    """
    if tl.load(agreed) == 0:
        return
    down = tl.cdiv(m, M)
    if tl.program_id(0) < senders:
        ROWS: tl.constexpr = M // PIECES
        for distance in range(1, wire.size):
            pe = pe_of(wire, ahead(wire, wire.size - distance))
            for piece in range(tl.program_id(0), down * PIECES, senders):
                row = tl.minimum(piece * ROWS, m)
                dest = gathered + (wire.rank * down * M + row) * k
                count, flag = tl.minimum(m - row, ROWS) * k, wire.rank * down + piece // PIECES
                tw.put_signal_nbi(dest, shard + row * k, count, flags + flag, 1, pe, "add")
        tw.quiet()
        return
    turn, row, column = _locate(tl.program_id(0) - senders.to(tl.int32), m, n, M, N)
    rank = ahead(wire, turn)
    tw.wait_until(flags + rank * down + row // M, ">=", tl.where(turn == 0, 0, PIECES))
    left, top = a, tl.zeros([], tl.int64)
    if turn != 0:
        left, top = others, rank * down * M
    tile = _product(left, b, top + row, column, top + m, n, k, M, N, K, TRANSPOSED)
    _store_tile(out + rank * m * n, tile.to(out.dtype.element_ty), row, column, m, n)


@triton.jit
def gemm_reduce_scatter(
    a,
    b,
    out,
    partials,
    staged,
    flags,
    agreed,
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
    """Each member's `m` rows go to it tile by tile. This PE's own come last, and add the rest."""
    if tl.load(agreed) == 0:
        return
    turn, row, column = _locate(tl.program_id(0), m, n, M, N)
    rank = ahead(wire, turn + 1)
    tile = _product(a, b, rank * m + row, column, wire.size * m, n, k, M, N, K, TRANSPOSED)

    AREA: tl.constexpr = M * N
    tiles = tl.num_programs(0) // wire.size
    number = tl.program_id(0) % tiles
    offsets = tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]
    if rank != wire.rank:
        pe, at = pe_of(wire, rank), tl.program_id(0).to(tl.int64) * AREA
        if MAPPED:
            tl.store(tw.remote_ptr(partials + at, pe) + offsets, tile)
            tw.signal(flags + number, 1, pe, "add")
        else:
            tl.store(staged + at + offsets, tile)
            tw.put_signal_nbi(partials + at, staged + at, AREA, flags + number, 1, pe, "add")
    else:
        tw.wait_until(flags + number, "==", wire.size - 1)
        for sender in range(wire.size - 1):
            at = (sender * tiles + number).to(tl.int64) * AREA
            tile += tl.load(partials + at + offsets).to(tl.float32)
        _store_tile(out, tile.to(out.dtype.element_ty), row, column, m, n)


class _Gemm(Operation):
    def __init__(self, team: Team, dtype: Any, **sizes: int) -> None:
        super().__init__(team, dtype, None, **sizes)
        self._tile, self._launch_options = self._tuning()
        self._agreed = self._zeros((1,), self._type("int32"))

    def _tuning(self) -> tuple[tuple[int, int, int], dict[str, int]]:
        """A tile's rows, columns and depth, and the options of its launch."""
        if not self._workspace.on_gpu:
            return (128, 128, 128), {}
        if self._dtype == "float32" or not self._workspace.has_descriptors:
            return (64, 128, 32), {"num_warps": 4, "num_stages": 3}
        # Two fit on a multiprocessor, so that one multiplies while the other sends or stores.
        return (128, 128, 64), {"num_warps": 4, "num_stages": 3}

    def _matrices(self, b: Any, *lefts: Any) -> tuple[list[Any], bool]:
        """Each as `_block` takes it, with `b` last, and whether `b` is stored transposed."""
        transposed = not operands.is_plain(b) and operands.is_plain(b.T)
        rows, columns, depth = self._tile
        matrices = [*lefts, b.T if transposed else operands.plain(b)]
        blocks = [[rows, depth]] * len(lefts) + [
            [columns, depth] if transposed else [depth, columns]
        ]
        if self._workspace.has_descriptors and all(
            each.nbytes and (memory.address_of(each) | each.shape[1] * each.itemsize) % 16 == 0
            for each in matrices
        ):
            matrices = [
                TensorDescriptor(each, list(each.shape), [each.shape[1], 1], block)
                for each, block in zip(matrices, blocks, strict=True)
            ]
        return matrices, transposed

    def _clear(self, flags: Any, count: int, call: str) -> Any:
        wire = self._group.wire(f"{self._text}{call}")
        self._launch(begin, self._group.lanes_for(0), flags, self._agreed, count, wire)
        if not self._workspace.on_gpu:
            self._group.check()
        return wire

    def _tiles(self, m: int, n: int) -> int:
        return triton.cdiv(m, self._tile[0]) * triton.cdiv(n, self._tile[1])


class AllGatherGemm(_Gemm):
    """Multiplies the members' rows of `a`, one after another, by this PE's `b`.

    All PEs make this together. Each member's `a` has `k` columns and up to `max_rows` rows.
    """

    def __init__(self, max_rows: int, k: int, dtype: Any, *, team: Team = TEAM_WORLD) -> None:
        super().__init__(team, dtype, max_rows=max_rows, k=k)
        self._most, self._k = max_rows, k
        down = self._size * triton.cdiv(max_rows, self._tile[0])
        self._gathered = self._zeros((down * self._tile[0], k), dtype)
        self._flags = self._zeros((down,), self._type("int32"))

    def _sending(self) -> tuple[int, int]:
        """How many programs send, and in how many pieces a row of tiles goes."""
        lanes = self._workspace.lanes
        return (max(lanes // 2, 1), 4) if self._workspace.on_gpu else (lanes, 1)

    def __call__(self, a: Any, b: Any, *, out: Any = None) -> Any:
        with self._checking("__call__"):
            self._expect("a", a, (None, self._k))
            self._expect("b", b, (self._k, None))
            m, n = len(a), b.shape[1]
            if m > self._most:
                raise ValueError(f"`a` has {m} rows, which are more than max_rows={self._most}")
            out = self._result(out, a, (self._size * m, n), a, b)
        a = operands.plain(a)
        matrices, transposed = self._matrices(b, a, self._gathered)
        wire = self._clear(self._flags, len(self._flags), f"({m} rows)")
        senders, pieces = self._sending()
        self._launch(
            all_gather_gemm,
            senders + self._size * self._tiles(m, n),
            *(a, self._gathered, *matrices, out, self._flags, self._agreed),
            *(m, n, self._k, senders, wire),
            **dict(zip("MNK", self._tile, strict=True)),
            TRANSPOSED=transposed,
            PIECES=pieces,
            **self._launch_options,
        )
        self._group.check()
        return out


class GemmReduceScatter(_Gemm):
    """Sums `a @ b` over the members, and gives each its share of the rows.

    All PEs make this together. A share has `n` columns and up to `max_rows` rows.
    """

    def __init__(self, max_rows: int, n: int, dtype: Any, *, team: Team = TEAM_WORLD) -> None:
        super().__init__(team, dtype, max_rows=max_rows, n=n)
        self._most, self._n = max_rows, n
        tiles, area = self._tiles(max_rows, n), self._tile[0] * self._tile[1]
        self._partials = self._zeros((self._size - 1, tiles, area), dtype)
        self._staged = self._partials
        if self._workspace.networked:
            self._staged = self._zeros(self._partials.shape, dtype)
        self._flags = self._zeros((tiles,), self._type("int32"))

    def __call__(self, a: Any, b: Any, *, out: Any = None) -> Any:
        with self._checking("__call__"):
            self._expect("a", a, (None, None))
            self._expect("b", b, (a.shape[1], self._n))
            m, k = operands.split_shape(a, self._size)
            if m > self._most:
                raise ValueError(f"a share of {m} rows is more than max_rows={self._most}")
            out = self._result(out, a, (m, self._n), a, b)
        matrices, transposed = self._matrices(b, operands.plain(a))
        wire = self._clear(self._flags, len(self._flags), f"({len(a)} rows)")
        self._launch(
            gemm_reduce_scatter,
            self._size * self._tiles(m, self._n),
            *(*matrices, out, self._partials, self._staged, self._flags, self._agreed),
            *(m, self._n, k, wire),
            **dict(zip("MNK", self._tile, strict=True)),
            TRANSPOSED=transposed,
            MAPPED=not self._workspace.networked,
            **self._launch_options,
        )
        self._group.check()
        return out
