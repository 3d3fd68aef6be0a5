// Tensor memory: its allocation, its views, and the copies into it and out of it. A reference is
// one 32-bit address.

#include "compiler/Target/MosaicPTX/SharedOperand.h"

#include "mlir/Interfaces/ViewLikeInterface.h"

#include <bit>
#include <map>

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

// With more, ptxas has trouble finding consecutive registers.
constexpr int64_t kMostRegistersAtOnce = 32;

void inFirstWarp(Lowering &lowering, const Twine &instruction, const Twine &rest,
                 ValueRange operands) {
  lowering.emit.when(lowering.emit.equals(lowering.warp, 0), [&] {
    lowering.emit.assemble(instruction + tensorGroup(lowering) + ".sync.aligned" + rest, operands);
  });
}

LogicalResult lowerTensorAllocation(Lowering &lowering, TmemAllocOp op) {
  Emitter &emit = lowering.emit;
  const Reference word = lowering.reference(op.getSmemPtr());
  const Value pointer = swizzled(emit, word, linearPointer(emit, word));
  inFirstWarp(lowering, "tcgen05.alloc", ".shared::cta.b32 [$0], $1;",
              {emit.addressOf(pointer), emit.i32(lowering.tensorMemory().columns.at(op))});
  fenceBeforeSync(emit);
  emit.assemble("bar.sync 0;", {});
  // The shuffle tells ptxas that the warp agrees.
  lowering.define(op,
                  {emit.shuffle("idx", emit.make<LLVM::LoadOp>(emit.getI32Type(), pointer), 0)});
  // The next allocation may overwrite the word.
  emit.assemble("bar.sync 0;", {});
  return success();
}

LogicalResult lowerRelinquishing(Lowering &lowering, TmemRelinquishAllocPermitOp) {
  inFirstWarp(lowering, "tcgen05.relinquish_alloc_permit", ";", {});
  return success();
}

// The other warps of the warpgroup may still be using it.
LogicalResult lowerTensorRelease(Lowering &lowering, TmemDeallocOp op) {
  Emitter &emit = lowering.emit;
  emit.assemble("tcgen05.wait::ld.sync.aligned;", {});
  emit.assemble("tcgen05.wait::st.sync.aligned;", {});
  fenceBeforeSync(emit);
  lowering.syncWarpgroup();
  fenceAfterSync(emit);
  inFirstWarp(lowering, "tcgen05.dealloc", ".b32 $0, $1;",
              {lowering.scalar(op.getTmemRef()), emit.i32(lowering.tensorMemory().columns.at(op))});
  return success();
}

// What a thread moves with one instruction.
struct Transfer {
  // Such as ".sync.aligned.32x32b.x4".
  std::string shape;
  Value address;
  // The positions of each register's elements.
  std::vector<std::vector<int64_t>> registers;
};

TensorAccess accessFor(Lowering &lowering, Value ref, Value tile) {
  const std::vector<TensorAccess> all = lowering.tensorMemory().layouts.at(ref).accesses();
  return !lowering.isSpread(tile) ? all[0] : *llvm::find_if(all, [&](const TensorAccess &each) {
    return each.threads == lowering.layoutOf(tile);
  });
}

std::vector<Transfer> transfersOf(Lowering &lowering, Value ref, const TensorAccess &access) {
  Emitter &emit = lowering.emit;
  const TensorLayout &layout = lowering.tensorMemory().layouts.at(ref);
  const Value first = emit.add(
      lowering.scalar(ref), emit.times(emit.masked(lowering.warp, kWarps - 1), kLanes * kNextLane));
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

LogicalResult lowerTensorLoad(Lowering &lowering, AsyncLoadTmemOp op) {
  Emitter &emit = lowering.emit;
  const Value tile = op.getResult(0);
  if (failed(verifyCells(op, tile)))
    return failure();
  const Type element = Lowering::carrier(getElementTypeOrSelf(tile));
  const TensorAccess access = accessFor(lowering, op.getSource(), tile);
  fenceAfterSync(emit);
  std::map<int64_t, Value> held;
  for (const Transfer &transfer : transfersOf(lowering, op.getSource(), access)) {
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
  lowering.define(tile, llvm::to_vector(llvm::make_second_range(held)));
  return success();
}

LogicalResult lowerTensorStore(Lowering &lowering, AsyncStoreTmemOp op) {
  Emitter &emit = lowering.emit;
  if (failed(verifyCells(op, op.getSource())))
    return failure();
  const TensorAccess access = accessFor(lowering, op.getDestination(), op.getSource());
  const Tile tile = lowering.tile(op.getSource(), access.threads);
  const int64_t bits = tile.values[0].getType().getIntOrFloatBitWidth();
  fenceAfterSync(emit);
  for (const Transfer &transfer : transfersOf(lowering, op.getDestination(), access)) {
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

// Pallas puts a barrier of its own after each wait.
bool isBarrierNext(Operation *op) {
  do
    op = op->getNextNode();
  while (op != nullptr && isPure(op));
  auto barrier = dyn_cast_if_present<LLVM::InlineAsmOp>(op);
  return barrier && barrier.getAsmString() == "bar.sync $0, 128;";
}

// The instruction waits for one thread's accesses, and the operation for the warpgroup's.
LogicalResult lowerTensorWait(Lowering &lowering, Operation *op) {
  std::string kind;
  llvm::raw_string_ostream(kind) << op->getAttr("kind");
  lowering.emit.assemble(Twine("tcgen05.wait::") +
                             (StringRef(kind).contains("load") ? "ld" : "st") + ".sync.aligned;",
                         {});
  fenceBeforeSync(lowering.emit);
  if (!op->getParentOfType<WarpMapOp>() && !isBarrierNext(op))
    lowering.syncWarpgroup();
  return success();
}

// Scales and sparse metadata come in pieces, which the first two axes of the source count.
LogicalResult lowerCopyToTensor(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  const FailureOr<SharedOperand> source = SharedOperand::of(lowering, op->getOpOperand(0));
  if (failed(source))
    return failure();
  const TensorLayout &layout = lowering.tensorMemory().layouts.at(op->getOperand(1));
  const bool isScales = isa<AsyncStoreScalesSmemToTmemOp>(op);
  const bool isInPieces = !isa<AsyncStoreSmemToTmemOp>(op);
  const int64_t bits = 8 * source->plan.depthBytes;
  const int64_t width = isScales ? 4 : bits / layout.bits;
  const std::string text = ("tcgen05.cp" + tensorGroup(lowering) + "." + Twine(source->plan.width) +
                            "x" + Twine(bits) + (isScales ? "b.warpx4" : "b") + " [$0], $1;")
                               .str();
  emit.when(lowering.leader(op), [&] {
    fenceAfterSync(emit);
    for (int64_t row = 0; row < layout.shape[0]; row += kThreads)
      for (int64_t column = 0; column < layout.shape[1]; column += width)
        emit.assemble(text,
                      {emit.add(lowering.scalar(op->getOperand(1)), layout.addressOf(row, column)),
                       isInPieces ? source->at(emit, row / kThreads, column / width)
                                  : source->at(emit, row, column)});
  });
  return success();
}

} // namespace

StringRef tensorGroup(const Lowering &lowering) {
  return lowering.tensorMemory().isPaired ? ".cta_group::2" : ".cta_group::1";
}

void fenceBeforeSync(Emitter &emit) { emit.assemble("tcgen05.fence::before_thread_sync;", {}); }
void fenceAfterSync(Emitter &emit) { emit.assemble("tcgen05.fence::after_thread_sync;", {}); }

LogicalResult lowerTensorView(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  Value address = lowering.scalar(op->getOperand(0));
  if (auto slice = dyn_cast<SliceTmemOp>(op)) {
    address = emit.add(address, slice.getOffset());
  } else if (auto subview = dyn_cast<OffsetSizeAndStrideOpInterface>(op)) {
    const TensorLayout &layout = lowering.tensorMemory().layouts.at(op->getOperand(0));
    Value position = emit.i32(0);
    for (const auto [offset, size] : llvm::zip(subview.getMixedOffsets(), layout.shape)) {
      const std::optional<int64_t> constant = getConstantIntValue(offset);
      position =
          emit.add(emit.times(position, size),
                   constant ? emit.i32(*constant)
                            : emit.resize(lowering.scalar(cast<Value>(offset)), emit.getI32Type()));
    }
    address = emit.add(address, emit.shiftedRight(emit.evaluate(layout.order, position),
                                                  llvm::Log2_64(layout.placesInColumn())));
  } else if (op->getNumOperands() == 3) {
    address = emit.make<LLVM::SelectOp>(address, lowering.scalar(op->getOperand(1)),
                                        lowering.scalar(op->getOperand(2)));
  }
  lowering.define(op->getResult(0), {address});
  return success();
}

ArrayRef<Rule> tensorMemoryRules() {
  static constexpr auto kRules = std::to_array<Rule>({
      ruleFor<TmemAllocOp, lowerTensorAllocation>(),
      ruleFor<TmemRelinquishAllocPermitOp, lowerRelinquishing>(),
      ruleFor<TmemDeallocOp, lowerTensorRelease>(),
      ruleFor<AsyncLoadTmemOp, lowerTensorLoad>(),
      ruleFor<AsyncStoreTmemOp, lowerTensorStore>(),
      {"nvvm.tcgen05.wait", lowerTensorWait},
      {"mosaic_gpu.async_store_smem_to_tmem mosaic_gpu.async_store_scales_smem_to_tmem "
       "mosaic_gpu.async_store_sparse_metadata_smem_to_tmem",
       lowerCopyToTensor},
  });
  return kRules;
}

} // namespace tilewire::mosaic::ptx
