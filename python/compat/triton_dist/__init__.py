"""The names that Triton-distributed's kernels use, over Tilewire and stock Triton."""

from triton import jit

from triton_dist import language

__all__ = ["jit", "language"]
