"""Lends NumPy arrays to another process through a file, keeping the overlaps between them."""

import ctypes
import dataclasses
import os

import numpy as np
from numpy.lib.array_utils import byte_bounds

# A multiple of every target's page size. run_kernel.c has the same.
GUARD_BYTES = 1 << 16


@dataclasses.dataclass
class _Region:
    start: int
    end: int
    alignment: int
    writable: bool
    offset: int = 0

    def view(self):
        return (ctypes.c_char * (self.end - self.start)).from_address(self.start)


def _owner(array):
    """A kernel may reach past the view that it is given, into the array behind it."""
    owner = behind = array
    while (behind := getattr(behind, "base", None)) is not None:
        if isinstance(behind, np.ndarray):
            owner = behind
    return owner


def _merged_regions(arrays):
    regions = []
    for array in sorted(arrays, key=lambda array: byte_bounds(_owner(array))):
        start, end = byte_bounds(_owner(array))
        if not regions or start > regions[-1].end:
            regions.append(_Region(start, end, 1, False))
        last = regions[-1]
        last.end = max(last.end, end)
        last.alignment = max(last.alignment, array.itemsize)
        last.writable |= array.flags.writeable
    return regions


class SharedArrays:
    """Copies the arrays in, each followed by a guard, and copies them back on exit."""

    def __init__(self, arrays):
        self._regions = _merged_regions(arrays)
        self.descriptor = os.memfd_create("arrays")
        self.guards = [0]
        for region in self._regions:
            size = region.end - region.start + -region.end % region.alignment
            self.guards.append(self.guards[-1] + GUARD_BYTES + size + -size % GUARD_BYTES)
            region.offset = self.guards[-1] - size
            os.pwrite(self.descriptor, region.view(), region.offset)
        os.ftruncate(self.descriptor, self.guards[-1] + GUARD_BYTES)

    def offset_of(self, array):
        address = array.ctypes.data
        region = next(each for each in self._regions if each.start <= address <= each.end)
        return region.offset + address - region.start

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for region in self._regions:
            if region.writable:
                os.preadv(self.descriptor, [region.view()], region.offset)
        os.close(self.descriptor)
