// The dialect, its types and its attributes. Names and syntax are those that JAX prints.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinTypeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def MosaicGPU_Dialect : Dialect {
  let name = "mosaic_gpu";
  let cppNamespace = "::tilewire::mosaic";
  let summary = "Kernels written for warpgroups";
  let description = [{
    A kernel is written for one warpgroup of 128 threads. A vector is spread over all of them, and
    a scalar belongs to each. A memref with no memory space is global memory (GMEM),
    `#gpu.address_space<workgroup>` is shared memory (SMEM), and `#mosaic_gpu.tmem` is tensor memory
    (TMEM).
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

class MosaicType<string name, string keyword, string text>
    : TypeDef<MosaicGPU_Dialect, name, [MemRefElementTypeInterface]> {
  let mnemonic = keyword;
  let summary = text;
}

def Barrier : MosaicType<"Barrier", "barrier", "barrier"> {
  let description = "An mbarrier: eight bytes of SMEM that count arrivals and bytes, in phases.";
  let parameters = (ins DefaultValuedParameter<"bool", "false">:$orders_tensor_core);
  let assemblyFormat = "(`<` `orders_tensor_core` `=` $orders_tensor_core^ `>`)?";
}

class SixBitType<string name, string keyword, string text> : MosaicType<name, keyword, text> {
  let parameters = (ins AnyTypeOf<[F6E2M3FN, F6E3M2FN, I<6>]>:$element_type);
  let assemblyFormat = "`<` $element_type `>`";
}
def B6x16P32 : SixBitType<"B6x16P32", "b6x16_p32", "Sixteen 6-bit values, then 32 bits of padding">;
def P2B6 : SixBitType<"P2B6", "p2b6", "A 6-bit value, padded to a byte">;

class MosaicAttr<string name, string keyword, string text> : AttrDef<MosaicGPU_Dialect, name> {
  let mnemonic = keyword;
  let summary = text;
}

def Tmem : MosaicAttr<"Tmem", "tmem", "The memory space of tensor memory">;
def SmemCluster
    : MosaicAttr<"SmemCluster", "smem_cluster", "The memory space of another block's SMEM">;

def SplatLayout : MosaicAttr<"SplatFragments", "WGSplatFragLayout", "splat layout"> {
  let description = "All elements are equal, and each thread holds the value once.";
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$shape);
  let assemblyFormat = "`<` $shape `>`";
}

def StridedLayout : MosaicAttr<"StridedFragments", "WGStridedFragLayout", "strided layout"> {
  let description = "Runs of `vector_size` elements, in row-major order, go to threads in turn.";
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$shape, "int":$vector_size);
  let assemblyFormat = "`<` $shape `,` $vector_size `>`";
}

def Replicated
    : MosaicAttr<"Replicated", "Replicated", "Warps or lanes that hold the same elements"> {
  let parameters = (ins "int":$times);
  let assemblyFormat = "`<` `times` `=` $times `>`";
}

def TiledLayout : MosaicAttr<"TiledLayout", "TiledLayout", "tiled layout"> {
  let description = [{
    Each tile of `tiling` splits the last dimensions of the shape before it. Of the dimensions that
    result, counted from the end, `warp_dims` choose the warp, `lane_dims` the lane, and
    `vector_dim` the element of a register. The others choose the register.
  }];
  let parameters = (ins "::mlir::ArrayAttr":$tiling, "::mlir::ArrayAttr":$warp_dims,
                        "::mlir::ArrayAttr":$lane_dims, "int":$vector_dim);
  let assemblyFormat = [{
    `<` $tiling `,` `warp_dims` `=` $warp_dims `,` `lane_dims` `=` $lane_dims `,`
    `vector_dim` `=` $vector_dim `>`
  }];
}

def TileTransform : MosaicAttr<"TileTransform", "tile", "Stores SMEM one tile after another"> {
  let parameters = (ins "::mlir::DenseI32ArrayAttr":$tiling);
  let assemblyFormat = "`<` $tiling `>`";
  let genVerifyDecl = 1;
}

def SwizzleTransform
    : MosaicAttr<"SwizzleTransform", "swizzle", "Permutes the 16-byte pieces of SMEM's rows"> {
  let description = "`bytes` is 32, 64 or 128, or 16 for no swizzle.";
  let parameters = (ins "::mlir::IntegerAttr":$bytes);
  let assemblyFormat = "`<` $bytes `>`";
  let genVerifyDecl = 1;
}

def CopyReplicated : MosaicAttr<"CopyReplicated", "copy_replicated", "replicated copy"> {
  let description = "Both blocks of a pair receive the whole slice.";
}

def CopyPartitioned : MosaicAttr<"CopyPartitioned", "copy_partitioned", "partitioned copy"> {
  let description = "Each block of a pair receives its half, along `axis` of the destination.";
  let parameters = (ins "int":$axis);
  let assemblyFormat = "`<` `axis` `=` $axis `>`";
}

def SmemAlloc : MosaicAttr<"SmemAlloc", "smem_alloc", "One buffer of a `run_scoped`"> {
  let parameters = (ins OptionalParameter<"std::optional<int64_t>">:$alignment);
  let assemblyFormat = "(`<` `alignment` `=` $alignment^ `>`)?";
  let genVerifyDecl = 1;
}

// An enumeration is written as its number.
class Enumeration<string name, string text, list<string> cases>
    : I32EnumAttr<name, text,
                  !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::tilewire::mosaic";
}

def Dimension : Enumeration<"Dimension", "0, 1 or 2, for x, y or z", ["X", "Y", "Z"]>;
def FillMode : Enumeration<"FillMode", "0 to 2: undefined, promise_in_bounds, zeros",
                           ["Undefined", "PromiseInBounds", "Zeros"]>;
def CopyReduction : Enumeration<
    "CopyReduction", "0 to 11: add, min, max, inc, dec, and, or, xor, umin, umax, smin, smax",
    ["Add", "Min", "Max", "Inc", "Dec", "And", "Or", "Xor", "Umin", "Umax", "Smin", "Smax"]>;
def PeerReduction : Enumeration<
    "PeerReduction", "0 to 9: add, min, max, and, or, xor, umin, umax, smin, smax",
    ["Add", "Min", "Max", "And", "Or", "Xor", "Umin", "Umax", "Smin", "Smax"]>;
def AtomicKind : Enumeration<"AtomicKind", "0 to 5: add, min, max, and, or, xor",
                             ["Add", "Min", "Max", "And", "Or", "Xor"]>;
def RowReduction : Enumeration<"RowReduction", "0 to 3: min, max, absmin, absmax",
                               ["Min", "Max", "AbsMin", "AbsMax"]>;
