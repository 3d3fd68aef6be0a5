// Operand and attribute names, and their order, are those that JAX and Reactant use.

include "compiler/Dialect/MosaicGPU/IR/MosaicGPUAttrs.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// docs/mosaic-gpu.md lists the uses of these that are not lowered.
defvar RunOnHopper = [
  "alloc_smem", "alloca_scope", "alloca_scope.return", "arrive", "arrive_expect_tx",
  "assume_multiple", "async_load", "async_load_im2col", "async_prefetch", "async_store",
  "async_store_smem", "broadcast_in_dim", "broadcasted_iota", "custom_primitive", "get_cluster_ref",
  "initialize_barrier", "layout_cast", "mma", "optimization_barrier", "reinterpret_cast", "return",
  "run_scoped", "slice_smem", "vector_concat", "vector_load", "vector_store", "wait", "warp_map",
  "wgmma", "with_transforms"
];
defvar RunInEmulation = [
  "async_load_tmem", "async_store_scales_smem_to_tmem", "async_store_smem_to_tmem",
  "async_store_sparse_metadata_smem_to_tmem", "async_store_tmem", "query_cluster_cancel",
  "slice_tmem", "tcgen05_commit_arrive", "tcgen05_mma", "tmem_alloc", "tmem_dealloc",
  "tmem_layout_cast", "tmem_relinquish_alloc_permit", "try_cluster_cancel"
];

class MosaicOp<string name, string text, list<Trait> traits = []>
    : Op<MosaicGPU_Dialect, name, traits> {
  let summary = text;
  string details = "";
  // Where its tests have run.
  string runs = !cond(
      !not(!empty(!filter(each, RunOnHopper, !eq(each, name)))):
          "in reference execution on the CPU, and on H200.",
      !not(!empty(!filter(each, RunInEmulation, !eq(each, name)))):
          "in reference execution on the CPU, and as PTX in emulation. It has not run on a GPU.",
      true: "in reference execution on the CPU. It has not run on a GPU.");
  let description = "    " # details # "\n\n    Runs " # runs;
}

class VerifiedOp<string name, string text, list<Trait> traits = []> : MosaicOp<name, text, traits> {
  let hasVerifier = 1;
}

def BarrierRef : MemRefRankOf<[Barrier], [0]>;
def Matrix : MemRefRankOf<[AnyType], [2]>;
def Buffer : Type<And<[AnyNon0RankedMemRef.predicate, HasStaticShapePred]>,
                    "statically shaped memref of rank 1 or more", "::mlir::MemRefType">;
def Tile : FixedVectorOfNonZeroRankOf<[AnyType]>;
def SharedPointer : Type<CPred<"::tilewire::mosaic::isSharedPointer($_self)">, "!llvm.ptr<3>">;
def Indices : Variadic<AnyTypeOf<[I32, VectorOfRankAndType<[1], [I32, I16, I8]>]>>;
def Dimensions : TypedArrayAttrBase<Dimension, "array of 0, 1 or 2, for x, y or z">;
def Flag : DefaultValuedAttr<BoolAttr, "false">;
def Identifier : AnyAttrOf<[I64Attr, I32Attr], "integer">;
def Count : ConfinedAttr<I32Attr, [IntPositive]>;
def Offset : ConfinedAttr<I32Attr, [IntNonNegative]>;
def YieldsSource : TypesMatchWith<"the result has the shape and element type of `source`", "source",
                                  "result", "::tilewire::mosaic::vectorFor($_self)">;

// Barriers.

def InitializeBarrierOp : MosaicOp<"initialize_barrier", "Initializes consecutive barriers"> {
  let details = [{
    A phase ends after `arrival_count` arrivals, once every expected byte has come. An arrival is
    that of a whole warpgroup, or with `orders_tensor_core` that of one thread or one commit.
  }];
  let arguments = (ins SharedPointer:$base_pointer,
                       ConfinedAttr<I64Attr, [IntPositive]>:$arrival_count, Count:$num_barriers,
                       Flag:$orders_tensor_core);
}

def ArriveOp : MosaicOp<"arrive", "Arrives at a barrier"> {
  let arguments = (ins BarrierRef:$barrier, Optional<I1>:$predicate, BoolAttr:$orders_tensor_core);
}

def ArriveExpectTxOp : VerifiedOp<"arrive_expect_tx", "Arrives, and expects a number of bytes"> {
  let details = "The count is either an attribute, as in JAX 0.10, or an operand.";
  let arguments = (ins BarrierRef:$barrier, Optional<I32>:$bytes, OptionalAttr<Offset>:$expect_tx);
  let assemblyFormat = [{
    `barrier` `(` $barrier `:` type($barrier) `)` ($bytes^):($expect_tx)? attr-dict
  }];
}

def WaitOp : MosaicOp<"wait", "Waits until the phase of this parity has ended"> {
  let arguments = (ins BarrierRef:$barrier, I1:$parity);
  let assemblyFormat = [{
    `barrier` `(` $barrier `:` type($barrier) `)` `parity` `(` $parity `:` type($parity) `)`
    attr-dict
  }];
}

def TryClusterCancelOp : VerifiedOp<"try_cluster_cancel", "Claims a cluster that has not started"> {
  let details = "Every block of the cluster gets the answer, as 16 bytes on its own barrier.";
  let arguments = (ins MemRefRankOf<[I8], [1]>:$cancellation_result, BarrierRef:$barrier,
                       Optional<I1>:$predicate);
}

def QueryClusterCancelOp
    : VerifiedOp<"query_cluster_cancel", "Reads the first block of the claimed cluster"> {
  let arguments = (ins MemRefRankOf<[I8], [1]>:$cancellation_result);
  let results = (outs I32:$x, I32:$y, I32:$z, I1:$success);
}

// Asynchronous copies.

def AsyncLoadOp
    : VerifiedOp<"async_load", "Starts a copy from GMEM to SMEM", [AttrSizedOperandSegments]> {
  let details = [{
    The slice starts at `indices`. A length of -1 takes one element and drops the dimension, and one
    index may be a vector, which gathers. The bytes count on `barrier`. Without one, the copy is a
    group of its own for `nvvm.cp.async.wait.group`.

    The blocks along the `collective` dimensions each load a part and send it to all. With
    `leader_tracked`, the bytes of both blocks of a pair count on the first one's barrier.
  }];
  let arguments = (ins AnyMemRef:$source, AnyMemRef:$destination, Optional<BarrierRef>:$barrier,
                       Indices:$indices, Optional<I1>:$predicate, Optional<I32>:$gmem_peer_id,
                       DenseI64ArrayAttr:$slice_lengths, Dimensions:$collective,
                       OptionalAttr<AnyAttrOf<[CopyReplicated, CopyPartitioned]>>:$leader_tracked,
                       DefaultValuedAttr<FillMode, "FillMode::Zeros">:$oob_fill_mode);
}

def AsyncLoadIm2colOp : VerifiedOp<"async_load_im2col", "Starts a copy of one pixel of each window",
                                   [AttrSizedOperandSegments]> {
  let details = [{
    `source` holds images, channels last. Along a dimension of size S, windows start at the lower
    bound and go on by the stride while they are below S plus the upper bound. `indices` are the
    image, the first window's start and the first channel. Each row of `destination` gets the pixel
    at `filter_offsets` in the next window. What lies outside the images is zero.
  }];
  let arguments = (ins AnyMemRef:$source, AnyMemRef:$destination, BarrierRef:$barrier,
                       Variadic<I32>:$indices, Variadic<AnyTypeOf<[I32, I16]>>:$filter_offsets,
                       Optional<I1>:$predicate, DenseI64ArrayAttr:$window_lower_bounds,
                       DenseI64ArrayAttr:$window_upper_bounds, DenseI64ArrayAttr:$window_strides);
}

def AsyncPrefetchOp : VerifiedOp<"async_prefetch", "Starts to bring a slice into the L2 cache",
                                 [AttrSizedOperandSegments]> {
  let arguments = (ins AnyMemRef:$source, Indices:$indices, Optional<I1>:$predicate,
                       DenseI64ArrayAttr:$slice_lengths, Dimensions:$collective);
}

def AsyncStoreOp
    : VerifiedOp<"async_store", "Starts a copy from SMEM to GMEM", [AttrSizedOperandSegments]> {
  let details = [{
    The slice is given as for `async_load`, and what lies outside `destination` is dropped. The copy
    goes to one PE with `gmem_peer_id`, and to all with `is_global_broadcast`.
    `nvvm.cp.async.bulk.wait_group` waits for it.
  }];
  let arguments = (ins AnyMemRef:$source, AnyMemRef:$destination, Indices:$indices,
                       Optional<I1>:$predicate, Optional<I32>:$gmem_peer_id,
                       DenseI64ArrayAttr:$slice_lengths,
                       DefaultValuedOptionalAttr<BoolAttr, "true">:$commit_group,
                       OptionalAttr<CopyReduction>:$reduction_op, Flag:$is_global_broadcast);
}

def AsyncStoreSmemOp : VerifiedOp<"async_store_smem", "Sends a vector to another block's SMEM"> {
  let details = "It arrives at that block's copy of `barrier`, and counts its own bytes there.";
  let arguments = (ins Tile:$valueToStore, Buffer:$destination, BarrierRef:$barrier,
                       Dimension:$cluster_dim, I32:$cluster_idx,
                       OptionalAttr<AtomicKind>:$atomic_type, OptionalAttr<BoolAttr>:$optimized);
}

// Vectors.

def VectorLoadOp : MosaicOp<"vector_load", "Reads a memref of any strides",
                            [YieldsSource, MemoryEffects<[MemRead]>]> {
  let arguments = (ins Buffer:$source, OptionalAttr<BoolAttr>:$optimized);
  let results = (outs Tile:$result);
}

def VectorStoreOp : VerifiedOp<"vector_store", "Writes a memref of any strides",
                               [MemoryEffects<[MemWrite]>]> {
  let details = "`atomic_type` combines with what is there, and `multimem` writes on every PE.";
  let arguments = (ins Tile:$valueToStore, Buffer:$destination, OptionalAttr<BoolAttr>:$optimized,
                       OptionalAttr<AtomicKind>:$atomic_type, Flag:$multimem);
}

def MultimemLoadReduceOp : VerifiedOp<"multimem_load_reduce", "Reduces every PE's copy of a memref",
                                      [YieldsSource, MemoryEffects<[MemRead]>]> {
  let arguments = (ins Buffer:$source, PeerReduction:$reduction_type);
  let results = (outs Tile:$result);
}

def BroadcastInDimOp : VerifiedOp<"broadcast_in_dim", "Repeats a vector along dimensions", [Pure]> {
  let details = "Dimension `i` of the operand becomes dimension `broadcast_dimensions[i]`.";
  let arguments = (ins AnyVectorOfAnyRank:$operand, DenseI64ArrayAttr:$broadcast_dimensions);
  let results = (outs AnyVectorOfAnyRank:$result);
  let assemblyFormat = "`(` $operand `:` type($operand) `)` attr-dict `->` type($result)";
}

def BroadcastedIotaOp
    : VerifiedOp<"broadcasted_iota", "Gives each element its index along one dimension", [Pure]> {
  let arguments = (ins Offset:$dimension);
  let results = (outs Tile:$result);
}

def VectorConcatOp
    : MosaicOp<"vector_concat", "Joins vectors along a dimension", [Pure, InferTypeOpAdaptor]> {
  let arguments = (ins Variadic<Tile>:$parts, I32Attr:$dimension);
  let results = (outs Tile:$result);
  let assemblyFormat = "`(` $parts `:` type($parts) `)` attr-dict `->` type($result)";
}

def LayoutCastOp : MosaicOp<"layout_cast", "Gives a vector a layout",
                            [Pure, SameOperandsAndResultType]> {
  let details = "With `strict`, the change of layout must cost nothing.";
  let arguments = (ins AnyVectorOfAnyRank:$x, AnyAttrOf<[StridedLayout, TiledLayout]>:$new_layout,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$strict);
  let results = (outs AnyVectorOfAnyRank:$result);
  let assemblyFormat = "`x` `(` $x `:` type($x) `)` attr-dict";
}

// Matrix products.

class ProductOp<string name, string text>
    : VerifiedOp<name, text, [AllTypesMatch<["accumulator", "result"]>]> {
  let results = (outs Tile:$result);
  let assemblyFormat = [{
    `accumulator` `(` $accumulator `:` type($accumulator) `)` `a` `(` $a `:` type($a) `)`
    `b` `(` $b `:` type($b) `)` attr-dict `->` type($result)
  }];
}

defvar MmaTypes = [F64, TF32, F16, BF16, F8E4M3FN, F8E5M2, I8, I<4>, I1];
def MmaOp : ProductOp<"mma", "Adds `a @ b` to an accumulator, at once"> {
  let arguments = (ins VectorOfRankAndType<[2], [F64, F32, F16, I32]>:$accumulator,
                       VectorOfRankAndType<[2], MmaTypes>:$a,
                       VectorOfRankAndType<[2], MmaTypes>:$b);
}

defvar WgmmaTypes = [F16, BF16, TF32, F32, F8E4M3FN, F8E5M2, I8];
def WgmmaOp : ProductOp<"wgmma", "Starts to add `a @ b` to an accumulator in registers"> {
  let details = [{
    Until `nvvm.wgmma.wait.group.sync.aligned` has waited for its group, the result can only be the
    accumulator of another `wgmma`.
  }];
  let arguments = (ins VectorOfRankAndType<[2], [F16, F32, I32]>:$accumulator,
                       AnyTypeOf<[MemRefRankOf<WgmmaTypes, [2]>,
                                  VectorOfRankAndType<[2], WgmmaTypes>]>:$a,
                       MemRefRankOf<WgmmaTypes, [2]>:$b);
}

def Tcgen05Operand : MemRefRankOf<!listconcat(WgmmaTypes, [F6E2M3FN, F6E3M2FN, F4E2M1FN]), [2]>;
defvar ScaleTypes = [F8E8M0FNU, F8E4M3FN];
def Tcgen05MmaOp : VerifiedOp<"tcgen05_mma", "Starts to add `a @ b` to an accumulator in TMEM",
                              [AttrSizedOperandSegments]> {
  let details = [{
    Each scale covers a run of the contracting dimension, and `b_scale` has a row for each column of
    `b`. With `a_sparse_metadata`, `a` holds two of every four elements, and the metadata says which.
    If `collective`, each block of a pair has its own rows of `a` and of the accumulator, and half
    of the columns of `b`. One block issues the operation for both.
  }];
  let arguments = (ins MemRefRankOf<[F16, F32, I32], [2]>:$accumulator, Tcgen05Operand:$a,
                       Tcgen05Operand:$b, I1:$accumulate,
                       Optional<MemRefRankOf<ScaleTypes, [2]>>:$a_scale,
                       Optional<MemRefRankOf<ScaleTypes, [2]>>:$b_scale,
                       Optional<MemRefRankOf<[I<2>], [2]>>:$a_sparse_metadata, Flag:$collective);
}

def Tcgen05CommitArriveOp
    : MosaicOp<"tcgen05_commit_arrive", "Arrives once the tensor core's earlier work is done"> {
  let details = "If `collective`, it arrives in both blocks of a pair.";
  let arguments = (ins BarrierRef:$barrier, Flag:$collective);
}

// Tensor memory.

def TmemAllocOp : VerifiedOp<"tmem_alloc", "Allocates columns of TMEM"> {
  let details = [{
    A 32-bit cell holds `packing` elements. The columns are rounded up to a power of two from 32 to
    512, and their address is written to `smem_ptr`. Every warpgroup of the block takes part.
  }];
  let arguments = (ins MemRefRankOf<[I32], [0]>:$smem_ptr, Flag:$collective,
                       DefaultValuedAttr<Count, "1">:$packing);
  let results = (outs Matrix:$result);
  let assemblyFormat =
      "`smem_ptr` `(` $smem_ptr `:` type($smem_ptr) `)` attr-dict `->` type($result)";
  let extraClassDeclaration = [{
    int64_t getColumns() {
      return llvm::PowerOf2Ceil(std::max(getType().getDimSize(1) / getPacking(), kLanes));
    }
  }];
}

def TmemRelinquishAllocPermitOp
    : MosaicOp<"tmem_relinquish_alloc_permit", "Promises that the block allocates no more TMEM"> {
  let arguments = (ins Flag:$collective);
}

def TmemDeallocOp : VerifiedOp<"tmem_dealloc", "Frees what `tmem_alloc` returned"> {
  let arguments = (ins Matrix:$tmem_ref);
  let assemblyFormat = "`tmem_ref` `(` $tmem_ref `:` type($tmem_ref) `)` attr-dict";
}

def SliceTmemOp : VerifiedOp<"slice_tmem", "Views TMEM from a column on", [Pure]> {
  let arguments = (ins Matrix:$source, Offset:$offset, OptionalAttr<Identifier>:$alias_id);
  let results = (outs Matrix:$result);
}

def TmemLayoutCastOp : VerifiedOp<"tmem_layout_cast", "Gives a TMEM reference a layout",
                                  [Pure, SameOperandsAndResultType]> {
  let arguments = (ins Matrix:$ref, TiledLayout:$new_layout);
  let results = (outs Matrix:$result);
}

def AsyncLoadTmemOp : VerifiedOp<"async_load_tmem", "Reads TMEM", [InferTypeOpAdaptor]> {
  let details = [{
    With `reduce`, a second result has the reduction of each row. A NaN wins, and `absmin` and
    `absmax` take integers as unsigned.
  }];
  let arguments = (ins Matrix:$source, OptionalAttr<RowReduction>:$reduce);
  let results = (outs Variadic<Tile>:$values);
}

def AsyncStoreTmemOp : VerifiedOp<"async_store_tmem", "Starts to write TMEM"> {
  let details = "`nvvm.tcgen05.wait <store>` waits for it.";
  let arguments = (ins VectorOfRank<[2]>:$source, Matrix:$destination);
}

class TmemCopyOp<string name, string text, Type from, Type to> : VerifiedOp<name, text> {
  let arguments = (ins from:$source, to:$destination, Flag:$collective);
}

def AsyncStoreSmemToTmemOp
    : TmemCopyOp<"async_store_smem_to_tmem", "Starts a copy from SMEM to TMEM", Matrix, Matrix>;

def AsyncStoreScalesSmemToTmemOp
    : TmemCopyOp<"async_store_scales_smem_to_tmem", "Starts a copy of scales to TMEM",
                 MemRefRankOf<ScaleTypes, [4]>, MemRefRankOf<ScaleTypes, [2]>> {
  let details = [{
    `destination[m, n]` is `source[m / 128, n / 4, m % 32, m % 128 / 32 * 4 + n % 4]`.
  }];
}

def AsyncStoreSparseMetadataSmemToTmemOp
    : TmemCopyOp<"async_store_sparse_metadata_smem_to_tmem", "Starts a copy of sparsity to TMEM",
                 MemRefRankOf<[I<2>], [4]>, MemRefRankOf<[I<2>], [2]>> {
  let details = [{
    `source` holds tiles of 128 x 64 indices. For 16-bit operands, bit 3 of each row and bit 3 of
    each column have changed places.
  }];
}

// References and scopes.

def SliceSmemOp : VerifiedOp<"slice_smem", "Views the block's SMEM from a byte on", [Pure]> {
  let arguments = (ins Offset:$offset, OptionalAttr<Identifier>:$alias_id);
  let results = (outs AnyMemRef:$result);
}

def WithTransformsOp : MosaicOp<"with_transforms", "Fixes the tiling and swizzle of SMEM",
                                [Pure, SameOperandsAndResultType]> {
  let arguments = (ins AnyMemRef:$ref, ArrayAttr:$transforms);
  let results = (outs AnyMemRef:$result);
}

def ReinterpretCastOp
    : VerifiedOp<"reinterpret_cast", "Views the same elements in another shape", [Pure]> {
  let arguments = (ins AnyStaticShapeMemRef:$source);
  let results = (outs AnyStaticShapeMemRef:$result);
}

def GetClusterRefOp : MosaicOp<"get_cluster_ref", "Views the same SMEM in another block",
                               [Pure, AttrSizedOperandSegments, InferTypeOpAdaptor]> {
  let details = "A coordinate that is left out is this block's own.";
  let arguments = (ins AnyMemRef:$source, Optional<I32>:$x, Optional<I32>:$y, Optional<I32>:$z);
  let results = (outs AnyMemRef:$result);
}

def AllocSmemOp : VerifiedOp<"alloc_smem", "Allocates SMEM until its `alloca_scope` ends"> {
  let arguments = (ins OptionalAttr<I64Attr>:$alignment);
  let results = (outs Res<AnyMemRef, "", [MemAlloc]>:$result);
}

class ScopeOp<string name, string text, string terminator>
    : MosaicOp<name, text, [SingleBlockImplicitTerminator<terminator>, RecursiveMemoryEffects]> {
  let results = (outs Variadic<AnyType>:$values);
  let regions = (region SizedRegion<1>:$body);
  let hasRegionVerifier = 1;
}

def AllocaScopeOp
    : ScopeOp<"alloca_scope", "Bounds the life of the `alloc_smem` inside", "AllocaScopeReturnOp">;

def RunScopedOp : ScopeOp<"run_scoped", "Runs a region whose arguments are new SMEM", "ReturnOp"> {
  let arguments =
      (ins TypedArrayAttrBase<SmemAlloc, "array of #mosaic_gpu.smem_alloc">:$buffer_attrs);
}

class TerminatorOp<string name, string text, list<string> parents>
    : VerifiedOp<name, text, [Pure, ReturnLike, Terminator, ParentOneOf<parents>]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, ::mlir::ValueRange()); }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def AllocaScopeReturnOp
    : TerminatorOp<"alloca_scope.return", "Ends an `alloca_scope`", ["AllocaScopeOp"]>;
def ReturnOp : TerminatorOp<"return", "Ends a `custom_primitive` or a `run_scoped`",
                            ["CustomPrimitiveOp", "RunScopedOp"]>;

// Code for warps and for threads.

def CustomPrimitiveOp : VerifiedOp<"custom_primitive", "Runs code written for single threads",
                                   [IsolatedFromAbove, SingleBlockImplicitTerminator<"ReturnOp">]> {
  let details = [{
    Inside, `builtin.unrealized_conversion_cast` turns a vector into a thread's registers and back,
    and a reference into one of its tiled shape. Each vector has a layout, and each reference to SMEM
    a list of transforms. The results are vectors. Pallas also returns scalars, which the attribute
    `tilewire.returns_scalars` allows and `from_pallas` adds.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, ArrayAttr:$in_layouts, ArrayAttr:$in_transforms,
                       ArrayAttr:$out_layouts);
  let results = (outs Variadic<AnyType>:$values);
  let regions = (region SizedRegion<1>:$body);
}

def WarpMapOp : VerifiedOp<"warp_map", "Runs a region in each of the four warps",
                           [SingleBlock, NoTerminator, IsolatedFromAbove]> {
  let details = "The warps go their own ways inside, and meet before and after.";
  let arguments = (ins Variadic<AnyType>:$inputs);
  let regions = (region SizedRegion<1>:$body);
}

// Hints and printing.

def AssumeMultipleOp : MosaicOp<"assume_multiple", "Promises that an integer is a multiple",
                                [Pure, SameOperandsAndResultType]> {
  let arguments = (ins AnyTypeOf<[Index, AnyInteger]>:$value, Count:$multiple);
  let results = (outs AnyTypeOf<[Index, AnyInteger]>:$result);
  let assemblyFormat = "$value `,` $multiple attr-dict `:` type($result)";
}

def OptimizationBarrierOp : MosaicOp<"optimization_barrier", "Keeps computations from moving across",
                                     [InferTypeOpAdaptor]> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$values);
}

def DebugPrintOp : MosaicOp<"debug_print", "Prints each element, in the place of `{}`"> {
  let arguments = (ins StrAttr:$format, AnyVectorOfAnyRank:$value);
}

def PrintLayoutOp : VerifiedOp<"print_layout", "Prints a value's layout, in the place of `{}`"> {
  let arguments = (ins StrAttr:$format, AnyTypeOf<[AnyMemRef, AnyVectorOfAnyRank]>:$value);
}
