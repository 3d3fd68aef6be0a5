"""Runs a saved kernel's PTX on several PEs at once, with or without a multicast mapping."""

import copy
import dataclasses
import itertools
import math

import numpy as np

from mosaic_gpu import hardware
from mosaic_gpu.emulator import Saved, Warp, parse
from mosaic_gpu.scalars import TYPES

MULTICAST = 1 << 49
EVERY_PE = 2
MOST_ROUNDS = 10_000


class PeerWarp(Warp):
    def execute(self, step):
        if step.parts[0] == "multimem":
            self.switch(step)
        elif self.block.memory.multicast and "bulk_group" in step.parts:
            self.store_box(step)
        else:
            super().execute(step)

    def on_each_pe(self, address):
        memory, addresses = self.block.memory, self.read(address[0])[self.mask].astype(np.int64)
        assert (addresses & MULTICAST).all(), "that is no multicast address"
        return [
            addresses - MULTICAST + (pe - memory.pe) * memory.stride for pe in range(memory.pes)
        ]

    def switch(self, step):
        kind = step.parts[-1].removesuffix("x2")
        operation = next((each for each in step.parts if each in hardware.COMBINERS), None)
        is_load = step.parts[1] == "ld_reduce"
        registers, address = step.operands if is_load else step.operands[::-1]
        registers = hardware.listed(registers)
        word = f"b{max(32, 8 * TYPES[kind].itemsize)}"
        combine = {"min": np.fmin, "max": np.fmax}.get(operation, hardware.COMBINERS.get(operation))
        places = self.on_each_pe(address)
        olds = [self.block.load(each, word, len(registers)).view(TYPES[kind]) for each in places]
        if is_load:
            wide = np.float32 if "acc::f32" in step.parts else TYPES[kind]
            total = olds[0].astype(wide)
            for old in olds[1:]:
                total = combine(total, old.astype(wide))
            words = total.astype(TYPES[kind]).view(TYPES[word])
            for register, values in zip(registers, words.T, strict=True):
                self.write(register, values)
            return
        words = np.stack([self.read(each)[self.mask].astype(TYPES[word]) for each in registers], 1)
        for place, old in zip(places, olds, strict=True):
            new = words.view(TYPES[kind])
            self.block.store(place, combine(old, new) if operation else new)

    def store_box(self, step):
        (pointer, coordinates), shared = step.operands
        saved = self.block.saved
        if saved.maps[int(self.read(pointer)[0]) % 2**32 - len(saved.parameters)].reach != EVERY_PE:
            return super().execute(step)
        assert not self.read(coordinates[-1])[self.mask].any(), "the mapping has one place"
        for pe in range(self.block.memory.pes):
            operands = [[pointer, [*coordinates[:-1], str(pe)]], shared]
            super().execute(dataclasses.replace(step, operands=operands))
        return None


def _with_pes(saved, memory):
    """Fills in what a launch does."""
    own = copy.deepcopy(saved)
    for each in own.maps:
        if each.reach:
            each.offset -= memory.pe * memory.stride
            each.sizes[-1], each.strides[-1] = memory.pes, memory.stride
    return own


def emulate_job(program: bytes, *arrays: np.ndarray, multicast: bool = False) -> None:
    """The first axis of each array is that of the PEs. Every block of every PE is live at once."""
    saved, pes = Saved(program), len(arrays[0])
    assert saved.least_pes <= pes <= saved.most_pes
    assert math.prod(saved.cluster) == 1
    instructions = parse(saved.ptx)
    visible = saved.inputs - saved.semaphores
    semaphores = saved.parameters[visible : saved.inputs]
    hidden = [np.zeros((pes, *shape), np.int32) for *_, shape in semaphores]
    arrays = [*arrays[:visible], *hidden, *arrays[visible:], *hidden]
    whole = hardware.GlobalMemory([each[pe] for pe in range(pes) for each in arrays])
    record_address = whole.add_trap_record()
    running = []
    for pe in range(pes):
        memory = copy.copy(whole)
        memory.addresses = whole.addresses[pe * len(arrays) :][: len(arrays)]
        memory.pe, memory.pes, memory.stride = pe, pes, len(arrays) << 40
        memory.multicast = multicast * MULTICAST
        givens = [pe, pes, 1, memory.stride, memory.multicast, record_address]
        arguments = [*memory.addresses, *saved.maps, *givens]
        for index, output in zip(saved.aliases[::2], saved.aliases[1::2], strict=True):
            assert index >= visible, "only a semaphore may be aliased"
            arguments[index] = arguments[saved.inputs + output]
        for in_grid in itertools.product(*map(range, saved.grid)):
            cluster = []
            cluster.append(
                hardware.Block(_with_pes(saved, memory), memory, cluster, in_grid, [0] * 3)
            )
            running += [
                PeerWarp(cluster[0], number, arguments).run(instructions)
                for number in range(math.prod(saved.block) // 32)
            ]
    with np.errstate(all="ignore"):
        for _ in range(MOST_ROUNDS):
            running = [each for each in running if next(each, None) is not None]
    assert not running, "the job deadlocks"
