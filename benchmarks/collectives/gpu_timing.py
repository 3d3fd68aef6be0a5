"""Times calls on PEs that are threads and share one GPU.

Each figure is from replays of a CUDA graph, so that no side pays for Python.
"""

import random
import statistics
from collections.abc import Callable
from typing import Any

import torch

import tilewire
from tilewire import _runtime

CALLS = 10
ROUNDS = 15
HEAD_START_CYCLES = 4_000_000
DTYPE = torch.bfloat16


def say(text: str) -> None:
    if tilewire.my_pe() == 0:
        print(text)


def draw(*shape: int) -> Any:
    return torch.randn(shape, dtype=DTYPE, device="cuda")


def microseconds(**calls: Callable[[], Any]) -> dict[str, float]:
    """For each, the median over rounds, of the slowest PE."""
    graphs = {name: torch.cuda.CUDAGraph() for name in calls}
    for name, call in calls.items():
        call()
        tilewire.barrier_all()
        graphs[name].capture_begin(capture_error_mode="thread_local")
        for _ in range(CALLS):
            call()
        graphs[name].capture_end()
        tilewire.barrier_all()
    samples: dict[str, list[float]] = {name: [] for name in calls}
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # A call that follows a hotter one finds the clock lower, so the order changes.
    order = random.Random(0)
    for _ in range(ROUNDS):
        for name, graph in order.sample(list(graphs.items()), len(graphs)):
            # A short replay ends before Python could queue the next, so the GPU first has to wait.
            torch.cuda._sleep(HEAD_START_CYCLES)
            # The first replay brings the PEs into step.
            graph.replay()
            start.record()
            graph.replay()
            end.record()
            tilewire.barrier_all()
            own = start.elapsed_time(end) * 1e3 / CALLS
            samples[name].append(max(_runtime.all_gather("timing", tilewire.TEAM_WORLD, own)))
    return {name: statistics.median(values) for name, values in samples.items()}


def show(label: str, times: dict[str, float], ratio: float | None = None) -> None:
    figures = " ".join(f"{name} {time:7.1f}" for name, time in times.items())
    say(f"{label:48} {figures}" + (f"  {ratio:.2f}x" if ratio else ""))


def require_close(label: str, ours: Any, theirs: Any) -> None:
    ours, theirs = ours.float(), theirs.float()
    assert (ours - theirs).abs().max() < 0.02 * theirs.abs().max(), label
