"""Communication on an NVIDIA GPU, beside bare CUDA and NVSHMEM."""
