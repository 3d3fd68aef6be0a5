"""The puts, gets, signals and waits of `libshmem_device`. Sizes are in bytes."""

import functools
from typing import Any

import triton.language as tl

import tilewire.language as tw
from tilewire.integrations.triton.calls import (
    INTEGERS,
    builtin,
    call,
    constant,
    describe,
    from_word,
    is_tile,
    pointee,
    require,
)
from triton_dist.language.extra import constants

ACLSHMEM_TYPES = (tl.float16, tl.float32, tl.bfloat16, *INTEGERS)

# ACLSHMEM's and NVSHMEM's versions of each selector.
_SIGNAL_OPS = (constants.ACLSHMEMSignalOp, constants.NVSHMEMSignalOp)
_COMPARISONS = (constants.ACLSHMEMCmpOp, constants.NVSHMEMCmpOp)


def require_scalars(function: str, *arguments: Any) -> None:
    if any(map(is_tile, arguments)):
        raise TypeError(f"{function} takes scalars, not tensors")


def _is_nvshmem(function: str, sig_addr: Any, selector: Any, kinds: tuple[Any, Any]) -> bool:
    """Whose function this is. ACLSHMEM's signals are int32, and NVSHMEM's have 64 bits."""
    if isinstance(constant(selector), kinds):
        is_nvshmem = isinstance(constant(selector), kinds[True])
    else:
        is_nvshmem = pointee(function, "sig_addr", sig_addr).primitive_bitwidth == 64
    pointee(function, "sig_addr", sig_addr, (tl.uint64, tl.int64) if is_nvshmem else (tl.int32,))
    return is_nvshmem


def _code(function: str, name: str, selector: Any, kind: Any, semantic: Any) -> Any:
    """The device library's number for a selector, which must be one of the enum `kind`."""
    options = ", ".join(f"{constants.PREFIXES[kind]}{each.name} ({each.value})" for each in kind)
    if kind in (constants.NVSHMEMSignalOp, constants.NVSHMEMCmpOp):
        options += ", for a signal of 64 bits (ACLSHMEM's must be int32)"
    value = constant(selector)
    if isinstance(value, tl.tensor) and value.dtype.is_int():
        require_scalars(function, value)
        value = semantic.cast(value, tl.int32)
        matches = [semantic.equal(value, semantic.to_tensor(each.value)) for each in kind]
        message = f"{function}: invalid `{name}`. Valid options: {options}"
        require(functools.reduce(semantic.or_, matches), message, semantic)
        return semantic.and_(value, constants.NVSHMEM_BIT - 1)
    if isinstance(value, kind) or (type(value) is int and value in list(kind)):
        return int(value) % constants.NVSHMEM_BIT
    raise ValueError(f"{function}: invalid `{name}` {describe(value)}. Valid options: {options}")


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
    is_nvshmem = _is_nvshmem("signal_op", sig_addr, sig_op, _SIGNAL_OPS)
    code = _code("signal_op", "sig_op", sig_op, _SIGNAL_OPS[is_nvshmem], _semantic)
    interface, operation = ("nvshmem", "signal_op") if is_nvshmem else ("native", "signal_uint32")
    arguments = (sig_addr, signal, code, pe)
    call(operation, *arguments, interface=interface, label="signal_op", semantic=_semantic)


@builtin
def signal_wait_until(sig_addr: Any, cmp_: Any, cmp_val: Any, _semantic: Any = None) -> tl.tensor:
    name = "signal_wait_until"
    is_nvshmem = _is_nvshmem(name, sig_addr, cmp_, _COMPARISONS)
    code = _code(name, "cmp_", cmp_, _COMPARISONS[is_nvshmem], _semantic)
    interface, operation = ("nvshmem", name) if is_nvshmem else ("native", "wait_until_int32")
    arguments = (sig_addr, code, cmp_val)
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
        is_nvshmem = _is_nvshmem(name, sig_addr, sig_op, _SIGNAL_OPS)
        code = _code(name, "sig_op", sig_op, _SIGNAL_OPS[is_nvshmem], _semantic)
        _check_buffers(name, dest, source, not scope and not is_nvshmem)
        call(
            f"putmem_signal{nbi}" if is_nvshmem else f"put_signal{nbi}_uint32",
            *(dest, source, nbytes, sig_addr, signal, code, pe),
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
