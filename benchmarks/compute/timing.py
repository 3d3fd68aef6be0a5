"""Times several contenders in turn, so that none gains or loses by the machine's state."""

import ctypes
import resource
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4

_SAMPLE_SECONDS = 0.01


@dataclass(frozen=True)
class Contender:
    call: Callable[[], Any]
    # The thread pool that it runs on. Tilewire and PyTorch share the process's OpenMP pool.
    pool: str = "openmp"


@dataclass(frozen=True)
class Timing:
    """Per call."""

    seconds: float
    fastest_seconds: float
    page_faults: float


def keep_freed_memory() -> None:
    """Makes malloc reuse large blocks, for every contender alike.

    By default it maps each one afresh, and faulting an output in takes longer than most kernels.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)


def wait_for_idle_threads(limit: float = 0.5) -> None:
    """A pool's threads spin for a while after their work, which would slow another pool's."""
    deadline = time.perf_counter() + limit
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            return


def _sample(call: Callable[[], Any]) -> tuple[float, float]:
    call()  # Wakes the pool, and leaves the caches as this contender likes them.
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _SAMPLE_SECONDS or not calls:
        call()
        calls += 1
    return elapsed / calls, (resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults) / calls


def race(contenders: Mapping[str, Contender], rounds: int) -> dict[str, Timing]:
    """Samples each contender once a round, in rotating order, and takes the medians."""
    names = list(contenders)
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    pool = None
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            if contenders[name].pool != pool:
                pool = contenders[name].pool
                wait_for_idle_threads()
            samples[name].append(_sample(contenders[name].call))
    return {
        name: Timing(
            statistics.median(seconds for seconds, _ in taken),
            min(seconds for seconds, _ in taken),
            statistics.median(faults for _, faults in taken),
        )
        for name, taken in samples.items()
    }
