"""Runs a saved kernel's PTX on NumPy, warp by warp, so that a lowering can be tested with no GPU.

It follows PTX's manual for addresses and values. Asynchronous work is done at once, so it says
nothing about missing waits or fences.
"""

import collections
import dataclasses
import itertools
import math
import re

import numpy as np

from mosaic_gpu import blackwell, hardware
from mosaic_gpu.scalars import LANES, compute, to_bits
from tilewire.mosaic.arrays import Argument

PARAMETERS = 1 << 50
CONVERGENT = ("bar", "shfl", "elect", "wgmma", "mma", "ldmatrix", "stmatrix", "mbarrier.try_wait")
CONVERGENT += blackwell.ALIGNED
IGNORED = ("fence", "setmaxnreg", "prefetch", "commit_group", "wait_group", "griddepcontrol")


class TrapError(Exception):
    pass


class Saved:
    """The file of abi/mosaic_gpu_kernel.h."""

    def __init__(self, file: bytes) -> None:
        self._file, self._at = file, file.index(b" ") + 1
        self._numbers(2)
        self.name, self.target = self._text(), self._text()
        self._numbers(1)
        self.grid, self.cluster, self.block = (self._numbers(3) for _ in range(3))
        self.shared_bytes, _, count = self._numbers(3)
        self.parameters = [(self._text(), self._numbers(1), self._list()) for _ in range(count)]
        self.inputs, self.semaphores = self._numbers(2)
        self.aliases = self._list()
        self.least_pes, self.most_pes, _ = self._numbers(3)
        self.symmetric = self._list()
        self.traps = [self._text().decode() for _ in range(*self._numbers(1))]
        self.maps = [
            hardware.TensorMap(
                *self._numbers(4), *(self._list() for _ in range(6)), *self._numbers(1)
            )
            for _ in range(*self._numbers(1))
        ]
        self.ptx = self._text().decode()

    def _numbers(self, count):
        words = self._file[self._at :].split(b" ", count)[:count]
        self._at += sum(map(len, words)) + count
        return list(map(int, words))

    def _list(self):
        return self._numbers(*self._numbers(1))

    def _text(self):
        [count] = self._numbers(1)
        self._at += count
        return self._file[self._at - count : self._at]


@dataclasses.dataclass
class Instruction:
    guard: str
    name: str
    parts: list[str]
    operands: list


def _operand(text):
    if text[0] in "[{":
        return [
            _operand(each.strip())
            for each in re.findall(r"\{.*?\}|[^,{]+", text[1:-1])
            if each.strip()
        ]
    return text


def parse(ptx):
    """Gives the instructions, with each branch's label replaced by its place."""
    body = re.sub(r"//.*|\.loc\s.*|\.file\s.*", "", ptx[ptx.index(".entry") :])
    body = body[body.index("{") :]
    program, scopes, branches = [], [], []
    for token in re.findall(r"[{}]|[\w$]+:(?!:)|[@.\w][^;]*;", body):
        if token == "{":
            scopes.append({})
        elif token == "}":
            scopes.pop()
        elif token.endswith(":"):
            scopes[-1][token[:-1]] = len(program)
        elif token[0] != ".":
            guard, name, rest = re.match(r"(?:@(\S+)\s+)?([^\s;]+)\s*(.*);", token, re.S).groups()
            operands = re.findall(r"\[.*?\]|\{.*?\}|[^,\s]+", rest, re.S)
            program.append(Instruction(guard, name, name.split("."), list(map(_operand, operands))))
            if name.startswith("bra"):
                branches.append((program[-1], list(scopes)))
    for branch, visible in branches:
        branch.operands = [collections.ChainMap(*visible[::-1])[branch.operands[0]]]
    return program


class Warp:
    def __init__(self, block, number, arguments):
        self.block, self.number, self.arguments = block, number, arguments
        self.registers = {
            "shared_memory": np.full(32, block.base, np.uint64),
            "%laneid": LANES.astype(np.uint64),
        }
        saved = block.saved
        thread = np.unravel_index(32 * number + LANES, saved.block[::-1])[::-1]
        places = {"tid": thread, "ctaid": block.in_grid, "cluster_ctaid": block.in_cluster}
        for name, values in places.items():
            for axis, value in zip("xyz", values, strict=True):
                self.registers[f"%{name}.{axis}"] = np.full(32, value, np.uint64)
        self.mask = np.ones(32, bool)
        for name, size in re.findall(r"\.local\s.*\s(\w+)\[(\d+)\]", saved.ptx):
            stacks = block.memory.add(np.zeros(32 * int(size)))
            self.registers[name] = (stacks + int(size) * LANES).astype(np.uint64)
        for name, size, listed in re.findall(r"\.global\s.*\s(\w+)\[(\d+)\](.*)", saved.ptx):
            contents = list(map(int, re.findall(r"\d+", listed)))
            address = block.memory.add(np.pad(contents, (0, int(size) - len(contents))))
            self.registers[name] = np.full(32, address, np.uint64)

    def read(self, operand):
        if operand in self.registers:
            return self.registers[operand]
        if "+" in operand:
            base, offset = operand.split("+")
            return self.read(base) + self.read(offset)
        if operand[0] == "!":
            return self.read(operand[1:]) ^ np.uint64(1)
        if operand[0] == "%":
            return np.full(32, 0xDEADBEEFDEADBEEF, np.uint64)
        if "_param_" in operand:
            return np.full(32, PARAMETERS + int(operand.rpartition("_")[2]), np.uint64)
        number = (
            int(operand[2:], 16) if operand[:2] in ("0f", "0d") else int(operand.rstrip("U"), 0)
        )
        return self.registers.setdefault(operand, np.full(32, number % 2**64, np.uint64))

    def write(self, operand, bits):
        if operand != "_":
            whole = np.broadcast_to(np.asarray(bits, np.uint64), 32)
            old = self.registers.get(operand, whole)
            self.registers[operand] = np.where(self.mask, whole, old)

    def each_lane(self, *operands):
        for lane in np.flatnonzero(self.mask):
            yield [int(self.read(each)[lane]) for each in operands]

    def run(self, program):
        """Yields whether it has moved, whenever it has to wait."""
        places = np.zeros(32, int)
        end, has_moved = len(program), True
        while (place := places.min()) < end:
            # Lanes wait for each other at an instruction that needs them all.
            if place != places.max():
                live = np.unique(places[places < end])
                free = [each for each in live if not program[each].name.startswith(CONVERGENT)]
                assert free or len(live) == 1, "a warp has diverged at a barrier"
                place = (free or live)[0]
            step, active = program[place], places == place
            self.mask = active & (self.read(step.guard) & 1 != 0) if step.guard else active
            places[active] += 1
            if step.parts[0] in ("bra", "ret", "exit"):
                places[self.mask] = step.operands[0] if step.operands else end
            elif step.name == "bar.warp.sync":
                assert self.mask.all()
            elif step.parts[0] in ("bar", "barrier"):
                yield from hardware.meet(self, step)
            elif "try_wait" in step.parts:
                while not hardware.test_barrier(self, step):
                    yield has_moved
                    has_moved = False
            elif self.mask.any() and not any(each in step.name for each in IGNORED):
                self.execute(step)
                # It may be polling for what another warp has to do.
                if step.name.startswith(("atom", "ld.acquire", "ld.relaxed")):
                    yield True
            has_moved = True

    def execute(self, step):
        if step.name == "brkpt":
            value, number = self.block.memory.record.view(np.int32)
            raise TrapError(self.block.saved.traps[number - 1].replace("{}", str(value)))
        if step.name.startswith("st.param"):
            self.write(step.operands[0][0], self.read(step.operands[1]))
        elif step.name.startswith("ld.param"):
            index = int(step.operands[1][0].rpartition("_")[2])
            self.write(step.operands[0], self.arguments[index])
        elif step.parts[0] == "tcgen05":
            blackwell.execute(self, step)
        elif "b128" in step.parts:
            blackwell.control_launch(self, step)
        elif step.parts[0] in hardware.UNITS:
            hardware.UNITS[step.parts[0]](self, step)
        elif step.parts[0] == "mov" and list in map(type, step.operands):
            result, source = step.operands
            width = int(step.parts[-1][1:]) // max(len(x) for x in step.operands if type(x) is list)
            for index, each in enumerate(result if isinstance(result, list) else []):
                self.write(
                    each, to_bits(self.read(source) >> np.uint64(index * width), f"b{width}")
                )
            if isinstance(source, list):
                pieces = (to_bits(self.read(each), f"b{width}") for each in source)
                self.write(result, sum(x << np.uint64(i * width) for i, x in enumerate(pieces)))
        else:
            self.write(step.operands[0], compute(step.parts, *map(self.read, step.operands[1:])))


def emulate(program: bytes, *arrays: np.ndarray) -> None:
    saved = Saved(program)
    assert not saved.aliases
    instructions = parse(saved.ptx)
    packed = [Argument(*each) for each in enumerate(arrays)]
    memory = hardware.GlobalMemory([each.memory for each in packed])
    arguments = [*memory.addresses, *saved.maps, 0, 1, 1, 0, 0, memory.add_trap_record()]
    counts = [whole // part for whole, part in zip(saved.grid, saved.cluster, strict=True)]
    origins = itertools.product(*map(range, counts))
    waiting = memory.waiting_clusters = [np.multiply(each, saved.cluster) for each in origins]
    while waiting:
        origin = waiting.pop(0)
        cluster = []
        for inner in itertools.product(*map(range, saved.cluster[::-1])):
            in_grid = origin + inner[::-1]
            cluster.append(hardware.Block(saved, memory, cluster, in_grid, inner[::-1]))
        running = [
            Warp(block, number, arguments).run(instructions)
            for block in cluster
            for number in range(math.prod(saved.block) // 32)
        ]
        with np.errstate(all="ignore"):
            while running:
                moves = [next(each, None) for each in running]
                assert any(each is not False for each in moves), "the kernel deadlocks"
                running = [
                    warp for warp, move in zip(running, moves, strict=True) if move is not None
                ]
        assert not any(block.tensor.allocations for block in cluster), "tensor memory is not freed"
    for each in packed:
        each.unpack()
