"""Large puts and the copy engine, beside the driver's own copy, with one PE as its own peer."""

import functools
import statistics
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from cuda.bindings import driver as cuda
from triton.language.extra.cuda import globaltimer

import tilewire
import tilewire.language as tw
from benchmarks.gpu.modules import checked

SIZES = {"64 MiB": 1 << 26, "256 MiB": 1 << 28, "1 GiB": 1 << 30}
PIECE = 1 << 15
PATIENCE = 200_000_000


@triton.jit
def put_pieces(dest, source, PIECE: tl.constexpr):  # type: ignore[no-untyped-def]
    start = tl.program_id(0).to(tl.int64) * PIECE
    tw.put(dest + start, source + start, PIECE, (tw.my_pe() + 1) % tw.n_pes())


@triton.jit(do_not_specialize=["stamp"])
def put_by_engine(dest, source, size, signal, stamp):  # type: ignore[no-untyped-def]
    tw.dma_put_signal_nbi(dest, source, size, signal, stamp, (tw.my_pe() + 1) % tw.n_pes())
    tw.wait_until(signal, "==", stamp)


@triton.jit
def occupy(dest, source, size, signal, started, arrived, PATIENCE: tl.constexpr):  # type: ignore[no-untyped-def]
    """The last program to start queues the put, and all stay until it lands or time runs out."""
    if tl.atomic_add(started, 1) == tl.num_programs(0) - 1:
        tw.dma_put_signal_nbi(dest, source, size, signal, 1, tw.my_pe())
    end = globaltimer() + PATIENCE
    seen = 0
    while (seen == 0) & (globaltimer() < end):
        seen = tl.load(signal, volatile=True)
    # Only the first to leave counts, since it makes room.
    tl.atomic_cas(arrived, -1, seen)


def _seconds(run: Callable[[], object], dest: torch.Tensor, source: torch.Tensor) -> float:
    """The median of single copies, each timed by events with the GPU already busy."""
    dest.zero_()
    run()
    assert torch.equal(dest, source)
    times = []
    for _ in range(15):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(500_000)
        start.record()
        run()
        end.record()
        tilewire.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    return statistics.median(times)


def _copies(name: str, dest: torch.Tensor, source: torch.Tensor) -> None:
    size, signal = len(dest), tilewire.zeros(1, torch.int32)
    stamps = iter(range(1, 1000))
    ways: dict[str, Callable[[], object]] = {
        "cudaMemcpyAsync": lambda: checked(
            cuda.cuMemcpyAsync(dest.data_ptr(), source.data_ptr(), size, 0)
        ),
        "`tw.put`": functools.partial(
            put_pieces[(size // PIECE,)], dest, source, PIECE, num_warps=8
        ),
        "`tw.dma_put_signal_nbi`": lambda: put_by_engine[(1,)](
            dest, source, size, signal, next(stamps)
        ),
    }
    times = {way: _seconds(run, dest, source) for way, run in ways.items()}
    for way, each in times.items():
        share = times["cudaMemcpyAsync"] / each
        print(f"| {way} | {name} | {each * 1e6:.0f} | {size / each / 1e9:.0f} | {share:.0%} |")


def _lands_under_load(per_multiprocessor: int, source: torch.Tensor) -> bool:
    dest, signal = tilewire.zeros(len(source), torch.uint8), tilewire.zeros(1, torch.int32)
    started, arrived = (torch.tensor([each], dtype=torch.int32).cuda() for each in (0, -1))
    grid = (per_multiprocessor * tilewire.current_gpu().multiprocessors,)
    arguments = (dest, source, len(dest), signal, started, arrived, PATIENCE)
    occupy[grid](*arguments, num_warps=32, maxnreg=32)
    tilewire.barrier_all()
    assert torch.equal(dest.cpu(), source.cpu())
    return bool(arrived.item())


def _occupancy() -> list[str]:
    """A multiprocessor holds 2,048 threads."""
    pes, ones = tilewire.n_pes(), torch.ones(1 << 26, dtype=torch.uint8)
    used = pes * tilewire.current_gpu().multiprocessors
    total = torch.cuda.get_device_properties(0).multi_processor_count
    sources = {"this GPU": ones.cuda(), "pinned host memory": ones.pin_memory()}
    # Loading the kernels would hold up a neighbour's copy.
    _lands_under_load(1, sources["this GPU"])
    return [
        f"| {pes} | {1024 * count} on {used} of {total} | {name} "
        f"| {'yes' if _lands_under_load(count, source) else 'no'} |"
        for name, source in sources.items()
        for count in (1, 2)
    ]


def _on_pe() -> None:
    print("| Copy | Size | µs | GB/s | Of cudaMemcpyAsync |\n|---|---|---|---|---|")
    for name, size in SIZES.items():
        source = torch.randint(1, 256, (size,), dtype=torch.uint8, device="cuda")
        _copies(name, tilewire.zeros(size, torch.uint8), source)


def report() -> None:
    tilewire.run_in_threads(_on_pe, 1, "cuda")
    print("\n| PEs | Threads on each SM | Source | Lands during the kernel |\n|---|---|---|---|")
    for n_pes in (1, 2):
        print(*tilewire.run_in_threads(_occupancy, n_pes, "cuda")[0], sep="\n")
