"""Pallas kernels on unsigned integers, whose top bits are set, give NumPy's results."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic.writer import Writer
from mosaic_gpu.emulator import emulate
from mosaic_gpu.running import run_both
from tilewire import mosaic

jax = pytest.importorskip("jax")
pl = pytest.importorskip("jax.experimental.pallas")
plgpu = pytest.importorskip("jax.experimental.pallas.mosaic_gpu")


def any_numbers(dtype, *shapes):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    return [random.integers(limits.min, limits.max, shape, dtype) for shape in shapes]


def assert_gives(expected, body, *inputs, target="sm_90a", **options):
    kernel = plgpu.kernel(body, out_type=jax.typeof(expected), **options)
    text = mosaic.from_pallas(kernel, *inputs, arch=target)
    by_reference, by_ptx = np.zeros((2, *expected.shape), expected.dtype)
    mosaic.compile(text)(*inputs, by_reference)
    emulate(mosaic.compile(text, target, assemble=False).program, *inputs, by_ptx)
    assert_array_equal([by_reference, by_ptx], [expected] * 2)


@pytest.mark.parametrize("dtype", [np.uint32, np.int32])
@pytest.mark.parametrize("kind", ["min", "max"])
def test_an_atomic_store(kind, dtype):
    def body(x_ref, y_ref, out_ref):
        out_ref[...] = x_ref[...]
        getattr(plgpu, f"atomic_{kind}")(out_ref, y_ref[...])

    x, y = any_numbers(dtype, 128, 128)
    assert_gives(getattr(np, kind)([x, y], 0), body, x, y)


def test_a_reducing_copy():
    def body(x_ref, y_ref, out_ref, staged):
        out_ref[...], staged[...] = x_ref[...], y_ref[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(staged, out_ref, reduction_op="max")
        plgpu.wait_smem_to_gmem(0)

    x, y = any_numbers(np.uint32, 128, 128)
    assert_gives(np.maximum(x, y), body, x, y, scratch_types=[plgpu.SMEM((128,), np.uint32)])


def test_an_atomic_store_to_another_block():
    def body(x_ref, y_ref, out_ref, staged, barrier):
        staged[...] = x_ref[...]
        place = {"cluster_idx": 0, "cluster_dim": "c"}
        plgpu.async_store_smem(y_ref[...], staged, barrier, atomic="max", **place)
        plgpu.barrier_wait(barrier)
        out_ref[...] = staged[...]

    x, y = any_numbers(np.uint32, 128, 128)
    scratch = [plgpu.SMEM((128,), np.uint32), plgpu.Barrier()]
    cluster = {"cluster": (1,), "cluster_names": ("c",)}
    assert_gives(np.maximum(x, y), body, x, y, scratch_types=scratch, **cluster)


def product(multiply, dtype, rows, *scratch, **options):
    def body(a_ref, b_ref, out_ref, a_staged, b_staged, *rest):
        a_staged[...], b_staged[...] = a_ref[...], b_ref[...]
        plgpu.commit_smem()
        out_ref[...] = multiply(a_staged, plgpu.transpose_ref(b_staged, (1, 0)), *rest)

    a, b = any_numbers(dtype, (rows, 128), (64, 128))
    scratch = [plgpu.SMEM(a.shape, dtype), plgpu.SMEM(b.shape, dtype), *scratch]
    expected = a.astype(np.int32) @ b.T.astype(np.int32)
    assert_gives(expected, body, a, b, scratch_types=scratch, **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_wgmma(dtype):
    def accumulate(a, b, total):
        plgpu.wgmma(total, a, b)
        return total[...]

    def multiply(a, b):
        return pl.run_scoped(functools.partial(accumulate, a, b), plgpu.ACC((64, 64), np.int32))

    product(multiply, dtype, 64)


def test_tcgen05_mma():
    def multiply(a, b, total, barrier):
        plgpu.tcgen05_mma(total, a, b, barrier, accumulate=False)
        plgpu.barrier_wait(barrier)
        return plgpu.async_load_tmem(total)

    scratch = [plgpu.TMEM((128, 64), np.int32), plgpu.Barrier(orders_tensor_core=True)]
    product(multiply, np.uint8, 128, *scratch, target="sm_100a")


def test_mma():
    a, b = any_numbers(np.uint8, (64, 32), (32, 8))
    k = Writer(np.zeros((64, 8), np.int32), a, b)
    loaded = [k.load(each) for each in k.parameters]
    total = k.mma(*loaded, to=loaded[0].type, **{"tilewire.unsigned": "unit"})
    k.vector_store(total, k.parameters[0])
    run_both(k)
    assert_array_equal(k.arrays[0], a.astype(np.int32) @ b)
