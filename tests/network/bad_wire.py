"""Carries frames between two TAP devices, and loses or delays them as netem would.

`bad_wire.py NEAR FAR LOSS DELAY JITTER` takes a fraction and two times in seconds. On SIGTERM it
prints how many frames it carried, lost and reordered. Not every kernel has netem.
"""

import fcntl
import heapq
import itertools
import json
import os
import random
import select
import signal
import struct
import sys
import time
from collections import Counter

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000


def attach(name):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    return tap


def carry(near, far, loss, delay, jitter, counts):
    chance, numbers = random.Random(7), itertools.count()
    flying, newest = [], {near: -1, far: -1}
    while True:
        wait = max(flying[0][0] - time.monotonic(), 0) if flying else None
        for tap in select.select([near, far], [], [], wait)[0]:
            frame = os.read(tap, 1 << 16)
            if chance.random() < loss:
                counts["lost"] += 1
            else:
                due = time.monotonic() + delay + chance.uniform(-jitter, jitter)
                heapq.heappush(flying, (due, next(numbers), far if tap == near else near, frame))
        while flying and flying[0][0] <= time.monotonic():
            _, number, tap, frame = heapq.heappop(flying)
            os.write(tap, frame)
            counts.update(carried=1, reordered=int(number < newest[tap]))
            newest[tap] = max(newest[tap], number)


if __name__ == "__main__":
    tally = Counter(lost=0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    taps = list(map(attach, sys.argv[1:3]))
    try:
        print("ready", flush=True)
        carry(*taps, *map(float, sys.argv[3:]), tally)
    finally:
        print(json.dumps(tally))
