"""Mosaic GPU kernels on Hopper: JAX's own against JAX's build of them, and ours against cuBLAS.

A kernel that is already in the folder is not compiled again. So `--prepare` can fill it on one
machine, for another that has no compiler.
"""

import argparse
import os
import statistics
import time
from functools import partial
from pathlib import Path

from examples.mosaic import matmul

from benchmarks.mosaic.shipped import CASES
from tilewire import mosaic

SIZES = (4096, 8192)
ROUNDS, SECONDS = 15, 0.1


def kernel_for(folder, name, write_module):
    path = folder / f"{name}.kernel"
    if not path.exists():
        mosaic.compile(write_module(), "sm_90a").save(path)
    return mosaic.load(path)


def race(flops, *contenders):
    """Each is a launch, and a wait for what it returns. They take turns, and so share the heat."""
    launches = int(SECONDS * 600e12 / flops)
    times = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for (launch, wait), samples in zip(contenders, times, strict=True):
            wait(launch())
            start = time.perf_counter()
            for _ in range(launches):
                result = launch()
            wait(result)
            samples.append((time.perf_counter() - start) / launches)
    return [flops / statistics.median(samples) / 1e12 for samples in times]


def random_tensor(torch, like):
    dtype = getattr(torch, like.dtype.name)
    if dtype == torch.int32:
        rows = CASES["ragged_dot"].inputs[1].shape[0]
        edges = torch.randint(rows, (like.size - 1,)).sort().values
        return torch.cat([torch.tensor([0]), edges, torch.tensor([rows])]).diff().to("cuda", dtype)
    if dtype == torch.int8:
        return torch.randint(-128, 128, like.shape, dtype=dtype, device="cuda")
    return torch.randn(like.shape, dtype=dtype, device="cuda")


def report(name, out, expected, ours, theirs):
    error = ((out.float() - expected.float()).abs().max() / expected.abs().max()).item()
    print(f"| {name} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.3f} | {error:.1e} |", flush=True)
    if not error < 2**-7:
        raise SystemExit(f"{name} is wrong")


def against_jax(name, kernel):
    import jax
    import torch

    case = CASES[name]
    tensors = [random_tensor(torch, each) for each in case.inputs]
    torch.cuda.synchronize()
    theirs = partial(jax.jit(case.function), *map(jax.numpy.from_dlpack, tensors))
    expected = torch.from_dlpack(theirs().block_until_ready())
    out = torch.full_like(expected, torch.nan)
    ours = (partial(kernel, *tensors, out), lambda _: torch.cuda.synchronize())
    report(name, out, expected, *race(case.flops, ours, (theirs, jax.block_until_ready)))


def against_cublas(size, kernel):
    import torch

    a, b = torch.randn(2, size, size, dtype=torch.bfloat16, device="cuda")
    out, expected = torch.full_like(a, torch.nan), torch.empty_like(a)
    launches = partial(kernel, a, b, out), partial(torch.matmul, a, b, out=expected)
    speeds = race(2 * size**3, *((each, lambda _: torch.cuda.synchronize()) for each in launches))
    report(f"example_{size}", out, expected, *speeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--prepare", action="store_true", help="compile, and run nothing")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jobs = {
        name: (partial(mosaic.from_pallas, case.function, *case.inputs), partial(against_jax, name))
        for name, case in CASES.items()
    }
    for size in SIZES:
        write_module = partial(matmul.module, size, size, size)
        jobs[f"example_{size}"] = write_module, partial(against_cublas, size)
    print("| Kernel | Ours, TFLOP/s | Peer's | Ratio | Largest difference |\n|---|---|---|---|---|")
    for name in arguments.names or jobs:
        write_module, measure = jobs[name]
        kernel = kernel_for(arguments.folder, name, write_module)
        if not arguments.prepare:
            measure(kernel)


if __name__ == "__main__":
    main()
