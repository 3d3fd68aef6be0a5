"""MORI's device functions inside Triton kernels, and what a launch of one needs."""

from mori.ir.triton import ops
from mori.ir.triton.ops import *  # noqa: F403
from mori.ir.triton.runtime import get_extern_libs, install_hook

__all__ = ["get_extern_libs", "install_hook", *ops.__all__]
