"""Makes Pallas stop at the Mosaic GPU dialect, and hand each kernel's module to us.

JAX has no public way to do this. So its lowering runs with a few of its own functions replaced.
"""

import contextlib
import dataclasses
import inspect
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from tilewire.integrations.jax import thread_copies
from tilewire.integrations.jax.signs import marking_unsigned

TESTED_JAX = "0.10.2, 0.11.2 and 0.12.2"

BLACKWELL_ONLY = re.compile("tcgen05|tmem|try_cluster_cancel")

_replacing = threading.RLock()


class LaneSemanticsError(NotImplementedError):
    """The kernel has no module in the dialect, because JAX can lower it only thread by thread."""


@dataclasses.dataclass(frozen=True)
class KernelCall:
    """What JAX would have made a custom call of."""

    context: Any
    operands: tuple[Any, ...]
    module: Any
    text: str
    # From the index of an operand to that of the result that takes its place.
    aliases: dict[int, int]
    # The mesh of the `shard_map` around a kernel that reaches other devices.
    mesh: Any


@contextlib.contextmanager
def replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    if missing := [name for name in attributes if not hasattr(owner, name)]:
        import jax

        raise RuntimeError(
            f"Tilewire is tested with JAX {TESTED_JAX}, and cannot work with {jax.__version__}, "
            f"which has no {owner.__name__}.{missing[0]}"
        )
    with mock.patch.multiple(owner, **attributes):
        yield


def _skip(*_: Any, **__: Any) -> None:
    pass


@contextlib.contextmanager
def _writing_only_the_dialect(prints_layouts: bool) -> Iterator[None]:
    from jax._src.pallas.mosaic_gpu import lowering
    from jax.experimental.mosaic import gpu

    stock_print, stock_commit = gpu.debug_print, gpu.dialect.tcgen05_commit_arrive

    # JAX passes the text on as printf's format.
    def debug_print(text: str, *values: Any, **options: Any) -> None:
        stock_print(re.sub("%%?", "%%", text), *values, **options)

    # JAX 0.12 has added the predicate.
    def commit(*arguments: Any, predicate: Any = None, **options: Any) -> None:
        with contextlib.nullcontext() if predicate is None else gpu.when(predicate):
            stock_commit(*arguments, **options)

    async_copy = thread_copies.in_the_dialect(gpu.LaunchContext.async_copy)
    # JAX 0.11 calls the two passes through their own modules.
    is_new = hasattr(gpu.core, "lower_mgpu_module")
    with (
        marking_unsigned(lowering),
        replaced(gpu.layout_inference if is_new else gpu, infer_layout=_skip),
        replaced(gpu.dialect_lowering if is_new else gpu, lower_mgpu_dialect=_skip),
        replaced(gpu, debug_print=debug_print),
        replaced(gpu.dialect, tcgen05_commit_arrive=commit),
        replaced(gpu.LaunchContext, async_copy=async_copy),
        replaced(gpu.dialect, print_layout=gpu.dialect.print_layout if prints_layouts else _skip),
    ):
        yield


def _finding_peers_through_nvshmem(gpu: Any) -> Any:
    """NVSHMEM's calls are ours too. JAX's other way reads a table that XLA fills in."""
    if hasattr(gpu.LaunchContext, "_collective_metadata"):
        return replaced(gpu.LaunchContext, _collective_metadata=_skip)
    return replaced(
        gpu.core,
        is_nvshmem_available=lambda: True,
        is_single_process_multi_device_topology=lambda: False,
    )


def _lower_for_warpgroups(lower: Callable[..., Any], options: Any, is_judged: bool) -> Any:
    from jax.experimental.mosaic import gpu

    params = options["params"]
    if is_judged:
        lower(**options)
    chosen = dataclasses.replace(params, lowering_semantics=gpu.LoweringSemantics.Warpgroup)
    try:
        with _writing_only_the_dialect(prints_layouts=not is_judged):
            return lower(**{**options, "params": chosen})
    except Exception as error:
        if params == chosen:
            raise
        # If this fails too, the mistake is the kernel's own.
        if not is_judged:
            lower(**options)
        raise LaneSemanticsError(
            f"the kernel {options['jaxpr'].debug_info.func_src_info} works only with Lane "
            f"semantics, for which JAX makes no module in the dialect. With Warpgroup semantics: "
            f"{error}"
        ) from error


def require_hardware(module: Any, major: int) -> None:
    """JAX leaves it to ptxas to refuse another generation's tensor cores."""
    from jax._src.lib.mlir import ir

    lacking = []

    def visit(op: Any) -> Any:
        if (major != 9 and op.name == "mosaic_gpu.wgmma") or (
            major < 10 and BLACKWELL_ONLY.search(op.name)
        ):
            lines = re.findall(r'"([^"]+)":(\d+)', str(op.location))
            lacking.append(f"{':'.join(lines[0]) if lines else 'the kernel'}: `{op.name}`")
        return ir.WalkResult.INTERRUPT if lacking else ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    if lacking:
        raise NotImplementedError(f"{lacking[0]} needs hardware that sm_{major}0 does not have")


def _describe(module: Any, context: Any, numbers: dict[str, list[int]]) -> str:
    """Adds what JAX keeps outside the module, in the custom call."""
    from jax._src.lib.mlir import ir
    from jax.experimental.mosaic.gpu import utils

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
        for name, values in numbers.items():
            attributes[f"tilewire.{name}"] = ir.DenseI64ArrayAttr.get(values)
        return module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)


@contextlib.contextmanager
def taking_kernels(
    capability: tuple[int, int],
    emit: Callable[[KernelCall], Any],
    *,
    is_judged: bool = False,
    multiprocessors: int = 0,
) -> Iterator[None]:
    """Within it, `emit` gives the results of each kernel that JAX lowers for a GPU.

    With `is_judged`, JAX first lowers each kernel as it would for its own compiler, with the
    semantics that the kernel names. So it raises, and prints, what it would on that GPU.
    """
    from jax._src.pallas.mosaic_gpu import lowering
    from jax.experimental.mosaic import gpu

    numbers: dict[str, list[int]] = {}

    def lower_kernel(*arguments, **named):
        options = inspect.signature(stock).bind(*arguments, **named).arguments
        result = _lower_for_warpgroups(stock, options, is_judged)
        numbers.clear()
        numbers["semaphores"] = [len(result.gmem_scratch_shapes)]
        if multiprocessors:
            numbers["multiprocessors"] = [multiprocessors]
        if options["params"].unsafe_no_auto_barriers:
            numbers["no_auto_barriers"] = []
        return result

    def call_kernel(context, *operands, module, input_output_aliases=(), **_):
        numbers["inputs"] = [len(context.avals_in)]
        numbers["aliases"] = [index for pair in input_output_aliases for index in pair]
        if mesh := getattr(context.module_context.axis_context, "mesh", None):
            numbers["pes"] = [mesh.size]
        text = _describe(module, context, numbers)
        peers = mesh if gpu.core._has_communication(module) else None
        return emit(KernelCall(context, operands, module, text, dict(input_output_aliases), peers))

    with (
        _replacing,
        replaced(
            gpu.utils if hasattr(gpu.utils, "_infer_arch") else gpu.core,
            _infer_arch=lambda: capability,
        ),
        replaced(gpu.core, _mosaic_gpu_lowering_rule=call_kernel),
        _finding_peers_through_nvshmem(gpu),
    ):
        stock = lowering.lower_jaxpr_to_module
        with replaced(lowering, lower_jaxpr_to_module=lower_kernel):
            yield
