"""Has JAX lower each Pallas kernel for Mosaic GPU as a custom call of one of our handlers."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilewire import _runtime
from tilewire.integrations.jax.dialect import KernelCall, replaced, require_hardware, taking_kernels

_HANDLERS = {
    "tilewire_mosaic": ("cpu", _runtime.mosaic.xla_handler),
    "tilewire_mosaic_mesh": ("cpu", _runtime.mosaic.xla_mesh_handler),
    "tilewire_mosaic_ticket": ("cpu", _runtime.mosaic.xla_ticket_handler),
    "tilewire_mosaic_gpu": ("CUDA", _runtime.mosaic.gpu_xla_handler),
}


@functools.cache
def registered(name: str) -> str:
    """Makes a handler known to XLA, and returns its name."""
    import jax

    platform, handler = _HANDLERS[name]
    jax.ffi.register_ffi_target(name, handler, platform=platform)
    return name


def _place_in_meeting(call: KernelCall) -> Any:
    """The mesh handler's first operand. The devices agree on the largest of their tickets."""
    import jax
    from jax._src import config, core
    from jax._src.interpreters import mlir

    if isinstance(call.mesh, jax.sharding.Mesh):
        if call.mesh.is_multi_process:
            raise NotImplementedError(
                "Under emulation, a kernel reaches only the devices of its own process. Run one "
                "process with several devices, as in `--emulate h100:2`."
            )
        if (order := list(call.mesh.device_ids.flat)) != list(range(len(order))):
            raise NotImplementedError(
                "Mosaic GPU only supports meshes with device ordering that follows row-major "
                f"device ids, but this one has {', '.join(map(str, order))}"
            )

    def place(ticket: Any) -> Any:
        axes = call.mesh.axis_names
        numbers = [jax.lax.pmax(ticket, axes), jax.lax.axis_index(axes), call.mesh.size]
        return jax.numpy.array(numbers, np.int32)

    word, three = core.ShapedArray((), np.int32), core.ShapedArray((3,), np.int32)
    ticket = mlir.custom_call(
        registered("tilewire_mosaic_ticket"),
        result_types=[mlir.aval_to_ir_type(call.context.module_context, word)],
        operands=[],
        backend_config={},
        has_side_effect=True,
        api_version=4,
    ).result
    with config._check_vma(False):
        context = call.context.replace(primitive=None, avals_in=[word], avals_out=[three])
        return mlir.lower_fun(place, multiple_results=False)(context, ticket)[0]


def _custom_call(name: str, call: KernelCall, program: bytes, *leading: Any) -> Any:
    from jax._src.export import _export
    from jax._src.interpreters import mlir
    from jax._src.lib.mlir import ir

    def row_major(values: Any) -> list[list[int]]:
        return [list(reversed(range(each.ndim))) for each in values]

    # What one release has stored opens in every later one.
    _export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(name)
    context = call.context
    return mlir.custom_call(
        registered(name),
        result_types=[mlir.aval_to_ir_type(context.module_context, x) for x in context.avals_out],
        operands=[*leading, *call.operands],
        operand_layouts=[[0]] * len(leading) + row_major(context.avals_in),
        result_layouts=row_major(context.avals_out),
        operand_output_aliases={len(leading) + at: to for at, to in call.aliases.items()},
        backend_config={"program": ir.StringAttr.get(program)},
        # A device may not leave out a call that its peers wait for.
        has_side_effect=bool(leading),
        api_version=4,
    ).results


def _is_for_mosaic(params: dict[str, Any]) -> bool:
    from jax._src import config

    if params["compiler_params"] is None:
        return bool(getattr(getattr(config, "jax_pallas_use_mosaic_gpu", None), "value", True))
    return "mosaic_gpu" in type(params["compiler_params"]).__module__


@contextlib.contextmanager
def _with_own_lines(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[None]:
    """JAX would give all of a kernel that is traced in a backward pass the forward call's line."""
    from jax._src import source_info_util

    state = source_info_util._source_info_context
    outer = state.context
    state.context = source_info_util.SourceInfo(None, outer.name_stack)
    try:
        with stock(*arguments, **options):
            yield
    finally:
        state.context = outer


def _take_over(platform: str, lower: Callable[..., Any]) -> None:
    """`lower` is called with JAX's own rule, and then with what that takes."""
    from jax._src.interpreters import mlir
    from jax._src.pallas import core, mpmd, pallas_call

    tracing = core.tracing_grid_env
    core.tracing_grid_env = functools.partial(_with_own_lines, tracing)

    def take(primitive: Any, for_gpus: Callable[..., Any] | None = None) -> None:
        stock = mlir._lowerings[primitive].rule

        def rule(context: Any, *operands: Any, **params: Any) -> Any:
            if params["interpret"] or not _is_for_mosaic(params):
                return stock(context, *operands, **params)
            with replaced(core, tracing_grid_env=tracing):
                return lower(for_gpus or stock, context, *operands, **params)

        mlir.register_lowering(primitive, rule, platform=platform)

    take(pallas_call.pallas_call_p)
    take(mpmd.mpmd_map_p, getattr(mpmd, "_mpmd_map_mgpu_lowering", None))


def _wait_for_host_callbacks() -> None:
    """A GPU's program calls back into Python as it is queued, and so before the call returns.

    One for several CPU devices returns at once. A kernel's profile is written by such a callback,
    which would then come after the program has gone on to read or delete the folder.
    """
    from jax._src.interpreters import pxla

    keep_tokens = pxla.ExecuteReplicated._handle_token_bufs

    def keep_and_wait(program: Any, buffers: Any, token: Any) -> None:
        keep_tokens(program, buffers, token)
        if program.has_host_callbacks:
            token.block_until_ready()

    pxla.ExecuteReplicated._handle_token_bufs = keep_and_wait


def run_by_reference(
    capability: tuple[int, int], multiprocessors: int, compile: Callable[[str], bytes]
) -> None:
    """From now on, JAX's CPU devices run the kernels, as such a GPU would."""
    from jax._src.interpreters import mlir

    choose = mlir.lower_per_platform

    def choose_platform(context: Any, name: str, rules: Any, /, *rest: Any, **params: Any) -> Any:
        rules = {**rules, "cpu": rules["cuda"]} if name == "pallas_call" else rules
        return choose(context, name, rules, *rest, **params)

    def emit(call: KernelCall) -> Any:
        require_hardware(call.module, capability[0])
        program = compile(call.text)
        if call.mesh is None or call.mesh.size == 1:
            return _custom_call("tilewire_mosaic", call, program)
        return _custom_call("tilewire_mosaic_mesh", call, program, _place_in_meeting(call))

    def lower(stock: Callable[..., Any], context: Any, *operands: Any, **params: Any) -> Any:
        with (
            taking_kernels(capability, emit, is_judged=True, multiprocessors=multiprocessors),
            replaced(mlir, lower_per_platform=choose_platform),
        ):
            return stock(context, *operands, **params)

    _take_over("cpu", lower)
    _wait_for_host_callbacks()


def run_on_gpus(compile: Callable[[str, tuple[int, int]], bytes]) -> None:
    """From now on, `compile` takes the place of JAX's compiler for kernels on real GPUs."""
    import jax

    from tilewire._compiler import CompileError

    def emit(capability: tuple[int, int], call: KernelCall) -> Any:
        if call.mesh is not None and call.mesh.size > 1:
            raise NotImplementedError(
                "TILEWIRE_PALLAS cannot run a kernel that reaches other devices, since XLA's "
                "arrays are not symmetric memory. Use `from_pallas` in a job of PEs."
            )
        return _custom_call("tilewire_mosaic_gpu", call, compile(call.text, capability))

    def lower(stock: Callable[..., Any], context: Any, *operands: Any, **params: Any) -> Any:
        major, minor = map(int, jax.local_devices(backend="gpu")[0].compute_capability.split("."))
        taking = functools.partial(
            taking_kernels, (major, minor), functools.partial(emit, (major, minor))
        )
        try:
            with taking():
                return stock(context, *operands, **params)
        except CompileError:
            # A program may catch what JAX raises for a kernel that it refuses too. If JAX takes
            # the kernel, our own error comes again.
            with taking(is_judged=True):
                return stock(context, *operands, **params)

    _take_over("cuda", lower)
