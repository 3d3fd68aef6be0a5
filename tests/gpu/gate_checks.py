"""PEs that are threads on the fake driver, with a model of their GPU: `gate_checks.py NAME...`.

A real driver would hang if it loaded code while a kernel waited for one that was still to be
launched. Here that fails an assertion.
"""

import ctypes
import random
import sys
import threading
import time

import tilewire
from tilewire import _runtime

PES = 4
ALL = tuple(range(PES))
HEARTBEAT_OFFSET = 56

driver = ctypes.CDLL("libcuda.so.1")
driver.fakeFirstPinned.restype = ctypes.c_void_p
busy, capturing = (ctypes.c_uint64.in_dll(driver, f"fake{x}Streams") for x in ("Busy", "Capturing"))


class Gpu:
    """A PE's stream has its number. A kernel ends once it is first in those of all its team."""

    def __init__(self):
        self.changed = threading.Condition()
        self.streams = [[] for _ in ALL]
        self.heartbeats = {}
        self.is_slow = False

    def queue(self, team):
        with self.changed:
            self.streams[tilewire.my_pe()].append(team)
            while ended := [
                stream[0]
                for stream in self.streams
                if stream and all(self.streams[pe][:1] == stream[:1] for pe in stream[0])
            ]:
                for pe in ended[0]:
                    self.streams[pe].pop(0)
            busy.value = sum(1 << pe for pe in ALL if self.streams[pe])
            self.changed.notify_all()

    def launch(self, name, team, is_known=True):
        kernel = _runtime.gpu.Kernel(name, b"", name, 32, 0, True, False)

        def enqueue(_):
            time.sleep(random.random() * 1e-4)
            self.queue(team)

        kernel.launch((1, 1, 1), tilewire.my_pe(), team if is_known else (), enqueue)

    def load(self):
        """As PyTorch does on a kernel's first use, unseen by the runtime."""
        with self.changed:
            assert not any(self.streams), f"PE {tilewire.my_pe()} loads during {self.streams}"

    def synchronize(self):
        with self.changed:
            assert self.changed.wait_for(lambda: not self.streams[tilewire.my_pe()], 60)

    def beat(self):
        with self.changed:
            for pe, heartbeat in self.heartbeats.items():
                heartbeat.value += self.is_slow or bool(self.streams[pe])


def dawdle():
    time.sleep(random.random() ** 4 * 5e-3)
    gpu.load()


def teams():
    """The PEs make different numbers of launches, and kernels report long waits all the while."""
    gpu.is_slow = True
    program = random.Random(0)
    for _ in range(150):
        team = tuple(program.sample(ALL, program.randint(1, PES)))
        is_known = program.random() < 0.7
        if tilewire.my_pe() in team:
            dawdle()
            gpu.launch("collective", team)
        if not is_known:
            dawdle()
            gpu.launch("own", ALL, is_known=False)
    dawdle()


def different_kernels():
    """They go together, though nothing says that they wait for each other."""
    for _ in range(20):
        time.sleep(random.random() * 1e-3)
        gpu.launch(f"role {tilewire.my_pe() % 2}", ALL, is_known=False)
        dawdle()


def one_more_kernel():
    """The others' second kernel goes too early, and so they must stay until it has ended."""
    for _ in range(5):
        if tilewire.my_pe() == 0:
            gpu.launch("alone", (0,), is_known=False)
        gpu.launch("together", ALL, is_known=False)
        dawdle()


def others_in_a_barrier():
    pair = tilewire.team_split_strided(tilewire.TEAM_WORLD, 0, 1, 2)
    if tilewire.my_pe() == 0:
        gpu.launch("alone", (0,), is_known=False)
    if tilewire.my_pe() < 2:
        tilewire.barrier(pair)


def others_replay_a_graph():
    for _ in range(3):
        if tilewire.my_pe() == 0:
            gpu.launch("collective", ALL)
        else:
            gpu.queue(ALL)
        gpu.synchronize()


def one_captures():
    if tilewire.my_pe() == 0:
        capturing.value = 1
        kernel = _runtime.gpu.Kernel("captured", b"", "captured", 32, 0, True, False)
        kernel.launch((1, 1, 1), 0, ALL, lambda _: None)
        capturing.value = 0
    on_the_host.wait(60)


def a_slow_member():
    """For longer than a kernel of an unknown team is held."""
    time.sleep(12 * (tilewire.my_pe() == 0))
    gpu.load()
    gpu.launch("collective", ALL)


def be_pe():
    _runtime.gpu.attach("cuda:0", 0)
    heartbeat = ctypes.c_uint32.from_address(driver.fakeFirstPinned() + HEARTBEAT_OFFSET)
    with gpu.changed:
        gpu.heartbeats[tilewire.my_pe()] = heartbeat
    try:
        for name in sys.argv[1:]:
            globals()[name]()
            tilewire.barrier_all()
            gpu.is_slow = False
            gpu.load()
            tilewire.barrier_all()
            print(f"passed {name}\n", end="")
    finally:
        with gpu.changed:
            del gpu.heartbeats[tilewire.my_pe()]


def keep_beating():
    while True:
        time.sleep(5e-4)
        gpu.beat()


if __name__ == "__main__":
    gpu, on_the_host = Gpu(), threading.Barrier(PES)
    threading.Thread(target=keep_beating, daemon=True).start()
    tilewire.run_in_threads(be_pe, PES, "cpu")
