"""Launches of the library's kernels, with the arguments that repeat bound once.

Triton's own dispatch takes several times as long as a small collective, and would compile a kernel
again for rank 1, or for a hash that 16 divides.
"""

import contextlib
import fcntl
import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import triton
from triton.compiler import ASTSource
from triton.language.extra.cuda import gdc_wait
from triton.runtime import driver

from tilewire import _runtime, stand_in
from tilewire.cache import cache_directory
from tilewire.checking.arguments import describe_launch, pointers_in
from tilewire.gpu.stream_order import on_own_multiprocessors
from tilewire.integrations.triton import gpu_launch
from tilewire.integrations.triton.calls import builtin, runs_on_cpu
from tilewire.integrations.triton.driver import CPUDriver
from tilewire.kernels.operands import TRITON_TYPES, type_name
from tilewire.kernels.wire import HostWire, Wire

Path = tuple[int, ...]

WIRE_TYPES = Wire("*i8", "*i64", "*i64", "*i64", "*i32", "i32", "i32", "i64", "i64", "i64")
_compiled: dict[Any, Any] = {}
# Making one looks up where its kernel's code lies, which takes far longer than a launch.
_launcher = functools.cache(_runtime.Launcher)


def _type_of(value: Any) -> Any:
    if isinstance(value, Wire):
        return WIRE_TYPES
    if isinstance(value, tuple):
        return tuple(map(_type_of, value))
    if isinstance(value, int):
        return "i64"
    if hasattr(value, "block_shape"):
        return f"tensordesc<{_type_of(value.base)[1:]}{list(value.block_shape)}>"
    return f"*{TRITON_TYPES[type_name(value.dtype)]}"


def _aligned(value: Any, path: Path) -> Iterator[Path]:
    """The arguments that 16 divides, which a GPU needs to know for its widest accesses."""
    if isinstance(value, Wire):
        yield (*path, 0)
    elif isinstance(value, tuple):
        if all(item % 16 == 0 for item in value):
            yield from ((*path, index) for index in range(len(value)))
    elif not hasattr(value, "block_shape"):
        number = value if isinstance(value, int) else value.data_ptr()
        if number % 16 == 0:
            yield path


@builtin
def await_earlier_kernels(_semantic: Any = None) -> None:
    """Comes first in a kernel, which a GPU may then start while the previous one is ending."""
    if not runs_on_cpu(_semantic) and getattr(_semantic.builder.options, "launch_pdl", False):
        gdc_wait(_semantic=_semantic)


def build(
    kernel: Any, types: Sequence[Any], aligned: Sequence[Path], options: dict[str, Any], target: Any
) -> Any:
    """`options` are the kernel's constants, and those of a launch such as `num_warps`."""
    constants = {name: options[name] for name in kernel.arg_names[len(types) :]}
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    attributes = {path: [["tt.divisibility", 16]] for path in aligned}
    rest = {name: value for name, value in options.items() if name not in constants}
    if target.backend == "cuda" and target.arch >= 90:
        rest["launch_pdl"] = "await_earlier_kernels()" in kernel.src
    return triton.compile(ASTSource(kernel, signature, constants, attributes), target, rest)


@contextlib.contextmanager
def _turn(name: str) -> Iterator[None]:
    """All PEs want a kernel at the same moment. One compiles it, and the rest find it cached."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            (folder := cache_directory() / "locks").mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((folder / name).open("w")), fcntl.LOCK_EX)
        yield


def _find(kernel: Any, types: tuple[Any, ...], aligned: tuple[Path, ...], options: Any) -> Any:
    # These kernels are part of what stands in for a GPU, and so are compiled as for any CPU.
    active = CPUDriver() if stand_in.current.is_active else driver.active
    device = active.get_current_device()
    key = (kernel.fn, types, aligned, *options.items(), device, _runtime.uses_network())
    if key not in _compiled:
        name = f"{kernel.__name__}.{zlib.crc32(repr(key[1:]).encode()) % 64}"
        with gpu_launch.compiling() if device >= 0 else contextlib.nullcontext(), _turn(name):
            if key not in _compiled:
                target = active.get_current_target()
                _compiled[key] = build(kernel, types, aligned, options, target)
    return _compiled[key]


def launch(kernel: Any, programs: int, *arguments: Any, **options: Any) -> None:
    if programs:
        bind(kernel, programs, tuple(map(_type_of, arguments)), **options)(*arguments)


def bind(
    kernel: Any, programs: int, leading: Sequence[Any], *bound: Any, **options: Any
) -> Callable[..., None]:
    """Gives a function of the kernel's first arguments, whose Triton types are `leading`."""
    types = (*leading, *map(_type_of, bound))
    rest = (*bound, *(options[name] for name in kernel.arg_names[len(types) :]))
    if _runtime.gpu.describe() is not None:

        def launch_on_gpu(*first: Any) -> None:
            values = (*first, *bound)
            aligned = tuple(
                path for i, value in enumerate(values) for path in _aligned(value, (i,))
            )
            compiled = _find(kernel, types, aligned, options)
            # A kernel's last argument is its wire, if it communicates.
            team: tuple[int, ...] = ()
            if isinstance(wire := values[-1], HostWire):
                team = wire.team
                wire.order.follow()
            token = gpu_launch.team.set(team)
            try:
                with on_own_multiprocessors():
                    compiled[programs, 1, 1](*first, *rest)
            finally:
                gpu_launch.team.reset(token)

        return launch_on_gpu

    compiled = _find(kernel, types, (), options)
    # Asking for a launcher makes Triton load the code.
    if compiled.run.signature.has_descriptors:
        return lambda *first: compiled[programs, 1, 1](*first, *rest)
    names = tuple(kernel.arg_names[: len(types)])
    launcher = _launcher(compiled.function, types, names)
    # The checker needs each launch's tensors, and not only their addresses.
    if compiled.metadata.tilewire_check:

        def run(*first: Any) -> None:
            pointers = pointers_in(names, types, (*first, *bound))
            describe_launch(pointers, compiled.metadata.written_slots, 0)
            launcher(programs, 1, 1, *first, *bound)

        return run
    return _runtime.BoundLaunch(launcher, programs, bound)
