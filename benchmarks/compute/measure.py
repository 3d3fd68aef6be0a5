"""Checks one kernel at one size against PyTorch, then races it against its peers."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .suite import Benchmark
from .timing import Contender, race

OURS = "tilewire"
OURS_WITH_GPU_BLOCKS = "tilewire_gpu_blocks"


class WrongResult(Exception):
    pass


def _tensors(result: Any) -> list[Tensor]:
    return [torch.as_tensor(x) for x in (result if isinstance(result, tuple) else (result,))]


def check_result(name: str, result: Any, expected: Any, tolerance: float) -> None:
    for index, (found, wanted) in enumerate(zip(_tensors(result), _tensors(expected), strict=True)):
        if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            raise WrongResult(f"{name}: output {index} is {found.dtype} {list(found.shape)}")
        magnitude = wanted.float().abs()
        magnitude += magnitude.norm() / magnitude.numel() ** 0.5
        error = (found.float() - wanted).abs_().div_(magnitude).max().item()
        if not error <= tolerance:
            raise WrongResult(f"{name}: output {index} is off by {error:.2g} of its size")


def _compiled(benchmark: Benchmark) -> Any:
    torch.compiler.reset()
    return torch.compile(benchmark.eager, dynamic=False, fullgraph=True)


def measure(
    benchmark: Benchmark, size: str, *, rounds: int, compile_peer: bool, blocks: Mapping[str, int]
) -> dict[str, Any]:
    """`blocks` overrides those of the kernel's block sizes that it names."""
    shape = benchmark.sizes[size]
    torch.manual_seed(0)
    inputs = benchmark.make_inputs(*shape)
    ours, theirs = benchmark.kernel_inputs(*inputs), benchmark.peer_inputs(*inputs)
    defaults = inspect.getfullargspec(benchmark.kernel).kwonlydefaults or {}
    blocks = {name: blocks.get(name, default) for name, default in defaults.items()}

    calls = {OURS: Contender(partial(benchmark.kernel, *ours, **blocks))}
    if benchmark.gpu_blocks:
        calls[OURS_WITH_GPU_BLOCKS] = Contender(
            partial(benchmark.kernel, *ours, **benchmark.gpu_blocks)
        )
    calls["eager"] = Contender(partial(benchmark.eager, *theirs))
    if compile_peer:
        calls["compile"] = Contender(partial(_compiled(benchmark), *theirs))
    calls |= {name: prepare(*theirs) for name, prepare in benchmark.libraries.items()}

    expected = benchmark.eager(*theirs)
    for name, contender in calls.items():
        if name != "eager":
            check_result(name, contender.call(), expected, benchmark.tolerance)
    moved = sum(tensor.nbytes for tensor in (*ours, *_tensors(expected)))
    del expected
    return {
        "kernel": benchmark.name,
        "size": size,
        "shape": shape,
        "blocks": blocks,
        "bytes": benchmark.traffic(*shape) if benchmark.traffic else moved,
        "flops": benchmark.flops(*shape) if benchmark.flops else None,
        "timings": {name: asdict(timing) for name, timing in race(calls, rounds).items()},
    }
