"""A warm launch of a small add, beside `torch.add`: `python -m benchmarks.compute.launch`."""

import statistics
import timeit

import torch
import triton

from .kernels.elementwise import add_kernel

_CALLS = 2000
# All write into a tensor that exists, which is the faster form of `torch.add`.
_STATEMENTS = {
    "torch.add": "torch.add(x, y, out=out)",
    "kernel[grid]": "add_kernel[(4,)](x, y, out, 4096, BLOCK=1024)",
    "with a function for the grid": "add_kernel[grid](x, y, out, 4096, BLOCK=1024)",
    "on Triton's own path": "add_kernel.run(x, y, out, 4096, BLOCK=1024, grid=(4,), warmup=False)",
}


def measure(rounds: int) -> dict[str, float]:
    x, y, out = torch.randn(4096), torch.randn(4096), torch.empty(4096)
    names = {"torch": torch, "add_kernel": add_kernel, "x": x, "y": y, "out": out}
    names["grid"] = lambda meta: (4096 // meta["BLOCK"],)
    timers = {name: timeit.Timer(text, globals=names) for name, text in _STATEMENTS.items()}
    for timer in timers.values():
        out.zero_()
        timer.timeit(10)
        assert torch.equal(out, x + y)
    samples = [[timer.timeit(_CALLS) for timer in timers.values()] for _ in range(rounds)]
    medians = map(statistics.median, zip(*samples, strict=True))
    times = {name: 1e6 * seconds / _CALLS for name, seconds in zip(timers, medians, strict=True)}
    return {
        **{f"{name}, microseconds": time for name, time in times.items()},
        "kernel[grid] over torch.add": times["kernel[grid]"] / times["torch.add"],
    }


if __name__ == "__main__":
    triton.runtime.driver.set_active_to_cpu()
    for name, figure in measure(51).items():
        print(f"{name:<45}{figure:6.2f}")
