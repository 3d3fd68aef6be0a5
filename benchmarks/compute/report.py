"""Turns timings into ratios, lines of text and a plot."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from .measure import OURS, OURS_WITH_GPU_BLOCKS

Result = dict[str, Any]

_PYTORCH = ("eager", "compile")
_BLAS = ("eager", "openblas", "onednn")
_COLUMNS = (OURS, *_PYTORCH, "openblas", "onednn")
# More than this many a call, and a timing is partly the operating system's.
_NOTABLE_PAGE_FAULTS = 8

HEADER = (
    f"{'':6}{'kernel':20}{'shape':18}{''.join(f'{name:>10}' for name in _COLUMNS)}  speed-up  rate"
    f"\n{'':44}{'(microseconds a call)':^50}"
)


def speedup(result: Result, peers: Iterable[str] = _PYTORCH) -> float:
    """Tilewire's speed over that of the fastest of the peers that ran."""
    timings = result["timings"]
    best = min(timings[peer]["seconds"] for peer in peers if peer in timings)
    return best / timings[OURS]["seconds"]


def _label(result: Result) -> str:
    return f"{result['kernel']} {'x'.join(map(str, result['shape']))}"


def format_result(result: Result) -> str:
    timings = result["timings"]
    seconds = timings[OURS]["seconds"]
    cells = "".join(
        f"{timings[name]['seconds'] * 1e6:10.1f}" if name in timings else f"{'-':>10}"
        for name in _COLUMNS
    )
    work, unit = (result["flops"], "GFLOP/s") if result["flops"] else (result["bytes"], "GB/s")
    notes = "".join(
        f"; {name} takes {timing['page_faults']:.0f} page faults"
        for name, timing in timings.items()
        if timing["page_faults"] > _NOTABLE_PAGE_FAULTS
    )
    if OURS_WITH_GPU_BLOCKS in timings:
        notes += f"; GPU blocks take {speedup(result, [OURS_WITH_GPU_BLOCKS]):.2f}x"
    kernel, shape = _label(result).split()
    return (
        f"{kernel:20}{shape:18}{cells}{speedup(result):9.2f}x"
        f"  {work / seconds / 1e9:.0f} {unit}{notes}"
    )


def summarize(results: Sequence[Result]) -> dict[str, Any]:
    by_kernel = defaultdict(list)
    for result in results:
        by_kernel[result["kernel"]].append(speedup(result))
    kernels = {name: geometric_mean(ratios) for name, ratios in by_kernel.items()}
    return {
        "geometric_mean": geometric_mean(kernels.values()),
        "speedup_by_kernel": kernels,
        "losses": {_label(r): speedup(r) for r in results if speedup(r) < 1},
        "speedup_over_eager": {_label(r): speedup(r, ["eager"]) for r in results},
        "speedup_over_fastest_blas": {
            _label(r): speedup(r, _BLAS) for r in results if "openblas" in r["timings"]
        },
        "slowdown_with_gpu_blocks": {
            _label(r): speedup(r, [OURS_WITH_GPU_BLOCKS])
            for r in results
            if OURS_WITH_GPU_BLOCKS in r["timings"]
        },
    }


def format_summary(summary: dict[str, Any]) -> str:
    over_eager = summary["speedup_over_eager"]
    sections = {
        "By kernel, over its sizes": summary["speedup_by_kernel"],
        "Slower than PyTorch": summary["losses"],
        "Over PyTorch eager": {
            label: ratio
            for label, ratio in over_eager.items()
            if label.split()[0] in ("add", "softmax", "attention")
        },
        "Over the fastest of PyTorch's BLAS, OpenBLAS and oneDNN": summary[
            "speedup_over_fastest_blas"
        ],
        "Time with a GPU's blocks over time with the CPU's": summary["slowdown_with_gpu_blocks"],
    }
    lines = [f"Geometric mean over the faster PyTorch: {summary['geometric_mean']:.2f}x"]
    for title, ratios in sections.items():
        if ratios:
            lines += [f"{title}:", *(f"  {name:40}{ratio:6.2f}x" for name, ratio in ratios.items())]
    return "\n".join(lines)


def plot(results: Sequence[Result], machine: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure  # Slow to import, and a quick run draws nothing.

    kernels = list(dict.fromkeys(result["kernel"] for result in results))
    figure = Figure(figsize=(8, 1.6 + 0.3 * len(kernels)), layout="constrained")
    axes = figure.subplots()
    marks = {"cache": "o", "memory": "s", "odd": "^", "1024": "D"}
    for size, mark in marks.items():
        if chosen := [result for result in results if result["size"] == size]:
            rows = [kernels.index(result["kernel"]) for result in chosen]
            axes.scatter([speedup(r) for r in chosen], rows, marker=mark, label=size, zorder=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(kernels)), kernels)
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.set_xlabel("Tilewire's speed over the faster of PyTorch eager and torch.compile")
    axes.set_title(f"{machine['processor']}, {machine['threads']} threads")
    figure.legend(title="size", loc="outside right upper")
    figure.savefig(path, dpi=130)
