"""Compiles a module, and calls its kernel from Python or from inside `jax.jit`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tilewire
from tilewire import _runtime
from tilewire.mosaic import toolkit
from tilewire.mosaic.arrays import DTYPES, Argument
from tilewire.mosaic.gpu_kernel import GpuKernel

XLA_TARGET = "tilewire_mosaic"


@functools.cache
def _register_with_jax() -> Any:
    import jax

    jax.ffi.register_ffi_target(XLA_TARGET, _runtime.mosaic.xla_handler, platform="cpu")
    return jax


class Kernel:
    """A compiled kernel. `program` is the text that the C API and the XLA handler take."""

    def __init__(self, program: bytes) -> None:
        self.program = program
        self._loaded = _runtime.mosaic.Program(program)
        self._parameters = self._loaded.parameters()
        # Pallas adds its scoped semaphores to the end of both the inputs and the outputs.
        self._inputs = sum(self._loaded.attribute("inputs"))
        count = sum(self._loaded.attribute("semaphores"))
        self._semaphores = [shape for _, shape in self._parameters[-count:]] if count > 0 else []

    def __call__(self, *arrays: Any) -> None:
        """Takes the inputs, then the outputs, and returns when the whole grid has run."""
        count = len(self._semaphores)
        if not count or len(arrays) != len(self._parameters) - 2 * count:
            self._run(arrays)
            return
        in_job = tilewire.is_initialized() and tilewire.n_pes() > 1
        zeros: Any = tilewire.zeros if in_job else np.zeros
        semaphores = [zeros(shape, np.int32) for shape in self._semaphores]
        inputs = self._inputs - count
        self._run([*arrays[:inputs], *semaphores, *arrays[inputs:], *semaphores])
        for each in semaphores if in_job else []:
            tilewire.free(each)

    def _run(self, arrays: Sequence[Any]) -> None:
        arguments = [Argument(*pair) for pair in enumerate(arrays)]
        self._loaded([each.description for each in arguments])
        for each in arguments:
            each.unpack()

    def jax_call(
        self,
        *inputs: Any,
        outputs: Sequence[Any] | None = None,
        aliases: Mapping[int, int] | None = None,
    ) -> Any:
        """Runs the kernel as an XLA custom call, and returns its output, or a tuple of them.

        `outputs` have their shapes and types. By default they are those of the parameters after the
        inputs, with signed integers. `aliases` maps the index of an input to that of the output
        that takes its place, and by default is what Pallas said.
        """
        jax = _register_with_jax()
        hidden = [jax.numpy.zeros(shape, np.int32) for shape in self._semaphores]
        if outputs is None:
            rest = self._parameters[len(inputs) + len(hidden) : len(self._parameters) - len(hidden)]
            if not rest or None in rest:
                raise TypeError("the module does not say what the kernel returns. Give outputs=.")
            outputs = [
                jax.ShapeDtypeStruct(shape, DTYPES.get(element, "float32"))
                for element, shape in rest
            ]
        pairs = self._loaded.attribute("aliases")
        call = jax.ffi.ffi_call(
            XLA_TARGET,
            [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in (*outputs, *hidden)],
            input_output_aliases={
                **dict(zip(pairs[::2], pairs[1::2], strict=False)),
                **(aliases or {}),
            },
        )
        results = call(*inputs, *hidden, program=self.program)[: len(outputs)]
        return results[0] if len(results) == 1 else tuple(results)


def compile(
    text: str | bytes, target: str = "cpu", *, name: str = "<module>", assemble: bool = True
) -> Kernel | GpuKernel:
    """Compiles the text of a module. Errors call it `name`, unless it has its own locations.

    A kernel for a GPU has PTX, and with `assemble` also a cubin if ptxas is installed.
    """
    from tilewire import _compiler

    if not isinstance(text, str | bytes):
        raise TypeError(f"a module must be given as text, not as {type(text).__name__}")
    source = text.encode(errors="replace") if isinstance(text, str) else text
    try:
        if target == "cpu":
            return Kernel(_compiler.compile_mosaic(source, name, target))
        ptxas = toolkit.find_ptxas(target) if assemble else ""
        return GpuKernel(
            _compiler.compile_mosaic(source, name, target, ptxas, toolkit.find_libdevice())
        )
    except ValueError as error:
        raise _compiler.CompileError(f"error: {error}") from None
