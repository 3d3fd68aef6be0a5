"""Lets `kernel[grid](...)` go straight to native code when the call is like an earlier one.

Triton still makes every choice. The native side (bindings/runtime/warm_launch.cpp) reduces a call
to a key, and a call with a new key takes Triton's own path. The kernel that Triton ran is then
filed under that key with its guards, which name all the other state that `JITFunction.run` reads.
While a guard fails or a hook is set, every call takes Triton's path.
"""

import enum
import inspect
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import triton.language as tl
from triton import knobs
from triton.compiler import CompiledKernel
from triton.runtime import JITFunction, KernelInterface, driver
from triton.runtime.jit import JITCallable

from tilewire import _runtime
from tilewire.integrations.triton.launcher import Launcher

# An owner, a name, and the object that the owner must still have under that name. A dictionary
# that lacks the name has None. An owner that is a list must be empty.
Guard = tuple[Any, Any, Any]

# `run` takes these for itself, or overwrites them.
_RESERVED = {"self", "grid", "warmup", "debug", "instrumentation_mode", "fpsan_homomorphic_casts"}
_IMMUTABLE = (bool, int, float, str, type(None), tl.dtype)
_MOST_ENTRIES = 1024


class _Entry(NamedTuple):
    kernel: CompiledKernel
    launcher: Any
    guards: Any
    # The guards' objects, and those whose addresses are in the key, which must not be reused.
    kept: list[Any]


class _Table(NamedTuple):
    # A shallow copy of the function has the same table, and must not use it.
    owner: JITFunction
    names: tuple[str, ...]
    is_constant: tuple[bool, ...]
    defaults: dict[str, Any]
    entries: dict[bytes, _Entry]


class _NotGuardable(Exception):
    """Something could change the choice of a kernel without failing a guard."""


def _same(owner: Any, *names: Any) -> Iterator[Guard]:
    for name in names:
        yield (
            owner,
            name,
            owner.get(name) if isinstance(owner, dict) else getattr(owner, name, None),
        )


def _unchanged(value: Any) -> Iterator[Guard]:
    if type(value) is tl.constexpr:
        yield from _same(vars(value), "value")
        yield from _unchanged(value.value)
    elif isinstance(value, JITCallable):
        yield from _same(value, "hash")
    elif isinstance(value, tuple):
        for item in value:
            yield from _unchanged(item)
    elif not (
        type(value) in _IMMUTABLE
        or isinstance(value, type | enum.Enum | np.dtype)
        or (type(value).__module__, type(value).__name__) == ("torch", "dtype")
    ):
        raise _NotGuardable


def _no_hooks(name: str) -> Iterator[Guard]:
    chain = getattr(knobs.runtime, name)
    yield from _same(knobs.runtime, name)
    if chain is not None:
        if type(chain) is not knobs.HookChain or chain.calls:
            raise _NotGuardable
        yield from _same(vars(chain), "calls")
        yield chain.calls, None, None


def _is_stock(method: Any, name: str) -> bool:
    """A wrapper may have taken the name, but not the code."""
    return inspect.isfunction(method) and method.__code__.co_qualname == name


def _guard_settings(function: JITFunction) -> Iterator[Guard]:
    if (
        function.pre_run_hooks
        or knobs.runtime.add_stages_inspection_hook is not None
        or "run" in vars(function)
        or not _is_stock(type(function).run, "JITFunction.run")
        or not _is_stock(KernelInterface.__getitem__, "KernelInterface.__getitem__")
    ):
        raise _NotGuardable
    yield from _same(vars(driver), "_active")
    yield from _same(vars(function), "run", "debug", "pre_run_hooks", "device_caches")
    yield function.pre_run_hooks, None, None
    yield from _same(type(function), "run")
    yield from _same(KernelInterface, "__getitem__")
    yield from _same(vars(knobs), "runtime", "compilation")
    yield from _same(knobs.runtime, "debug", "add_stages_inspection_hook")
    # `fpsan_homomorphic_casts` is left out: it means nothing on a CPU, and reading it is slow.
    yield from _same(knobs.compilation, "instrumentation_mode")
    yield from _no_hooks("launch_enter_hook")
    yield from _no_hooks("launch_exit_hook")


def _guard_kernel(function: JITFunction, kernel: Any) -> Iterator[Guard]:
    """The kernel is still in Triton's cache, and the globals that it used are as they were."""
    if type(kernel) is not CompiledKernel or type(kernel._run) is not Launcher:
        raise _NotGuardable
    yield from _same(vars(kernel), "_run")
    yield from _same(vars(function), "used_global_vals")
    for (name, _), (value, namespace) in function.used_global_vals.items():
        if name not in namespace or namespace[name] != value:
            raise _NotGuardable
        yield from _same(namespace, name)
        yield from _unchanged(namespace[name])
    for device, (cache, *_) in list(function.device_caches.items()):
        for key, cached in list(cache.items()):
            if cached is kernel:
                yield from _same(function.device_caches, device)
                yield cache, key, kernel
                return
    raise _NotGuardable


def _collect(*groups: Iterable[Guard]) -> list[Guard] | None:
    try:
        return list(itertools.chain(*groups))
    except _NotGuardable:
        return None


def _make_table(function: JITFunction) -> _Table | None:
    parameters = function.signature.parameters.values()
    if any(
        each.kind != each.POSITIONAL_OR_KEYWORD or each.name in _RESERVED for each in parameters
    ):
        return None
    return _Table(
        function,
        tuple(each.name for each in parameters),
        tuple(bool(each.is_constexpr) for each in function.params),
        {each.name: each.default for each in parameters if each.default is not each.empty},
        {},
    )


def _launch_cold(
    function: JITFunction,
    grid: Any,
    arguments: list[Any],
    keywords: dict[str, Any],
    key: bytes | None,
    identified: list[Any],
) -> Any:
    if "_warm_launches" not in vars(function):
        function._warm_launches = _make_table(function)
    # These are read first, in case the launch itself changes one.
    before = key and _collect(*map(_unchanged, identified), _guard_settings(function))
    kernel = KernelInterface.__getitem__(function, grid)(*arguments, **keywords)
    if key and before and (after := _collect(_guard_kernel(function, kernel))):
        entries = function._warm_launches.entries
        if len(entries) >= _MOST_ENTRIES:
            entries.clear()
        guards = before + after
        entries[key] = _Entry(
            kernel, kernel._run.native, _runtime.Guards(guards), guards + identified
        )
    return kernel


def install() -> None:
    if "__getitem__" not in vars(JITFunction):
        JITFunction.__getitem__ = _runtime.warm_launcher(
            JITFunction, _launch_cold, tl.constexpr, np.ndarray
        )
