"""Puts that a GPU's copy engine carries out while the kernel computes. On a CPU they are puts."""

from typing import Any

from tilewire.integrations.triton.calls import builtin, call
from tilewire.language.rma import byte_count
from tilewire.language.signals import emit_put_signal


@builtin
def dma_put_nbi(dest: Any, source: Any, count: Any, pe: Any, _semantic: Any = None) -> None:
    """Queues a `put`. `source` must not change until `dma_quiet`."""
    size = byte_count("dma_put_nbi", dest, source, count, _semantic)
    call("dma_put_nbi", dest, source, size, pe, semantic=_semantic)


@builtin
def dma_put_signal_nbi(
    dest: Any,
    source: Any,
    count: Any,
    signal: Any,
    value: Any,
    pe: Any,
    op: str = "set",
    _semantic: Any = None,
) -> None:
    """Queues a `put_signal`. The signal also follows the program's earlier DMA puts to that PE."""
    emit_put_signal("dma_put_signal_nbi", (dest, source, count), signal, value, pe, op, _semantic)


@builtin
def dma_quiet(_semantic: Any = None) -> None:
    """A `quiet` that also completes this PE's earlier DMA puts."""
    call("dma_quiet", semantic=_semantic)
