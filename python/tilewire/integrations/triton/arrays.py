"""Lets Triton's dispatch and autotuner, which know only tensors, take NumPy's types."""

import functools
from typing import Any

import numpy as np
from triton._C.libtriton import native_specialize_impl
from triton._utils import canonicalize_dtype


class _ArrayPlaceholder:
    """Stands for any array of one dtype while Triton works out a kernel's signature."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        try:
            canonicalize_dtype(dtype)
        except KeyError:
            raise TypeError(f"a kernel cannot take an array of dtype {dtype}") from None
        self.dtype = dtype

    @staticmethod
    def data_ptr() -> int:
        """Unaligned: a CPU gains nothing from a second, aligned version of the kernel."""
        return 1


_placeholder_for = functools.cache(_ArrayPlaceholder)


def _replace_arrays(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _placeholder_for(value.dtype)
    if isinstance(value, tuple):
        items = [_replace_arrays(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return value


_ADAPTED = (np.ndarray, tuple, np.generic)


def specialize(backend: Any, value: Any, is_const: bool, on_value: bool, align: bool) -> Any:
    """Triton's `specialize_impl`, which gives an argument's type and its part of the cache key."""
    if isinstance(value, _ADAPTED):
        if isinstance(value, np.generic):
            # A NumPy 1 must not become a constant, which Triton's front end could not read.
            return native_specialize_impl(backend, value.item(), is_const, False, align)
        value = _replace_arrays(value)
    return native_specialize_impl(backend, value, is_const, on_value, align)


class _RestorableArray(np.ndarray):
    """Has the methods that `reset_to_zero` and `restore_value` call."""

    def zero_(self) -> None:
        self.fill(0)

    def clone(self) -> np.ndarray:
        return self.copy()

    def copy_(self, source: np.ndarray) -> None:
        np.copyto(self, source)


class _TunerHook:
    """Wraps one of the autotuner's own hooks, so that it can reset and restore arrays."""

    def __init__(self, hook: Any) -> None:
        self._hook = hook

    def __call__(self, arguments: dict[str, Any], **options: Any) -> None:
        restorable = {
            name: value.view(_RestorableArray) if isinstance(value, np.ndarray) else value
            for name, value in arguments.items()
        }
        self._hook(restorable, **options)


def adapt_hooks(tuner: Any) -> None:
    for name in ("pre_hook", "post_hook"):
        hook = getattr(tuner, name)
        if not getattr(tuner, f"user_defined_{name}") and not isinstance(hook, _TunerHook):
            setattr(tuner, name, _TunerHook(hook))
