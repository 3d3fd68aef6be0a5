"""Finds machine code that touches an accumulator while Hopper's tensor cores may still write it.

Triton can emit such code, and the result is then wrong only now and then.
"""

import re
import subprocess

from triton import knobs


def disassemble(cubin):
    """Gives the instructions and labels of a file."""
    text = subprocess.check_output([knobs.nvidia.nvdisasm.path, "-c", cubin], text=True)
    return re.findall(r"^(?:\s+/\*\w+\*/\s+|(?=\.L\w+:))(.+?) ?[;:]$", text, re.MULTILINE)


def touched_too_early(code):
    """Follows every path from each product to the wait that leaves none running."""
    labels = {line: at for at, line in enumerate(code) if line.startswith(".L")}
    paths, seen, found = [], set(), set()
    for at, line in enumerate(code):
        if product := re.search(r"HGMMA\.64x(\d+)x\S+ R(\d+)", line):
            columns, first = map(int, product.groups())
            paths.append((at + 1, range(first, first + columns // 2)))
    assert paths, "the code does not use the tensor cores"
    while paths:
        at, registers = place = paths.pop()
        if place in seen or "WARPGROUP.DEPBAR.LE gsb0, 0x0" in (line := code[at]):
            continue
        seen.add(place)
        if "HGMMA" not in line and any(int(r) in registers for r in re.findall(r"\bR(\d+)", line)):
            found.add(at)
        if target := re.search(r"BRA.*`\((\.L\w+)\)", line):
            paths.append((labels[target[1]], registers))
        if not re.match(r"EXIT$|BRA `", line):
            paths.append((at + 1, registers))
    return [code[at] for at in sorted(found)]
