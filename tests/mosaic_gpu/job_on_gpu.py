"""What each PE does in the jobs of test_on_gpu.py: `job_on_gpu.py FUNCTION`."""

import sys

import numpy as np
import pytest
import torch

import tilewire
from mosaic_gpu.launched import saved
from mosaic_gpu.peer_cases import CASES, assert_same
from tilewire import mosaic


def fill(tensor, array):
    tensor.view(torch.uint8).copy_(torch.from_numpy(array.copy().view(np.uint8)))


class Prepared:
    def __init__(self, name, count=None):
        program, self.case = saved(f"{name}_{count or tilewire.n_pes()}")
        self.kernel, self.tensors = mosaic.GpuKernel(program), []
        for index, array in enumerate(self.case.before):
            shape, dtype = array.shape[1:], getattr(torch, array.dtype.name)
            self.tensors.append(
                torch.empty(shape, dtype=dtype, device="cuda")
                if index in self.case.private
                else tilewire.zeros(shape, dtype)
            )

    def launch(self):
        self.kernel(*self.tensors)

    def check(self, launch):
        for tensor, array in zip(self.tensors, self.case.before, strict=True):
            fill(tensor, array[tilewire.my_pe()])
        tilewire.barrier_all()
        launch()
        tilewire.barrier_all()
        for tensor, array in zip(self.tensors, self.case.after, strict=True):
            found = tensor.view(torch.uint8).cpu().numpy().view(array.dtype)
            assert_same(found, array[tilewire.my_pe()])


def cases():
    for name in CASES:
        prepared = Prepared(name)
        for _ in range(2):
            prepared.check(prepared.launch)
        print(f"{name} agrees\n", end="")


def back_to_back():
    """With no barrier of the host's between launches, each must find its semaphore at zero."""
    ring = Prepared("ring")
    ring.check(ring.launch)
    source, _, doubled, _ = ring.tensors
    total = torch.zeros_like(doubled)

    def turn():
        source.add_(1)
        ring.launch()
        total.add_(doubled)

    for _ in range(100):
        turn()
    tilewire.barrier_all()
    graph, own = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    with torch.cuda.stream(own if own.cuda_stream else torch.cuda.Stream()):
        graph.capture_begin(capture_error_mode="thread_local")
        turn()
        graph.capture_end()
    tilewire.barrier_all()
    for _ in range(100):
        graph.replay()
    tilewire.barrier_all()
    assert_same(total.cpu().numpy(), 200 * ring.case.after[2][tilewire.my_pe()] + 200 * 201)


def on_two_streams():
    """Neither launch may clear the semaphore that the other is using."""
    rings, streams = (
        [Prepared("ring"), Prepared("ring")],
        [torch.cuda.Stream(), torch.cuda.Stream()],
    )

    def launch():
        for _ in range(20):
            for ring, stream in zip(rings, streams, strict=True):
                ring.kernel(*ring.tensors, stream=stream)
        torch.cuda.synchronize()

    for ring in rings:
        ring.check(launch)


def mistakes():
    copies = Prepared("copies")
    copies.tensors[1] = copies.tensors[1].clone()
    with pytest.raises(ValueError, match="argument 1 of `kernel` is not symmetric memory"):
        copies.launch()
    with pytest.raises(RuntimeError, match="needs a job of 4 PEs, but this one has 2"):
        Prepared("ring", 4).launch()


def over_the_network():
    with pytest.raises(RuntimeError, match=f"PE {1 - tilewire.my_pe()} is reached only by the net"):
        Prepared("copies").launch()


if __name__ == "__main__":
    tilewire.init()
    for function in sys.argv[1:]:
        globals()[function]()
        tilewire.barrier_all()
        print(f"passed {function}\n", end="")
