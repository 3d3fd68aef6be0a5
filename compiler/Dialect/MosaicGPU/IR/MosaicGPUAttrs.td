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
  let hasOperationAttrVerify = 1;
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

// What Tilewire's passes record. IR/Kernel.h says which operations carry each.

class Annotation<string name, string keyword, string text> : MosaicAttr<name, keyword, text> {
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

defvar Numbers = "::mlir::DenseI64ArrayAttr";
defvar Switch = DefaultValuedParameter<"bool", "false">;

def Launch : Annotation<"Launch", "launch", "The sizes of a launch (added by the compiler)"> {
  let description = "If `open_ended`, a call may pass more arrays than the kernel has parameters.";
  let parameters = (ins Numbers:$grid, Numbers:$cluster, Numbers:$block,
                        OptionalParameter<"std::optional<int64_t>">:$shared_bytes,
                        Switch:$open_ended);
}

def Placement : Annotation<"Placement", "placement", "Where a buffer lies (added by the compiler)"> {
  let description = [{
    `order` maps an element's row-major position to its place. It lists a size and a stride for each
    digit of the position, the most significant first, and is left out for row-major order.
  }];
  let parameters = (ins "int64_t":$address, DefaultValuedParameter<"int64_t", "16">:$swizzle,
                        Switch:$tiled, OptionalParameter<Numbers>:$order);
}

def Threads : Annotation<"ThreadLayout", "threads", "A vector's layout (added by the compiler)"> {
  let description = [{
    Each of the seven bits of a thread's number, from the lowest, moves the thread's elements by
    one of these strides in row-major positions. A stride of 0 replicates.
  }];
  let parameters = (ins Numbers:$strides);
  let assemblyFormat = "`<` $strides `>`";
}

def Cells : Annotation<"TensorLayout", "cells", "A layout of TMEM (added by the compiler)"> {
  let description = [{
    An element's row-major position is the sum of what three maps give for its lane, its column and
    its place in the cell. Each map is written as the `order` of a placement is.
  }];
  let parameters = (ins Numbers:$lanes, Numbers:$columns, Numbers:$cell);
}

def TensorMap : Annotation<"TensorMap", "tensor_map", "A tensor map (added by the compiler)"> {
  let description = "The launch encodes it for an array. The fields are those of a saved kernel.";
  let parameters = (ins "int64_t":$parameter, "int64_t":$offset, "int64_t":$type, "int64_t":$swizzle,
                        Numbers:$sizes, Numbers:$strides, Numbers:$box, Numbers:$lower_bounds,
                        Numbers:$upper_bounds, Numbers:$steps, "int64_t":$reach);
  let genVerifyDecl = 0;
}

def Interface
    : Annotation<"Interface", "interface", "How to launch a lowered kernel (added by the compiler)"> {
  let description = [{
    The job needs `least_pes` PEs, and the parameters listed in `symmetric` must be in its heap.
    `traps` holds the message of each trap, by its number.
  }];
  let parameters = (ins "::mlir::StringAttr":$symbol, "::mlir::StringAttr":$target, Launch:$launch,
                        "::mlir::FunctionType":$signature, "int64_t":$least_pes, Switch:$can_wait,
                        Numbers:$symmetric, "::mlir::ArrayAttr":$traps,
                        "::mlir::ArrayAttr":$tensor_maps);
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
