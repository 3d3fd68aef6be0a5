"""The tensor core gets the operands that JAX's lowering, which has run on Blackwell, gives it."""

import operator
import re
from types import SimpleNamespace
from unittest import mock

import pytest

from mosaic.writer import TMEM, Writer, memref
from mosaic_gpu import blackwell
from mosaic_gpu.emulator import emulate
from mosaic_gpu.test_blackwell import PAIR, finished
from tilewire import mosaic

mgpu = pytest.importorskip("jax.experimental.mosaic.gpu")
mlir = pytest.importorskip("jax._src.interpreters.mlir")
ir = mlir.ir

# The manual says that this bit of a matrix descriptor is 1. JAX leaves it 0.
VERSION = 1 << 46
BINARY = {
    **dict.fromkeys(["arith.addi", "llvm.add"], operator.add),
    **dict.fromkeys(["arith.muli", "llvm.mul"], operator.mul),
    **dict.fromkeys(["arith.divui", "llvm.udiv"], operator.floordiv),
    "llvm.and": operator.and_,
    "llvm.or": operator.or_,
    "llvm.lshr": operator.rshift,
    "arith.shli": operator.lshift,
}
# The emulator's first allocation of 512 columns, and its shared memory.
TENSOR_BASE, SHARED_BASE = 0, 1024


def value_of(value):
    """Of JAX's scalar code. A memref is the address of its buffer."""
    op = value.owner.operation
    name, operands = op.name, list(op.operands)
    if name.endswith("constant"):
        return int(op.attributes["value"].value) % 2**64
    if name in BINARY:
        return BINARY[name](*map(value_of, operands))
    if name in ("memref.load", "gpu.dynamic_shared_memory"):
        return TENSOR_BASE if name == "memref.load" else SHARED_BASE
    if name == "memref.view":
        return sum(map(value_of, operands))
    if name == "llvm.extractvalue" and op.attributes["position"][0] == 2:
        return 0
    if name == "llvm.getelementptr":
        steps = op.attributes["rawConstantIndices"][0]
        return value_of(operands[0]) + steps * op.attributes["elem_type"].value.width // 8
    assert re.search("cast|trunc|to(ptr|int)|extractvalue|transpose", name), name
    return value_of(operands[0])


def issued_by_jax(text):
    from jax.experimental.mosaic.gpu import dialect_lowering

    context, issued = mlir.make_ir_context(), []
    mgpu.dialect.register_dialect(context)
    context.append_dialect_registry(mlir.upstream_dialects)
    context.load_all_available_dialects()

    def note(op):
        if op.name == "nvvm.tcgen05.cp":
            shape = re.search(r"\d+x\d+b", str(op.attributes["shape"]))[0]
            issued.append((shape, *map(value_of, op.operands)))
        elif op.name == "llvm.inline_asm" and "tcgen05.mma" in (
            asm := op.attributes["asm_string"].value
        ):
            values = [value_of(each) for each in op.operands]
            for index, name in ((1, "a"), (2, "b")):
                values[index] += int(re.search(rf"{name}_desc_low, \$\d, (\d+)", asm)[1])
                if high := re.search(rf"{{{name}_desc_low, (\d+)}}", asm):
                    values[index] += int(high[1]) << 32
            name, listed = re.search(r"(tcgen05\S+) (.*);", asm).groups()
            order = [
                {"a": 1, "b": 2}.get(x) or int(x) for x in re.findall(r"\d|\b[ab](?=_)", listed)
            ]
            issued.append((name, *(values[each] for each in order[:-1]), values[order[-1]] & 1))
        return ir.WalkResult.ADVANCE

    with (
        context,
        ir.Location.unknown(),
        mock.patch.object(mgpu.utils, "get_arch", return_value=SimpleNamespace(major=10, minor=0)),
    ):
        module = ir.Module.parse(text)
        mgpu.infer_layout(module)
        with ir.InsertionPoint.at_block_begin(module.body.operations[0].regions[0].blocks[0]):
            yes = mgpu.c(1, ir.IntegerType.get_signless(1))
        lowering = dialect_lowering.LoweringContext(None, yes, yes, yes, yes, True, 10**9)
        with ir.InsertionPoint(module.body):
            lowering.lower_op(module.body.operations[0])
        module.operation.walk(note)
    return issued


def issued_by_us(text, monkeypatch):
    issued = []

    def note(warp, step):
        is_copy = step.parts[1] == "cp"
        values = [blackwell.uniform(warp, each) for each in step.operands]
        for index in [1] if is_copy else [2] if isinstance(step.operands[1], list) else [1, 2]:
            assert values[index] & VERSION
            values[index] -= VERSION
        if is_copy:
            issued.append((step.parts[3], *values))
        else:
            issued.append((step.name, *values[:-1], values[-1] & 1))

    monkeypatch.setattr(blackwell, "multiply", note)
    monkeypatch.setattr(blackwell, "copy", note)
    emulate(mosaic.compile(text, "sm_100a", assemble=False).program)
    return issued


def operand(k, shape, element, swizzle, is_transposed=False):
    stored = shape[::-1] if is_transposed else shape
    width = 8 * swizzle // int(re.search(r"\d+", element)[0])
    ref = k.shared(stored, element, f"tile<[8, {width}]>", f"swizzle<{swizzle} : i32>")
    return k.transposed(ref) if is_transposed else ref


@pytest.mark.parametrize(
    ("element", "total", "m", "n", "depth", "swizzle", "features"),
    [
        ("f16", "f32", 128, 128, 128, 128, ""),
        ("f16", "f16", 128, 64, 64, 64, "a_turned b_turned"),
        ("bf16", "f32", 128, 512, 32, 32, "a_turned"),
        ("bf16", "f32", 64, 128, 64, 64, ""),
        ("f16", "f32", 64, 64, 64, 64, "pair"),
        ("f16", "f32", 128, 128, 128, 128, "pair a_held"),
        ("i8", "i32", 128, 128, 128, 64, "a_turned"),
        ("f8E5M2", "f16", 128, 32, 256, 128, "b_turned"),
        ("f16", "f32", 128, 128, 256, 128, "sparse"),
        ("f16", "f32", 128, 64, 128, 64, "sparse a_held b_turned"),
        ("f8E4M3FN", "f32", 128, 32, 256, 128, "sparse b_turned pair"),
        ("f8E4M3FN", "f32", 128, 256, 256, 128, "f8E8M0FNU/32 b_turned"),
        ("f8E5M2", "f32", 128, 128, 512, 128, "f8E8M0FNU/64 b_turned sparse pair"),
        ("f8E5M2", "f32", 64, 64, 256, 128, "f8E8M0FNU/32 b_turned pair"),
        ("f4E2M1FN", "f32", 128, 64, 512, 128, "f8E8M0FNU/32 b_turned pair"),
        ("f4E2M1FN", "f32", 128, 256, 256, 64, "f8E4M3FN/16 b_turned"),
    ],
)
def test_products_and_copies(element, total, m, n, depth, swizzle, features, monkeypatch):
    k, both = Writer(**PAIR), {"collective": "pair" in features}
    whole, offsets = k.tensor((128, 512), "i32", **both), iter([0, 256, 320, 384, 448])

    def cells(shape, element):
        return k.slice_tmem(whole, to=memref(shape, element, TMEM), offset=next(offsets))

    sums = cells((m, n << both["collective"]), total)
    a = operand(k, (m, depth >> ("sparse" in features)), element, swizzle, "a_turned" in features)
    b = operand(k, (depth, n), element, swizzle, "b_turned" in features)
    if "a_held" in features:
        k.async_store_smem_to_tmem(a, a := cells(a.shape, element), **both)
    groups = [[], [], []]
    for kind, run in re.findall(r"(\w+)/(\d+)", features):
        for group, size in zip(groups, sums.shape if m != 64 else (128, 256), strict=False):
            lanes = 64 if (m, size) == (64, 256) else 32
            pieces = k.shared((size // 4 // lanes, depth // int(run) // 4, lanes, 16), kind)
            group.append(cells((size, depth // int(run)), kind))
            k.async_store_scales_smem_to_tmem(pieces, *group, **both)
    if "sparse" in features:
        groups[2].append(cells(a.shape, "i2"))
        pieces = k.shared((1, depth // 128, 128, 64), "i2")
        k.async_store_sparse_metadata_smem_to_tmem(pieces, *groups[2], **both)
    k.tcgen05_mma(sums, a, b, k.constant(0, "i1"), *groups, **both)

    as_from_pallas = f"module attributes {{tilewire.parameters = []}} {{\n{finished(k)}}}"
    theirs, ours = issued_by_jax(k.text()), issued_by_us(as_from_pallas, monkeypatch)
    assert theirs
    assert ours == theirs * 2
