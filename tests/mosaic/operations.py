"""A valid use of each operation, as data that the verifier's tests can vary."""

import dataclasses
import re
import subprocess
from pathlib import Path

import tilewire
from mosaic.writer import BARRIER, SMEM, TMEM, WGMMA_LAYOUT, attribute

OPT = Path(tilewire.__file__).parent / "bin" / "tilewire-opt"


def expand(text: str) -> str:
    """`G<4xf32>`, `S<>`, `T<>` and `V<>` are GMEM, SMEM, TMEM and a vector."""
    forms = {"G": "memref<{}>", "S": f"memref<{{}}, {SMEM}>", "T": f"memref<{{}}, {TMEM}>"}
    forms["V"] = "vector<{}>"
    pattern = r"\b([GSTV])<((?:[^<>]|<[^<>]*>)*)>"
    return re.sub(pattern, lambda match: forms[match[1]].format(match[2]), text)


@dataclasses.dataclass(frozen=True)
class Use:
    """A field is an operand, a list of them, `to` for the results, `body`, or an `_attribute`."""

    name: str
    fields: dict
    has_groups: bool = False
    # Text around it, in place of `@`.
    context: str = "@"

    def but(self, context=None, **changes) -> "Use":
        fields = {key: value for key, value in (self.fields | changes).items() if value is not None}
        return Use(self.name, fields, self.has_groups, context or self.context)

    def groups(self) -> dict[str, list[str]]:
        return {
            key: value if isinstance(value, list) else [value]
            for key, value in self.fields.items()
            if key[0] != "_" and key not in ("to", "body")
        }

    def text(self, without=()) -> str:
        groups = [group for key, group in self.groups().items() if key not in without]
        types = [each for group in groups for each in group]
        names = [f"%a{index}" for index in range(len(types))]
        given = {key[1:]: attribute(value) for key, value in self.fields.items() if key[0] == "_"}
        if self.has_groups:
            given["operandSegmentSizes"] = f"array<i32: {', '.join(str(len(g)) for g in groups)}>"
        body = f"({{{self.fields['body']}}})" if "body" in self.fields else ""
        listed = ", ".join(f"{key} = {value}" for key, value in given.items())
        operation = f'"mosaic_gpu.{self.name}"({", ".join(names)}) {body} {{{listed}}}'
        operation += f" : ({', '.join(types)}) -> ({self.fields.get('to', '')})"
        parameters = ", ".join(map(": ".join, zip(names, types, strict=True)))
        inner = self.context.replace("@", operation)
        return expand(f"func.func @f({parameters}) {{\n{inner}\nreturn\n}}\n")


def verify(texts: list[str], *flags: str) -> list[tuple[str, str]]:
    """What tilewire-opt prints for each module, and its errors."""
    marked = (f'"builtin.module"() ({{\n{text}}}) : () -> ()\n' for text in texts)
    done = subprocess.run(
        [OPT, "--split-input-file", "--mlir-print-op-on-diagnostic=false", *flags],
        input="// -----\n".join(marked),
        capture_output=True,
        text=True,
    )
    assert done.returncode in (0, 1), done.stderr[-3000:]
    errors = re.findall(r"^<stdin>:(\d+):\d+: error: (.*)", done.stderr, re.M)
    found, end = [], 0
    for text, printed in zip(texts, done.stdout.split("// -----\n"), strict=True):
        start, end = end, end + text.count("\n") + 3
        own = (error for line, error in errors if start < int(line) <= end)
        found.append((printed.strip(), next(own, "")))
    return found


def use(name, has_groups=False, context="@", **fields) -> tuple[str, Use]:
    return name, Use(name, fields, has_groups, context)


def scope(name, arguments="", to=""):
    return f'"mosaic_gpu.{name}"() ({{ {arguments} @ }}) {{}} : () -> ({to})'


END_OF_SCOPE = "mosaic_gpu.alloca_scope.return"
SLICE = {"indices": ["i32", "i32"], "predicate": []}
PRODUCT = {"sum": "V<64x32xf32>", "to": "V<64x32xf32>"}

VALID = dict(
    [
        use("alloc_smem", to="S<8xf32>", _alignment="16 : i64",
            context=scope("alloca_scope").replace("@", f"@\n{END_OF_SCOPE}")),
        use("alloca_scope", to="i32", body=f"%c = arith.constant 1 : i32\n{END_OF_SCOPE} %c : i32"),
        use("alloca_scope.return", value="i32", context=scope("alloca_scope", to="i32")),
        use("arrive", barrier=BARRIER, _orders_tensor_core=False),
        use("arrive_expect_tx", barrier=BARRIER, _expect_tx=128),
        use("assume_multiple", value="i32", to="i32", _multiple=8),
        use("async_load", True, source="G<64x32xf16>", destination="S<16x32xf16>", barrier=BARRIER,
            **SLICE, peer=[], _slice_lengths=(16, 32), _collective=[], _oob_fill_mode=2),
        use("async_load_im2col", True, source="G<2x8x8x32xf16>", destination="S<64x32xf16>",
            barrier=BARRIER, indices=["i32"] * 4, offsets=["i32"] * 2, predicate=[],
            _window_lower_bounds=(-1, -1), _window_upper_bounds=(-1, -1), _window_strides=(1, 2)),
        use("async_load_tmem", source="T<128x32xf32>", to="V<128x32xf32>"),
        use("async_prefetch", True, source="G<64x32xf16>", **SLICE, _slice_lengths=(16, 32),
            _collective=[]),
        use("async_store", True, source="S<16x32xf16>", destination="G<64x32xf16>", **SLICE,
            peer=[], _slice_lengths=(16, 32), _commit_group=True, _is_global_broadcast=False),
        use("async_store_scales_smem_to_tmem", source="S<1x2x32x16xf8E8M0FNU>",
            destination="T<128x8xf8E8M0FNU>", _collective=False),
        use("async_store_smem", value="V<64x8xf32>", destination="S<64x8xf32>", barrier=BARRIER,
            index="i32", _cluster_dim=0),
        use("async_store_smem_to_tmem", source="S<128x32xf16>", destination="T<128x32xf16>",
            _collective=False),
        use("async_store_sparse_metadata_smem_to_tmem", source="S<1x2x128x64xi2>",
            destination="T<128x128xi2>", _collective=False),
        use("async_store_tmem", source="V<128x32xf32>", destination="T<128x32xf32>"),
        use("broadcast_in_dim", value="V<64x8xf32>", to="V<64x4x8xf32>",
            _broadcast_dimensions=(0, 2)),
        use("broadcasted_iota", to="V<64x8xi32>", _dimension=1),
        use("custom_primitive", value="V<64x8xf32>", ref="S<8xf32>", to="V<64x8xf32>",
            body="^entry(%x: V<64x8xf32>, %r: S<8xf32>): mosaic_gpu.return %x : V<64x8xf32>",
            _in_layouts=[WGMMA_LAYOUT], _in_transforms=[[]], _out_layouts=[WGMMA_LAYOUT]),
        use("debug_print", value="V<128xf32>", _format='"{}"'),
        use("get_cluster_ref", True, source="S<8xf32>", x=["i32"], y=[], z=[],
            to="memref<8xf32, #mosaic_gpu.smem_cluster>"),
        use("initialize_barrier", pointer="!llvm.ptr<3>", _arrival_count="2 : i64",
            _num_barriers=4, _orders_tensor_core=True),
        use("layout_cast", value="V<64x8xf32>", to="V<64x8xf32>", _new_layout=WGMMA_LAYOUT),
        use("mma", **PRODUCT, a="V<64x16xf16>", b="V<16x32xf16>"),
        use("multimem_load_reduce", source="G<128xf16>", to="V<128xf16>", _reduction_type=0),
        use("optimization_barrier", values=["V<128xf32>", "V<8xi32>"], to="V<128xf32>, V<8xi32>"),
        use("print_layout", value="V<128xf32>", _format='"{}"'),
        use("query_cluster_cancel", answer="S<16xi8>", to="i32, i32, i32, i1"),
        use("reinterpret_cast", source="S<8x16xf32>", to="S<4x32xf32>"),
        use("return", value="i32",
            context=scope("run_scoped", to="i32").replace("{} :", "{buffer_attrs = []} :")),
        use("run_scoped", body="^entry(%r: S<8xf32>): mosaic_gpu.return",
            _buffer_attrs=["#mosaic_gpu.smem_alloc<alignment = 128>"]),
        use("slice_smem", to="S<8xf32>", _offset=1024),
        use("slice_tmem", source="T<128x64xi32>", to="T<128x32xf32>", _offset=8),
        use("tcgen05_commit_arrive", barrier=BARRIER, _collective=False),
        use("tcgen05_mma", True, sum="T<128x32xf32>", a="S<128x64xf16>", b="S<64x32xf16>",
            accumulate="i1", a_scale=[], b_scale=[], metadata=[], _collective=False),
        use("tmem_alloc", pointer="S<i32>", to="T<128x64xf16>", _collective=False, _packing=2),
        use("tmem_dealloc", ref="T<128x64xf32>"),
        use("tmem_layout_cast", ref="T<128x64xf32>", to="T<128x64xf32>", _new_layout=WGMMA_LAYOUT),
        use("tmem_relinquish_alloc_permit", _collective=True),
        use("try_cluster_cancel", answer="S<16xi8>", barrier=BARRIER, predicate="i1"),
        use("vector_concat", parts=["V<64x8xf32>", "V<64x16xf32>"], to="V<64x24xf32>",
            _dimension=1),
        use("vector_load", source="S<64x8xf32>", to="V<64x8xf32>", _optimized=False),
        use("vector_store", value="V<64x8xf32>", destination="G<64x8xf32>", _multimem=False),
        use("wait", barrier=BARRIER, parity="i1"),
        use("warp_map", ref="S<8xf32>", body="^entry(%r: S<8xf32>):"),
        use("wgmma", **PRODUCT, a="S<64x16xf16>", b="S<16x32xf16>"),
        use("with_transforms", ref="S<8x64xf16>", to="S<8x64xf16>",
            _transforms=["#mosaic_gpu.tile<[8, 64]>", "#mosaic_gpu.swizzle<128 : i32>"]),
    ]
)  # fmt: skip
