"""A pipelined, warp-specialised bf16 matmul in the Mosaic GPU dialect. The kernel is matmul.mlir.

It multiplies two matrices on a Hopper GPU, or by reference execution if there is no GPU.
"""

import math
from pathlib import Path
from string import Template

from tilewire import mosaic

# Tiles go down a band of rows before they go right, so that those in flight share much of A and B.
# Every other band goes left instead, and so starts with the columns that the last one ended with.
PLACE = """%across = arith.divui %tile, %band : i32
      %bands = arith.divui %across, %columns : i32
      %inside = arith.remui %tile, %band : i32
      %above = arith.muli %bands, %band : i32
      %group = arith.addi %above, %inside : i32
      %leader = arith.muli %group, %cluster : i32
      %down = arith.addi %leader, %rank : i32
      %along = arith.remui %across, %columns : i32
      %edge = arith.subi %columns, %c1 : i32
      %back = arith.subi %edge, %along : i32
      %goes_left = arith.trunci %bands : i32 to i1
      %right = arith.select %goes_left, %back, %along : i32
      %row = arith.muli %down, %c128 : i32
      %column = arith.muli %right, %c256 : i32"""

STAGE = """%stage = arith.andi %count, %c3 : i32
        %laps = arith.shrui %count, %c2 : i32
        %lap = arith.andi %laps, %c1 : i32
        %slot = arith.index_cast %stage : i32 to index
        %a = memref.subview %as[%slot, 0, 0] [1, 128, 64] [1, 1, 1] : !as to !a
        %b = memref.subview %bs[%slot, 0, 0] [1, 64, 256] [1, 1, 1] : !bs to !b
        %flag = llvm.getelementptr %full0[%stage] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
        %full = builtin.unrealized_conversion_cast %flag : !llvm.ptr<3> to !barrier"""

# Lane i tells block i that its warp is done with the stage before this count.
RELEASE = """%previous = arith.addi COUNT, %c3 : i32
      %done = arith.andi %previous, %c3 : i32
      %word = llvm.getelementptr %empty0[%done] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
      llvm.inline_asm has_side_effects "{ .reg .b32 there; @$0 mapa.shared::cluster.u32 there, $1, \
$2; @$0 mbarrier.arrive.shared::cluster.b64 _, [there]; }", "b,r,r" %speaks, %word, %lane
          : (i1, !llvm.ptr<3>, i32) -> ()"""

# A quarter of the columns goes out through one of two buffers, once its last copy has been read.
STORE = Template("""%part$i = vector.extract_strided_slice $result
          {offsets = [0, $start], sizes = [64, 64], strides = [1, 1]}
          : vector<64x256xbf16> to vector<64x64xbf16>
      %buffer$i = memref.subview %cs[%mine, $half, 0, 0] [1, 1, 64, 64] [1, 1, 1, 1]
          : !cs to !square
      nvvm.cp.async.bulk.wait_group 1 {read}
      "mosaic_gpu.vector_store"(%part$i, %buffer$i) : (vector<64x64xbf16>, !square) -> ()
      nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
      %shift$i = arith.constant $start : i32
      %left$i = arith.addi $left, %shift$i : i32
      "mosaic_gpu.async_store"(%buffer$i, %C, $line, %left$i) {slice_lengths = array<i64: 64, 64>,
          operandSegmentSizes = array<i32: 1, 1, 2, 0, 0>}
          : (!square, memref<${m}x${n}xbf16>, i32, i32) -> ()
      """)

# The quarters of a tile go out at steps that lie apart, so that no copy waits for another.
LATER = Template("""%when$i = arith.constant $when : i32
        %is_now$i = arith.cmpi eq, %step, %when$i : i32
        %is_due$i = arith.andi %is_now$i, %has_result : i1
        scf.if %is_due$i {
          $store
        }
        """)


def module(m, n, k, cluster=1, multiprocessors=132):
    if m % (128 * cluster) or n % 256 or k % 64:
        raise ValueError(f"m, n and k must be multiples of {128 * cluster}, 256 and 64")
    rows, columns, steps = m // (128 * cluster), n // 256, k // 64
    clusters = min(multiprocessors // cluster, rows * columns)

    def quarters(**values):
        return [STORE.substitute(values, i=i, start=64 * i, half=i % 2, m=m, n=n) for i in range(4)]

    stores = (
        LATER.substitute(i=i, when=min(8 * i, steps - 1), store=store)
        for i, store in enumerate(quarters(result="%result", line="%line", left="%left"))
    )
    return Template(Path(__file__).with_suffix(".mlir").read_text()).substitute(
        m=m,
        n=n,
        k=k,
        steps=steps,
        columns=columns,
        tiles=rows * columns,
        cluster=cluster,
        clusters=clusters,
        blocks=clusters * cluster,
        band=math.gcd(rows, 16 // cluster),
        readers=8 * cluster,
        place=PLACE,
        last_stores="".join(quarters(result="%final", line="%last#2", left="%last#3")),
        stage=STAGE,
        stores="".join(stores),
        release=RELEASE.replace("COUNT", "%count"),
        release_last=RELEASE.replace("COUNT", "%after"),
    )


def main():
    import torch

    device, size = ("cuda", 4096) if torch.cuda.is_available() else ("cpu", 256)
    kernel = mosaic.compile(module(size, size, size), "sm_90a" if device == "cuda" else "cpu")
    a, b = torch.randn(2, size, size, dtype=torch.bfloat16, device=device)
    out = torch.empty_like(a)
    kernel(a, b, out)
    torch.testing.assert_close(out.float(), a.float() @ b.float(), rtol=2**-7, atol=0.01)
    print(f"{size} x {size} x {size} on {device}: right")


if __name__ == "__main__":
    main()
