"""What Pallas writes for single threads, the lines in the PTX, and the switch for real GPUs."""

import functools
import inspect
import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from job_runner import PATIENCE, ROOT
from mosaic.test_products import factors, fill, finish_tensor_core
from mosaic.writer import Writer, numbers
from mosaic_gpu.emulator import emulate
from mosaic_gpu.running import run_ptx
from tilewire import mosaic
from tilewire.mosaic import toolkit

jax = pytest.importorskip("jax")
plgpu = pytest.importorskip("jax.experimental.pallas.mosaic_gpu")


def on_cpu(text, *arrays):
    mosaic.compile(text)(*arrays)


def test_layouts_and_transforms_have_pallass_names(capfd):
    tiling = (plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128))
    x, names = numbers((128, 64), np.float16), ["WGMMA", "WGMMA_TRANSPOSED", "TCGEN05"]

    @functools.partial(plgpu.kernel, out_type=jax.typeof(x))
    def kernel(x_ref, _):
        for name in names:
            plgpu.print_layout("{}", plgpu.layout_cast(x_ref[...], getattr(plgpu.Layout, name)))
        plgpu.print_layout("{}", plgpu.layout_cast(x_ref[...], plgpu.Layout.WGMMA).max(1))

    mosaic.compile(mosaic.from_pallas(kernel, x), "sm_90a", assemble=False)
    k = Writer(x)
    for transforms in (("tile<[8, 64]>", "swizzle<128 : i32>"), ()):
        k.print_layout(
            k.view(k.shared(x.shape, "f16", *transforms), (8, 0), (8, 64)), format='"{}"'
        )
    mosaic.compile(k.text(), "sm_90a", assemble=False)
    expected = [*names, "WGMMA_ROW", f"({tiling[0]}, {tiling[1]})", "()"]
    assert capfd.readouterr().out.splitlines() == expected


def test_each_thread_holds_a_quarter_of_a_large_tile():
    x, out = numbers((64, 128)), np.zeros((64, 128), np.float32)

    @functools.partial(plgpu.kernel, out_type=jax.typeof(x))
    def kernel(x_ref, out_ref):
        out_ref[...] = plgpu.layout_cast(x_ref[...], plgpu.Layout.TMA_INDICES)

    run_ptx(mosaic.from_pallas(kernel, x), x, out)
    assert_array_equal(out, x)


@pytest.mark.parametrize("name", ["kernel.py", 'a "strange"\\ é.py'])
def test_the_ptx_names_its_source_lines(name):
    k = Writer(numbers(128), numbers(128))
    k.copy(*k.parameters)
    line = inspect.currentframe().f_lineno - 1
    escaped = "".join(f"\\{byte:02X}" for byte in name.encode())
    kernel = mosaic.compile(k.text().replace(__file__, escaped), "sm_90a")
    files = dict(re.findall(r'\.file\s+(\d+) "(.*)"', kernel.ptx))
    before_store = kernel.ptx[: kernel.ptx.index("st.global")]
    file, found = re.findall(r"\.loc\s+(\d+) (\d+)", before_store)[-1]
    assert (files[file][0], files[file][-3:], int(found)) == (name[0], ".py", line)
    assert (b".debug_line" in kernel.cubin) == bool(toolkit.find_ptxas("sm_90a"))


LOWER_FOR_A_GPU = """
import site, sys, types
site.addpackage(sys.argv[1], "tilewire_emulate.pth", None)
import jax
from jax.experimental.pallas import mosaic_gpu as plgpu

def double(x_ref, out_ref):
    out_ref[...] = 2 * x_ref[...]

x = jax.ShapeDtypeStruct((128,), "float32")
jax.local_devices = lambda backend=None: [types.SimpleNamespace(compute_capability="9.0")]
traced = jax.jit(plgpu.kernel(double, out_type=x)).trace(x)
print(traced.lower(lowering_platforms=("cuda",)).as_text())

def mismatched(x_ref, out_ref):
    start = plgpu.layout_cast(x_ref[...], plgpu.Layout.WG_STRIDED((128,), vec_size=1))
    turn = lambda _, row: plgpu.layout_cast(jax.numpy.ones(128), plgpu.Layout.WGMMA.reduce(1))
    out_ref[...] = jax.lax.fori_loop(0, x_ref[0].astype("int32"), turn, start)

def crowded(x_ref, out_ref):
    rows = plgpu.load(x_ref, (), layout=plgpu.Layout.TMA_INDICES_4, optimized=False)
    plgpu.print_layout("{}", rows)

for body, x in ((mismatched, x), (crowded, jax.ShapeDtypeStruct((8196,), "float32"))):
    try:
        jax.jit(plgpu.kernel(body, out_type=x)).trace(x).lower(lowering_platforms=("cuda",))
    except Exception as error:
        print(body.__name__, "raises", type(error).__name__)
"""


def test_the_switch_gives_xla_our_kernel():
    """Of a kernel that both compilers refuse, the error is JAX's."""
    found = subprocess.run(
        [sys.executable, "-c", LOWER_FOR_A_GPU, ROOT / "python"],
        env={**os.environ, "TILEWIRE_PALLAS": "1"},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert re.search(r"@tilewire_mosaic_gpu\(.*\.target sm_90a", found.stdout), found.stderr
    assert "mismatched raises ValueError" in found.stdout
    assert "crowded raises CompileError" in found.stdout


def as_from_pallas(k):
    return f"module attributes {{tilewire.parameters = []}} {{\n{k.text()}}}"


@pytest.mark.parametrize("run", [on_cpu, run_ptx])
def test_two_kinds_of_fp8_in_one_product(run):
    a, b = numbers((64, 32), ml_dtypes.float8_e4m3fn), numbers((16, 32), ml_dtypes.float8_e5m2, 1)
    k = Writer(a, b, out := np.zeros((64, 16), np.float32))
    left, right, total = *map(k.staged, k.parameters[:2]), k.load(k.parameters[2])
    total = k.wgmma(total, left, k.transposed(right), to=total.type)
    k.wait_for_products()
    k.vector_store(total, k.parameters[2])
    run(as_from_pallas(k), *k.arrays)
    assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32).T)
    with pytest.raises(mosaic.CompileError, match="same element type"):
        mosaic.compile(k.text())


def as_on_blackwell(text, *arrays):
    emulate(mosaic.compile(text, "sm_100a").program, *arrays)


@pytest.mark.parametrize("run", [on_cpu, as_on_blackwell])
@pytest.mark.parametrize("order", [1, -1])
def test_two_kinds_of_fp8_in_a_product_into_tensor_memory(run, order):
    left, right = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2][::order]
    a, b = numbers((128, 32), left), numbers((16, 32), right, 1)
    k = Writer(a, b, out := np.zeros((128, 16), np.float32))
    left, right, total = *map(k.staged, k.parameters[:2]), k.tensor(out.shape, "f32")
    k.tcgen05_mma(total, left, k.transposed(right), k.constant(0, "i1"), [], [], [])
    finish_tensor_core(k, k.barrier(orders_tensor_core=True))
    k.copy(total, k.parameters[2])
    k.tmem_dealloc(total)
    run(as_from_pallas(k), *k.arrays)
    assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32).T)


@pytest.mark.parametrize("run", [on_cpu, as_on_blackwell])
@pytest.mark.parametrize("n", [64, 256])
def test_scales_for_a_pair_of_blocks_with_64_rows_each(run, n):
    a, b, _, _ = factors(128, n, 256, ml_dtypes.float8_e5m2, np.float32)
    of_rows, of_columns = (2.0 ** numbers((size, 8), seed=size, limit=2) for size in (128, n))
    # Each half is padded to 128 rows. A piece has 4 scales of each, and a lane those 32 rows apart.
    pieces = [
        np.pad(each.reshape(2, -1, 8), [(0, 0), (0, 128 - len(each) // 2), (0, 0)], "edge")
        .reshape(2, 4, 32, 2, 4)
        .transpose(order)
        .astype(ml_dtypes.float8_e8m0fnu, "C")
        for each, order in [(of_rows, (0, 3, 2, 1, 4)), (of_columns, (3, 0, 2, 1, 4))]
    ]
    out, both = np.zeros((2, 64, n), np.float32), {"collective": True}
    halves = (
        a.reshape(2, 64, 256),
        b.T.reshape(2, -1, 256).copy(),
        pieces[0].reshape(2, 1, 2, 32, 16),
    )
    k = Writer(out, *halves, pieces[1].reshape(1, 2, 64, 16), grid=(2, 1, 1), cluster=(2, 1, 1))
    result, *own = (k.at(each, k.place("block_id")) for each in k.parameters[:4])
    left, right, *scales = map(k.staged, [*own, k.parameters[4]])
    total = k.tensor((64, n), "f32", **both)
    held = [k.tensor((rows, 8), "f8E8M0FNU", packing=4, **both) for rows in (128, 256)]
    barrier = k.barrier(orders_tensor_core=True)
    with k.when(k.place("block_id"), 0):
        for source, destination in zip(scales, held, strict=True):
            k.async_store_scales_smem_to_tmem(source, destination, **both)
        k.tcgen05_mma(total, left, k.transposed(right), k.constant(0, "i1"), *held, [], **both)
        k.tcgen05_commit_arrive(barrier, **both)
    k.wait_for(barrier)
    k.copy(total, result)
    k.sync_cluster()
    for each in (total, *held):
        k.tmem_dealloc(each)
    run(as_from_pallas(k), *k.arrays)
    scaled = a.astype(float) * of_rows.repeat(32, 1), b.astype(float) * of_columns.repeat(32, 1).T
    assert_array_equal(out.reshape(128, n), scaled[0] @ scaled[1])


@pytest.mark.parametrize("run", [on_cpu, as_on_blackwell])
def test_bytes_in_tensor_memory_are_a_factor(run):
    a, b, c, expected = factors(128, 32, 64, np.int8, np.int32)
    k = Writer(c, a, b.T.copy())
    total, left = fill(k, k.parameters[0]), k.tensor(a.shape, "i8", packing=4)
    k.async_store_smem_to_tmem(k.staged(k.parameters[1]), left)
    right = k.transposed(k.staged(k.parameters[2]))
    k.tcgen05_mma(total, left, right, k.constant(1, "i1"), [], [], [])
    finish_tensor_core(k, k.barrier(orders_tensor_core=True))
    k.copy(total, k.parameters[0])
    for each in (total, left):
        k.tmem_dealloc(each)
    run(as_from_pallas(k), *k.arrays)
    assert_array_equal(c, expected)
