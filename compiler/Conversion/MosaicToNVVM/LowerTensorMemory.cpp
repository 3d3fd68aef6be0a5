// Tensor memory: its allocation, its views, and the copies into it and out of it. A reference is
// one 32-bit address.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include <bit>
#include <map>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// With more, ptxas has trouble finding consecutive registers.
constexpr int64_t kMostRegistersAtOnce = 32;

void inFirstWarp(Emitter &emit, const Twine &instruction, const Twine &rest, ValueRange operands) {
  emit.when(emit.equals(emit.warp, 0), [&] {
    emit.assemble(instruction + tensorGroup(emit) + ".sync.aligned" + rest, operands);
  });
}

LogicalResult lowerTensorAllocation(Emitter &emit, TmemAllocOp op) {
  const Reference word = emit.reference(op.getSmemPtr());
  const Value pointer = swizzled(emit, word, linearPointer(emit, word));
  inFirstWarp(emit, "tcgen05.alloc", ".shared::cta.b32 [$0], $1;",
              {emit.addressOf(pointer), emit.i32(op.getColumns())});
  fenceBeforeSync(emit);
  emit.assemble("bar.sync 0;", {});
  // The shuffle tells ptxas that the warp agrees.
  emit.define(op, {emit.shuffle("idx", emit.make<LLVM::LoadOp>(emit.getI32Type(), pointer), 0)});
  // The next allocation may overwrite the word.
  emit.assemble("bar.sync 0;", {});
  return success();
}

LogicalResult lowerRelinquishing(Emitter &emit, TmemRelinquishAllocPermitOp) {
  inFirstWarp(emit, "tcgen05.relinquish_alloc_permit", ";", {});
  return success();
}

// The other warps of the warpgroup may still be using it.
LogicalResult lowerTensorRelease(Emitter &emit, TmemDeallocOp op) {
  const auto columns = op->getAttrOfType<IntegerAttr>(kColumnsAttr);
  if (!columns)
    return op.emitOpError("needs `mosaic-infer-tensor-layouts` to run first");
  emit.assemble("tcgen05.wait::ld.sync.aligned;", {});
  emit.assemble("tcgen05.wait::st.sync.aligned;", {});
  fenceBeforeSync(emit);
  emit.syncWarpgroup();
  fenceAfterSync(emit);
  inFirstWarp(emit, "tcgen05.dealloc", ".b32 $0, $1;",
              {emit.scalar(op.getTmemRef()), emit.i32(columns.getInt())});
  return success();
}

LogicalResult lowerTensorSlice(Emitter &emit, SliceTmemOp op) {
  return emit.replace(op, {emit.add(emit.scalar(op.getSource()), op.getOffset())});
}

// What a thread moves with one instruction.
struct Transfer {
  // The instruction's suffix, such as ".sync.aligned.32x32b.x4".
  std::string shape;
  Value address;
  // The positions of each register's elements.
  std::vector<std::vector<int64_t>> registers;
};

TensorAccess accessFor(Value ref, Value tile) {
  const std::vector<TensorAccess> all = tensorLayoutOf(ref).accesses();
  return !isSpread(tile) ? all[0] : *llvm::find_if(all, [&](const TensorAccess &each) {
    return each.threads == layoutOf(tile);
  });
}

std::vector<Transfer> transfersOf(Emitter &emit, Value ref, const TensorAccess &access) {
  const TensorLayout layout = tensorLayoutOf(ref);
  const Value first = emit.add(emit.scalar(ref),
                               emit.times(emit.masked(emit.warp, kWarps - 1), kLanes * kNextLane));
  std::vector<Transfer> transfers;
  for (int64_t lane = 0; lane < kLanes; lane += access.lanes) {
    for (int64_t column = 0; column < layout.columns();) {
      const int64_t times =
          std::bit_floor<uint64_t>(std::min((layout.columns() - column) / access.columns,
                                            kMostRegistersAtOnce / std::ssize(access.registers)));
      Transfer &transfer =
          transfers.emplace_back((".sync.aligned." + access.shape + ".x" + Twine(times)).str(),
                                 emit.add(first, lane * kNextLane + column));
      for (int64_t time = 0; time < times; ++time, column += access.columns)
        for (const int64_t address : access.registers)
          transfer.registers.push_back(
              layout.positionsAt(lane * kNextLane + column + address, access.joinsCells));
    }
  }
  return transfers;
}

LogicalResult verifyCells(Operation *op, Value tile) {
  const Type element = getElementTypeOrSelf(tile);
  return isTile(tile) && element.isIntOrFloat() && !element.isInteger(1)
             ? success()
             : notLowered(op, "of this element type");
}

LogicalResult lowerTensorLoad(Emitter &emit, AsyncLoadTmemOp op) {
  const Value tile = op.getResult(0);
  if (failed(verifyCells(op, tile)))
    return failure();
  const Type element = carrier(getElementTypeOrSelf(tile));
  const TensorAccess access = accessFor(op.getSource(), tile);
  fenceAfterSync(emit);
  std::map<int64_t, Value> held;
  for (const Transfer &transfer : transfersOf(emit, op.getSource(), access)) {
    const size_t count = transfer.registers.size();
    const Values words =
        emit.assemble("tcgen05.ld" + transfer.shape + (access.joinsCells ? ".pack::16b" : "") +
                          ".b32 " + operandList(0, count) + ", [$" + Twine(count) + "];",
                      transfer.address, SmallVector<Type>(count, emit.getI32Type()));
    for (const auto [word, positions] : llvm::zip(words, transfer.registers)) {
      const Type used = emit.getIntegerType(positions.size() * element.getIntOrFloatBitWidth());
      for (const auto [position, value] :
           llvm::zip(positions, emit.unpack(emit.resize(word, used), element, positions.size())))
        held[position] = value;
    }
  }
  return emit.replace(op, llvm::to_vector(llvm::make_second_range(held)));
}

LogicalResult lowerTensorStore(Emitter &emit, AsyncStoreTmemOp op) {
  if (failed(verifyCells(op, op.getSource())))
    return failure();
  const TensorAccess access = accessFor(op.getDestination(), op.getSource());
  const Tile tile = emit.tile(op.getSource(), access.threads);
  const int64_t bits = tile.values[0].getType().getIntOrFloatBitWidth();
  fenceAfterSync(emit);
  for (const Transfer &transfer : transfersOf(emit, op.getDestination(), access)) {
    Values operands{transfer.address};
    for (const std::vector<int64_t> &positions : transfer.registers) {
      const auto elements = llvm::map_to_vector(positions, [&](int64_t at) { return tile.at(at); });
      operands.push_back(emit.resize(
          emit.pack(elements, emit.getIntegerType(elements.size() * bits)), emit.getI32Type()));
    }
    emit.assemble("tcgen05.st" + transfer.shape + (access.joinsCells ? ".unpack::16b" : "") +
                      ".b32 [$0], " + operandList(1, transfer.registers.size()) + ";",
                  operands);
  }
  return success();
}

// The instruction waits for one thread's accesses, and the operation for the warpgroup's.
LogicalResult lowerTensorWait(Emitter &emit, NVVM::Tcgen05WaitOp op) {
  const bool isLoad = op.getKind() == NVVM::Tcgen05WaitKind::LOAD;
  emit.assemble(Twine("tcgen05.wait::") + (isLoad ? "ld" : "st") + ".sync.aligned;", {});
  fenceBeforeSync(emit);
  // Pallas puts a barrier of its own after each wait.
  if (!syncsWarpgroup(nextEffect(op)))
    emit.syncWarpgroup();
  return success();
}

// Scales and sparse metadata come in pieces, which the first two axes of the source count.
LogicalResult lowerCopyToTensor(Emitter &emit, Operation *op) {
  const FailureOr<SharedOperand> source = SharedOperand::of(emit, op->getOpOperand(0));
  if (failed(source))
    return failure();
  const TensorLayout layout = tensorLayoutOf(op->getOperand(1));
  const bool isScales = isa<AsyncStoreScalesSmemToTmemOp>(op);
  const bool isInPieces = !isa<AsyncStoreSmemToTmemOp>(op);
  const int64_t bits = 8 * source->plan.depthBytes;
  const int64_t width = isScales ? 4 : bits / layout.bits;
  // Every warp gets all 32 lanes of scales, or each pair of warps half of 64.
  const StringRef copies = !isScales                      ? ""
                           : source->plan.width == kLanes ? ".warpx4"
                                                          : ".warpx2::01_23";
  const int64_t rows = isInPieces ? layout.shape[0] / shapeOf(op->getOperand(0))[0] : kThreads;
  const std::string text = ("tcgen05.cp" + tensorGroup(emit) + "." + Twine(source->plan.width) +
                            "x" + Twine(bits) + "b" + copies + " [$0], $1;")
                               .str();
  emit.when(emit.leader(), [&] {
    fenceAfterSync(emit);
    for (int64_t row = 0; row < layout.shape[0]; row += rows)
      for (int64_t column = 0; column < layout.shape[1]; column += width)
        emit.assemble(text,
                      {emit.add(emit.scalar(op->getOperand(1)), layout.addressOf(row, column)),
                       isInPieces ? source->at(emit, row / rows, column / width)
                                  : source->at(emit, row, column)});
  });
  return success();
}

} // namespace

StringRef tensorGroup(const Emitter &emit) {
  return emit.kernel.function->hasAttr(kPairedAttr) ? ".cta_group::2" : ".cta_group::1";
}

void fenceBeforeSync(Emitter &emit) { emit.assemble("tcgen05.fence::before_thread_sync;", {}); }
void fenceAfterSync(Emitter &emit) { emit.assemble("tcgen05.fence::after_thread_sync;", {}); }

void addTensorMemoryRules(Rules &rules) {
  rules.add(lowerTensorAllocation, lowerRelinquishing, lowerTensorRelease, lowerTensorSlice,
            lowerTensorLoad, lowerTensorStore, lowerTensorWait);
  rules.addFor<AsyncStoreSmemToTmemOp, AsyncStoreScalesSmemToTmemOp,
               AsyncStoreSparseMetadataSmemToTmemOp>(lowerCopyToTensor);
}

} // namespace tilewire::mosaic
