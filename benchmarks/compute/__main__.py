"""Runs the compute benchmarks, and writes their figures as JSON and as a plot."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any


def _block(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    return name, int(value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compute", description=__doc__)
    add = parser.add_argument
    add("--kernel", nargs="+", default=[], help="only these kernels; `none` for no kernel")
    add("--size", nargs="+", choices=("cache", "1024", "memory", "odd"), help="only these sizes")
    add("--block", nargs="+", default=[], type=_block, metavar="NAME=N", help="such as block_k=64")
    add("--quick", action="store_true", help="3 rounds, and no peaks, overheads or files")
    add("--no-compile-peer", action="store_true", help="leave out torch.compile")
    add("--overheads", action="store_true", help="measure them even with --kernel or --quick")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--output", type=Path, default=Path("build/benchmarks"), help="default: %(default)s")
    return parser


def _set_environment(threads: int) -> None:
    """The libraries read these as they load."""
    for name in ("OMP", "MKL", "OPENBLAS", "TILEWIRE"):
        os.environ[f"{name}_NUM_THREADS"] = str(threads)
    # These would hold OpenBLAS to the kernels of an older processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    # With clang, torch.compile would load a second OpenMP runtime, to spin against PyTorch's.
    os.environ["CXX"] = "g++"
    os.environ["TRITON_DEFAULT_BACKEND"] = "cpu"


def _measure_overheads(benchmarks: Any, rounds: int) -> dict[str, dict[str, float]]:
    from . import launch, overheads

    steps = {
        "From TTIR to callable code, seconds": lambda: overheads.compile_times(benchmarks),
        "Compile time with a block of 65,536 over 256": overheads.compile_time_growth,
        "Warm launch of an add of 4,096 elements": lambda: launch.measure(3 * rounds),
        "Speed on two threads over one": overheads.thread_scaling,
        "At ten times the data": lambda: overheads.data_scaling(3),
    }
    figures = {}
    for title, step in steps.items():
        print(f"{title}:", flush=True)
        figures[title] = step()
        print("\n".join(f"  {name:40}{value:6.2f}" for name, value in figures[title].items()))
    return figures


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    _set_environment(options.threads)

    from . import machine, report
    from .measure import WrongResult, measure
    from .suite import SUITE
    from .timing import keep_freed_memory

    names = [benchmark.name for benchmark in SUITE]
    if unknown := set(options.kernel) - {*names, "none"}:
        parser.error(f"no kernel is named {', '.join(unknown)}; there are {', '.join(names)}")
    benchmarks = [benchmark for benchmark in SUITE if benchmark.name in (options.kernel or names)]
    cases = [(b, size) for b in benchmarks for size in b.sizes if size in (options.size or b.sizes)]
    rounds = 3 if options.quick else 7

    keep_freed_memory()
    figures: dict[str, Any] = {"machine": machine.describe(options.threads)}
    print(f"{figures['machine']['processor']}, {options.threads} threads")
    if not options.quick:
        peaks = figures["peaks"] = machine.measure_peaks(options.threads)
        flops, cache, memory = (rate / 1e9 for rate in peaks.values())
        print(f"Peaks: {flops:.0f} GFLOP/s; triad {cache:.0f} GB/s in cache, {memory:.0f} beyond")

    results, wrong = [], []
    print(report.HEADER)
    for number, (benchmark, size) in enumerate(cases, 1):
        print(f"{number:2}/{len(cases):<3}", end="", flush=True)
        try:
            result = measure(
                benchmark,
                size,
                rounds=rounds,
                compile_peer=not options.no_compile_peer,
                blocks=dict(options.block),
            )
        except WrongResult as error:
            wrong.append(f"{benchmark.name} ({size}): WRONG: {error}")
            print(wrong[-1])
            continue
        results.append(result)
        print(report.format_result(result), flush=True)
    figures |= {"results": results, "wrong": wrong}
    if results:
        figures["summary"] = report.summarize(results)
        if not options.quick:
            print(report.format_summary(figures["summary"]))
    if options.overheads or not (options.quick or options.kernel):
        figures["overheads"] = _measure_overheads(benchmarks or SUITE, rounds)

    if not options.quick:
        options.output.mkdir(parents=True, exist_ok=True)
        (options.output / "compute.json").write_text(json.dumps(figures, indent=1) + "\n")
        if results:
            report.plot(results, figures["machine"], options.output / "compute.png")
        print(f"The figures are in {options.output}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
