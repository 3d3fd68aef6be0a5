"""The puts, gets, signals and waits of `libshmem_device`. Sizes are in bytes."""

import enum
from typing import Any

import triton.language as tl

import tilewire.language as tw
from tilewire.integrations.triton.calls import (
    builtin,
    call,
    constant,
    describe,
    from_word,
    is_tile,
    pointee,
)
from tilewire.language.atomics import INTEGERS
from triton_dist.language.extra import constants

ACLSHMEM_TYPES = (tl.float16, tl.float32, tl.bfloat16, *INTEGERS)

# ACLSHMEM's and NVSHMEM's versions of each selector.
_SIGNAL_OPS = (constants.ACLSHMEMSignalOp, constants.NVSHMEMSignalOp)
_COMPARISONS = (constants.ACLSHMEMCmpOp, constants.NVSHMEMCmpOp)


def require_scalars(function: str, *arguments: Any) -> None:
    if any(map(is_tile, arguments)):
        raise TypeError(f"{function} takes scalars, not tensors")


def _is_nvshmem(
    function: str, sig_addr: Any, name: str, selector: Any, kinds: tuple[Any, Any]
) -> bool:
    """Checks a signal and its selector. ACLSHMEM's signals are int32 and NVSHMEM's have 64 bits."""
    value = constant(selector)
    if isinstance(value, kinds):
        is_nvshmem = isinstance(value, kinds[True])
    else:
        is_nvshmem = pointee(function, "sig_addr", sig_addr).primitive_bitwidth == 64
    pointee(function, "sig_addr", sig_addr, (tl.uint64, tl.int64) if is_nvshmem else (tl.int32,))
    kind = kinds[is_nvshmem]
    # The device library checks a selector that is known only at run time.
    if isinstance(value, tl.tensor | kind) or (type(value) is int and value in list(kind)):
        return is_nvshmem
    options = ", ".join(f"{constants.PREFIXES[kind]}{each.name} ({each.value})" for each in kind)
    if is_nvshmem:
        options += ", for a signal of 64 bits (ACLSHMEM's must be int32)"
    raise ValueError(f"{function}: invalid `{name}` {describe(value)}. Valid options: {options}")


def _code(selector: Any) -> Any:
    value = constant(selector)
    return value.value if isinstance(value, enum.Enum) else value


@builtin
def int_p(dest: Any, value: Any, pe: Any, qp_id: Any = 0, _semantic: Any = None) -> None:
    pointee("int_p", "dest", dest, [tl.int32])
    require_scalars("int_p", dest, value, pe)
    tw.put_value(dest, value, pe, _semantic=_semantic)


@builtin
def g(source: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    pointee("g", "source", source, ACLSHMEM_TYPES)
    require_scalars("g", source, pe)
    return tw.get_value(source, pe, _semantic=_semantic)


@builtin
def signal_op(sig_addr: Any, signal: Any, sig_op: Any, pe: Any, _semantic: Any = None) -> None:
    is_nvshmem = _is_nvshmem("signal_op", sig_addr, "sig_op", sig_op, _SIGNAL_OPS)
    interface, operation = ("nvshmem", "signal_op") if is_nvshmem else ("native", "signal_uint32")
    arguments = (sig_addr, signal, _code(sig_op), pe)
    call(operation, *arguments, interface=interface, label="signal_op", semantic=_semantic)


@builtin
def signal_wait_until(sig_addr: Any, cmp_: Any, cmp_val: Any, _semantic: Any = None) -> tl.tensor:
    name = "signal_wait_until"
    is_nvshmem = _is_nvshmem(name, sig_addr, "cmp_", cmp_, _COMPARISONS)
    interface, operation = ("nvshmem", name) if is_nvshmem else ("native", "wait_until_int32")
    arguments = (sig_addr, _code(cmp_), cmp_val)
    seen = call(operation, *arguments, interface=interface, label=name, semantic=_semantic)
    return from_word(seen, sig_addr.dtype.element_ty, _semantic)


def _check_buffers(name: str, dest: Any, source: Any, is_aclshmem: bool) -> None:
    for argument, pointer in (("dest", dest), ("source", source)):
        pointee(name, argument, pointer, ACLSHMEM_TYPES if is_aclshmem else None)


def _copy(verb: str, nbi: str, scope: str) -> Any:
    name = f"{verb}mem{nbi}{scope}"

    def copy(
        dest: Any, source: Any, bytes: Any, pe: Any, qp_id: Any = 0, _semantic: Any = None
    ) -> None:
        _check_buffers(name, dest, source, not scope)
        require_scalars(name, dest, source, bytes, pe)
        call(verb + nbi, dest, source, bytes, pe, label=name, semantic=_semantic)

    copy.__name__ = copy.__qualname__ = name
    return builtin(copy)


def _put_signal(nbi: str, scope: str) -> Any:
    name = f"putmem_signal{nbi}{scope}"

    def put_signal(
        dest: Any,
        source: Any,
        nbytes: Any,
        sig_addr: Any,
        signal: Any,
        sig_op: Any,
        pe: Any,
        qp_id: Any = 0,
        _semantic: Any = None,
    ) -> None:
        is_nvshmem = _is_nvshmem(name, sig_addr, "sig_op", sig_op, _SIGNAL_OPS)
        _check_buffers(name, dest, source, not scope and not is_nvshmem)
        call(
            f"putmem_signal{nbi}" if is_nvshmem else f"put_signal{nbi}_uint32",
            *(dest, source, nbytes, sig_addr, signal, _code(sig_op), pe),
            interface="nvshmem" if is_nvshmem else "native",
            label=name,
            semantic=_semantic,
        )

    put_signal.__name__ = put_signal.__qualname__ = name
    return builtin(put_signal)


TRANSFERS = {
    function.__name__: function
    for nbi in ("", "_nbi")
    for scope in ("", "_warp", "_block")
    for function in (_copy("put", nbi, scope), _copy("get", nbi, scope), _put_signal(nbi, scope))
}
