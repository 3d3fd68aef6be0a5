"""`tilewire link`: links bitcode libraries into an LLVM module."""

import argparse
import sys

import tilewire
from tilewire import _compiler, compiler
from tilewire.cli import CommandError
from tilewire.cli.files import read_input, write_output

_TARGET_OF_ARCHITECTURE = {
    "x86_64": "x86-64-v3",
    "aarch64": "aarch64",
    "riscv64": "riscv64",
    "nvptx64": "sm_80",
    "amdgcn": "gfx942",
}


def _target_of(source: bytes, name: str) -> str | None:
    return _TARGET_OF_ARCHITECTURE.get(_compiler.read_architecture(source, name))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="LLVM text or bitcode")
    parser.add_argument(
        "libraries",
        nargs="*",
        metavar="library",
        help="LLVM text or bitcode; each may use those after it (default: the device library)",
    )
    parser.add_argument("--target", help="whose device library to use (default: the module's)")
    parser.add_argument("--transport", help="whose device library to use")
    parser.add_argument("-o", dest="output", default="-", help="bitcode if it ends in .bc")


def main(arguments: argparse.Namespace) -> int:
    source = read_input(arguments.file)
    try:
        libraries = list(arguments.libraries)
        if arguments.target or arguments.transport or not libraries:
            target = arguments.target or _target_of(source, arguments.file)
            libraries.append(tilewire.find_bitcode(target, arguments.transport))
        bitcode = arguments.output.endswith(".bc")
        output, calls = compiler.link(source, arguments.file, libraries, bitcode=bitcode)
    except (compiler.CompileError, ValueError) as error:
        raise CommandError(error) from None
    write_output(arguments.output, output, arguments.file)
    for call in calls:
        count = "1 call" if call.count == 1 else f"{call.count} calls"
        print(f"{call.caller}: {count} of {call.callee} left: {call.reason}", file=sys.stderr)
    return 0
