"""Captures a CUDA graph on a PE, whether it is a process or one of several threads."""

import torch

import tilewire


def capture(step):
    """Gives a graph of what `step` queues. Its kernels must have been launched before."""
    own = torch.cuda.current_stream() if tilewire.current_gpu().stream else torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(own):
        graph.capture_begin(capture_error_mode="thread_local")
        step()
        graph.capture_end()
    return graph
