"""All that knows the internals of Triton, PyTorch or JAX."""
