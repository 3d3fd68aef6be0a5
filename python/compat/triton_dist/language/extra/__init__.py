"""Device libraries for Triton-distributed kernels."""
