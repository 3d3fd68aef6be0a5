"""Operations that reach other PEs."""

import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewire
from job_runner import on_pes, run_job
from mosaic.writer import Writer, numbers, vector
from tilewire import mosaic


def symmetric(array):
    copy = tilewire.zeros(array.shape, array.dtype)
    copy[...] = array
    tilewire.barrier_all()
    return copy


def run_everywhere(k):
    k.run()
    tilewire.barrier_all()


@on_pes(2, 4)
def test_copies_to_and_from_peers():
    me, count = tilewire.my_pe(), tilewire.n_pes()
    rows = numbers((count, 64))
    inbox, gathered = tilewire.zeros(64), tilewire.zeros((count, 64))
    k = Writer(symmetric(rows[me]), inbox, gathered)
    tile = k.shared((64,), "f32")
    k.fetch(k.parameters[0], tile, pe=(me + 1) % count)
    k.start_store(tile, k.parameters[1], pe=(me - 1) % count)
    k.start_store(tile, k.parameters[2], (me, 0), (-1, 64), is_global_broadcast=True)
    k.wait_for_stores()
    run_everywhere(k)
    assert_array_equal(inbox, rows[(me + 2) % count])
    assert_array_equal(gathered, np.roll(rows, -1, 0))


@on_pes(2, 4)
def test_multimem():
    me, count = tilewire.my_pe(), tilewire.n_pes()
    bitwise = [np.bitwise_and, np.bitwise_or, np.bitwise_xor]
    functions = [np.add, np.minimum, np.maximum, *bitwise, *[np.minimum, np.maximum] * 2]
    types = [np.float32, np.float16, np.float16, *[np.uint32] * 5, np.int32, np.int64]
    for kind, (function, dtype) in enumerate(zip(functions, types, strict=True)):
        rows = numbers((count, 128), dtype, limit=500)
        stored, added = tilewire.zeros(rows.shape, dtype), tilewire.zeros(128, dtype)
        k = Writer(symmetric(rows[me]), stored, added)
        source = k.parameters[0]
        total = k.multimem_load_reduce(
            source, to=vector((128,), source.element), reduction_type=kind
        )
        k.vector_store(total, k.at(k.parameters[1], me), multimem=True)
        k.vector_store(k.load(source), k.parameters[2], multimem=True, atomic_type=0)
        run_everywhere(k)
        assert_array_equal(stored, [function.reduce(rows)] * count)
        assert_array_equal(added, rows.sum(0, dtype))


@on_pes(2)
def test_a_peer_needs_symmetric_memory():
    k = Writer(numbers(64))
    k.start_store(k.staged(k.parameters[0]), k.parameters[0], pe=1 - tilewire.my_pe())
    with pytest.raises(RuntimeError, match="argument 0 is not symmetric memory"):
        k.run()


def collective_matmul(count):
    """The module of JAX's all-gather matmul, with one of JAX's CPU devices for each PE."""
    import jax
    from jax.experimental.pallas.ops.gpu import collective_matmul_mgpu as shipped

    jax.config.update("jax_num_cpu_devices", count)
    config = shipped.TuningConfig(64, 64, 64, 2)
    sharded = jax.shard_map(
        lambda a, b: shipped.all_gather_lhs_matmul(a, b, "x", config=config),
        mesh=jax.sharding.Mesh(jax.devices(), "x"),
        in_specs=(jax.P("x"), jax.P(None, "x")),
        out_specs=jax.P(None, "x"),
        check_vma=False,
    )
    shapes = [(128 * count, 192), (192, 128 * count)]
    examples = [jax.ShapeDtypeStruct(shape, np.float16) for shape in shapes]
    return mosaic.from_pallas(sharded, *examples, core_count=3)


def multiply():
    tilewire.init()
    me, count = tilewire.my_pe(), tilewire.n_pes()
    text = tilewire.zeros(2**20, np.uint8)
    if me == 0:
        text[:] = np.frombuffer(collective_matmul(count).encode().ljust(len(text)), np.uint8)
    tilewire.barrier_all()
    kernel = mosaic.compile(tilewire.peer_view(text, 0).tobytes())
    a = numbers((count, 128, 192), np.float16, limit=3)
    b = numbers((192, 128), np.float16, seed=me + 1, limit=3)
    out = np.zeros((128 * count, 128), np.float16)
    kernel(a[me], b, out, tilewire.zeros((count - 1, 128, 192), np.float16))
    assert_array_equal(out, a.reshape(-1, 192).astype(np.float32) @ b)
    print("matches")


@pytest.mark.skipif(importlib.util.find_spec("jax") is None, reason="needs JAX")
@pytest.mark.parametrize(("count", "flags"), [(2, ["--check"]), (4, [])])
def test_collective_matmul(count, flags):
    job = run_job(count, *flags, __file__)
    assert job.stdout.count("matches") == count, job.stderr


if __name__ == "__main__":
    multiply()
