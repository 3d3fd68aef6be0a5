"""Sums of float32 in place, by Tilewire, Open MPI and Gloo in turn. It runs under mpirun."""

import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from mpi4py import MPI

import tilewire
from tilewire import kernels

SIZES = [1 << power for power in range(10, 27, 2)]
ROUNDS = 7
BATCH_SECONDS = 0.02
WORLD = MPI.COMM_WORLD


def seconds_each(call: Callable[[], Any], repeats: int) -> float:
    WORLD.Barrier()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return WORLD.allreduce(time.perf_counter() - start, MPI.MAX) / repeats


def measure(size: int, ours: Any) -> dict[str, float]:
    tensor, shared = torch.empty(size // 4), tilewire.zeros(size // 4, torch.float32)
    # This is the quickest argument for mpi4py.
    array = tensor.numpy()
    in_place, mpi_all_reduce, all_reduce = MPI.IN_PLACE, WORLD.Allreduce, kernels.all_reduce
    calls = {
        "Tilewire": (tensor, lambda: all_reduce(tensor)),
        "Open MPI": (tensor, lambda: mpi_all_reduce(in_place, array)),
        "Gloo": (tensor, lambda: dist.all_reduce(tensor)),
        "symmetric": (shared, lambda: all_reduce(shared)),
        "back end": (tensor, lambda: dist.all_reduce(tensor, group=ours)),
    }
    repeats = {}
    for name, (values, call) in calls.items():
        values.fill_(WORLD.rank + 1)
        call()
        assert values.eq(WORLD.size * (WORLD.size + 1) / 2).all(), name
        values.zero_()
        repeats[name] = max(2, int(BATCH_SECONDS / seconds_each(call, 3)))
    rounds = [
        {name: seconds_each(call, repeats[name]) for name, (_, call) in calls.items()}
        for _ in range(ROUNDS)
    ]
    tilewire.free(shared)
    return {name: statistics.median(each[name] for each in rounds) for name in calls}


def main() -> None:
    tilewire.init()
    with tempfile.TemporaryDirectory() as own:
        meeting = f"file://{WORLD.bcast(own)}/store"
        dist.init_process_group("gloo", meeting, world_size=WORLD.size, rank=WORLD.rank)
        ours = dist.new_group(backend="tilewire")
        table = {size: measure(size, ours) for size in SIZES}
        dist.destroy_process_group()
        WORLD.Barrier()
    if WORLD.rank != 0:
        return
    print(f"Microseconds on {WORLD.size} PEs; the ratio is the faster peer's time over Tilewire's")
    print(f"{'KiB':>6}", *(f"{name:>10}" for name in [*table[SIZES[0]], "ratio"]))
    ratios = []
    for size, times in table.items():
        ratios.append(min(times["Open MPI"], times["Gloo"]) / times["Tilewire"])
        cells = (f"{seconds * 1e6:10.1f}" for seconds in times.values())
        print(f"{size >> 10:6}", *cells, f"{ratios[-1]:10.2f}")
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
