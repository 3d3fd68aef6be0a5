"""Applies libdevice's functions to arrays, many in one kernel, and measures their errors."""

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

BLOCK = 1024


@triton.jit
def _apply(inputs, outputs, n, NAMES: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    for i in tl.static_range(len(outputs)):
        arguments = ()
        for j in tl.static_range(len(inputs)):
            arguments += (tl.load(inputs[j] + offsets, mask=offsets < n),)
        result = getattr(libdevice, NAMES.split()[i])(*arguments)
        tl.store(outputs[i] + offsets, result, mask=offsets < n)


def apply(names, *inputs, dtype=None):
    """The result of each function, by name, as `dtype` or as the last input's type."""
    inputs = tuple(np.ascontiguousarray(x) for x in np.broadcast_arrays(*inputs))
    n = inputs[0].size
    outputs = tuple(np.empty(inputs[0].shape, dtype or inputs[-1].dtype) for _ in names)
    _apply[(triton.cdiv(n, BLOCK),)](inputs, outputs, n, " ".join(names), BLOCK)
    return dict(zip(names, outputs, strict=True))


def special_values(dtype):
    info = np.finfo(dtype)
    limits = [0, info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    values = np.array([*limits, 0.5, 1, 1.5, 2, 3], dtype)
    return np.concatenate([values, -values])


def ulp_errors(found, exact):
    """Infinite where a NaN or a sign is wrong. An infinity is one step past the largest value."""
    info = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        exact = np.asarray(exact, np.longdouble)
        beyond = np.ldexp(np.longdouble(1), info.maxexp)
        _, exponent = np.frexp(np.clip(np.abs(exact), info.smallest_normal, info.max))
        difference = np.clip(found, -beyond, beyond) - np.clip(exact, -beyond, beyond)
        errors = np.ldexp(np.abs(difference), info.nmant + 1 - exponent)
    errors[np.isnan(errors) | (np.signbit(found) != np.signbit(exact))] = np.inf
    errors[np.isnan(found) & np.isnan(exact)] = 0
    return errors


def assert_within(bound, name, found, exact, *inputs):
    errors = ulp_errors(found, exact)
    at = np.unravel_index(errors.argmax(), errors.shape)
    arguments = ", ".join(repr(x[at]) for x in np.broadcast_arrays(*inputs))
    assert errors[at] <= bound, (
        f"{name}({arguments}) is {found[at]!r}, {errors[at]:.3f} ULP from {exact[at]!r}"
    )
