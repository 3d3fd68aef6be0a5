"""Lets a test that was written with NumPy arrays run its kernels on a GPU.

Each array stands for a tensor. What the test changed goes to the GPU before each launch or barrier,
and all of the tensor comes back after it.
"""

import contextlib
import threading

import numpy as np
import torch
from triton.runtime import JITFunction

import tilewire

_own = threading.local()
_zeros, _free, _barrier_all, _run = (
    tilewire.zeros,
    tilewire.free,
    tilewire.barrier_all,
    JITFunction.run,
)


class Mirror:
    def __init__(self, array, tensor):
        self.bytes = array.reshape(-1).view(np.uint8)
        self.tensor = tensor
        self.seen = np.zeros_like(self.bytes)

    def upload(self):
        # Only the changes, since a peer may be writing to the rest.
        changed = np.flatnonzero(self.bytes != self.seen)
        for run in np.split(changed, np.flatnonzero(np.diff(changed) > 1) + 1):
            if run.size:
                part = slice(run[0], run[-1] + 1)
                self.tensor[part].copy_(torch.from_numpy(self.bytes[part]))

    def download(self):
        self.bytes[:] = self.seen[:] = self.tensor.cpu().numpy()

    def find(self, array):
        start = array.ctypes.data - self.bytes.ctypes.data
        if not 0 <= start < self.bytes.size:
            return None
        return self.tensor[start : start + array.nbytes].view(getattr(torch, array.dtype.name))


def _is_active():
    return getattr(_own, "options", None) is not None


def _tensor_for(value):
    if isinstance(value, tuple):
        return tuple(map(_tensor_for, value))
    if not isinstance(value, np.ndarray):
        return value
    for mirror in _own.mirrors:
        if (tensor := mirror.find(value)) is not None:
            return tensor
    _own.mirrors.append(Mirror(value, torch.zeros(value.nbytes, dtype=torch.uint8, device="cuda")))
    return _own.mirrors[-1].find(value)


@contextlib.contextmanager
def _on_gpu():
    for mirror in _own.mirrors:
        mirror.upload()
    yield
    tilewire.synchronize()
    for mirror in _own.mirrors:
        mirror.download()


def zeros(shape, dtype=np.float32):
    if not _is_active():
        return _zeros(shape, dtype)
    array = np.zeros(shape, dtype)
    _own.mirrors.append(Mirror(array, _zeros(array.nbytes, torch.uint8)))
    return array


def free(array):
    _free(_tensor_for(array) if _is_active() else array)


def barrier_all():
    with _on_gpu() if _is_active() else contextlib.nullcontext():
        _barrier_all()


def run(kernel, *arguments, **options):
    if not _is_active():
        return _run(kernel, *arguments, **options)
    tensors = _tensor_for(arguments)
    with _on_gpu():
        return _run(kernel, *tensors, **options, **_own.options)


@contextlib.contextmanager
def mirrored_arrays(**options):
    """Holds for the calling thread, whose launches also get `options`."""
    tilewire.zeros, tilewire.free, tilewire.barrier_all = zeros, free, barrier_all
    JITFunction.run = run
    _own.options, _own.mirrors = options, []
    try:
        yield
    finally:
        _own.options = None
