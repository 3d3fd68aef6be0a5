"""Conversions of `tl.float8e4b15`, which Triton keeps in an i8 and leaves to each back end.

The format is the top of an fp16 with the exponent's highest bit left out. It has no infinity and
no NaN.
"""

from typing import Any

import triton.language as tl
from triton.language import core

# The fp16 mantissa bits that the format lacks.
_DROPPED = 7


def _to_half(code: Any, semantic: Any) -> Any:
    bits = semantic.cast(semantic.bitcast(code, tl.uint8), tl.uint16)
    magnitude = semantic.shl(semantic.and_(bits, 0x7F), _DROPPED)
    sign = semantic.shl(semantic.and_(bits, 0x80), 8)
    return semantic.bitcast(semantic.or_(magnitude, sign), tl.float16)


def _from_half(half: Any, nearest: bool, semantic: Any) -> Any:
    """As on NVIDIA GPUs, a tie rounds away from zero, and NaN saturates."""
    bits = semantic.bitcast(half, tl.uint16)
    limit = semantic.scalar_constant(0x3F00, tl.uint16)  # 1.75
    magnitude = semantic.and_(bits, 0x7FFF)
    magnitude = semantic.where(semantic.less_than(magnitude, limit), magnitude, limit)
    if nearest:
        magnitude = semantic.add(magnitude, 1 << (_DROPPED - 1), False)
    sign = semantic.and_(semantic.lshr(bits, 8), 0x80)
    code = semantic.or_(semantic.lshr(magnitude, _DROPPED), sign)
    return semantic.bitcast(semantic.cast(code, tl.uint8), tl.float8e4b15)


@core.builtin
def convert_custom_types(
    value: Any, dtype: Any, rounding: Any = None, _semantic: Any = None
) -> Any:
    """Triton's hook for a cast from or to `tl.float8e4b15`."""
    if value.dtype.is_fp8e4b15():
        return _semantic.cast(_to_half(value, _semantic), dtype.scalar)
    if not value.dtype.is_floating():
        value = _semantic.cast(value, tl.float32)
    # Truncating first keeps the bit that decides the rounding, so the value is rounded only once.
    narrows = value.dtype.primitive_bitwidth > tl.float16.primitive_bitwidth
    half = _semantic.cast(value, tl.float16, "rtz" if narrows else None)
    return _from_half(half, rounding is None or rounding.name != "RTZ", _semantic)
