"""Triton's `cpu` back end, and the additions to its GPU back ends for kernels that communicate.

Triton imports `compiler` and `driver` in the middle of its own import, in every process. They
therefore leave the extension modules, NumPy and most of Triton to be imported on first use.
"""

# Triton must find both modules whole, so it has to be the one that imports them.
import triton  # noqa: F401
