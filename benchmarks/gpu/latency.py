"""A signal's latency between two PEs of one process, beside bare CUDA on the same words."""

import ctypes
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import torch
import triton
from cuda.bindings import driver as cuda

import tilewire
import tilewire.language as tw
from benchmarks.gpu.modules import checked, launch, load_module

ROUNDS = 20_000
# A word's distance from a multiprocessor depends on its address.
PLACES = 7
STRIDE = 4096 + 16


@triton.jit
def ping_pong(flag, rounds):  # type: ignore[no-untyped-def]
    peer = 1 - tw.my_pe()
    for stamp in range(1, rounds + 1):
        if peer == 1:
            tw.signal(flag, stamp, peer)
        tw.wait_until(flag, ">=", stamp)
        if peer == 0:
            tw.signal(flag, stamp, peer)


def _bare_image() -> bytes:
    source = Path(__file__).with_name("ping_pong.cu")
    command = ["nvcc", "-ptx", "-arch=compute_80", str(source), "-o", "/dev/stdout"]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def _on_pe(image: bytes) -> dict[str, float]:
    me, stream = tilewire.my_pe(), tilewire.current_gpu().stream
    flags = tilewire.zeros((PLACES, STRIDE), torch.int64)
    bare = checked(cuda.cuModuleGetFunction(load_module(image), b"ping_pong"))

    def run_bare(flag: torch.Tensor) -> None:
        words = [
            ctypes.c_void_p(each.data_ptr()) for each in (flag, tilewire.peer_view(flag, 1 - me))
        ]
        launch(bare, 1, (1, 1), stream, *words, ctypes.c_int(ROUNDS), ctypes.c_int(me == 0))

    ways: dict[str, Callable[[torch.Tensor], object]] = {
        "bare CUDA": run_bare,
        "Triton, 1 warp": lambda flag: ping_pong[(1,)](flag, ROUNDS, num_warps=1),
        "Triton, 4 warps": lambda flag: ping_pong[(1,)](flag, ROUNDS, num_warps=4),
        "Triton, 8 warps": lambda flag: ping_pong[(1,)](flag, ROUNDS, num_warps=8),
    }

    def seconds(run: Callable[[torch.Tensor], object], flag: torch.Tensor) -> float:
        flag.zero_()
        tilewire.barrier_all()
        start = time.perf_counter()
        run(flag)
        tilewire.barrier_all()
        elapsed = time.perf_counter() - start
        assert flag[0].item() == ROUNDS
        return elapsed

    return {
        name: statistics.mean(min(seconds(run, flag) for _ in range(3)) for flag in flags)
        / (2 * ROUNDS)
        for name, run in ways.items()
    }


def report() -> None:
    image = _bare_image()
    times = tilewire.run_in_threads(lambda: _on_pe(image), 2, "cuda")[0]
    print("| Signal | One way, µs | Ratio |\n|---|---|---|")
    for name, each in times.items():
        print(f"| {name} | {each * 1e6:.3f} | {each / times['bare CUDA']:.2f} |")
