"""Writes `ctx.async_copy`, which code inside `inline_mgpu` calls, as operations of the dialect.

JAX's own version has the host build a tensor map, in a form that only JAX's runtime can read.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

_LEADER = object()
# One instruction of a gather or a scatter moves this many rows.
_ROWS_AT_ONCE = 4


@dataclasses.dataclass(frozen=True)
class _Piece:
    """What one operation moves. A length of -1 drops its dimension of `remote`."""

    shared: Any
    remote: Any
    indices: list[Any]
    lengths: list[int]


def _as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, tuple | list) else () if given is None else (given,)


def _word(number: Any) -> Any:
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import arith
    from jax.experimental.mosaic import gpu

    i32 = ir.IntegerType.get_signless(32)
    if not isinstance(number, ir.Value):
        return gpu.c(number, i32)
    return number if number.type == i32 else arith.index_cast(i32, number)


def _window(shared: Any, ref: Any, where: Any, transforms: Any) -> _Piece:
    """The reference with its transforms applied, and the slice's indices and lengths in that."""
    from jax._src.lib.mlir import ir
    from jax.experimental.mosaic import gpu

    starts, lengths, is_dropped = gpu.utils.parse_indices(where, ref.type.shape, check_oob=False)
    starts = [x if isinstance(x, ir.Value) else gpu.c(x, ir.IndexType.get()) for x in starts]
    # The transforms are for the dimensions that remain, so the dropped ones go to the front.
    dropped = sum(is_dropped)
    if dropped:
        order = tuple(sorted(range(len(lengths)), key=lambda axis: not is_dropped[axis]))
        transforms = (gpu.TransposeTransform(order), *(each.batch(dropped) for each in transforms))
    for each in transforms:
        ref, starts = each.apply(ref), each.transform_index(starts)
        lengths = each.transform_shape(lengths)
    return _Piece(shared, ref, list(map(_word, starts)), [-1] * dropped + list(lengths[dropped:]))


def _gathered(shared: Any, ref: Any, where: Any, transforms: Any) -> tuple[list[_Piece], Any]:
    """A piece for each four rows of each column of tiles, and which threads copy those."""
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import arith
    from jax.experimental.mosaic import gpu
    from jax.experimental.mosaic.gpu import fragmented_array

    rows, *columns = where
    layouts = (fragmented_array.TMA_INDICES_LAYOUT, fragmented_array.TMA_INDICES_4_LAYOUT)
    if ref.type.rank != 2 or getattr(rows, "layout", None) not in layouts:
        raise ValueError(
            "A gather or a scatter takes the rows of a matrix, by indices in the layout "
            "TMA_INDICES or TMA_INDICES_4."
        )
    (_, start), (_, width), _ = gpu.utils.parse_indices(
        (slice(None), *columns), ref.type.shape, check_oob=False
    )
    tiling: Any = getattr(transforms[0], "tiling", ()) if len(transforms) == 1 else ()
    if transforms and (len(tiling) != 2 or tiling[0] % _ROWS_AT_ONCE != 0):
        raise ValueError(
            "A gather or a scatter moves four rows of a matrix at a time. Its only transform can "
            f"be a tiling with a multiple of four rows, and not {transforms}."
        )
    index, is_by_warp = ir.IndexType.get(), rows.layout == layouts[0]
    warps = gpu.utils.WARPS_IN_WARPGROUP if is_by_warp else 1
    warp = arith.index_castui(index, arith.remui(gpu.warp_idx(), _word(warps)))
    tall, wide = tiling or (rows.shape[0], width)
    pieces = []
    for (turn, four), tile in itertools.product(
        enumerate(rows.registers.flat), range(width // wide)
    ):
        row = arith.muli(arith.addi(warp, gpu.c(turn * warps, index)), gpu.c(_ROWS_AT_ONCE, index))
        outer = (arith.divui(row, gpu.c(tall, index)), tile) if tiling else ()
        inner = gpu.ds(arith.remui(row, gpu.c(tall, index)), _ROWS_AT_ONCE)
        words = ir.VectorType.get([_ROWS_AT_ONCE], ir.IntegerType.get_signless(32))
        indices = [
            four if four.type == words else arith.extui(words, four),
            arith.addi(_word(start), _word(tile * wide)),
        ]
        part = gpu.memref_slice(shared, (*outer, inner))
        pieces.append(_Piece(part, ref, indices, [_ROWS_AT_ONCE, wide]))
    group = gpu.ThreadSubset.WARP if is_by_warp else gpu.ThreadSubset.WARPGROUP
    return pieces, gpu.utils.single_thread_predicate(group)


def _tracking(given: Any, piece: _Piece) -> Any:
    """The attribute for `leader_tracked`. Transforms may have moved the axis that is halved."""
    from jax.experimental.mosaic import gpu

    kept = [each for each in piece.lengths if each != -1]
    for axis, (whole, own) in enumerate(zip(kept, piece.shared.type.shape, strict=True)):
        if hasattr(given, "axis") and whole != own:
            return gpu.dialect.CopyPartitionedAttr.get(axis)
    return gpu.dialect.CopyReplicatedAttr.get()


def _load(piece: _Piece, barrier: Any, collective: Any, oob_mode: int, **options: Any) -> Any:
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import builtin
    from jax.experimental.mosaic import gpu

    i32 = ir.IntegerType.get_signless(32)
    kind = ir.MemRefType.get((), gpu.dialect.BarrierType.get(), memory_space=gpu.utils.smem())
    options = {name: value for name, value in options.items() if value is not None}
    if "gmem_peer_id" in options and not hasattr(gpu.dialect.AsyncLoadOp, "gmem_peer_id"):
        raise NotImplementedError(
            "A `ctx.async_copy` from a peer needs JAX 0.11 or later, since this jaxlib's "
            "`async_load` cannot name a peer."
        )
    return gpu.dialect.AsyncLoadOp(
        source=piece.remote,
        destination=piece.shared,
        barrier=builtin.unrealized_conversion_cast([kind], [barrier.get_ptr()]),
        indices=piece.indices,
        slice_lengths=piece.lengths,
        collective=ir.ArrayAttr.get([ir.IntegerAttr.get(i32, each) for each in collective]),
        oob_fill_mode=ir.IntegerAttr.get(i32, oob_mode),
        **options,
    )


def _store(piece: _Piece, peer: Any, reduction: str | None, predicate: Any) -> Any:
    from jax.experimental.mosaic import gpu

    is_broadcast = peer is gpu.GLOBAL_BROADCAST
    return gpu.dialect.AsyncStoreOp(
        *(piece.shared, piece.remote, piece.indices, piece.lengths),
        predicate=predicate,
        commit_group=False,
        reduction_op=reduction and getattr(gpu.dialect.TMAReduction, reduction.capitalize()),
        gmem_peer_id=None if is_broadcast else peer,
        is_global_broadcast=is_broadcast,
    )


def _copy_by_engine(
    launch: Any,
    *,
    src_ref: Any,
    dst_ref: Any,
    gmem_slice: Any = (),
    gmem_transform: Any = (),
    gmem_peer_id: Any = None,
    barrier: Any = None,
    swizzle: int | None = None,
    arrive: bool | None = None,
    collective: Any = None,
    leader_tracked: Any = None,
    predicate: Any = _LEADER,
    reduction_op: str | None = None,
    oob_mode: int = 2,
) -> None:
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import arith, nvvm
    from jax.experimental.mosaic import gpu

    i32 = ir.IntegerType.get_signless(32)
    is_store = gpu.utils.is_smem_ref(src_ref)
    shared, remote = (src_ref, dst_ref) if is_store else (dst_ref, src_ref)
    where, transforms, axes = map(_as_tuple, (gmem_slice, gmem_transform, collective))
    if predicate is _LEADER:
        predicate = gpu.utils.single_thread_predicate(gpu.ThreadSubset.WARPGROUP)
    elif predicate is None:
        predicate = gpu.c(1, ir.IntegerType.get_signless(1))
    if any(isinstance(each, gpu.FragmentedArray) for each in where):
        pieces, issues = _gathered(shared, remote, where, transforms)
    else:
        pieces, issues = [_window(shared, remote, where, transforms)], predicate
    if gmem_peer_id is not None:
        # JAX takes a module with NVSHMEM's declarations for one that reaches other devices.
        launch._ensure_nvshmem_decls()
    peer = _word(gmem_peer_id) if isinstance(gmem_peer_id, int) else gmem_peer_id

    if is_store:
        copies = [_store(each, peer, reduction_op, issues) for each in pieces]
        if arrive is not False:
            nvvm.cp_async_bulk_commit_group()
    else:
        blocks = math.prod(launch.cluster_size[each] for each in axes)
        is_pair = leader_tracked is not None and blocks > 1
        if arrive is not False:
            size = math.prod(shared.type.shape) * gpu.bitwidth(shared.type.element_type) // 8
            # The first block of a pair waits for the bytes of both.
            if is_pair:
                rank = _word(gpu.utils.cluster_idx(axes))
                is_first = arith.cmpi(arith.CmpIPredicate.eq, rank, _word(0))
                size, predicate = size * blocks, arith.andi(predicate, is_first)
            barrier.arrive_expect_tx(size, predicate=predicate)
        options = {"predicate": issues, "gmem_peer_id": peer}
        options["leader_tracked"] = _tracking(leader_tracked, pieces[0]) if is_pair else None
        copies = [_load(each, barrier, axes, oob_mode, **options) for each in pieces]
    for each in copies:
        each.attributes["tilewire.swizzle"] = ir.IntegerAttr.get(i32, swizzle or 16)


def in_the_dialect(stock: Callable[..., None]) -> Callable[..., None]:
    """Returns what takes the place of `stock`, which is JAX's own `LaunchContext.async_copy`."""
    from jax.experimental.mosaic.gpu.launch_context import AsyncCopyImplementation

    def async_copy(launch: Any, *, implementation: Any = None, **options: Any) -> None:
        # `cp.async` needs no tensor map, so JAX's own code for it serves.
        if implementation is AsyncCopyImplementation.CP_ASYNC:
            return stock(launch, implementation=implementation, **options)
        return _copy_by_engine(launch, **options)

    return async_copy
