"""`tilewire compile`: compiles a file of IR, or a kernel in a Python file."""

import argparse
import re
import sys
from pathlib import Path

from tilewire import _compiler, compiler
from tilewire.cli import CommandError
from tilewire.cli.files import read_input, write_output

_GPU_FORMS = ("ptx", "cubin", "kernel")
_PYTHON_OPTIONS = ("signature", "constant", "name", "header")
_CPU_OPTIONS = ("cpu", "features", "library", "fp_fusion", *_PYTHON_OPTIONS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", help="Triton IR, vir, a Triton kernel as FILE.py:KERNEL, or a Mosaic GPU module"
    )
    parser.add_argument("--target", default="native", choices=_compiler.TARGETS)
    parser.add_argument("--emit", default="asm", choices=[*compiler.FORMS, *_GPU_FORMS])
    parser.add_argument("-o", dest="output", help="default: standard output, or NAME.o")
    parser.add_argument("--cpu", default="", help="LLVM's name of the CPU, such as spacemit-x60")
    parser.add_argument("--features", default="", help="changes to its features: +zvl256b,-c")
    parser.add_argument(
        "--library", action="append", default=[], help="bitcode that the kernel calls"
    )
    parser.add_argument(
        "--fp-fusion",
        action=argparse.BooleanOptionalAction,
        help="let a * b + c round once (default: only for a Python kernel, as in Triton)",
    )
    kernel = parser.add_argument_group("for a Python kernel")
    kernel.add_argument("--signature", help="the types of its arguments, such as '*fp32,i32'")
    kernel.add_argument(
        "-D",
        "--constant",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="fix an argument, and leave it out of the signature",
    )
    kernel.add_argument("--name", help="its name in C (default: its name in Python)")
    kernel.add_argument("--header", help="where its C header goes (default: beside the object)")


def main(arguments: argparse.Namespace) -> int:
    try:
        _compile(arguments)
    except (compiler.CompileError, ValueError) as error:
        raise CommandError(error) from None
    return 0


def _flags_given(arguments: argparse.Namespace, options: tuple[str, ...]) -> list[str]:
    return [
        "--" + option.replace("_", "-")
        for option in options
        if getattr(arguments, option) not in (None, "", [])
    ]


def _compile_for_gpu(arguments: argparse.Namespace) -> None:
    from tilewire import mosaic

    path, emit = arguments.file, "ptx" if arguments.emit == "asm" else arguments.emit
    if emit not in _GPU_FORMS:
        raise CommandError(f"error: for {arguments.target}, --emit is ptx, cubin or kernel")
    if flags := _flags_given(arguments, _CPU_OPTIONS):
        raise CommandError(f"error: {flags[0]} is for CPUs, and {arguments.target} is a GPU")
    source = read_input(path, _compiler.MAX_SOURCE_BYTES + 1)
    kernel = mosaic.compile(source, arguments.target, name=path, assemble=emit != "ptx")
    assert isinstance(kernel, mosaic.GpuKernel)
    if emit == "cubin" and not kernel.cubin:
        raise CommandError("error: a cubin needs ptxas. Install Triton or CUDA's toolkit.")
    name = "kernel" if path == "-" else Path(path).stem
    output = arguments.output or ("-" if emit == "ptx" else f"{name}.{emit}")
    forms = {"ptx": kernel.ptx.encode(), "cubin": kernel.cubin, "kernel": kernel.program}
    write_output(output, forms[emit], path)


def _compile(arguments: argparse.Namespace) -> None:
    # Stock Triton compiles its own kernels for GPUs, and `Target` says so.
    is_triton = re.search(r"\.(ttir|py(:\w+)?)$", arguments.file)
    if arguments.target.startswith("sm_") and not is_triton:
        _compile_for_gpu(arguments)
        return
    compiler.Target(arguments.target, arguments.cpu, arguments.features)
    if arguments.emit in _GPU_FORMS:
        raise CommandError(f"error: {arguments.emit} is for GPUs, and {arguments.target} is a CPU")

    path, _, kernel = arguments.file.rpartition(":")
    header = None
    if is_python := path.endswith(".py"):
        from tilewire.cli import c_header, python_kernel

        name = arguments.name or kernel
        source, header = python_kernel.translate(path, kernel, name, arguments)
        source_name = f"{name}.ttir"
    elif arguments.file.endswith(".py"):
        raise CommandError(f"error: name the kernel, as in {arguments.file}:KERNEL")
    elif _flags_given(arguments, _PYTHON_OPTIONS):
        raise CommandError("error: --signature, -D, --name and --header are for a Python kernel")
    else:
        path = source_name = arguments.file
        name = "kernel" if path == "-" else Path(path).stem
        source = read_input(path, _compiler.MAX_SOURCE_BYTES + 1)

    code = compiler.compile_ir(
        source,
        source_name,
        target=arguments.target,
        emit=arguments.emit,
        cpu=arguments.cpu,
        features=arguments.features,
        libraries=arguments.library,
        fuse_multiply_add=is_python if arguments.fp_fusion is None else arguments.fp_fusion,
    )
    is_object = arguments.emit == "obj"
    output = arguments.output or (f"{name}.o" if is_object else "-")
    if is_object and output == "-" and sys.stdout.isatty():
        raise CommandError("error: an object is not text; name a file with -o")
    if header and (arguments.header or (is_object and output != "-")):
        header_path = arguments.header or str(Path(output).with_suffix(".h"))
        c_header.check_destination(header_path, output)
        write_output(output, code, path)
        write_output(header_path, header.encode(), path)
    else:
        write_output(output, code, path)
