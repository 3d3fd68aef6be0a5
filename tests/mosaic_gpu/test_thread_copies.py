"""`ctx.async_copy`, which code inside Pallas's `inline_mgpu` calls, in each of its forms."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic.writer import numbers
from mosaic_gpu.emulator import emulate
from mosaic_gpu.running import run_ptx
from tilewire import mosaic

jax = pytest.importorskip("jax")
plgpu = pytest.importorskip("jax.experimental.pallas.mosaic_gpu")
mgpu = pytest.importorskip("jax.experimental.mosaic.gpu")
gpu = pytest.importorskip("jax._src.lib.mlir.dialects").gpu

PLAIN = plgpu.RefType()


def on_cpu(text, *arrays):
    mosaic.compile(text)(*arrays)


def as_on_blackwell(text, *arrays):
    emulate(mosaic.compile(text, "sm_100a").program, *arrays)


def arranged(swizzle):
    """For f32: the transforms of shared memory, and the options of a copy to or from it."""
    if swizzle is None:
        return (), {}
    tile = (8, swizzle // 4)
    options = {"swizzle": swizzle, "gmem_transform": mgpu.TileTransform(tile)}
    return (plgpu.TilingTransform(tile), plgpu.SwizzleTransform(swizzle)), options


def new_barrier(words):
    """The whole cluster sees it initialized."""
    from jax._src.lib.mlir.dialects import nvvm

    barrier = mgpu.BarrierRef.initialize(words, arrival_count=1)
    nvvm.cluster_arrive()
    nvvm.cluster_wait()
    return barrier


def result_of(run, body, inputs, out_shape, tile_shape, transforms, **options):
    """`body` takes the inputs, the output, a tile and the memory of a barrier."""
    with jax.enable_x64():
        scratch = [plgpu.SMEM(tile_shape, "f4", transforms=transforms), plgpu.SMEM((1,), np.int64)]
        out_type = jax.ShapeDtypeStruct(out_shape, np.float32)
        kernel = plgpu.kernel(body, out_type=out_type, scratch_types=scratch, **options)
        arch = "sm_100a" if run is as_on_blackwell else "sm_90a"
        text = mosaic.from_pallas(kernel, *inputs, arch=arch)
    out = np.zeros(out_shape, np.float32)
    run(text, *inputs, out)
    return out


def contents(tile):
    return plgpu.layout_cast(tile[...], plgpu.Layout.WGMMA)


@pytest.mark.parametrize("run", [on_cpu, run_ptx])
def test_swizzled_tiles(run):
    x = numbers((2, 64, 64))
    transforms, form = arranged(128)

    @plgpu.inline_mgpu(arg_types=(PLAIN, plgpu.RefType(transforms), PLAIN))
    def load(launch, source, tile, words):
        barrier = new_barrier(words)
        launch.async_copy(src_ref=source, dst_ref=tile, gmem_slice=1, barrier=barrier, **form)
        barrier.wait()

    @plgpu.inline_mgpu(arg_types=(plgpu.RefType(transforms), PLAIN))
    def store(launch, tile, target):
        with mgpu.single_thread():
            launch.async_copy(src_ref=tile, dst_ref=target, gmem_slice=0, predicate=None, **form)
        launch.await_async_copy(0)

    def body(x_ref, out_ref, tile, words):
        load(x_ref, tile, words)
        out_ref[1] = contents(tile)
        store(tile, out_ref)

    assert_array_equal(result_of(run, body, [x], x.shape, (64, 64), transforms), [x[1], x[1]])


@pytest.mark.parametrize(
    ("run", "tracking"),
    [
        (on_cpu, None),
        (run_ptx, None),
        *((run, each) for run in (on_cpu, as_on_blackwell) for each in ("whole", 0, 1)),
    ],
)
def test_a_collective_load(run, tracking):
    """With `tracking` the first block waits for both, and a number is the axis that they share."""
    from jax._src.lib.mlir.dialects import arith, nvvm

    x = numbers((2, 128, 64))
    transforms, form = arranged(128)
    if tracking is not None:
        kinds = mgpu.CopyPartition
        how = kinds.REPLICATED if tracking == "whole" else kinds.PARTITIONED(tracking)
        form["leader_tracked"] = how
    expected = np.stack(np.split(x[1], 2, tracking) if tracking in (0, 1) else [x[1]] * 2)

    @plgpu.inline_mgpu(arg_types=(PLAIN, plgpu.RefType(transforms), PLAIN))
    def load(launch, source, tile, words):
        barrier, axis = new_barrier(words), gpu.Dimension.x
        launch.async_copy(
            src_ref=source, dst_ref=tile, gmem_slice=1, barrier=barrier, collective=axis, **form
        )
        rank = gpu.cluster_block_id(axis)
        last = mgpu.c(1 if tracking is None else 0, rank.type)
        with mgpu.when(arith.cmpi(arith.CmpIPredicate.ule, rank, last)):
            barrier.wait()
        nvvm.cluster_arrive()
        nvvm.cluster_wait()

    def body(x_ref, out_ref, tile, words):
        load(x_ref, tile, words)
        out_ref[jax.lax.axis_index("x")] = contents(tile)

    pair = {"cluster": (2,), "cluster_names": ("x",)}
    out = result_of(run, body, [x], expected.shape, expected.shape[1:], transforms, **pair)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("run", "swizzle", "layout", "dtype"),
    [
        *((run, 128, "TMA_INDICES", np.uint32) for run in (on_cpu, run_ptx, as_on_blackwell)),
        *((run, None, "TMA_INDICES_4", np.uint8) for run in (on_cpu, run_ptx)),
        (as_on_blackwell, 64, "TMA_INDICES_4", np.uint32),
    ],
)
def test_a_gather_and_a_scatter(run, swizzle, layout, dtype):
    x, random = numbers((100, 128)), np.random.default_rng(0)
    sources, targets = (random.permutation(100)[:32].astype(dtype) for _ in range(2))
    (transforms, form), layout = arranged(swizzle), getattr(plgpu.Layout, layout)

    @plgpu.inline_mgpu(arg_types=(PLAIN, PLAIN, plgpu.RefType(transforms), PLAIN, layout, layout))
    def move(launch, source, target, tile, words, taken, given):
        barrier, copy = new_barrier(words), functools.partial(launch.async_copy, **form)
        copy(src_ref=source, dst_ref=tile, gmem_slice=(taken, slice(64, 128)), barrier=barrier)
        barrier.wait()
        copy(src_ref=tile, dst_ref=target, gmem_slice=(given, slice(None)))
        launch.await_async_copy(0)

    def body(x_ref, sources_ref, targets_ref, out_ref, tile, words):
        rows = [plgpu.layout_cast(each[...], layout) for each in (sources_ref, targets_ref)]
        move(x_ref, out_ref, tile, words, *rows)

    expected = np.zeros((100, 64))
    expected[targets] = x[sources, 64:]
    out = result_of(run, body, [x, sources, targets], expected.shape, (32, 64), transforms)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("run", [on_cpu, run_ptx])
@pytest.mark.parametrize("swizzle", [None, 128])
def test_a_load_by_cp_async(run, swizzle):
    x = numbers((64, 64))
    transforms, form = arranged(swizzle)

    @plgpu.inline_mgpu(arg_types=(PLAIN, plgpu.RefType(transforms)))
    def load(launch, source, tile):
        how = mgpu.AsyncCopyImplementation.CP_ASYNC
        launch.async_copy(src_ref=source, dst_ref=tile, implementation=how, **form)
        launch.await_cp_async_copy(0)

    def body(x_ref, out_ref, tile, _):
        load(x_ref, tile)
        out_ref[...] = contents(tile)

    assert_array_equal(result_of(run, body, [x], x.shape, x.shape, transforms), x)
