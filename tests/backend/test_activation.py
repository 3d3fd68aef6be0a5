"""When the CPU is Triton's device, and what installing Tilewire costs those who never use it."""

import contextlib
import gc
import os
import subprocess
import sys
import tomllib
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import triton
from packaging.requirements import Requirement
from triton.backends.compiler import GPUTarget

from backend.count import count
from job_runner import ROOT

pytestmark = pytest.mark.oldest_triton

# Triton believes in a GPU, whose driver does nothing.
WITH_GPU = """
import triton
from triton.backends import Backend, backends
class GPU:
    is_active = staticmethod(lambda: True)
del backends["amd"]
backends["nvidia"] = Backend(backends["nvidia"].compiler, GPU)
driver = triton.runtime.driver
"""


def run(script, **variables):
    inherited = {key: text for key, text in os.environ.items() if key != "TRITON_DEFAULT_BACKEND"}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=inherited | variables, text=True).split()


def test_a_gpu_stays_active_until_the_cpu_is_chosen():
    script = """
import sys
print(type(driver.active).__name__)
print(*(name in sys.modules for name in ("torch", "tilewire._compiler", "tilewire._runtime")))
driver.set_active_to_cpu()
print(driver.active.get_current_target().backend)
driver.reset_active()
print(type(driver.active).__name__)
"""
    assert run(WITH_GPU + script) == ["GPU", "False", "False", "False", "cpu", "GPU"]


def test_a_variable_chooses_the_cpu():
    script = WITH_GPU + "print(driver.active.get_current_target().backend)"
    assert run(script, TRITON_DEFAULT_BACKEND="cpu") == ["cpu"]


def test_a_gpus_driver_is_never_asked_to_unload_a_cpu_kernel():
    unloaded = []
    gpu = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        utils=SimpleNamespace(unload_module=unloaded.append),
    )
    kernel = triton.jit(count.fn)[(1,)](np.zeros(2, np.int32), 2)
    freed = weakref.ref(kernel)
    previous = triton.runtime.driver.active
    triton.runtime.driver.set_active(gpu)
    try:
        del kernel
        triton.jit(count.fn)  # Triton's registry holds the latest function of each name.
        gc.collect()
    finally:
        triton.runtime.driver.set_active(previous)
    assert freed() is None
    assert unloaded == []


def test_the_back_end_can_be_imported_before_triton():
    script = """
import tilewire.integrations.triton.driver, triton
print("cpu" in triton.backends.backends)
"""
    assert run(script) == ["True"]


def test_the_compiler_exports_nothing_that_another_llvm_could_take():
    from tilewire import _compiler

    symbols = subprocess.check_output(["nm", "-D", "--defined-only", _compiler.__file__], text=True)
    assert symbols.split()[2:] == ["PyInit__compiler"]
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", _compiler.LIBRARY], text=True)
    assert "tilewire::api::compile" in symbols
    for symbol in symbols.splitlines():
        assert "tilewire::api::" in symbol
        assert "llvm" not in symbol


def test_a_release_of_triton_that_has_not_been_run_is_refused(monkeypatch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (wanted,) = (
        each for each in map(Requirement, project["dependencies"]) if each.name == "triton"
    )
    for version, is_known in {
        "3.5.1": 0,
        "3.6.0": 1,
        "3.9.1+git1": 1,
        "3.10.0": 0,
        "4.0": 0,
    }.items():
        assert (version in wanted.specifier) == is_known
        monkeypatch.setattr(triton, "__version__", version)
        refusal = pytest.raises(RuntimeError, match=f"Triton 3.6 to 3.9, and this is {version}")
        with contextlib.nullcontext() if is_known else refusal:
            triton.backends.backends["cpu"].driver()
