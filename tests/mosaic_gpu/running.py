"""Runs a kernel's PTX on a Hopper GPU if there is one, and otherwise in the emulator."""

import ctypes.util
import functools

from numpy.testing import assert_array_equal

from mosaic_gpu.emulator import emulate
from mosaic_gpu.replay import run_on_gpu
from tilewire import mosaic


@functools.cache
def has_hopper():
    if not ctypes.util.find_library("cuda"):
        return False
    import torch

    return torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)


def run_ptx(text, *arrays):
    kernel = mosaic.compile(text, "sm_90a", assemble=False)
    (run_on_gpu if has_hopper() else emulate)(kernel.program, *arrays)
    return kernel.ptx


def run_both(writer):
    """Leaves the PTX's results in the writer's arrays. Reference execution must give the same."""
    copies = [each.copy() for each in writer.arrays]
    mosaic.compile(writer.text())(*copies)
    ptx = run_ptx(writer.text(), *writer.arrays)
    for found, expected in zip(writer.arrays, copies, strict=True):
        assert_array_equal(found.astype(float), expected.astype(float))
    return ptx
