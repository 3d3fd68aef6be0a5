"""Keeps the sign of a Pallas kernel's integers where an operation's result depends on it.

The dialect's integers have no sign, and JAX's lowering to it forgets which were unsigned.
"""

import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

# Each primitive that depends on the sign, with the place of an operand that has the type.
_TYPED_OPERAND = {
    "async_store_smem": 0,
    "copy_smem_to_gmem": 1,
    "mgpu_atomic_store": -1,
    "mma": 1,
    "tcgen05_mma": 1,
    "wgmma": 1,
}
_OPERATIONS = ("async_store_smem", "mma", "tcgen05_mma", "vector_store", "wgmma")


def _lower(rule: Callable[..., Any], name: str, context: Any, *args: Any, **params: Any) -> Any:
    from jax._src.lib.mlir import ir

    if not np.dtype(context.avals_in[_TYPED_OPERAND[name]].dtype).name.startswith("uint"):
        return rule(context, *args, **params)
    # The copy engine's reductions have unsigned kinds of their own.
    if params.get("reduction_op") in ("min", "max"):
        params["reduction_op"] = "u" + params["reduction_op"]
    block = ir.InsertionPoint.current.block
    earlier = {op.operation for op in block}
    results = rule(context, *args, **params)
    for op in block:
        is_new = op.operation not in earlier
        if is_new and op.operation.name.removeprefix("mosaic_gpu.") in _OPERATIONS:
            op.attributes["tilewire.unsigned"] = ir.UnitAttr.get()
    return results


def marking_unsigned(lowering: Any) -> Any:
    """A context in which Pallas gives those operations the attribute `tilewire.unsigned`."""
    tables = {
        semantics: {
            primitive: functools.partial(_lower, rule, primitive.name)
            if primitive.name in _TYPED_OPERAND
            else rule
            for primitive, rule in rules.items()
        }
        for semantics, rules in lowering.mosaic_lowering_rules.items()
    }
    return mock.patch.dict(lowering.mosaic_lowering_rules, tables)
