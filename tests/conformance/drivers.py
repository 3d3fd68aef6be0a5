"""How the suite calls a function of the device library, and reaches memory that it can use.

The checks know only this interface, so another platform needs only another driver. They never look
at a peer's memory directly, so another transport needs nothing.
"""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import tilewire
from tilewire.cache import cache_directory

BUFFER_BYTES = 1 << 15
CLANG = shutil.which("clang-22") or shutil.which("clang")


class Buffer:
    def __init__(self, array):
        self.array = array
        self.address = array.ctypes.data

    def write(self, values):
        data = np.ravel(values).view(np.uint8)
        self.array[: data.size] = data

    def read(self, dtype, count):
        return self.array[: count * np.dtype(dtype).itemsize].view(dtype).copy()


class Driver:
    """Calls with arguments by name. One that the function lacks is dropped."""

    def __init__(self):
        self.me, self.count = tilewire.my_pe(), tilewire.n_pes()
        self.left, self.right = (self.me - 1) % self.count, (self.me + 1) % self.count
        self.remote = Buffer(tilewire.zeros(BUFFER_BYTES, np.uint8))
        self.signals = Buffer(tilewire.zeros(BUFFER_BYTES, np.uint8))
        self.local = Buffer(np.zeros(BUFFER_BYTES, np.uint8))

    def call(self, function, /, **arguments):
        if isinstance(function, str):
            function = tilewire.device_functions()[function]
        arguments = {"qp": 0, "active": 1, "my_pe": self.me, **arguments}
        result = self.invoke(function, [arguments[name] for name in function.parameters])
        if function.is_void:
            assert not result
        return result


@functools.cache
def shared_library():
    bitcode = tilewire.find_bitcode()
    flags = os.environ.get("CONFORMANCE_FLAGS", "")
    digest = hashlib.sha256(Path(bitcode).read_bytes() + flags.encode()).hexdigest()
    path = cache_directory() / "conformance" / f"{digest}.so"
    if tilewire.my_pe() == 0 and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{tilewire.unique_id().decode()}")
        runtime = Path(bitcode).with_name("libtilewire.so")
        command = [CLANG, "-shared", "-fPIC", *flags.split(), bitcode, runtime, "-o", partial]
        subprocess.run(command, check=True)
        partial.rename(path)
    tilewire.barrier_all()
    return ctypes.CDLL(path)


@functools.cache
def _c_type(kind):
    if kind == "void":
        return None
    return np.ctypeslib.as_ctypes_type(np.uint64 if kind == "pointer" else kind)


class SymbolDriver(Driver):
    """The CPU's bitcode, compiled as it is and called through its C symbols."""

    def invoke(self, function, arguments):
        symbol = getattr(shared_library(), function.symbol)
        if symbol.argtypes is None:
            symbol.argtypes = [_c_type(kind) for kind in function.parameters.values()]
            symbol.restype = _c_type(function.result)
        return symbol(*arguments)
