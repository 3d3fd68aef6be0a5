"""Ordinary Triton kernels on one CPU process, against PyTorch and OpenBLAS."""
