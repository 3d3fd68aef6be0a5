"""`tilewire info`: what this installation finds on this machine, and why a part is missing."""

import argparse
import importlib.metadata
import os
import platform
from collections.abc import Callable, Iterator

import tilewire
from tilewire.cache import cache_directory

Rows = Iterator[tuple[str, str]]


def _installed(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _versions() -> Rows:
    yield "python", platform.python_version()
    for package in ("tilewire", "triton", "numpy", "torch", "jax"):
        yield package, _installed(package)
    from tilewire import _compiler

    yield "llvm", _compiler.LLVM_VERSION
    yield "reads", f"Triton {_compiler.TRITON_VERSIONS}"


def _targets() -> Rows:
    from tilewire import _compiler

    for name in _compiler.TARGETS:
        if name.startswith("sm_"):
            yield name, "Mosaic GPU to PTX. Triton's own back end compiles Triton kernels."
            continue
        try:
            target = _compiler.Target(name)
            yield name, f"{target.triple}, CPU {target.cpu}, vector unit {target.vector_unit}"
        except _compiler.CompileError as error:
            yield name, f"missing: {str(error).removeprefix('error: ')}"


def _transports() -> Rows:
    for name in ("p2p", "network"):
        try:
            yield name, tilewire.find_bitcode(transport=name)
        except FileNotFoundError as error:
            yield name, f"missing: {error}"
    from tilewire import _runtime

    yield from _runtime.describe_network()


def _devices() -> Rows:
    from tilewire import _runtime

    for name in ("cuda", "hip"):
        try:
            yield name, f"GPUs: {_runtime.gpu.count(name)}"
        except RuntimeError as error:
            yield name, f"none: {error}"


def _settings() -> Rows:
    folder = cache_directory()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    yield "cache", f"{folder}{'' if writable else ' (not writable, so nothing is kept)'}"
    from tilewire import _runtime

    yield "threads", str(_runtime.num_threads())


_SECTIONS: dict[str, Callable[[], Rows]] = {
    "Versions": _versions,
    "Targets": _targets,
    "Transports": _transports,
    "Devices": _devices,
    "Settings": _settings,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def main(arguments: argparse.Namespace) -> int:
    for title, rows in _SECTIONS.items():
        print(title)
        try:
            for name, value in rows():
                print(f"  {name:<12} {value}")
        except (ImportError, ValueError) as error:
            print(f"  missing: {error}")
    return 0
