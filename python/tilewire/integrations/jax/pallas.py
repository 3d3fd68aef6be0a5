"""Takes the module of a Pallas kernel out of JAX, on a machine that need have no GPU.

JAX has no public way to do this. So its lowering runs with a few of its own functions replaced.
"""

import contextlib
import dataclasses
import inspect
import re
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from tilewire.integrations.jax.signs import marking_unsigned

TESTED_JAX = "0.10 and 0.11"

_ARCHITECTURES = {"sm_90a": (9, 0), "sm_100a": (10, 0)}
_BLACKWELL_ONLY = re.compile("tcgen05|tmem|try_cluster_cancel")
_replacing = threading.RLock()


class LaneSemanticsError(NotImplementedError):
    """The kernel has no module in the dialect, because JAX can lower it only thread by thread."""


def _import_jax() -> Any:
    try:
        import jax
    except ImportError as error:
        raise ImportError(f"from_pallas needs JAX. It is tested with {TESTED_JAX}.") from error
    return jax


@contextlib.contextmanager
def _replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    if missing := [name for name in attributes if not hasattr(owner, name)]:
        raise RuntimeError(
            f"from_pallas is tested with JAX {TESTED_JAX}, and cannot work with "
            f"{_import_jax().__version__}, which has no {owner.__name__}.{missing[0]}"
        )
    with mock.patch.multiple(owner, **attributes):
        yield


@contextlib.contextmanager
def _answering_for_a_gpu(jax: Any, core_count: int) -> Iterator[None]:
    """JAX's own kernels ask for the number of SMs, and its attention for CUDA's version."""
    attention = sys.modules.get("jax.experimental.pallas.ops.gpu.attention_mgpu")
    with contextlib.ExitStack() as stack:
        if not hasattr(jax.devices()[0], "core_count"):
            stack.enter_context(
                mock.patch.object(jax.Device, "core_count", core_count, create=True)
            )
        if getattr(attention, "cuda_versions", True) is None:
            versions = types.SimpleNamespace(cuda_runtime_get_version=lambda: 13000)
            stack.enter_context(_replaced(attention, cuda_versions=versions))
        yield


def _describe(module: Any, context: Any, aliases: Any, scratch: int) -> str:
    """Adds what JAX keeps outside the module, in the custom call."""
    from jax._src.lib.mlir import ir
    from jax.experimental.mosaic.gpu import utils

    def integers(values: Any) -> Any:
        return ir.DenseI64ArrayAttr.get(list(values))

    def allow_scalars(op: Any) -> Any:
        is_primitive = op.name == "mosaic_gpu.custom_primitive"
        if is_primitive and not all(isinstance(each.type, ir.VectorType) for each in op.results):
            op.attributes["tilewire.returns_scalars"] = ir.UnitAttr.get()
        return ir.WalkResult.ADVANCE

    with module.context, ir.Location.unknown():
        module.operation.walk(allow_scalars)
        attributes = module.operation.attributes
        attributes["tilewire.parameters"] = ir.ArrayAttr.get(
            [
                ir.TypeAttr.get(ir.MemRefType.get(each.shape, utils.dtype_to_ir_type(each.dtype)))
                for each in (*context.avals_in, *context.avals_out)
            ]
        )
        attributes["tilewire.inputs"] = integers([len(context.avals_in)])
        attributes["tilewire.aliases"] = integers(index for pair in aliases for index in pair)
        attributes["tilewire.semaphores"] = integers([scratch])
        if mesh := getattr(context.module_context.axis_context, "mesh", None):
            attributes["tilewire.pes"] = integers([mesh.size])
        return module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)


def _lower(traced: Any, architecture: tuple[int, int]) -> list[str]:
    from jax._src.interpreters import mlir
    from jax._src.pallas.mosaic_gpu import lowering
    from jax.experimental.mosaic import gpu

    modules = []
    semaphores = 0
    lower_kernel = lowering.lower_jaxpr_to_module

    def lower_for_warpgroups(*arguments, **options):
        nonlocal semaphores
        bound = inspect.signature(lower_kernel).bind(*arguments, **options).arguments
        jaxpr, params = bound["jaxpr"], bound["params"]

        def lower_with(semantics):
            chosen = dataclasses.replace(params, lowering_semantics=semantics)
            return lower_kernel(**{**bound, "params": chosen})

        try:
            result = lower_with(gpu.LoweringSemantics.Warpgroup)
        except Exception as error:
            if params.lowering_semantics == gpu.LoweringSemantics.Warpgroup:
                raise
            # If this fails too, the mistake is the kernel's own.
            lower_with(gpu.LoweringSemantics.Lane)
            raise LaneSemanticsError(
                f"the kernel {jaxpr.debug_info.func_src_info} works only with Lane semantics, for "
                f"which JAX makes no module in the dialect. With Warpgroup semantics: {error}"
            ) from error
        semaphores = len(result.gmem_scratch_shapes)
        return result

    def keep(context, *operands, module, input_output_aliases=(), **_):
        modules.append(_describe(module, context, input_output_aliases, semaphores))
        results = [mlir.aval_to_ir_type(context.module_context, each) for each in context.avals_out]
        return mlir.custom_call("kernel", result_types=results, operands=operands).results

    def skip(*_, **__):
        pass

    # JAX 0.11 has moved these three.
    is_new = hasattr(gpu.core, "lower_mgpu_module")
    with (
        marking_unsigned(lowering),
        _replaced(lowering, lower_jaxpr_to_module=lower_for_warpgroups),
        _replaced(gpu.layout_inference if is_new else gpu, infer_layout=skip),
        _replaced(gpu.dialect_lowering if is_new else gpu, lower_mgpu_dialect=skip),
        _replaced(gpu.utils if is_new else gpu.core, _infer_arch=lambda: architecture),
        # With these answers a kernel finds its peers through NVSHMEM's calls, which are ours too.
        _replaced(
            gpu.core,
            _mosaic_gpu_lowering_rule=keep,
            is_nvshmem_available=lambda: True,
            is_single_process_multi_device_topology=lambda: False,
        ),
    ):
        traced.lower(lowering_platforms=("cuda",))
    return modules


def from_pallas(
    fn: Callable[..., Any],
    *example_args: Any,
    index: int | None = None,
    arch: str | None = None,
    core_count: int = 132,
) -> str:
    """The module text of the Pallas kernel that `fn(*example_args)` would launch.

    Only the arguments' shapes and types count. The module's parameters are the kernel's own inputs
    and outputs, and whatever else `fn` computes is left out. If `fn` launches several kernels,
    `index` picks one. `arch` is "sm_90a" or "sm_100a", and by default the first that fits. A kernel
    that asks a CPU for its number of SMs is told `core_count`.
    """
    jax = _import_jax()
    if arch is not None and arch not in _ARCHITECTURES:
        raise ValueError(f"arch must be one of {', '.join(_ARCHITECTURES)}, not {arch!r}")
    with _replacing, _answering_for_a_gpu(jax, core_count):
        # A new function each time, since JAX would otherwise reuse a lowering.
        traced = jax.jit(lambda *arguments: fn(*arguments), keep_unused=True).trace(*example_args)
        arch = arch or ("sm_100a" if _BLACKWELL_ONLY.search(str(traced.jaxpr)) else "sm_90a")
        modules = _lower(traced, _ARCHITECTURES[arch])
    if not modules:
        raise ValueError("the function launches no Mosaic GPU kernel")
    if index not in range(len(modules)) and (index is not None or len(modules) > 1):
        raise ValueError(
            f"the function launches {len(modules)} kernels. Pick one with index=, from 0."
        )
    return modules[index or 0]
