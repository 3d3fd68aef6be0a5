"""Carries kernels to a GPU that has no compiler, and compares them there with reference execution.

    RECORD_KERNELS=folder pytest -p mosaic_gpu.replay tests/mosaic tests/mosaic_gpu
    python -m mosaic_gpu.replay folder

The first saves every kernel that a test runs on the CPU and that compiles for sm_90a, with its
arrays before and after. The second names each kernel as it runs, since a fault ends the process.
"""

import functools
import itertools
import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tilewire import mosaic
from tilewire.mosaic.arrays import Argument


def record(name, text, run, arrays):
    folder = Path(os.environ["RECORD_KERNELS"])
    folder.mkdir(parents=True, exist_ok=True)
    before = [np.asarray(each).copy() for each in arrays]
    run(arrays)
    # Those tests have races, whose results only reference execution defines.
    if "end_group_by_group" in name or "without_the_checker" in name:
        return
    try:
        program = mosaic.compile(text, "sm_90a").program
    except mosaic.CompileError as error:
        (folder / f"{name}.refused").write_text(str(error))
        return
    after = [np.asarray(each) for each in arrays]
    (folder / f"{name}.case").write_bytes(pickle.dumps((program, before, after)))


@pytest.fixture(autouse=True)
def recording(request, monkeypatch):
    compile, calls = mosaic.compile, itertools.count(1)

    def compile_and_record(text, target="cpu", **options):
        kernel = compile(text, target, **options)
        if target == "cpu":
            name = re.sub(r"\W+", "_", f"{request.node.name}_{next(calls)}")
            kernel._run = functools.partial(record, name, text, kernel._run)
        return kernel

    monkeypatch.setattr(mosaic, "compile", compile_and_record)


def run_on_gpu(program, *arrays):
    import torch

    arguments = [Argument(*each) for each in enumerate(arrays)]
    memories = [each.memory for each in arguments]
    tensors = [
        torch.from_numpy(each.reshape(-1).view(np.uint8))
        .cuda()
        .view(getattr(torch, each.dtype.name))
        .reshape(each.shape)
        for each in memories
    ]
    mosaic.GpuKernel(program)(*tensors)
    for argument, memory, tensor in zip(arguments, memories, tensors, strict=True):
        memory.reshape(-1).view(np.uint8)[:] = tensor.reshape(-1).view(torch.uint8).cpu().numpy()
        argument.unpack()


def difference(found, expected):
    """In units of the last place of the largest finite value. Integers have to be equal."""
    if expected.dtype.kind in "iub":
        return 0 if np.array_equal(found, expected) else np.inf
    unit = {1: 2**-3, 2: 2**-10 if expected.dtype == np.float16 else 2**-7}
    unit = unit.get(expected.itemsize) or np.finfo(expected.dtype).eps
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return np.inf
    gap = np.abs(found[finite] - expected[finite]).max(initial=0)
    return gap and gap / unit / np.abs(expected[finite]).max()


def replay(paths, run=run_on_gpu):
    wrong = 0
    for path in paths:
        print(path.stem, end=": ", flush=True)
        program, arrays, expected = pickle.loads(path.read_bytes())
        run(program, *arrays)
        worst = np.max([difference(*pair) for pair in zip(arrays, expected, strict=True)])
        print("agrees" if worst <= 2 else f"DIFFERS by {worst:.3g}", flush=True)
        wrong += not worst <= 2
    return wrong


if __name__ == "__main__":
    sys.exit(replay(sorted(Path(sys.argv[1]).glob("*.case"))) != 0)
