"""Runs Triton kernels on NumPy arrays for every CPU target, under qemu-user where it is foreign.

A test that takes the `machine` fixture (tests/conftest.py) runs once on each of `MACHINES`, and
launches with the usual `kernel[grid](...)`. Elsewhere, use `with machine.active():`.

Under QEMU, programs run one after another, so none may wait for a later one. Each array is copied
in and out, and ends at an unmapped page.
"""

from emulation.machine import MACHINES, Machine

__all__ = ["MACHINES", "Machine"]
