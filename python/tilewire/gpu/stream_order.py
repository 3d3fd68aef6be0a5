"""Makes launches that share buffers follow each other, whatever their streams."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from tilewire import _runtime


def _is_capturing(stream: Any) -> bool:
    cuda = sys.modules["torch"].cuda
    with cuda.stream(stream):
        return cuda.is_current_stream_capturing()


class StreamOrder:
    def __init__(self) -> None:
        self._last: Any = None

    def follow(self) -> None:
        """Comes before each launch, on PyTorch's current stream."""
        last, self._last = self._last, sys.modules["torch"].cuda.current_stream()
        # A capture cannot wait for work outside it, and begins on an idle GPU.
        if last not in (None, self._last) and _is_capturing(last) == _is_capturing(self._last):
            self._last.wait_stream(last)


@contextlib.contextmanager
def on_own_multiprocessors() -> Iterator[None]:
    """Goes round a launch that fills the PE's share of a GPU, and keeps its place in the stream.

    PyTorch's streams all run on one PE's share, where the kernels of several PEs would not fit.
    """
    cuda, handle = sys.modules["torch"].cuda, _runtime.gpu.describe()[2]
    current = cuda.current_stream()
    if handle in (0, current.cuda_stream) or cuda.is_current_stream_capturing():
        yield
        return
    own = cuda.ExternalStream(handle)
    own.wait_stream(current)
    with cuda.stream(own):
        yield
    current.wait_stream(own)
