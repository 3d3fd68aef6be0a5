"""The fused norm and the layer of experts, against the same work in separate steps."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch.nn import functional

import tilewire
from benchmarks.collectives.gpu_timing import DTYPE, draw, microseconds, require_close, show
from tilewire import kernels
from tilewire.kernels import tiles
from tilewire.kernels.expert_layer import find_rows, multiply
from tilewire.kernels.launch import await_earlier_kernels

EPS = 1e-6
# The model's width, an expert's width, the experts, and a token's choices.
MIXTURES = {
    "Granite 3.1 3B-A800M": (1536, 512, 40, 8),
    "Qwen3 30B-A3B": (2048, 768, 128, 8),
}
# The rows, columns and depth of a tile, its stages and warps, and the programs on a multiprocessor.
# Each of the separate products takes its fastest. The key is whether it is the gated one.
TILES = {
    True: [(128, 128, 64, 4, 8, 1), (128, 64, 64, 3, 8, 2), (64, 64, 64, 4, 4, 2)],
    False: [(128, 256, 64, 3, 8, 1), (128, 128, 64, 3, 8, 2), (64, 128, 64, 4, 4, 2)],
}


@triton.jit
def add_and_norm(source, residual, weight, out, HIDDEN: tl.constexpr, EPS: tl.constexpr):
    await_earlier_kernels()
    offsets = tl.program_id(0).to(tl.int64) * HIDDEN + tl.arange(0, HIDDEN)
    new = tl.load(source + offsets) + tl.load(residual + offsets)
    scale = tl.load(weight + tl.arange(0, HIDDEN))
    tl.store(residual + offsets, new)
    wide = new.to(tl.float32)
    tl.store(out + offsets, wide * tl.rsqrt(tl.sum(wide * wide) / HIDDEN + EPS) * scale)


def norm(rows: int, hidden: int, is_symmetric: bool) -> None:
    """The separate all-reduce works in place or not, whichever is faster."""
    shared = [tilewire.zeros((rows, hidden), DTYPE).normal_() for _ in range(2)]
    source, total = shared if is_symmetric else [each.clone() for each in shared]
    residual, weight = draw(rows, hidden), draw(hidden)
    ours, theirs = torch.empty_like(residual), torch.empty_like(residual)
    fused = kernels.AllReduceNorm(hidden, DTYPE, eps=EPS)

    def in_two(terms: Any, residual: Any, is_early: bool = False) -> Any:
        kernels.all_reduce(terms, out=total)
        options = {"num_warps": 8, "launch_pdl": is_early}
        add_and_norm[(rows,)](total, residual, weight, theirs, hidden, EPS, **options)
        return theirs

    def in_pytorch() -> None:
        functional.rms_norm(residual.add_(kernels.all_reduce(total)), [hidden], weight, EPS)

    label = f"all-reduce + norm, {rows} x {hidden}" + ", symmetric" * is_symmetric
    require_close(label, fused(source, residual.clone(), weight), in_two(source, residual.clone()))
    times = microseconds(
        fused=lambda: fused(source, residual, weight, out=ours),
        apart=lambda: in_two(source, residual),
        in_place=lambda: in_two(total, residual),
        early=lambda: in_two(total, residual, is_early=True),
        PyTorch=in_pytorch,
    )
    show(label, times, min(times[name] for name in times if name != "fused") / times["fused"])
    fused.free()
    for each in shared:
        tilewire.free(each)


@triton.jit
def grouped_product(
    a,
    b,
    out,
    counts,
    pitch,
    EXPERTS: tl.constexpr,
    PADDED: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    GATED: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
):
    """On rows as `dispatch` leaves them. It has the layer's inner loop, with no gather."""
    ACROSS: tl.constexpr = WIDTH // N
    local = tl.arange(0, PADDED)
    sizes = tl.load(counts + local, local < EXPERTS, 0)
    ends = tl.cumsum(tl.cdiv(sizes, M), 0)
    for tile in range(tl.program_id(0), tl.max(ends) * ACROSS, tl.num_programs(0)):
        expert, first, left = find_rows(tile // ACROSS, sizes, ends, M)
        row, column = expert * pitch + first, tile % ACROSS * N
        top = (1 + GATED) * expert * WIDTH + column
        total = multiply(a, row, b, top, WIDTH, DEPTH, (M, N, K), GATED)
        down = tl.arange(0, M)[:, None]
        tl.store(out + row * WIDTH + column + down * WIDTH + tl.arange(0, N), total, down < left)


def fastest_product(a: Any, b: Any, out: Any, counts: Any) -> Any:
    """A launch of `grouped_product`, whose `b` is gated if it has twice the result's width."""
    (experts, pitch, width), gated = out.shape, b.shape[1] != out.shape[2]

    def launcher(m: int, n: int, k: int, stages: int, warps: int, together: int) -> Any:
        pairs = (a, [m, k]), (b, [n, k])
        matrices = [tiles.describe(each.flatten(0, 1), block) for each, block in pairs]
        launch = grouped_product[(together * tilewire.current_gpu().multiprocessors,)]
        constants = experts, triton.next_power_of_2(experts), width, a.shape[2], int(gated), m, n, k
        options = {
            "num_stages": stages,
            "num_warps": warps,
            "maxnreg": min(2048 // (together * warps), 255),
        }
        return lambda: launch(*matrices, out, counts, pitch, *constants, **options)

    calls = {str(tile): launcher(*tile) for tile in TILES[gated]}
    times = microseconds(**calls)
    show("peer", times)
    return calls[min(times, key=times.__getitem__)]


def expert_layer(name: str, tokens: int, hidden: int, inner: int, count: int, top: int) -> None:
    local = count // tilewire.n_pes()
    values, ours, theirs = (draw(tokens, hidden) for _ in range(3))
    gate_up, down = draw(local, 2 * inner, hidden) / hidden**0.5, draw(local, hidden, inner)
    weights, chosen = torch.rand(tokens, count, device="cuda").topk(top)
    fused = kernels.ExpertLayer(tokens, hidden, inner, count, top, DTYPE)
    exchange = kernels.ExpertExchange(tokens, hidden, count, top, DTYPE)
    rows, counts, _ = exchange.dispatch(values, chosen)
    activations, results = rows.new_zeros((*rows.shape[:2], inner)), torch.zeros_like(rows)
    first = fastest_product(rows, gate_up, activations, counts)
    second = fastest_product(activations, down, results, counts)

    def products() -> None:
        first()
        second()

    def apart() -> None:
        exchange.dispatch(values, chosen)
        products()
        exchange.combine(results, weights, out=theirs)

    times = microseconds(
        fused=lambda: fused(values, chosen, weights, gate_up, down, out=ours),
        apart=apart,
        products=products,
    )
    label = f"{name}, {tokens} tokens"
    require_close(label, ours, theirs)
    show(label, times, times["apart"] / times["fused"])
    fused.free()
    exchange.free()


def report() -> None:
    for rows in (1, 32, 256, 4096):
        norm(rows, 8192, False)
    norm(4096, 8192, True)
    for name, sizes in MIXTURES.items():
        for tokens in (128, 1024, 4096):
            expert_layer(name, tokens, *sizes)
