"""The kernels of test_on_gpu.py, which can be carried to a GPU that has no compiler.

python -m mosaic_gpu.launched folder
CARRIED_KERNELS=folder pytest tests/mosaic_gpu/test_on_gpu.py
"""

import dataclasses
import functools
import os
import pickle
import sys
from pathlib import Path

import numpy as np

from mosaic.writer import Writer, numbers
from mosaic_gpu import peer_cases
from mosaic_gpu.peer_cases import PeerWriter
from tilewire import mosaic

MATRIX = np.arange(64 * 64, dtype=np.int32).reshape(64, 64)
ROWS = numbers((4, 128))
JOB_SIZES = (2, 4)


def doubling():
    k = Writer(MATRIX)
    tile = k.shared((64, 64), "i32")
    k.fetch(k.parameters[0], tile)
    k.start_store(tile, k.parameters[0], reduction_op=0)
    k.wait_for_stores()
    return k.text()


def doubling_by_threads():
    k = Writer(MATRIX)
    tile = k.load(k.parameters[0])
    k.vector_store(k.arith("addi", tile, tile), k.parameters[0])
    return k.text()


def large_cluster():
    """Each of 16 blocks loads a part of the matrix for all, and stores the whole."""
    k = Writer(MATRIX, np.stack([MATRIX] * 32), grid=(32, 1, 1), cluster=(16, 1, 1))
    tile = k.shared((64, 64), "i32")
    k.fetch(k.parameters[0], tile, collective=[0])
    k.copy(tile, k.at(k.parameters[1], k.place("block_id")))
    k.sync_cluster()
    return k.text()


def printing():
    k = Writer(MATRIX)
    k.debug_print(k.load(k.at(k.parameters[0], 1)), format='"x{} 100%"')
    with k.when(k.place("thread_id"), 5):
        values = k.place("thread_id"), -1, k.constant(1.5, "bf16")
        k.op("gpu.printf", *values, format='"%03d%% %llx %.2f\\n"')
    return k.text()


def aliased():
    """Adds row `i` of its second input `i` times to that of its first, but for the last."""
    import jax
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def body(x_ref, y_ref, out_ref):
        out_ref[...] = x_ref[...] + y_ref[...] * pl.program_id(0).astype(np.float32)

    row = pl.BlockSpec((1, 128), lambda index: (index, 0))
    options = {"in_specs": [row, row], "out_specs": row, "compiler_params": plgpu.CompilerParams()}
    call = pl.pallas_call(body, jax.typeof(ROWS), grid=(3,), input_output_aliases={0: 0}, **options)
    return mosaic.from_pallas(call, ROWS, ROWS)


def semaphore():
    """Triples its input. It leaves its semaphore above zero, which the next launch must not see."""
    import jax
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def body(x_ref, out_ref):
        written = pl.get_global(plgpu.SemaphoreType.REGULAR)

        @pl.when(jax.lax.axis_index("x") == 0)
        def _():
            pl.semaphore_wait(written, decrement=False)
            out_ref[...] *= 3

        @pl.when(jax.lax.axis_index("x") == 1)
        def _():
            @pl.loop(0, 1000)
            def _(_):
                out_ref[...] = x_ref[...]

            pl.semaphore_signal(written)

    kernel = plgpu.kernel(body, out_type=jax.typeof(ROWS), grid=(2,), grid_names=("x",))
    return mosaic.from_pallas(kernel, ROWS)


def _breaking(write):
    """`write` is given the matrix, a tile and the block's number, and errs only in block 1."""

    def text():
        k = PeerWriter(MATRIX[None], grid=(2, 1, 1))
        write(k, k.parameters[0], k.shared((8, 16), "i32"), k.place("block_id"))
        return k.text()

    return text


def load_windows(k, matrix, tile, start, offset, channel):
    shape = {"reassociation": "[[0, 1], [2]]", "static_output_shape": (4, 16, 64)}
    images = k.op("memref.expand_shape", matrix, to="memref<4x16x64xi32>", **shape)
    barrier = k.barrier()
    k.arrive_expect_tx(barrier, expect_tx=k.bytes_of(tile))
    bounds = {"window_lower_bounds": (-1,), "window_upper_bounds": (-1,), "window_strides": (1,)}
    k.async_load_im2col(images, tile, barrier, [0, start, channel], [offset], [], **bounds)
    k.wait_for(barrier)


def asserting(k, matrix, tile, block):
    k.op("cf.assert", k.op("arith.cmpi", block, 0, to="i1", predicate="0 : i64"), msg='"not first"')


TRAPS = {
    "'mosaic_gpu.async_load' starts its rows at index 6, but TMA needs a multiple of 16 bytes": (
        lambda k, x, tile, block: k.fetch(x, tile, (0, k.arith("muli", block, 6)))
    ),
    "'mosaic_gpu.async_store' starts at index -3, but TMA cannot store at a negative one": (
        lambda k, x, tile, block: k.start_store(tile, x, (k.arith("muli", block, -3), 0))
    ),
    "'mosaic_gpu.async_load' names PE 1, which the job does not have": (
        lambda k, x, tile, block: k.fetch(x, tile, pe=block)
    ),
    "'func.call' names PE -1, which the job does not have": (
        lambda k, x, tile, block: k.copy(k.on_pe(x, k.arith("muli", block, -1)), x)
    ),
    "'mosaic_gpu.async_load_im2col' has its first window at 15, which must be from -1 to 14": (
        lambda k, x, tile, block: load_windows(k, x, tile, k.arith("muli", block, 15), 0, 0)
    ),
    "'cf.assert' has failed: not first": asserting,
}


def _compiled(write, target="sm_90a", **options):
    return lambda: mosaic.compile(write(), target, **options).program


def _peer_case(name, count):
    case = peer_cases.CASES[name](count)
    return mosaic.compile(case.text, "sm_90a").program, dataclasses.replace(case, text="")


_MAKERS = {
    **{
        each.__name__: _compiled(each)
        for each in (doubling, large_cluster, printing, aliased, semaphore)
    },
    "only_ptx": _compiled(doubling, assemble=False),
    "sm_80": _compiled(doubling_by_threads, "sm_80"),
    "sm_100a": _compiled(doubling, "sm_100a"),
    **{f"trap_{index}": _compiled(_breaking(each)) for index, each in enumerate(TRAPS.values())},
    **{
        f"{name}_{count}": functools.partial(_peer_case, name, count)
        for name in peer_cases.CASES
        for count in JOB_SIZES
    },
}


def save(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in _MAKERS.items():
        (folder / name).write_bytes(pickle.dumps(make()))


def saved(name):
    """A kernel's saved form. For one of `peer_cases` and a number of PEs, that and the case."""
    if folder := os.environ.get("CARRIED_KERNELS"):
        return pickle.loads(Path(folder, name).read_bytes())
    return _MAKERS[name]()


if __name__ == "__main__":
    save(Path(sys.argv[1]))
