"""Ordinary JAX programs. test_emulated_jax.py runs these under `--emulate h100:2 --check`."""

import functools
import json

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.mosaic.gpu import profiler
from jax.experimental.pallas import mosaic_gpu as plgpu
from numpy.testing import assert_array_equal

from mosaic.writer import numbers

both_semantics = pytest.mark.parametrize("semantics", plgpu.LoweringSemantics)


def kernel_like(like, *scratch, semantics=plgpu.LoweringSemantics.Lane, **options):
    return functools.partial(
        plgpu.kernel,
        out_type=jax.ShapeDtypeStruct(like.shape, like.dtype),
        scratch_types=scratch,
        compiler_params=plgpu.CompilerParams(lowering_semantics=semantics, **options),
    )


def multiply(x, y, **options):
    @kernel_like(x, plgpu.SMEM(x.shape, x.dtype), plgpu.Barrier(), **options)
    def kernel(x_ref, y_ref, out_ref, tile, barrier):
        plgpu.copy_gmem_to_smem(x_ref, tile, barrier)
        plgpu.barrier_wait(barrier)
        with jax.named_scope("multiply"):
            tile[...] *= y_ref[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(tile, out_ref)
        plgpu.wait_smem_to_gmem(0)

    return kernel(x, y)


def on_each_device(function):
    mesh = jax.sharding.Mesh(jax.devices(), "x")
    specs = {"in_specs": jax.P("x"), "out_specs": jax.P("x")}
    return jax.jit(jax.shard_map(function, mesh=mesh, check_vma=False, **specs))


def test_the_devices_answer_as_the_gpu():
    first, _ = jax.devices("gpu")
    assert (jax.default_backend(), first.platform) == ("gpu", "gpu")
    assert (first.compute_capability, first.core_count) == ("9.0", 132)
    assert "H100" in first.device_kind


@both_semantics
def test_inside_jit_grad_vmap_and_shard_map(semantics):
    times = functools.partial(multiply, semantics=semantics)
    square = jax.custom_vjp(lambda x: times(x, x))
    square.defvjp(lambda x: (square(x), x), lambda x, change: (2 * times(x, change),))
    x = numbers((2, 256))
    assert_array_equal(jax.jit(jax.grad(lambda x: (3 * square(x)).sum()))(x), 6 * x)
    assert_array_equal(jax.vmap(times)(x, x + 1), x * (x + 1))
    assert_array_equal(on_each_device(square)(x), x * x)


@both_semantics
def test_devices_pass_their_rows_on_in_a_loop(semantics):
    def pass_on(_, row):
        @kernel_like(row, plgpu.SemaphoreType.REGULAR, semantics=semantics)
        def kernel(row_ref, out_ref, semaphore):
            other = 1 - jax.lax.axis_index("x")
            plgpu.remote_ref(out_ref, other)[...] = 2 * row_ref[...]
            pl.semaphore_signal(semaphore, device_id=other)
            pl.semaphore_wait(semaphore)
            out_ref[...] += 1

        return kernel(row)

    x = numbers((2, 128))
    thrice = on_each_device(lambda row: jax.lax.fori_loop(0, 3, pass_on, row))
    assert_array_equal(thrice(x), 8 * x[::-1] + 7)


def test_inline_code_loads_from_the_other_device():
    """The dialect of JAX 0.10 cannot say so."""
    splat, plain = plgpu.Layout.WG_SPLAT, plgpu.RefType()

    @plgpu.inline_mgpu(arg_types=(plain, plain, plain, splat))
    def load(launch, source, tile, words, other):
        barrier = mgpu.BarrierRef.initialize(words, arrival_count=1)
        mgpu.warpgroup_barrier()
        peer = other.registers.item()
        launch.async_copy(src_ref=source, dst_ref=tile, barrier=barrier, gmem_peer_id=peer)
        barrier.wait()

    def swap(row):
        @kernel_like(row, plgpu.SMEM(row.shape, row.dtype), plgpu.SMEM((1,), np.int64))
        def kernel(row_ref, out_ref, tile, words):
            load(row_ref, tile, words, 1 - jax.lax.axis_index("x"))
            out_ref[...] = tile[...]

        return kernel(row)

    x = numbers((2, 128))
    with jax.enable_x64():
        if jax.__version_info__ >= (0, 11):
            assert_array_equal(on_each_device(swap)(x), x[::-1])
        else:
            with pytest.raises(NotImplementedError, match="from a peer needs JAX"):
                on_each_device(swap)(x)


def test_all_blocks_that_fit_are_live_at_once():
    """Each of the 132 multiprocessors holds 16 such blocks."""
    blocks = 400

    @functools.partial(
        plgpu.kernel,
        out_type=jax.ShapeDtypeStruct((blocks,), np.int32),
        grid=(blocks,),
        grid_names=("x",),
    )
    def meet(out_ref):
        semaphore = pl.get_global(plgpu.SemaphoreType.REGULAR)
        block = jax.lax.axis_index("x")
        pl.when(block == blocks - 1)(lambda: pl.semaphore_signal(semaphore))
        pl.semaphore_wait(semaphore, decrement=False)
        out_ref[block] = block

    assert_array_equal(meet(), np.arange(blocks))


def test_what_a_kernel_does_not_write_is_nan():
    x = numbers((2, 128))

    @kernel_like(x)
    def first_row(x_ref, out_ref):
        out_ref[0] = x_ref[0]

    assert_array_equal(first_row(x), [x[0], np.full(128, np.nan)])


def test_jax_refuses_what_it_would_on_the_gpu():
    """Tilewire's own compiler takes a vector of any size."""
    x = numbers(100)

    @kernel_like(x)
    def copy(x_ref, out_ref):
        out_ref[...] = x_ref[...]

    with pytest.raises(Exception, match="multiple of 128"):
        copy(x)


def test_hopper_has_no_tensor_memory():
    x = numbers((128, 32))

    @kernel_like(x, plgpu.TMEM(x.shape, x.dtype))
    def read(x_ref, out_ref, cells):
        out_ref[...] = plgpu.async_load_tmem(cells)

    with pytest.raises(NotImplementedError, match=r"tmem_alloc` needs hardware that sm_90 does"):
        read(x)


def test_a_percent_sign_is_text(capfd):
    x = numbers(128, np.int32)

    @kernel_like(x)
    def report(x_ref, out_ref):
        pl.debug_print("{}% done, 5 %s left", x_ref[0])
        out_ref[...] = x_ref[...]

    report(x).block_until_ready()
    assert capfd.readouterr().out == f"{x[0]}% done, 5 %s left\n"


def test_more_calls_are_queued_than_xla_keeps_in_flight():
    x = numbers((2, 128))

    @on_each_device
    def swap(row):
        @kernel_like(row, plgpu.SemaphoreType.REGULAR)
        def kernel(row_ref, out_ref, semaphore):
            other = 1 - jax.lax.axis_index("x")
            plgpu.remote_ref(out_ref, other)[...] = row_ref[...]
            pl.semaphore_signal(semaphore, device_id=other)
            pl.semaphore_wait(semaphore)

        return kernel(row)

    assert_array_equal(functools.reduce(lambda y, _: swap(y), range(501), x), x[::-1])


@pytest.mark.filterwarnings("ignore:.*profile already exists")
def test_a_profile_of_two_devices_is_written_when_the_call_returns(tmp_path):
    x = numbers((2, 256))
    profiled = on_each_device(lambda x: multiply(x, x, profile_space=4, profile_dir=str(tmp_path)))
    profiled(x)
    [trace] = tmp_path.iterdir()
    assert json.loads(trace.read_text())["traceEvents"]


def test_profiles_and_times(tmp_path):
    x = numbers(256)
    profiled = functools.partial(multiply, profile_space=4, profile_dir=str(tmp_path))
    assert_array_equal(profiled(x, x), x * x)
    jax.effects_barrier()
    [trace] = tmp_path.iterdir()
    events = json.loads(trace.read_text())["traceEvents"]
    assert [each["ph"] for each in events if each["name"] == "multiply"] == ["B", "E"]
    product, milliseconds = profiler.measure(multiply)(x, x)
    assert_array_equal(product, x * x)
    assert milliseconds > 0
