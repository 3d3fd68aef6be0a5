"""Turns a kernel in a Python file into Triton IR, and into the C header that launches it."""

import argparse
import ast
import re
import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import triton
import triton.language as tl

from tilewire.cli import CommandError
from tilewire.cli.c_header import c_header
from tilewire.integrations.triton.c_types import c_type
from tilewire.integrations.triton.compiler import generate_ttir, renamed


def _load_kernel(path: str, name: str) -> Any:
    sys.path.insert(0, str(Path(path).resolve().parent))
    if not Path(path).is_file():
        raise CommandError(f"{path}: error: there is no such file")
    try:
        # Standard output may be where the code goes.
        with redirect_stdout(sys.stderr):
            namespace = runpy.run_path(path)
    except Exception:
        raise CommandError(f"{traceback.format_exc()}{path}: error: importing it failed") from None
    kernels = [key for key, item in namespace.items() if isinstance(item, triton.KernelInterface)]
    if name not in kernels:
        found = ", ".join(kernels) or "none"
        raise CommandError(f"{path}: error: there is no kernel `{name}`; its kernels: {found}")
    return namespace[name]


def _unwrap(kernel: Any) -> tuple[Any, set[str]]:
    """The function inside any autotuners and heuristics, and the arguments that they would set."""
    chosen: set[str] = set()
    while not isinstance(kernel, triton.JITFunction):
        chosen.update(getattr(kernel, "values", ()))
        chosen.update(name for config in getattr(kernel, "configs", ()) for name in config.kwargs)
        kernel = kernel.fn
    return kernel, chosen


def _parse_constant(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise CommandError(f"error: a constant is written NAME=VALUE, not `{text}`")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        dtype = getattr(tl, value[3:], None) if value.startswith("tl.") else None
    if isinstance(dtype, tl.dtype):
        return name, dtype
    # A shell takes the quotes off a word. As a string, `false` would count as true.
    if not value.isidentifier() or value.lower() in ("true", "false", "none", "inf", "nan"):
        raise CommandError(
            f"error: `{value}`, for `{name}`, is not a value such as 64, False or tl.float16"
        )
    return name, value


def _parse_types(names: list[str], signature: str) -> dict[str, str]:
    types = [kind.strip() for kind in signature.split(",") if kind.strip()]
    if len(types) != len(names):
        raise CommandError(
            f"error: --signature has {len(types)} types, but {len(names)} arguments need one: "
            + ", ".join(names)
        )
    for name, kind in zip(names, types, strict=True):
        try:
            c_type(kind)
        except KeyError:
            raise CommandError(
                f"error: `{kind}`, for `{name}`, is not a type such as i32, fp32 or *fp16"
            ) from None
    return dict(zip(names, types, strict=True))


def _gather_constants(kernel: Any, chosen: set[str], definitions: list[str]) -> dict[str, Any]:
    constants = dict(map(_parse_constant, definitions))
    if unknown := constants.keys() - set(kernel.arg_names):
        raise CommandError(f"error: `{kernel.__name__}` has no argument `{min(unknown)}`")
    for parameter in kernel.params:
        if parameter.is_constexpr and parameter.name not in constants:
            if not parameter.has_default or parameter.name in chosen:
                raise CommandError(f"error: give a value with -D {parameter.name}=VALUE")
            constants[parameter.name] = parameter.default
    return constants


def translate(
    path: str, kernel_name: str, c_name: str, arguments: argparse.Namespace
) -> tuple[bytes, str]:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", c_name):
        raise CommandError(f"error: `{c_name}` is not a name in C; choose one with --name")
    kernel, chosen = _unwrap(_load_kernel(path, kernel_name))
    constants = _gather_constants(kernel, chosen, arguments.constant)
    variables = [name for name in kernel.arg_names if name not in constants]
    types = _parse_types(variables, arguments.signature or "")
    signature = {name: types.get(name, "constexpr") for name in kernel.arg_names}

    source = triton.compiler.ASTSource(renamed(kernel, c_name), signature, constants)
    try:
        with redirect_stdout(sys.stderr):
            ttir = generate_ttir(source, arguments.target)
    except triton.CompilationError as error:
        cause = f"\n{error.__cause__}" if error.__cause__ else ""
        line = kernel.fn.__code__.co_firstlineno
        raise CommandError(f"{path}:{line}: error: in `{kernel_name}`, {error}{cause}") from None
    return ttir.encode(), c_header(c_name, types, constants)
