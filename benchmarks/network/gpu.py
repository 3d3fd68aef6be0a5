"""Times a GPU's kernels through the network: run it on two PEs, with the network forced."""

import statistics
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl

import tilewire
import tilewire.language as tw

WORDS, ROUNDS, PUTS = 1 << 20, 500, 16


@triton.jit(do_not_specialize=["start"])
def ping_pong(flag, start, ROUNDS: tl.constexpr):
    me = tw.my_pe()
    for turn in range(start + 1, start + 1 + ROUNDS):
        if me == 0:
            tw.signal(flag, turn, 1)
        tw.wait_until(flag, "==", turn)
        if me == 1:
            tw.signal(flag, turn, 0)


@triton.jit
def stream(inbox, outbox, WORDS: tl.constexpr, PUTS: tl.constexpr):
    if tw.my_pe() == 0:
        for _ in range(PUTS):
            tw.put_nbi(inbox, outbox, WORDS, 1)
        tw.quiet()


def seconds(launch: Callable[[int], object]) -> float:
    samples = []
    for batch in range(8):
        tilewire.barrier_all()
        start = time.perf_counter()
        launch(batch)
        tilewire.synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def main() -> None:
    tilewire.init()
    flag, inbox, outbox = (tilewire.zeros(size, torch.int32) for size in (1, WORDS, WORDS))
    outbox.copy_(torch.arange(WORDS))
    latency = seconds(lambda batch: ping_pong[(1,)](flag, batch * ROUNDS, ROUNDS)) / ROUNDS / 2
    rate = PUTS * inbox.nbytes / seconds(lambda _: stream[(1,)](inbox, outbox, WORDS, PUTS))
    tilewire.barrier_all()
    if tilewire.my_pe() == 0:
        print(f"A signal takes {latency * 1e6:.1f} us, and 4 MiB puts move {rate / 1e9:.2f} GB/s")
    elif not torch.equal(inbox.cpu(), outbox.cpu()):
        raise RuntimeError("the puts did not arrive")


if __name__ == "__main__":
    main()
