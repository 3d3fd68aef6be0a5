"""The collectives and the fused kernels, on PEs that are threads and share one GPU."""

from collections.abc import Callable
from typing import Any

import torch

import tilewire
from benchmarks.collectives import gpu_layers
from benchmarks.collectives.gpu_timing import DTYPE, draw, microseconds, require_close, say, show
from tilewire import kernels
from tilewire.kernels.group import group_of
from tilewire.kernels.launch import launch
from tilewire.kernels.plan import block_options
from tilewire.kernels.reduction import one_shot

# All the tokens, the model's width, and the width that is split among the PEs.
LAYERS = {
    "GPT-2 XL, attention": (8192, 1600, 1600),
    "GPT-2 XL, MLP": (8192, 1600, 6400),
    "Llama 3 8B, attention": (8192, 4096, 4096),
    "Llama 3 8B, MLP": (8192, 4096, 14336),
}


def compare(label: str, results: tuple[Any, Any], **calls: Callable[[], Any]) -> None:
    times = microseconds(**calls)
    require_close(label, *results)
    show(label, times, min(times["direct"], times["staged"]) / times["fused"])


def all_gather_gemm(name: str, tokens: int, width: int, split: int) -> None:
    n = tilewire.n_pes()
    b, private = draw(split // n, width).T, draw(tokens, width)
    shared = tilewire.zeros((tokens, width), DTYPE).copy_(private)
    # In place, which spares the collective a copy.
    a, own = (each.chunk(n)[tilewire.my_pe()] for each in (shared, private))
    ours, theirs = draw(tokens, split // n), draw(tokens, split // n)
    fused = kernels.AllGatherGemm(tokens // n, width, DTYPE)
    compare(
        f"all-gather + GEMM, {name}",
        (ours, theirs),
        fused=lambda: fused(a, b, out=ours),
        direct=lambda: torch.mm(kernels.all_gather(a, out=shared), b, out=theirs),
        staged=lambda: torch.mm(kernels.all_gather(own, out=private), b, out=theirs),
        cuBLAS=lambda: torch.mm(shared, b, out=theirs),
    )
    fused.free()
    tilewire.free(shared)


def gemm_reduce_scatter(name: str, tokens: int, width: int, split: int) -> None:
    n = tilewire.n_pes()
    a, b = draw(tokens, split // n), draw(width, split // n).T
    private, shared = draw(tokens, width), tilewire.zeros((tokens, width), DTYPE)
    ours, theirs = draw(tokens // n, width), draw(tokens // n, width)
    fused = kernels.GemmReduceScatter(tokens // n, width, DTYPE)
    compare(
        f"GEMM + reduce-scatter, {name}",
        (ours, theirs),
        fused=lambda: fused(a, b, out=ours),
        direct=lambda: kernels.reduce_scatter(torch.mm(a, b, out=shared), out=theirs),
        staged=lambda: kernels.reduce_scatter(torch.mm(a, b, out=private), out=theirs),
        cuBLAS=lambda: torch.mm(a, b, out=private),
    )
    fused.free()
    tilewire.free(shared)


def experts(
    fp8: bool, tokens: int = 128, hidden: int = 7168, count: int = 256, top: int = 8
) -> None:
    exchange = kernels.ExpertExchange(tokens, hidden, count, top, DTYPE, fp8=fp8)
    values, out = draw(tokens, hidden), draw(tokens, hidden)
    weights, chosen = torch.rand(tokens, count, device="cuda").topk(top)
    results = draw(*exchange.dispatch(values, chosen).tokens.shape)
    times = microseconds(
        dispatch=lambda: exchange.dispatch(values, chosen),
        combine=lambda: exchange.combine(results, weights, out=out),
    )
    label = f"{tokens} x {hidden}, top {top} of {count}, {'fp8' if fp8 else 'bf16'}"
    show(label, times)
    exchange.free()


def all_reduce(size: int) -> None:
    private, shared = draw(size // 2).zero_(), tilewire.zeros(size // 2, DTYPE)
    times = microseconds(
        private=lambda: kernels.all_reduce(private), symmetric=lambda: kernels.all_reduce(shared)
    )
    label = f"all-reduce of {size >> 10} KiB"
    show(label, times)
    tilewire.free(shared)


def small_all_reduce(size: int) -> None:
    """Against the kernel that sends a flag after the data, as a larger message does."""
    group, values = group_of("", tilewire.TEAM_WORLD), draw(size // 2).zero_()
    options = {"OP": "sum", "PULL": False, **block_options(group, values.itemsize)}
    arguments = values, values, len(values), 0, group.wire("fenced")
    times = microseconds(
        packets=lambda: kernels.all_reduce(values),
        fenced=lambda: launch(one_shot, group.workspace.lanes, *arguments, **options),
    )
    show(f"all-reduce of {size >> 10} KiB", times, times["fenced"] / times["packets"])


def report() -> None:
    each = tilewire.current_gpu().multiprocessors
    say(f"Microseconds on {tilewire.n_pes()} PEs, each with {each} multiprocessors of one")
    say(torch.cuda.get_device_name())
    for product in (all_gather_gemm, gemm_reduce_scatter):
        for name, sizes in LAYERS.items():
            product(name, *sizes)
    for fp8 in (True, False):
        experts(fp8)
    for size in (1 << 10, 1 << 18):
        small_all_reduce(size)
    all_reduce(1 << 26)
    gpu_layers.report()
