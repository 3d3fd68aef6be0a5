"""A driver for the conformance suite whose PE is foreign_pe.cpp, under QEMU."""

import numpy as np

import tilewire
from tilewire.selftest.driver import BUFFER_BYTES, Driver

HOST_FUNCTIONS = (
    "shmem_my_pe shmem_n_pes shmem_calloc calloc shmem_barrier_all splitTeam shmem_team_destroy "
    "fillBuffer sendBuffer"
)
# In the order of functions.inc.
NAMES = [*HOST_FUNCTIONS.split(), *tilewire.device_functions()]
NUMBERS = {name: number for number, name in enumerate(NAMES)}


class ForeignBuffer:
    def __init__(self, driver, allocator):
        self.ask, self.address = driver.ask, driver.ask(allocator, BUFFER_BYTES, 1)

    def write(self, values):
        self.ask("fillBuffer", self.address, values.nbytes, payload=values.tobytes())

    def read(self, dtype, count):
        values = np.zeros(count, dtype)
        self.ask("sendBuffer", self.address, values.nbytes, into=values)
        return values


class ForeignDriver(Driver):
    def __init__(self, connection):
        self.connection, self.replies = connection, connection.makefile("rb")
        self.me, self.count = self.ask("shmem_my_pe"), self.ask("shmem_n_pes")
        self.remote, self.signals, self.local = (
            ForeignBuffer(self, name) for name in ("shmem_calloc", "shmem_calloc", "calloc")
        )

    def ask(self, name, *arguments, kinds=("int64",) * 8, result="int64", payload=b"", into=None):
        request = np.zeros(9, np.int64)
        request[0] = NUMBERS[name]
        for slot, (argument, kind) in enumerate(zip(arguments, kinds, strict=False), 1):
            request[slot:].view(kind)[0] = np.array(argument).astype(kind)
        self.connection.sendall(request.tobytes() + payload)
        if into is not None:
            self.replies.readinto(into)
        return np.frombuffer(self.replies.read(8), result)[0].item()

    def invoke(self, function, arguments):
        *kinds, result = (
            "uint64" if kind in ("pointer", "void") else kind
            for kind in (*function.parameters.values(), function.result)
        )
        return self.ask(function.symbol, *arguments, kinds=kinds, result=result)

    def barrier(self):
        self.ask("shmem_barrier_all")

    def split_team(self, start, stride, size):
        return self.ask("splitTeam", start, stride, size, result="int32")

    def destroy_team(self, team):
        self.ask("shmem_team_destroy", team + 1)

    @staticmethod
    def is_mapped(pe):
        return True

    def is_carried(self, pe):
        return False

    def network_owns_atomics(self):
        return False
