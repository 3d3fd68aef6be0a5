"""The emulator's tensor memory, fifth-generation tensor core and cluster launch control.

It follows PTX's manual. Where that has only a picture, it follows CUTLASS's layouts. No GPU has
checked it.
"""

import ml_dtypes
import numpy as np

from mosaic_gpu.hardware import as_numbers, swizzled
from mosaic_gpu.scalars import LANES, TYPES, from_bits, to_bits

ALIGNED = tuple(f"tcgen05.{each}" for each in ("ld", "st", "wait", "alloc", "dealloc", "relinq"))
FACTORS = {
    "tf32": {2: "tf32"},
    "f16": {0: "f16", 1: "bf16"},
    "i8": {0: "u8", 1: "s8"},
    **{kind: {0: "e4m3", 1: "e5m2"} for kind in ("f8f6f4", "mxf8f6f4")},
    **{kind: {1: "e2m1"} for kind in ("mxf4", "mxf4nvf4")},
}


def field(word, first, bits):
    return word >> first & (1 << bits) - 1


def option(step, name):
    return next((x.partition("::")[2] for x in step.parts if x.startswith(f"{name}::")), None)


def uniform(warp, operand):
    values = warp.read(operand[0] if isinstance(operand, list) else operand)[warp.mask]
    assert (values == values[0]).all(), "the lanes of a warp disagree"
    return int(values[0])


def word(warp, operand):
    return uniform(warp, operand) % 2**32


def group_of(warp, step):
    rank, cluster = warp.block.base >> 24, warp.block.cluster
    return cluster[rank & ~1 : (rank | 1) + 1] if option(step, "cta_group") == "2" else [warp.block]


def allocate(warp, step):
    """From the top, so that an address which ignores its allocation shows."""
    memory, count = warp.block.tensor, word(warp, step.operands[1])
    assert count in (32, 64, 128, 256, 512)
    assert count <= memory.most
    free = ~memory.is_allocated.reshape(-1, count).any(1)
    first = int(np.flatnonzero(free)[-1]) * count
    memory.is_allocated[first : first + count] = True
    memory.allocations[first] = memory.most = count
    warp.block.store(word(warp, step.operands[0]), np.uint32([first]))


def free(warp, step):
    memory, (first, count) = warp.block.tensor, (word(warp, x) for x in step.operands)
    assert memory.allocations.pop(first) == count
    memory.is_allocated[first : first + count] = False


def relinquish(warp, step):
    warp.block.tensor.most = 0


def move_registers(warp, step):
    is_load, shape = step.parts[1] == "ld", step.parts[4]
    registers, address = step.operands if is_load else step.operands[::-1]
    address, memory = word(warp, address), warp.block.tensor
    each = {"32x32b": 1, "16x128b": 2, "16x256b": 4}[shape]
    assert len(registers) == each * int(step.parts[5][1:])
    for number, register in enumerate(registers):
        if shape == "32x32b":
            lanes, columns = LANES, np.full(32, number)
        elif shape == "16x128b":
            lanes, columns = LANES // 4 + number % 2 * 8, number // 2 * 4 + LANES % 4
        else:
            lanes = LANES // 4 + number // 2 % 2 * 8
            columns = number // 4 * 8 + LANES % 4 * 2 + number % 2
        assert (((address >> 16) + lanes) // 32 == warp.number % 4).all(), "another warp's lanes"
        if "pack::16b" in step.parts:
            low, high = (memory.read(address, lanes, 2 * columns + half) for half in (0, 1))
            warp.write(register, low % 2**16 | high << 16)
        elif "unpack::16b" in step.parts:
            for half in (0, 1):
                bits = field(warp.read(register), 16 * half, 16)
                memory.write(address, lanes, 2 * columns + half, bits)
        elif is_load:
            warp.write(register, memory.read(address, lanes, columns))
        else:
            memory.write(address, lanes, columns, from_bits(warp.read(register), "b32"))


def read_bytes(block, descriptor, rows, depth, transposed_size=0):
    """`depth` bytes of each row. If they are transposed, an element has `transposed_size`."""
    assert field(descriptor, 46, 15) == 1
    start, leading, stride = (16 * field(descriptor, first, 14) for first in (0, 16, 32))
    swizzle = {0: 16, 2: 128, 4: 64, 6: 32}[descriptor >> 61]
    row, byte = np.indices((rows, depth))
    if size := transposed_size:
        assert swizzle != 16
        across, along = row * size + byte % size, byte // size
        offsets = across // swizzle * leading + across % swizzle
        offsets += along // 8 * stride + along % 8 * swizzle
    else:
        assert start % swizzle + depth <= swizzle
        offsets = row // 8 * stride + row % 8 * swizzle + byte
    return block.load(swizzled(start + offsets, swizzle) + (block.base >> 24 << 24), "u8")[..., 0]


def copy(warp, step):
    [[address, descriptor]] = warp.each_lane(step.operands[0][0], step.operands[1])
    rows, bits = map(int, step.parts[3][:-1].split("x"))
    assert (rows, step.parts[4:]) in ((128, []), (64, ["warpx2::01_23"]), (32, ["warpx4"]))
    for block in group_of(warp, step):
        words = read_bytes(block, descriptor, rows, bits // 8).view(np.uint32)
        words = words.reshape(rows // 32, 32, -1).repeat(128 // rows, 0).reshape(128, -1)
        block.tensor.write(address % 2**32, *np.indices(words.shape), words)


def commit(warp, step):
    [[address, *mask]] = warp.each_lane(step.operands[0][0], *step.operands[1:])
    for rank in range(16):
        if mask[0] >> rank & 1 if mask else rank == field(address, 24, 8):
            warp.block.barrier(address % 2**24 + (rank << 24)).change(1)


def decode(raw, kind):
    if kind != "e2m1":
        return as_numbers(np.ascontiguousarray(raw).view(TYPES[kind]), kind)
    nibbles = np.stack([raw & 15, raw >> 4], -1).reshape(len(raw), -1)
    return nibbles.view(ml_dtypes.float4_e2m1fn).astype(float)


def expand(packed, memory, address, selector):
    """Each two elements of a row take two of four places."""
    assert address % 2 == 0
    row, index = np.indices(packed.shape)
    if packed.shape[1] == 16:
        lanes, bits = row & ~8 | index & 8, 2 * (index % 8 + (row & 8))
        words = memory.read(address, lanes, selector)
    else:
        assert selector == 0
        words, bits = memory.read(address, row, index // 16), index % 16 * 2
    dense = np.zeros((len(packed), 2 * packed.shape[1]))
    np.put_along_axis(dense, index // 2 * 4 + field(words, bits, 2), packed, 1)
    return dense


def scale(matrix, memory, address, lanes, first, count, are_powers):
    """`lanes` are those of the accumulator that this part of the product goes to."""
    assert first % count == 0
    quarter, row, index = np.indices((len(lanes) // 32, len(matrix), count))
    words = memory.read(address, lanes.min() + 32 * quarter + row % 32, row // 32)
    assert (words == words[0]).all(), "each warp needs its copy of the scales"
    raw = field(words, 8 * (first + index), 8)[0].astype(np.uint8)
    scales = raw.view(ml_dtypes.float8_e8m0fnu) if are_powers else (raw & 127).view(TYPES["e4m3"])
    return matrix * scales.astype(float).repeat(matrix.shape[1] // count, 1)


def multiply(warp, step):
    assert warp.mask.sum() == 1
    blocks, is_sparse, is_scaled = (
        group_of(warp, step),
        "sp" in step.parts,
        "block_scale" in step.parts,
    )
    sum_address, _, _, *rest, accumulates = (word(warp, each) for each in step.operands)
    metadata, descriptor, *scales = rest if is_sparse else [None, *rest]
    a, b = (uniform(warp, each) for each in step.operands[1:3])
    kinds = [FACTORS[option(step, "kind")][field(descriptor, first, 3)] for first in (7, 10)]
    sizes = [field(descriptor, 15 + side, 1) and TYPES[kinds[side]].itemsize for side in (0, 1)]
    total = "f32" if is_scaled else ["f16", "f32", "s32"][field(descriptor, 4, 2)]
    m, n = 16 * field(descriptor, 24, 5) // len(blocks), 8 * field(descriptor, 17, 6)
    assert field(descriptor, 2, 1) == is_sparse
    assert not descriptor & (0x87006043 if is_scaled else 0xE0806048) | descriptor & 8
    assert m == 128 or (m == 64 and not is_sparse and (len(blocks) == 2 or not is_scaled))
    assert 0 < n <= 256
    assert n % (len(blocks) * (16 if sizes[1] == 1 or (total == "s32" and n > 32) else 8)) == 0
    assert max(sizes) < 4
    assert sum_address >> 16 in ((0, 16) if (m, len(blocks)) == (64, 1) else (0,))

    parts = [read_bytes(x, b, n // len(blocks), 32 << is_sparse, sizes[1]) for x in blocks]
    whole = decode(np.concatenate(parts), kinds[1])
    # A pair of blocks with 64 rows each has the second half of the columns in the upper lanes.
    halves = np.split(whole, 2 if (m, len(blocks)) == (64, 2) else 1)
    row = np.arange(m)[:, None]
    for block in blocks:
        for half, right in enumerate(halves):
            memory = block.tensor
            lanes = row // 16 * 32 + row % 16 if (m, len(blocks)) == (64, 1) else row + 64 * half
            if isinstance(step.operands[1], list):
                assert field(a, 16, 16) == sum_address >> 16
                left = decode(memory.read(a % 2**32, lanes, np.arange(8)).view(np.uint8), kinds[0])
            else:
                left = decode(read_bytes(block, a, m, 32, sizes[0]), kinds[0])
            if is_sparse:
                left = expand(left, memory, metadata, field(descriptor, 0, 2))
            if is_scaled:
                how = int(option(step, "scale_vec")[0]), field(descriptor, 23, 1)
                left = scale(left, memory, scales[0], lanes, field(descriptor, 29, 2), *how)
                right = scale(right, memory, scales[1], lanes, field(descriptor, 4, 2), *how)
            cells = sum_address, lanes, np.arange(len(right))
            old = from_bits(memory.read(*cells), total).astype(float) if accumulates & 1 else 0
            memory.write(*cells, to_bits(old + left @ right.T, total))


def execute(warp, step):
    assert warp.mask.all() or not step.name.startswith(ALIGNED), "a warp has diverged"
    units = {"alloc": allocate, "dealloc": free, "relinquish_alloc_permit": relinquish}
    units |= {"ld": move_registers, "st": move_registers, "cp": copy, "commit": commit}
    if not step.parts[1].startswith("wait"):
        (units | {"mma": multiply})[step.parts[1]](warp, step)


def control_launch(warp, step):
    """The answer is opaque. Here it starts with a flag and the first block, in 16 bits each."""
    if step.parts[1] == "try_cancel":
        [[address, barrier]] = warp.each_lane(*(each[0] for each in step.operands))
        assert address % 16 == 0
        assert "multicast::cluster::all" in step.parts
        waiting = warp.block.memory.waiting_clusters
        answer = [1, *waiting.pop()] if waiting else [0, 999, 999, 999]
        for rank in range(len(warp.block.cluster)):
            warp.block.store(address % 2**24 + (rank << 24), np.uint16(answer * 2))
            warp.block.barrier(barrier % 2**24 + (rank << 24)).change(expected=-16)
    elif step.parts[1] == "query_cancel":
        results, answer = step.operands[0], warp.read(step.operands[1])
        for index, each in enumerate(results[:3], 1) if "v4" in step.parts else [(0, results)]:
            warp.write(each, field(answer, 16 * index, 16))
    else:
        warp.write(step.operands[0], warp.block.load(word(warp, step.operands[1]), "b64", 2)[0])
