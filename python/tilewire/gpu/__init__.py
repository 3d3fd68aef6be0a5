"""A PE's GPU, as PyTorch and Triton see it."""
