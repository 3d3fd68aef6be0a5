"""An all-reduce, the residual's addition and an RMS norm in one kernel.

A lane takes whole rows, and normalises each while its sum is still in registers or in a cache. A
few rows are cut into slices instead, so that all lanes have work.
"""

import math
from typing import Any

import triton
import triton.language as tl

from tilewire import _runtime
from tilewire.kernels import operands, packets
from tilewire.kernels.group import Team
from tilewire.kernels.launch import await_earlier_kernels
from tilewire.kernels.operation import FLOATS, Operation, collective
from tilewire.kernels.reduction import sum_of_packets, term_of, two_shots
from tilewire.kernels.wire import PAGE, Wire, ahead, capacity, meet, meet_at, send
from tilewire.memory import address_of
from tilewire.teams import TEAM_WORLD

_MOST_LEVELS = tl.constexpr(15)
_MOST_HIDDEN = 1 << _MOST_LEVELS.value
_LEAST_BLOCK = 256
_LEAST_SLICE = 512
_MOST_SLICES = 32
# So many bytes of a GPU's rows leave it the registers to load the next ones meanwhile.
_BYTES_AT_ONCE = 16 << 10
# So many bytes from each lane stay in a GPU's cache between their sending and their use.
_ROUND_BYTES = 128 << 10


@triton.jit
def _add_pairs(terms):
    """Each row's sum, by adding neighbours until one is left. The order of a longer `tl.sum`
    depends on the batch and on the tensors' alignment.
    """
    for _ in tl.static_range(_MOST_LEVELS):
        if terms.shape[1] > 1:
            terms = tl.sum(terms.reshape(terms.shape[0], terms.shape[1] // 2, 2), 2)
    return terms


@triton.jit
def _add_residual(total, old, residual, inside, EVICTION: tl.constexpr):
    """Rounds as separate kernels would. Gives the new rows, and the sum of each one's squares."""
    new = (total.to(old.dtype).to(tl.float32) + old.to(tl.float32)).to(old.dtype)
    tl.store(residual, new, inside, eviction_policy=EVICTION)
    wide = new.to(tl.float32)
    even, odd = wide.reshape(wide.shape[0], wide.shape[1] // 2, 2).split()
    return wide, _add_pairs(tl.fma(even, even, odd * odd))


@triton.jit
def _normalised(wide, squares, scale, HIDDEN: tl.constexpr, EPS: tl.constexpr):
    return wide * tl.rsqrt(tl.fma(squares, 1 / HIDDEN, EPS)) * scale.to(tl.float32)


@triton.jit
def norm_in_packets(
    source,
    residual,
    weight,
    out,
    rows,
    boxes,
    places,
    wire,
    HIDDEN: tl.constexpr,
    EPS: tl.constexpr,
    BLOCK: tl.constexpr,
    SLICES: tl.constexpr,
    WORDS: tl.constexpr,
    THREADS: tl.constexpr,
):
    """A lane has at most one slice of a row, which is `BLOCK` wide."""
    await_earlier_kernels()
    row, start = tl.program_id(0) // SLICES, tl.program_id(0) % SLICES * BLOCK
    columns = start + tl.arange(0, BLOCK)[None, :]
    offsets, inside = row * HIDDEN + columns, (columns < HIDDEN) & (row < rows)
    old, scale = tl.load(residual + offsets, inside, 0.0), tl.load(weight + columns, inside, 0.0)
    tag, count = packets.next_tag(places), tl.where(row < rows, HIDDEN - start, 0)
    total, agreed = sum_of_packets(wire, boxes, source + offsets, 0, inside, count, "sum", WORDS)
    if agreed:
        wide, squares = _add_residual(total, old, residual + offsets, inside, "")
        if SLICES > 1:
            copies = _add_pairs(packets.share(places, tag, _any_of(squares), SLICES, THREADS))
            squares = _any_of(copies)
        tl.store(out + offsets, _normalised(wide, squares, scale, HIDDEN, EPS), inside)


@triton.jit
def _any_of(copies):
    """As integers, since a maximum of floats would drop a NaN."""
    return tl.max(copies.to(tl.int32, bitcast=True)).to(tl.float32, bitcast=True)


@triton.jit
def _place(top, rows, SHAPE: tl.constexpr):
    """`SHAPE` is the rows and the columns of a block, and the tensor's columns."""
    down, columns = tl.arange(0, SHAPE[0])[:, None], tl.arange(0, SHAPE[1])[None, :]
    inside = (down < tl.minimum(rows - top, SHAPE[0]).to(tl.int32)) & (columns < SHAPE[2])
    return top * SHAPE[2] + (down * SHAPE[2] + columns), inside


@triton.jit
def _fetch(residual, first, last, top, rows, SHAPE: tl.constexpr, EVICTION: tl.constexpr):
    offsets, inside = _place(top, rows, SHAPE)
    old = tl.load(residual + offsets, inside, 0.0, eviction_policy=EVICTION)
    one = tl.load(first + offsets, inside, 0.0, eviction_policy=EVICTION)
    other = one if last is None else tl.load(last + offsets, inside, 0.0, eviction_policy=EVICTION)
    return old, one, other


@triton.jit
def _normalise_rows(wire, own, residual, scale, out, rows, FORM: tl.constexpr, TERMS: tl.constexpr):
    """`TERMS` says where the members' terms are: "in place", "in slots", or "summed" in `out`."""
    SHAPE: tl.constexpr = (FORM[0], scale.shape[1], FORM[1])
    EPS: tl.constexpr = FORM[2]
    AHEAD: tl.constexpr = FORM[3]
    EVICTION: tl.constexpr = "evict_first" if FORM[4] else ""
    PULL: tl.constexpr = TERMS == "in place"
    if TERMS == "summed":
        first, last = out, None
    else:
        first, last = term_of(wire, 0, own, PULL), term_of(wire, wire.size - 1, own, PULL)
    if AHEAD:
        following = _fetch(residual, first, last, tl.zeros_like(rows), rows, SHAPE, EVICTION)
    for top in range(0, rows, SHAPE[0]):
        if AHEAD:
            old, one, other = following
            following = _fetch(residual, first, last, top + SHAPE[0], rows, SHAPE, EVICTION)
        else:
            old, one, other = _fetch(residual, first, last, top, rows, SHAPE, EVICTION)
        offsets, inside = _place(top, rows, SHAPE)
        total = one.to(tl.float32)
        if TERMS != "summed":
            for rank in range(1, wire.size - 1):
                term = tl.load(term_of(wire, rank, own, PULL) + offsets, inside, 0.0)
                total += term.to(tl.float32)
            total = tl.where(wire.size > 1, total + other.to(tl.float32), total)
        wide, squares = _add_residual(total, old, residual + offsets, inside, EVICTION)
        result = _normalised(wide, squares, scale, SHAPE[2], EPS)
        tl.store(out + offsets, result, inside, eviction_policy=EVICTION)


@triton.jit
def norm_in_slots(
    source,
    residual,
    weight,
    out,
    rows,
    wire,
    HIDDEN: tl.constexpr,
    EPS: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    TWO_SHOTS: tl.constexpr,
    PULL: tl.constexpr,
    AHEAD: tl.constexpr,
    MOST_ROWS: tl.constexpr,
):
    """With one shot, a slot must hold a row. With `AHEAD`, the next `ROWS` are loaded early. If a
    round has `MOST_ROWS`, which may be 0, what has been used leaves the cache first.
    """
    await_earlier_kernels()
    FORM: tl.constexpr = (ROWS, HIDDEN, EPS, AHEAD, MOST_ROWS > 0)
    columns = tl.arange(0, BLOCK)[None, :]
    scale = tl.load(weight + columns, columns < HIDDEN, 0.0)
    each = tl.cdiv(rows, tl.num_programs(0))
    first = tl.minimum(tl.program_id(0) * each, rows)
    at, left = first * HIDDEN, tl.minimum(each, rows - first)
    going = True
    if PULL and not TWO_SHOTS:
        # The members cannot read rows that this PE overwrites.
        address = source.to(tl.int64)
        going, alike = meet_at(wire, source, tl.where(address == out.to(tl.int64), 0, address))
        if alike:
            _normalise_rows(
                wire, source + at, residual + at, scale, out + at, left, FORM, "in place"
            )
            meet(wire)
            going = False
    most = capacity(wire, source) * (wire.size if TWO_SHOTS else 1)
    step = tl.maximum(most // HIDDEN, 1)
    if MOST_ROWS > 0:
        step = tl.minimum(step, MOST_ROWS)
    # A lane with no rows still meets the members.
    for done in range(0, tl.where(going, tl.maximum(left, 1), 0), step):
        here, now = at + done * HIDDEN, tl.minimum(left - done, step)
        if going:
            if TWO_SHOTS:
                going = two_shots(wire, source, out, here, now * HIDDEN, "sum", 8192, PULL)
                tl.debug_barrier()
            else:
                for distance in range(1, wire.size):
                    send(wire, ahead(wire, distance), source + here, now * HIDDEN)
                going = meet(wire)
        if going:
            TERMS: tl.constexpr = "summed" if TWO_SHOTS else "in slots"
            _normalise_rows(
                wire, source + here, residual + here, scale, out + here, now, FORM, TERMS
            )


class AllReduceNorm(Operation):
    """Adds the sum of the members' rows to a residual, and gives the RMS norm of that.

    All PEs make this together.
    """

    def __init__(
        self, hidden: int, dtype: Any, *, eps: float = 1e-6, team: Team = TEAM_WORLD
    ) -> None:
        super().__init__(team, dtype, hidden=hidden)
        if hidden > _MOST_HIDDEN:
            raise ValueError(f"AllReduceNorm: `hidden` is at most {_MOST_HIDDEN}, not {hidden}")
        seen = _runtime.all_gather("AllReduceNorm", TEAM_WORLD, eps)
        if not all(0 <= each == eps < math.inf for each in seen):
            raise ValueError(
                f"AllReduceNorm: `eps` must be one finite number from 0 up, not {seen}"
            )
        self._hidden, self._itemsize = hidden, self._type(self._dtype).itemsize
        self._block = max(triton.next_power_of_2(hidden), _LEAST_BLOCK)
        self._options = {"HIDDEN": hidden, "EPS": float(eps), "maxnreg": 128}
        self._places = self._zeros((self._workspace.lanes,), self._type("int64"))

    def _in_packets(self, rows: int) -> dict[str, int] | None:
        """The kernel's constants, or None if packets cannot hold so many rows."""
        workspace = self._workspace
        if not 0 < rows <= workspace.lanes:
            return None
        most = min(workspace.lanes // rows, max(self._block // _LEAST_SLICE, 1), _MOST_SLICES)
        slices = 1 << most.bit_length() - 1
        block = self._block // slices
        words = block * self._itemsize // packets.DATA_BYTES
        if words > workspace.box_words:
            return None
        warps = packets.warps_for(words)
        sizes = {"BLOCK": block, "SLICES": slices, "WORDS": workspace.box_words}
        return sizes | {"THREADS": warps * packets.LEAST_WORDS, "num_warps": warps}

    def _in_slots(self, size: int, wire: Wire) -> dict[str, int]:
        workspace, at_once = self._workspace, _BYTES_AT_ONCE // (self._block * self._itemsize)
        # One shot sends the tensor to each peer, and two shots send each peer two shares of it.
        spared = size * (self._size - 1) * (self._size - 2) // self._size
        row_bytes = self._hidden * self._itemsize
        is_twice = spared >= workspace.direct_bytes or row_bytes > wire.slot_pages * PAGE.value
        is_long = workspace.on_gpu and not is_twice and size > workspace.lanes * _ROUND_BYTES
        return {
            "BLOCK": self._block,
            "ROWS": max(at_once, 1) if workspace.on_gpu else 1,
            "TWO_SHOTS": is_twice,
            "PULL": size >= 4 * workspace.direct_bytes and not workspace.networked,
            "AHEAD": workspace.on_gpu and at_once > 0,
            "MOST_ROWS": _ROUND_BYTES // row_bytes if is_long else 0,
            "num_warps": 16,
        }

    @collective
    def __call__(self, tensor: Any, residual: Any, weight: Any, *, out: Any = None) -> Any:
        """`residual` is updated in place. `out` may be `tensor`."""
        with self._checking("__call__"):
            self._expect("tensor", tensor, (None, self._hidden))
            self._expect("weight", weight, (self._hidden,), FLOATS)
            self._expect_writable("residual", residual, tensor.shape, tensor, weight)
            out = self._result(out, tensor, tensor.shape, residual, weight)
        rows, workspace = len(tensor), self._workspace
        tensor = operands.plain(tensor)
        if operands.may_overlap(tensor, out) and address_of(tensor) != address_of(out):
            tensor = operands.clone(tensor)
        arguments: tuple[Any, ...] = tensor, residual, operands.plain(weight), out, rows
        wire = self._begin(f"__call__({rows} rows)")
        if options := self._in_packets(rows):
            kernel, arguments = norm_in_packets, (*arguments, workspace.boxes, self._places)
        else:
            kernel, options = norm_in_slots, self._in_slots(tensor.nbytes, wire)
        self._launch(kernel, workspace.lanes, *arguments, wire, **options, **self._options)
        self._group.check()
        return out
