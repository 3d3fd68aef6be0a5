"""Compares our parser, printer and verifier with jaxlib's, on generated operations."""

import collections
import random
import re

import pytest

from mosaic.operations import VALID, verify

ir = pytest.importorskip("jaxlib.mlir.ir")

ELEMENTS = ["f16", "bf16", "f32", "i8", "i32", "i2", "f8E4M3FN", "f8E8M0FNU"]
SHAPED = re.compile(r"([GSTV])<((?:\d+x)*)(\w+)>")

# Where the specification forbids what jaxlib takes: an example, and our message for all like it.
# docs/mosaic.md lists these.
STRICTER = [
    ("async_load", {"source": "S<64x32xf16>"}, "must be in GMEM"),
    ("wgmma", {"b": "G<16x32xf16>"}, "must be in SMEM"),
    ("async_store", {"source": "S<8x32xf16>"}, "must have the shape"),
    ("async_load", {"destination": "S<16x32xf16, strided<[64, 1]>>"}, "must be contiguous"),
    ("async_load", {"barrier": []}, "needs a barrier"),
    ("async_prefetch", {"_slice_lengths": (16,)}, "`slice_lengths` must have"),
    ("async_prefetch", {"indices": ["V<8xi32>", "i32"]}, "indices for a slice"),
    ("broadcast_in_dim", {"value": "V<64x8xi32>"}, "broadcast_in_dim.*same element type"),
    ("wgmma", {"a": "V<64x32xf32>", "b": "S<32x32xf32>"}, "f16 or bf16 when"),
    ("wgmma", {"a": "S<64x4xf16>", "b": "S<4x32xf16>"}, "multiple of 16 bytes"),
    ("async_store_scales_smem_to_tmem",
     {"source": "S<1x2x64x16xf8E8M0FNU>", "destination": "T<256x8xf8E8M0FNU>"}, "the shape"),
    ("custom_primitive",
     {"to": "i32", "ref": "i32", "_out_layouts": [], "_in_transforms": [],
      "body": "^entry(%x: V<64x8xf32>, %n: i32): mosaic_gpu.return %n : i32"}, "only vectors"),
]  # fmt: skip


@pytest.fixture(scope="module")
def jaxlib():
    """Gives jaxlib's text for a module, and its error."""
    from jax._src.interpreters import mlir
    from jax.experimental.mosaic import gpu

    context = mlir.make_ir_context()
    gpu.dialect.register_dialect(context)
    context.load_all_available_dialects()

    def parse(text):
        try:
            return str(ir.Module.parse(text, context)).strip(), ""
        except ir.MLIRError as error:
            return "", error.error_diagnostics[0].message

    parse.knows = lambda name: context.is_registered_operation(f"mosaic_gpu.{name}")
    return parse


def text_of(use):
    """As JAX 0.10 writes it, with no peer for a load."""
    return use.text(without=["peer"] * (use.name == "async_load"))


def vary_type(text, choose):
    def vary(match):
        kind, shape, element = match[1], re.findall(r"\d+", match[2]), match[3]
        change = choose(["space", "element", "size", "size", "rank"])
        if change == "space":
            kind = choose("GSTV")
        elif change == "element":
            element = choose(ELEMENTS)
        elif change == "size" and shape:
            shape[choose(range(len(shape)))] = choose(["1", "8", "16", "32", "64", "128", "256"])
        else:
            shape = choose([shape[1:], ["2", *shape]])
        return f"{kind}<{'x'.join([*shape, element])}>"

    return SHAPED.sub(vary, text, 1) if SHAPED.match(text) else choose(["i1", "i32", "f32", text])


def vary_field(value, is_attribute, choose):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return choose([-1, 0, 1, 2, 3, 4, 7, 128])
    if isinstance(value, tuple):
        return choose([value[1:], (*value, 1), value[::-1], (choose([-2, -1, 1, 8]), *value[1:])])
    if isinstance(value, list) and is_attribute:
        return choose([value[1:], value * 2] if value else [[0], [0, 1], [2, 2]])
    if isinstance(value, list):
        return choose(
            [value[1:], [*value, "i32"], [choose(["V<16xi32>", "V<8xi32>", "i1"]), *value[1:]]]
        )
    return value if is_attribute else vary_type(value, choose)


def vary(use, choose):
    """One field changes, or else one size or element type everywhere, which often stays valid."""
    if choose([True, False, False]):
        words = re.findall(r"(?<=[<x])(?:\d+(?=x)|[fi]\w+(?=>))", str(use.fields)) or ["i32"]
        old = choose(words)
        new = choose(["8", "32", "128", "256"] if old.isdigit() else ELEMENTS)
        return re.sub(rf"(?<=[<x]){old}(?=[x>,])", new, text_of(use))
    key = choose([key for key in use.fields if key not in ("body", "peer")])
    return text_of(use.but(**{key: vary_field(use.fields[key], key[0] == "_", choose)}))


def shared_uses(jaxlib):
    return [use for use in VALID.values() if jaxlib.knows(use.name) and use.context == "@"]


def test_we_read_and_print_what_jaxlib_prints(jaxlib):
    theirs = [jaxlib(text_of(use)) for use in shared_uses(jaxlib)]
    assert [error for _, error in theirs if error] == []
    ours = verify([text.removeprefix("module {").removesuffix("}") for text, _ in theirs])
    for (our_text, error), (their_text, _) in zip(ours, theirs, strict=True):
        assert not error
        # Ours has the specification's further group of operands.
        our_text = our_text.replace("1, 1, 1, 2, 0, 0>", "1, 1, 1, 2, 0>")
        assert our_text == their_text


def test_where_the_specification_differs(jaxlib):
    texts = [text_of(VALID[name].but(**changes)) for name, changes, _ in STRICTER]
    for text, (_, error), (*_, message) in zip(texts, verify(texts), STRICTER, strict=True):
        assert re.search(message, error)
        assert jaxlib(text)[1] == "", text
    from_peer = VALID["async_load"].but(peer=["i32"]).text()
    assert verify([from_peer])[0][1] == ""
    assert jaxlib(from_peer)[1]


def test_the_verifiers_agree(jaxlib):
    choose = random.Random(0).choice
    texts = sorted({vary(use, choose) for use in shared_uses(jaxlib) for _ in range(150)})
    counts, unexplained = collections.Counter(), []
    for text, (printed, ours) in zip(texts, verify(texts), strict=True):
        theirs = jaxlib(text)[1]
        assert bool(printed) != bool(ours), text
        if bool(ours) == bool(theirs):
            counts["both refuse" if ours else "both accept"] += 1
        elif any(re.search(message, ours) for *_, message in STRICTER):
            counts["the specification refuses"] += 1
        elif not ours and "print_layout" in text and "address_space<workgroup>" in text:
            counts["only later jaxlibs accept"] += 1
        else:
            unexplained.append(f"ours: {ours}" if ours else f"jaxlib: {theirs}\n{text}")
    print(counts)
    assert not unexplained, "\n".join(sorted(unexplained))
    assert min(counts["both accept"], counts["both refuse"]) >= 200
