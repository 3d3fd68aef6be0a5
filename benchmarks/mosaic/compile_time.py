"""Seconds from a module's text to PTX, against JAX's for the same kernel.

JAX infers layouts and lowers the dialect in Python. The rest, its passes in C++ and LLVM, runs only
with a GPU. A column is empty on a machine that lacks the GPU or our compiler.
"""

import contextlib
import importlib.util
import os
import tempfile
import time
from functools import partial
from unittest import mock

import jax
from jax.experimental.pallas import mosaic_gpu as plgpu

from benchmarks.mosaic.shipped import CASES, Case, halves
from tilewire import mosaic
from tilewire.integrations.jax import pallas

STEPS = ("infer_layout", "lower_mgpu_dialect")
RUNS = 3


def seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def ours(case):
    text = mosaic.from_pallas(case.function, *case.inputs)
    return min(seconds(mosaic.compile, text, "sm_90a", assemble=False) for _ in range(RUNS))


def jax_in_python(case):
    """`from_pallas` skips the two steps. Here it runs and times them."""
    spent, replaced = [], pallas._replaced

    def timed(step, *arguments, **options):
        spent.append(seconds(step, *arguments, **options))

    def keeping_steps(owner, **attributes):
        kept = {name: partial(timed, getattr(owner, name)) for name in STEPS if name in attributes}
        return replaced(owner, **attributes | kept)

    with mock.patch.object(pallas, "_replaced", keeping_steps):
        mosaic.from_pallas(case.function, *case.inputs)
    assert len(spent) == len(STEPS)
    return sum(spent)


@contextlib.contextmanager
def printing_ptx(file):
    """Not through MOSAIC_GPU_DUMP_TO, which also makes JAX print the module after every pass."""
    output = os.dup(1)
    os.dup2(file.fileno(), 1)
    try:
        with mock.patch.dict(os.environ, MOSAIC_GPU_DUMP_PTX="1"):
            yield
    finally:
        os.dup2(output, 1)
        os.close(output)


def until_ptx(case):
    """From handing the lowered program to XLA, to when JAX prints the PTX, just before ptxas."""
    arrays = [jax.numpy.zeros(each.shape, each.dtype) for each in case.inputs]
    lowered = jax.jit(case.function).lower(*jax.block_until_ready(arrays))
    with tempfile.TemporaryFile() as dump, printing_ptx(dump):
        start = time.time()
        jax.block_until_ready(lowered.compile()(*arrays))
        dump.seek(0)
        assert dump.read().count(b".entry ") == 1
        return os.fstat(dump.fileno()).st_mtime - start


def overhead():
    """What `until_ptx` gives for next to no kernel. JAX is not charged with it."""

    def copy(source, target):
        target[...] = source[...]

    shapes = halves(*((128 * size,) for size in range(1, 2 + RUNS)))
    return min(until_ptx(Case(plgpu.kernel(copy, out_type=each), [each], 0)) for each in shapes)


def main():
    has_compiler = importlib.util.find_spec("tilewire._compiler") is not None
    fixed = overhead() if jax.default_backend() == "gpu" else None
    print("| Kernel | Ours | JAX, in Python | JAX, the rest |\n|---|---|---|---|", flush=True)
    for name, case in CASES.items():
        columns = (
            f"{ours(case):.3f}" if has_compiler else "",
            f"{min(jax_in_python(case) for _ in range(RUNS)):.3f}",
            "" if fixed is None else f"{until_ptx(case) - fixed:.3f}",
        )
        print(f"| {name} | {' | '.join(columns)} |", flush=True)


if __name__ == "__main__":
    main()
