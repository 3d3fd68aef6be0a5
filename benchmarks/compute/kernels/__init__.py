"""The suite's kernels, written as for a GPU. A launcher's keyword arguments are its block sizes.

Like PyTorch's operators, every launcher allocates its outputs.
"""
