"""Reading a subcommand's input and writing its output. `-` names the standard stream."""

import sys
from pathlib import Path

from tilewire.cli import CommandError


def read_input(path: str, limit: int = -1) -> bytes:
    if path == "-":
        return sys.stdin.buffer.read(limit)
    with open(path, "rb") as file:
        return file.read(limit)


def write_output(path: str, contents: bytes, source: str) -> None:
    if path == "-":
        sys.stdout.buffer.write(contents)
        sys.stdout.buffer.flush()
        return
    if Path(path).is_file() and Path(source).exists() and Path(path).samefile(source):
        raise CommandError(f"{path}: error: the output would overwrite the input")
    Path(path).write_bytes(contents)
