"""Kernels that reach other PEs, each with every PE's arrays and what NumPy expects of them."""

import dataclasses
import functools
from unittest import mock

import ml_dtypes
import numpy as np

from mosaic.writer import WGMMA_LAYOUT, Writer, numbers, vector
from tilewire import mosaic

TILED = ("tile<[8, 64]>", "swizzle<128 : i32>")
BITWISE = [np.bitwise_and, np.bitwise_or, np.bitwise_xor]
NARROW_FLOATS = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


@dataclasses.dataclass
class Case:
    """The first axis of each array is that of the PEs. Scoped semaphores are left out."""

    text: str
    before: list[np.ndarray]
    after: list[np.ndarray]
    # The arguments that need not be symmetric.
    private: tuple[int, ...] = ()


class PeerWriter(Writer):
    def __init__(self, *arrays, **sizes):
        super().__init__(*(each[0] for each in arrays), **sizes)
        self.before = list(arrays)

    def call(self, name, *operands, to="i32"):
        return self.op("func.call", *operands, to=to, callee=f"@{name}")

    def pe_at(self, distance):
        count = self.call("nvshmem_n_pes")
        ahead = self.arith("addi", self.arith("addi", self.call("nvshmem_my_pe"), count), distance)
        return self.arith("remsi", ahead, count)

    def on_pe(self, ref, pe):
        pointer = self.call("nvshmem_ptr", self.cast(ref, "!llvm.ptr"), pe, to="!llvm.ptr")
        return self.cast(pointer, ref.type)

    def on_every_pe(self, ref):
        pointer = self.call("nvshmemx_mc_ptr", 0, self.cast(ref, "!llvm.ptr"), to="!llvm.ptr")
        return self.cast(pointer, ref.type)

    def text(self):
        signatures = {
            "nvshmem_my_pe": "() -> i32",
            "nvshmem_n_pes": "() -> i32",
            "nvshmem_ptr": "(!llvm.ptr, i32) -> !llvm.ptr",
            "nvshmemx_mc_ptr": "(i32, !llvm.ptr) -> !llvm.ptr",
        }
        declared = (f"func.func private @{name}{types}\n" for name, types in signatures.items())
        return "".join(declared) + super().text()

    def case(self, *after, **options):
        expected = [
            np.broadcast_to(new, old.shape).astype(old.dtype)
            for old, new in zip(self.before, after, strict=True)
        ]
        return Case(self.text(), self.before, expected, **options)


def copies(count):
    """A tile from the next PE goes to the one before, to its own slot on all, and into a sum."""
    x = numbers((count, 16, 128), np.float16)
    k = PeerWriter(x, 0 * x, np.zeros((count, *x.shape), x.dtype), x + 1)
    source, inbox, gathered, total = k.parameters
    tile = k.shared((16, 128), "f16", *TILED)
    k.fetch(source, tile, pe=k.pe_at(1))
    k.start_store(tile, inbox, pe=k.pe_at(-1))
    k.start_store(tile, gathered, (k.pe_at(0), 0, 0), (-1, 16, 128), is_global_broadcast=True)
    k.start_store(tile, total, is_global_broadcast=True, reduction_op=0)
    k.wait_for_stores()
    return k.case(x, np.roll(x, -2, 0), np.roll(x, -1, 0), x + 1 + x.sum(0))


def edges(count):
    """Of five dimensions, which leave none for the PEs. What is outside is not another PE's."""
    x = numbers((count, 2, 3, 2, 6, 16), np.int32)
    k = PeerWriter(x, 0 * x, np.ones((count, 2, 2, 2, 4, 16), x.dtype))
    source, inbox, padded = k.parameters
    tile = k.shared((2, 2, 2, 4, 16), "i32")
    k.fetch(source, tile, (1, 2, 0, 4, 0), pe=k.pe_at(1))
    k.copy(tile, padded)
    k.start_store(tile, inbox, (1, 2, 0, 4, 0), pe=k.pe_at(1))
    k.wait_for_stores()
    corner, sent = np.zeros_like(k.before[2]), 0 * x
    corner[:, :1, :1, :, :2] = np.roll(x, -1, 0)[:, 1:, 2:, :, 4:]
    sent[:, 1:, 2:, :, 4:] = x[:, 1:, 2:, :, 4:]
    return k.case(x, sent, corner, private=(2,))


def by_threads(count):
    """All that sm_80 has too: `cp.async` from a peer, and vectors through its pointers."""
    x = numbers((count, 8, 128))
    k = PeerWriter(x, 0 * x, 0 * x, 0 * x)
    source, inbox, fetched, total = k.parameters
    tile = k.shared((8, 128), "f32")
    k.start_load(source, tile, None, pe=1, oob_fill_mode=1)
    k.op("nvvm.cp.async.wait.group", n=0)
    k.copy(tile, fetched)
    k.copy(k.on_pe(source, k.pe_at(1)), k.on_pe(inbox, k.pe_at(-1)))
    everyone = k.on_every_pe(source)
    k.vector_store(
        k.multimem_load_reduce(everyone, to=vector((8, 128), "f32"), reduction_type=0), total
    )
    return k.case(x, np.roll(x, -2, 0), x[1], x.sum(0), private=(2, 3))


def any_bits(shape, dtype):
    size = np.dtype(dtype).itemsize
    return (
        np.random.default_rng(size).integers(0, 256, (*shape, size), np.uint8).view(dtype)[..., 0]
    )


def reductions(dtype, count):
    """Each that the type has, on any bits: so also on NaNs, and with sums that overflow."""
    x = any_bits((count, 1024), dtype)
    if x.dtype.kind == "i":
        unsigned = x.view(f"u{x.itemsize}")
        pairs = [(np.add, x), *((each, x) for each in BITWISE)]
        pairs += [(each, y) for y in (unsigned, x) for each in (np.minimum, np.maximum)]
        kinds = [0, *range(3, 10)]
    else:
        kinds = range(1 if dtype == np.float32 else 3)
        pairs = [(each, x.astype(np.float32)) for each in (np.add, np.fmin, np.fmax)][: len(kinds)]
    k = PeerWriter(x, np.zeros((count, len(kinds), 1024), dtype))
    source, out = k.parameters
    for row, kind in enumerate(kinds):
        to = vector((1024,), source.element)
        k.vector_store(k.multimem_load_reduce(source, to=to, reduction_type=kind), k.at(out, row))
    with np.errstate(all="ignore"):
        totals = [functools.reduce(function, y).astype(dtype) for function, y in pairs]
    return k.case(x, np.stack(totals), private=(1,))


def stores(count):
    """Of each width, and in a layout that gives a thread only two bytes in a row."""
    types = [np.int8, np.int8, np.float16, np.float32, np.int64]
    inputs = [numbers((count, 64, 32), each, seed) for seed, each in enumerate(types)]
    k = PeerWriter(*inputs, *(np.zeros((count, *each.shape), each.dtype) for each in inputs))
    for index, (source, out) in enumerate(zip(k.parameters, k.parameters[5:], strict=False)):
        tile = k.load(source)
        if index == 0:
            tile = k.layout_cast(tile, to=tile.type, new_layout=WGMMA_LAYOUT)
        k.vector_store(tile, k.at(out, k.pe_at(0)), multimem=True)
    return k.case(*inputs, *inputs, private=tuple(range(5)))


def atomics(dtype, count):
    """The second array has one element for every eight threads."""
    functions = [np.add, np.minimum, np.maximum, *BITWISE][
        : 6 if dtype in (np.int32, np.int64) else 1
    ]
    x, short = numbers((count, 256), dtype), numbers((count, 16), dtype)
    old = numbers((count, len(functions), 256), dtype, seed=1)
    k = PeerWriter(x, short, old, 0 * short)
    for kind in range(len(functions)):
        target = k.at(k.on_every_pe(k.parameters[2]), kind)
        k.vector_store(k.load(k.parameters[0]), target, multimem=True, atomic_type=kind)
    k.vector_store(k.load(k.parameters[1]), k.parameters[3], multimem=True, atomic_type=0)
    new = [functools.reduce(each, x, old[:, kind]) for kind, each in enumerate(functions)]
    return k.case(x, short, np.stack(new, 1), short.sum(0), private=(0, 1))


def from_pallas(function, inputs, outputs, **options):
    import jax

    count = len(inputs[0])
    mesh = jax.sharding.AbstractMesh((count,), ("x",))
    sharded = jax.shard_map(
        function, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False
    )
    text = mosaic.from_pallas(sharded, *(each[0] for each in inputs), core_count=3)
    after = [
        np.broadcast_to(each, (count, *each.shape[1:])).astype(inputs[0].dtype) for each in outputs
    ]
    return Case(text, [*inputs, *map(np.zeros_like, after)], [*inputs, *after], **options)


def ring(count):
    """Each PE writes to the next, signals it, and doubles what it is sent itself."""
    import jax
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    x = numbers((count, 4, 256), np.int32)

    def kernel(x_ref, inbox, doubled, firsts, arrived):
        me = jax.lax.axis_index("x")
        following = jax.lax.rem(me + 1, count)
        plgpu.remote_ref(inbox, following)[...] = x_ref[...]
        plgpu.multimem_store(x_ref[0, 0], firsts.at[me], "x")
        pl.semaphore_signal(arrived, device_id=following)
        pl.semaphore_wait(arrived)
        doubled[...] = 2 * inbox[...]

    types = [jax.ShapeDtypeStruct(shape, x.dtype) for shape in (x[0].shape, x[0].shape, (count,))]
    function = plgpu.kernel(kernel, out_type=types, scratch_types=[plgpu.SemaphoreType.REGULAR])
    sent = np.roll(x, 1, 0)
    return from_pallas(function, [x], [sent, 2 * sent, x[None, :, 0, 0]], private=(0, 2))


def all_gather(count):
    from jax.experimental.pallas.ops.gpu.all_gather_mgpu import all_gather

    x = numbers((count, 16, 256), ml_dtypes.bfloat16)
    function = functools.partial(all_gather, axis_name="x", num_blocks=2, tile_size=1024)
    return from_pallas(function, [x], [x.reshape(1, -1, 256)], private=(0,))


def reduce_scatter(count):
    from jax.experimental.pallas.ops.gpu.reduce_scatter_mgpu import reduce_scatter

    x = numbers((count, 16 * count, 256), np.float16)
    function = functools.partial(reduce_scatter, axis_name="x", num_blocks=2, tile_size=1024)
    return from_pallas(function, [x], [x.sum(0).reshape(count, 16, 256)], private=(1,))


def all_gather_matmul(count):
    from jax.experimental.pallas.ops.gpu import collective_matmul_mgpu as shipped

    a = numbers((count, 128, 192), np.float16, limit=3)
    b = numbers((count, 192, 128), np.float16, seed=1, limit=3)
    config = shipped.TuningConfig(64, 64, 64, 2)
    function = functools.partial(shipped.all_gather_lhs_matmul, axis_name="x", config=config)
    passed_on = np.stack([np.roll(a, -step, 0) for step in range(1, count)], 1)
    outputs = [a.reshape(-1, 192).astype(np.float32) @ b, passed_on]
    with mock.patch.multiple("jax", device_count=lambda: count, process_count=lambda: count):
        return from_pallas(function, [a, b], outputs, private=(0, 1, 2))


def _for_each(function, types):
    return {
        f"{function.__name__}_{np.dtype(each).name}": functools.partial(function, each)
        for each in types
    }


BY_HAND = {
    **{each.__name__: each for each in (copies, edges, by_threads, stores)},
    **_for_each(reductions, [np.int32, np.int64, np.float32, *NARROW_FLOATS]),
    **_for_each(atomics, [np.int32, np.int64, np.float32, *NARROW_FLOATS[:2]]),
}
FROM_PALLAS = {
    each.__name__: each for each in (ring, all_gather, reduce_scatter, all_gather_matmul)
}
CASES = {**BY_HAND, **FROM_PALLAS}


def assert_same(found, expected):
    """Any NaN stands for any other."""
    wide = np.int64 if expected.dtype.kind in "iu" else np.float32
    np.testing.assert_array_equal(found.astype(wide), expected.astype(wide), strict=True)
