"""Each PE puts a block to its right neighbour, and gets one from it.

tilewire run -n 4 examples/communication/put_get.py
"""

import numpy as np
import triton

import tilewire
import tilewire.language as tw


@triton.jit
def exchange(outbox, inbox, fetched, arrived, count):
    right = (tw.my_pe() + 1) % tw.n_pes()
    tw.put_signal(inbox, outbox, count, arrived, 1, right)
    tw.get(fetched, outbox, count, right)
    tw.wait_until(arrived, "==", 1)


def main() -> None:
    tilewire.init()
    me, n_pes = tilewire.my_pe(), tilewire.n_pes()
    count = 1000

    # What other PEs touch is symmetric. The local side of a put or get is any memory.
    outbox = tilewire.zeros(count, np.float32)
    inbox = tilewire.zeros(count, np.float32)
    arrived = tilewire.zeros(1, np.int32)
    fetched = np.empty(count, np.float32)

    outbox[:] = me
    tilewire.barrier_all()
    exchange[(1,)](outbox, inbox, fetched, arrived, count)

    np.testing.assert_array_equal(inbox, (me - 1) % n_pes)
    np.testing.assert_array_equal(fetched, (me + 1) % n_pes)
    print(f"PE {me} was sent {inbox[0]:g} and fetched {fetched[0]:g}")
    tilewire.finalize()


if __name__ == "__main__":
    main()
