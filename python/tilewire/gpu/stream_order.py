"""Makes launches that share buffers follow each other, whatever their streams."""

import sys
from typing import Any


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
