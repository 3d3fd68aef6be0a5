"""Each PE sends a vector to the next one, on whichever device the job has.

tilewire run -n 2 --device cpu examples/gpu/ring.py
tilewire run -n 8 --device cuda --one-process examples/gpu/ring.py
"""

import torch
import triton
import triton.language as tl

import tilewire
import tilewire.language as tw

BLOCKS, BLOCK = 8, 4096


@triton.jit
def pass_round(outbox, inbox, arrived, totals, BLOCK: tl.constexpr):
    block = tl.program_id(0)
    start = block * BLOCK
    right = (tw.my_pe() + 1) % tw.n_pes()
    tw.put_signal(inbox + start, outbox + start, BLOCK, arrived + block, 1, right)
    tw.wait_until(arrived + block, "==", 1)
    tl.store(totals + block, tl.sum(tl.load(inbox + start + tl.arange(0, BLOCK))))


def main() -> None:
    tilewire.init()
    me, n_pes = tilewire.my_pe(), tilewire.n_pes()
    inbox = tilewire.zeros(BLOCKS * BLOCK, torch.int32)
    arrived = tilewire.zeros(BLOCKS, torch.int32)
    outbox, totals = torch.full_like(inbox, me), torch.empty_like(arrived)

    pass_round[(BLOCKS,)](outbox, inbox, arrived, totals, BLOCK)
    # A GPU's launch only queues the kernel. This waits for it, and raises if it failed.
    tilewire.synchronize()

    left = (me - 1) % n_pes
    assert totals.tolist() == [BLOCK * left] * BLOCKS
    print(f"PE {me} on {inbox.device} received the vector of PE {left}\n", end="")
    tilewire.finalize()


if __name__ == "__main__":
    main()
