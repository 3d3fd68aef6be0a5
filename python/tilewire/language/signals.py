"""Signals and waits. A signal is a 32-bit or 64-bit integer in symmetric memory."""

from typing import Any

import triton.language as tl

from tilewire.device_library import comparison_codes, signal_codes
from tilewire.integrations.triton.calls import builtin, call, choose, pointee, word_type
from tilewire.language.rma import byte_count

SIGNAL_TYPES = (tl.int32, tl.uint32, tl.int64, tl.uint64)

_COMPARISONS, _OPERATIONS = comparison_codes(), signal_codes()


def emit_put_signal(
    function: str,
    copy: tuple[Any, Any, Any],
    signal: Any,
    value: Any,
    pe: Any,
    op: Any,
    semantic: Any,
) -> None:
    word = word_type(pointee(function, "signal", signal, SIGNAL_TYPES))
    size = byte_count(function, *copy, semantic)
    code = choose(function, "op", op, _OPERATIONS)
    call(f"{function}_{word}", *copy[:2], size, signal, value, code, pe, semantic=semantic)


@builtin
def signal(signal: Any, value: Any, pe: Any, op: str = "set", _semantic: Any = None) -> None:
    """Sets a signal on a PE, or adds to it if `op` is "add".

    Whoever sees it also sees the program's earlier stores, and its earlier puts to that PE.
    """
    word = word_type(pointee("signal", "signal", signal, SIGNAL_TYPES))
    code = choose("signal", "op", op, _OPERATIONS)
    call(f"signal_{word}", signal, value, code, pe, semantic=_semantic)


@builtin
def put_signal(
    dest: Any,
    source: Any,
    count: Any,
    signal: Any,
    value: Any,
    pe: Any,
    op: str = "set",
    _semantic: Any = None,
) -> None:
    """A `put` and then a `signal`, which is sent even if `count` is 0."""
    emit_put_signal("put_signal", (dest, source, count), signal, value, pe, op, _semantic)


@builtin
def put_signal_nbi(
    dest: Any,
    source: Any,
    count: Any,
    signal: Any,
    value: Any,
    pe: Any,
    op: str = "set",
    _semantic: Any = None,
) -> None:
    """As `put_signal`, but `source` must not change until `quiet`."""
    emit_put_signal("put_signal_nbi", (dest, source, count), signal, value, pe, op, _semantic)


@builtin
def wait_until(signal: Any, compare: str, value: Any, _semantic: Any = None) -> tl.tensor:
    """Waits until `signal <compare> value` holds on this PE, and returns what the signal was.

    `compare` is one of "==", "!=", ">", ">=", "<" and "<=".
    """
    element = pointee("wait_until", "signal", signal, SIGNAL_TYPES)
    code = choose("wait_until", "compare", compare, _COMPARISONS)
    return call(f"wait_until_{element}", signal, code, value, semantic=_semantic)


@builtin
def wait_until_all(
    signals: Any, count: Any, compare: str, value: Any, _semantic: Any = None
) -> None:
    """A `wait_until` for each of `count` adjacent signals."""
    element = pointee("wait_until_all", "signals", signals, SIGNAL_TYPES)
    code = choose("wait_until_all", "compare", compare, _COMPARISONS)
    call(f"wait_until_all_{element}", signals, count, code, value, semantic=_semantic)
