"""When the CPU is Triton's device, and what installing Tilewire costs those who never use it."""

import os
import subprocess
import sys

import pytest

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


def test_the_back_end_can_be_imported_before_triton():
    script = "import tilewire.backend.driver, triton; print('cpu' in triton.backends.backends)"
    assert run(script) == ["True"]


def test_the_compiler_exports_nothing_that_another_llvm_could_take():
    from tilewire import _compiler

    symbols = subprocess.check_output(["nm", "-D", "--defined-only", _compiler.__file__], text=True)
    assert symbols.split()[2:] == ["PyInit__compiler"]
