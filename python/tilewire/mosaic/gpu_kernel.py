"""Launches, saves and loads a kernel that was compiled for a GPU. None of it needs the compiler."""

import os
from pathlib import Path
from typing import Any

from tilewire import _runtime
from tilewire.mosaic.arrays import element_named


def _describe(index: int, tensor: Any) -> tuple[int, str, Any, bool]:
    if not getattr(tensor, "is_cuda", False):
        found = f"one on {tensor.device}" if hasattr(tensor, "is_cuda") else type(tensor).__name__
        raise TypeError(f"argument {index} must be a PyTorch tensor on a GPU, not {found}")
    if not tensor.is_contiguous():
        raise ValueError(f"argument {index} must be contiguous, in row-major order")
    element = element_named(str(tensor.dtype).removeprefix("torch."))
    return tensor.data_ptr(), element, tensor.shape, True


class GpuKernel:
    """`program` is the saved form. `cubin` is empty if ptxas has not run."""

    def __init__(self, program: bytes) -> None:
        self.program = program
        self._loaded = _runtime.mosaic.GpuKernel(program)
        fields = self._loaded.describe()
        self.target: str = fields["target"]
        self.ptx: str = fields["ptx"]
        self.cubin: bytes = fields["cubin"]
        self.shared_bytes: int = fields["shared_bytes"]
        # Pallas adds its scoped semaphores to the end of both the inputs and the outputs.
        shapes, count = fields["shapes"], fields["semaphores"]
        self._semaphores = shapes[-count:] if count > 0 else []
        self._inputs = fields["inputs"] - count
        self._visible = len(shapes) - 2 * count

    def __call__(self, *tensors: Any, stream: Any = None) -> None:
        """Takes the inputs, then the outputs, and queues the kernel on the current stream."""
        described = [_describe(*pair) for pair in enumerate(tensors)]
        import torch

        device = tensors[0].device if tensors else None
        stream = stream or torch.cuda.current_stream(device)
        if self._semaphores and len(tensors) == self._visible:
            with torch.cuda.stream(stream):
                zeros = [
                    torch.zeros(shape, dtype=torch.int32, device=device)
                    for shape in self._semaphores
                ]
            hidden = [_describe(0, each) for each in zeros]
            described[self._inputs : self._inputs] = hidden
            described += hidden
        with torch.cuda.device(stream.device):
            self._loaded.launch(described, stream.cuda_stream)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.program)


def load(path: str | os.PathLike[str]) -> GpuKernel:
    """Reads what `GpuKernel.save` or `tilewire compile --emit kernel` wrote."""
    try:
        return GpuKernel(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
