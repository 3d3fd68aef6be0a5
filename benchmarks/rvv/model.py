"""Runs code under QEMU, and has llvm-mca time the very instructions that it executed.

A trace needs no guess at which loops run, how often, or on how many elements.
"""

import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

_ROOT = Path(__file__).parents[2]
# A backward jump that is taken less often is the layout of blocks, not a loop.
_LEAST_ITERATIONS = 3


@dataclass(frozen=True)
class Core:
    name: str
    vlen: int


def _run(tool: str, *arguments: Any, stdin: bytes = b"") -> bytes:
    command = [shutil.which(f"{tool}-22") or tool, *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def _clang(core: Core, *arguments: Any, stdin: bytes = b"") -> bytes:
    target = ("--target=riscv64-linux-gnu", f"-mcpu={core.name}")
    return _run("clang", *target, *arguments, stdin=stdin)


def compile_reference(source: Path, core: Core) -> str:
    flags = ["-O3", "-ffp-contract=fast", "-fno-math-errno", "-ffinite-math-only"]
    flags += ["-fno-signed-zeros", "-fverbose-asm", f"-I{_ROOT}"]
    return _clang(core, *flags, "-S", source, "-o", "-").decode()


def count_vector_spills(assembly: str, function: str, doing: str = "") -> int:
    """Spills and reloads in the functions whose names start with `function`.

    With `doing`, only in the innermost loops that have an instruction which matches it.
    """
    parts = re.findall(rf"^(?:\.L)?{function}[\w.]*:.*?^\.Lfunc_end", assembly, re.M | re.S)
    if doing:
        blocks = re.split(r"^(?:\.LBB|# %bb)", "".join(parts), flags=re.M)
        parts = [x for x in blocks if "Inner Loop Header" in x and re.search(rf"\t{doing}", x)]
    return len(re.findall(r"^\s*v[sl]\w+\.v\s.*(Spill|Reload)", "".join(parts), re.M))


class Trace:
    """One call. Array arguments are updated in place."""

    def __init__(
        self, assembly: str, entry: str, arguments: Sequence[Any], core: Core, folder: Path
    ) -> None:
        """`entry` is the definition that driver.c needs."""
        self._core = core
        code, program, log = folder / "code.o", folder / "program", folder / "trace"
        _clang(core, "-c", "-x", "assembler", "-", "-o", code, stdin=assembly.encode())
        driver = (Path(__file__).with_name("driver.c"), f"-D{entry}", f"-I{_ROOT}")
        link = ("-static", "-fuse-ld=lld", "-o", program)
        _run("clang", "--target=riscv64-linux-gnu", "-march=rv64gc", *driver, code, *link)

        functions = re.findall(r" [tT] ([A-Za-z_]\S*)", _run("llvm-nm", code).decode())
        listing = _run(
            "llvm-objdump",
            f"--disassemble-symbols={','.join(functions)}",
            f"--mcpu={core.name}",
            "--no-show-raw-insn",
            program,
        ).decode()
        self._instructions = {
            int(address, 16): re.sub(r"0x\w+ <.*>", "target", text)
            for address, text in re.findall(r"^ +(\w+):\s+(.*)", listing, re.M)
        }

        image, words = b"", []
        for argument in arguments:
            is_array = isinstance(argument, np.ndarray)
            words.append(f"@{len(image)}" if is_array else argument)
            image += argument.tobytes() if is_array else b""
        cpu = f"rv64,v=true,vlen={core.vlen},vext_spec=v1.0"
        span = f"{min(self._instructions):#x}..{max(self._instructions):#x}"
        tracing = ("-singlestep", "-d", "exec,nochain", "-dfilter", span, "-D", log)
        image = _run("qemu-riscv64", "-cpu", cpu, *tracing, program, *words, stdin=image)
        for argument, word in zip(arguments, words, strict=True):
            if isinstance(argument, np.ndarray):
                argument.flat = np.frombuffer(image, argument.dtype, argument.size, int(word[1:]))
        self._addresses = [int(pc, 16) for pc in re.findall(r"\[\w+/(\w+)/", log.read_text())]

    def inner_loops(self, doing: str) -> set[int]:
        """The addresses of the innermost loops with an instruction that matches `doing`."""
        jumps = Counter((to, at) for at, to in pairwise(self._addresses) if to <= at)
        loops = [loop for loop, count in jumps.items() if count >= _LEAST_ITERATIONS]
        executed, addresses = set(self._addresses), set()
        for first, last in loops:
            body = {address for address in executed if first <= address <= last}
            nested = sum(first <= to and at <= last for to, at in loops)
            if nested == 1 and any(re.match(doing, self._instructions[at]) for at in body):
                addresses |= body
        return addresses

    def cycles(self, within: set[int] | None = None) -> int:
        lines, setting = ["target:"], None
        for address in self._addresses:
            text = self._instructions[address]
            if within is None or address in within:
                # llvm-mca learns each register group's size from the last vsetvli that it saw.
                lines += [setting, text] if setting and not text.startswith("vset") else [text]
                setting = None
            elif text.startswith("vset"):
                setting = text
        flags = ["-mtriple=riscv64", f"-mcpu={self._core.name}", "-iterations=1", "-call-latency=1"]
        flags += ["-instruction-info=0", "-resource-pressure=0"]
        # To llvm-mca a return is a jump, and it would warn of that.
        code = "\n".join(line for line in lines if not re.match(r"ret|jalr?\b", line))
        report = _run("llvm-mca", *flags, stdin=code.encode()).decode()
        return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0])
