"""What `tilewire.integrations` assumes of other projects' internals.

A failure here after an upgrade names the module that must be read against the new release.
"""

import dis
import inspect
import pkgutil
import random

import pytest
import torch
import triton
from triton._C.libtriton import native_specialize_impl
from triton.backends.compiler import BaseBackend

# By the module that uses it: a name, and its first parameters if we pass or receive them.
TRITON = {
    "activation": {
        "triton.runtime.driver:_create_driver": "",
        "triton.runtime.driver:DriverConfig.set_active": "self driver",
        "triton.runtime:Autotuner._bench": "self args config meta",
    },
    "adapters": {
        "triton.compiler.compiler:get_cache_manager": "key",
        "triton.runtime.autotuner:get_cache_manager": "key",
        "triton.runtime.cache:_base32": "key",
        "triton.runtime.jit:create_function_from_signature": "sig kparams backend",
        "triton.runtime:JITFunction.cache_key.fget": "self",
        "triton.runtime:driver._active": "",
    },
    "arrays": {"triton._utils:canonicalize_dtype": "dtype"},
    "gpu_launch": {
        "triton.compiler:CompiledKernel._init_handles": "self",
        "triton.compiler:CompiledKernel.run.fget": "self",
        "triton.runtime:JITFunction._do_compile": "self",
    },
    "network_atomics": {
        "triton.compiler.code_generator:CodeGenerator.__init__": "self",
    },
    "routed_atomics": {
        "triton.compiler.code_generator:CodeGenerator.call_JitFunction": "self fn args kwargs",
        "triton.language.semantic:TritonSemantic.atom_red_typechecking_impl": "self ptr val mask",
        "triton.language.semantic:TritonSemantic.atomic_add": "self ptr val mask sem scope",
        "triton.language.semantic:TritonSemantic.atomic_cas": "self ptr cmp val sem scope",
    },
    "gpu_link": {
        "triton.backends.nvidia.compiler:CUDABackend.make_cubin": "self src metadata opt",
        "triton.backends.nvidia.compiler:CUDABackend.make_ptx": "self src",
        "triton.backends.nvidia.driver:CudaLauncher.__call__": (
            "self gridX gridY gridZ stream function"
        ),
    },
}
OTHERS = {
    "torch.checked_tensors": {"torch._C:DisableTorchFunctionSubclass": ""},
    "torch.groups": {"torch.distributed.distributed_c10d:_resolve_process_group": ""},
    "jax.pallas": {
        "jax._src.interpreters.mlir:aval_to_ir_type": "",
        "jax._src.interpreters.mlir:custom_call": "call_target_name",
        "jax._src.pallas.mosaic_gpu.lowering:lower_jaxpr_to_module": "",
        "jax.experimental.mosaic.gpu:core._mosaic_gpu_lowering_rule": "ctx args",
        "jax.experimental.mosaic.gpu:core.is_nvshmem_available": "",
        "jax.experimental.mosaic.gpu:core.is_single_process_multi_device_topology": "",
        "jax.experimental.mosaic.gpu:utils.dtype_to_ir_type": "dtype",
    },
}


def rows(table, *marks):
    return [
        pytest.param(name, parameters.split(), id=f"{user} uses {name}", marks=marks)
        for user, names in table.items()
        for name, parameters in names.items()
    ]


@pytest.mark.parametrize(
    ("name", "parameters"), rows(TRITON, pytest.mark.oldest_triton) + rows(OTHERS)
)
def test_a_private_name_is_where_it_was(name, parameters):
    found = pkgutil.resolve_name(name)
    if parameters:
        assert list(inspect.signature(found).parameters)[: len(parameters)] == parameters


@pytest.mark.oldest_triton
def test_tritons_launch_reads_no_state_that_warm_launch_does_not_guard():
    guarded = """
        active add_stages_inspection_hook compilation debug device_caches driver
        instrumentation_mode knobs launch_enter_hook launch_exit_hook pre_run_hooks run runtime
        used_global_vals
    """
    # The same for one driver, one kernel or one key, or of no effect on a CPU.
    settled = """
        _do_compile _pack_args compute_cache_key fpsan_homomorphic_casts function get_current_device
        get_current_stream launch_metadata packed_metadata result
    """
    pythons = "AssertionError RuntimeError append callable get hasattr items len object values"
    steps = dis.get_instructions(triton.JITFunction.run)
    read = {step.argval for step in steps if step.opcode in dis.hasname}
    assert read <= {*guarded.split(), *settled.split(), *pythons.split()}


@pytest.mark.oldest_triton
def test_triton_specialises_a_number_on_no_more_than_warm_launchs_key_holds():
    generator = random.Random(0)
    edges = [sign * (1 << bits) for sign in (1, -1) for bits in range(63)]
    integers = [edge + generator.randrange(-2, 3) for edge in edges * 8]
    floats = [0.0, 1.0, 16.0, 1e-300, 1e300, float("inf"), float("nan")]
    results = {}
    for value in [*integers, *floats, True, False]:
        key = [type(value)]
        if type(value) is int:
            key += [-(2**31) <= value < 2**31, value == 1, value % 16 == 0]
        result = native_specialize_impl(BaseBackend, value, False, True, True)
        assert results.setdefault(tuple(key), result) == result, value


def test_pytorch_describes_a_tensor_to_c():
    """Without this, bindings/runtime/tensors.cpp is right but slow."""
    assert "dlpack_exchange_api" in repr(torch.Tensor.__dlpack_c_exchange_api__)
    assert torch.nn.Parameter.__base__ is torch.Tensor
