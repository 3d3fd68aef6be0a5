"""JAX's CPU devices stand in for the GPUs, and run Pallas's kernels by reference execution."""

import os
import time
import types
from collections.abc import Callable
from typing import Any
from unittest import mock

from tilewire import emulation
from tilewire.emulation import gpus

_CUDA_VERSION, _PTX_VERSION = 13000, 90


def _nvidia_gpu() -> gpus.Gpu | None:
    """Mosaic GPU has no other, so JAX is otherwise left on its CPU."""
    gpu = emulation.current()
    return gpu if gpu is not None and gpu.backend == "cuda" else None


def register(jax: Any) -> None:
    from jax._src import lib, xla_bridge

    if (gpu := _nvidia_gpu()) is None:
        return
    jax.config.update("jax_platforms", "cpu")
    setting = os.environ["TILEWIRE_EMULATE"]
    make_backend = xla_bridge._init_backend
    find_backend = xla_bridge._get_backend_uncached

    # XLA reads its flags as it starts, and the program's own come last and so win. It would end the
    # process if one device kept a collective waiting for 40 s, which an emulated kernel can.
    def init_backend(platform: str) -> Any:
        count = gpus.visible_count(gpus.parse(setting)[1])
        flags = (
            f"--xla_force_host_platform_device_count={max(count, 1)} "
            "--xla_cpu_collective_call_terminate_timeout_seconds=86400 "
        )
        flags += os.environ.get("XLA_FLAGS", "")
        # For each device, one of XLA's threads may wait to queue a call and one may wait in a
        # collective. With no third, the calls that they wait for could not go on.
        threads = max(len(os.sched_getaffinity(0)), 3 * count)
        with mock.patch.dict(os.environ, XLA_FLAGS=flags, PJRT_NPROC=str(threads)):
            return make_backend(platform)

    xla_bridge._init_backend = init_backend
    xla_bridge._get_backend_uncached = lambda platform=None: find_backend(
        "cpu" if platform in ("gpu", "cuda") else platform
    )
    xla_bridge.canonicalize_platform = lambda name: "cuda" if name == "gpu" else name
    jax.default_backend = lambda: "gpu"
    lib.xla_client.Client.platform_version = f"cuda {_CUDA_VERSION}, emulated by Tilewire"
    properties = {
        "platform": "gpu",
        "device_kind": gpu.name,
        "compute_capability": f"{gpu.major}.{gpu.minor}",
        "core_count": gpu.multiprocessors,
        "shared_memory_per_block_optin": gpu.shared_per_block,
    }
    for name, value in properties.items():
        setattr(jax.Device, name, value)

    # These two come with JAX's plug-in for CUDA.
    lib.cuda_versions = types.SimpleNamespace(
        cuda_runtime_get_version=lambda: _CUDA_VERSION,
        cuda_driver_get_version=lambda: _CUDA_VERSION,
        cuda_supports_multicast=lambda device: gpu.major >= 9,
    )
    extension = types.SimpleNamespace(
        __file__=__file__,
        _get_ptxas_isa_version=lambda: _PTX_VERSION,
        _sync_all_devices=lambda: jax.block_until_ready(jax.live_arrays()),
    )
    lib.mosaic_gpu = types.SimpleNamespace(_mosaic_gpu_ext=extension)


def register_pallas(_: Any) -> None:
    from tilewire import mosaic
    from tilewire.integrations.jax import calls

    if gpu := _nvidia_gpu():
        calls.run_by_reference(
            (gpu.major, gpu.minor), gpu.multiprocessors, lambda text: mosaic.compile(text).program
        )


def register_profiler(profiler: Any) -> None:
    """With no CUPTI, a function's time is that of the whole call, by the host's clock."""
    import jax

    def measure(_: Any, function: Any, *, aggregate: bool = True, iterations: int = 1) -> Any:
        is_staged = isinstance(function, jax.stages.Wrapped | jax.stages.Compiled)
        staged: Callable[..., Any] = function if is_staged else jax.jit(function)

        def timed(*arguments: Any, **options: Any) -> Any:
            results = jax.block_until_ready(staged(*arguments, **options))
            times: list[Any] = []
            for _ in range(iterations):
                start = time.perf_counter()
                jax.block_until_ready(staged(*arguments, **options))
                milliseconds = 1e3 * (time.perf_counter() - start)
                times.append(milliseconds if aggregate else [("emulated", milliseconds)])
            return results, times if iterations > 1 else times[0]

        return timed

    if _nvidia_gpu():
        profiler.Cupti.measure = measure
