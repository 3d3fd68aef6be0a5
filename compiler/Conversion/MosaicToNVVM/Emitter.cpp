#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include "compiler/Conversion/MosaicToNVVM/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// Parameters have 32,764 bytes in all.
constexpr size_t kMaxTensorMaps = 128;

Rules allRules() {
  Rules rules;
  for (const auto add : {addAccessRules, addBarrierRules, addControlRules, addCopyRules,
                         addMovementRules, addPeerRules, addPrintingRules, addProductRules,
                         addReferenceRules, addTensorMemoryRules, addTensorProductRules})
    add(rules);
  return rules;
}

// Whether the value is, or may have come straight from, the result of a `wgmma`.
bool mayBeRunning(Value value) {
  return containsOp(ownerOf(value), [&](Operation *op) {
    return isa<WgmmaOp>(op) && op->getResult(0).getType() == value.getType();
  });
}

// A wait for another PE is a loop that polls.
bool mayPoll(Operation *op) {
  auto assembly = dyn_cast<LLVM::InlineAsmOp>(op);
  return isa<scf::WhileOp>(op) || (assembly && assembly.getAsmString().contains("bra"));
}

LogicalResult verifyAnnotated(Operation *op) {
  for (const Value value : valuesDefinedBy(op))
    if (((isTile(value) || isInTensorMemory(value)) && !annotationOf(value, kLayoutsAttr)) ||
        (isa<SliceSmemOp, AllocSmemOp, RunScopedOp>(op) && isa<MemRefType>(value.getType()) &&
         !annotationOf(value, kPlacementsAttr)))
      return op->emitOpError("needs the passes that infer layouts and place memory to run first");
  return success();
}

} // namespace

LogicalResult copyScalarOperation(Emitter &emit, Operation *op) {
  const auto isPlain = [](Value value) {
    return !isTile(value) && !isa<MemRefType>(value.getType()) &&
           carrier(getElementTypeOrSelf(value)) == getElementTypeOrSelf(value);
  };
  const bool namesSymbol = op->getAttrDictionary()
                               .walk([](SymbolRefAttr) { return WalkResult::interrupt(); })
                               .wasInterrupted();
  if (!isa<arith::ArithDialect, LLVM::LLVMDialect, NVVM::NVVMDialect, ub::UBDialect,
           vector::VectorDialect>(op->getDialect()) ||
      op->getNumRegions() != 0 || namesSymbol || !llvm::all_of(op->getOperands(), isPlain) ||
      !llvm::all_of(op->getResults(), isPlain))
    return notLowered(op);
  IRMapping mapping;
  for (const Value operand : op->getOperands())
    mapping.map(operand, emit.scalar(operand));
  for (const auto [old, fresh] :
       llvm::zip(op->getResults(), emit.clone(*op, mapping)->getResults()))
    emit.define(old, {fresh});
  return success();
}

Type carrier(Type scalar) {
  if (auto vector = dyn_cast<VectorType>(scalar))
    return vector.clone(carrier(vector.getElementType()));
  if (scalar.isTF32())
    return Float32Type::get(scalar.getContext());
  return isa<FloatType>(scalar) && scalar.getIntOrFloatBitWidth() <= 8
             ? IntegerType::get(scalar.getContext(), scalar.getIntOrFloatBitWidth())
             : scalar;
}

Tile Emitter::tile(Value value, const ThreadLayout &layout) {
  Tile tile{layout, layout.held(elementsOf(value)), partsOf(value)};
  if (!isSpread(value))
    tile.values.assign(tile.positions.size(), scalar(value));
  // LLVM does not know that a product ends at a later wait, and could read it before.
  else if (mayBeRunning(value))
    tile.values = pin(tile.values);
  return tile;
}

Values Emitter::handOn(Value value, Value destination) const {
  if (isSpread(value) || !destination || !isSpread(destination))
    return partsOf(value);
  return Values(layoutOf(destination).held(elementsOf(value)).size(), scalar(value));
}

Reference Emitter::reference(Value ref) const {
  return {View::of(ref), partsOf(ref)[0], partsOf(ref)[1]};
}

Value Emitter::sharedAddress(Value ref) { return addressOf(linearPointer(*this, reference(ref))); }

Value Emitter::leader() {
  const Value elected = make<NVVM::ElectSyncOp>(getI1Type(), Value());
  return isInWarpMap() ? elected : both(elected, equals(masked(warp, kWarps - 1), 0));
}

// Barrier 0 is the block's. JAX numbers those of the warpgroups in the same way.
void Emitter::syncWarpgroup() {
  if (!isInWarpMap())
    assemble("bar.sync $0, 128;", add(shiftedRight(warp, 2), 1));
}

Reference Emitter::scratch(int64_t elements, Type element) {
  const View view = View::plain(elements, element, 16);
  if (const int64_t bytes = llvm::alignTo(elements * view.elementBytes, 16); bytes > scratchBytes) {
    scratchBytes = bytes;
    largestScratch = current;
  }
  const Value own = make<LLVM::MulOp>(shiftedRight(warp, 2), scratchSize);
  return {view, advance(sharedMemory, add(own, llvm::alignTo(kernel.sharedBytes(), 16))), i32(0)};
}

// LLVM puts only the first block's allocations in registers.
Value Emitter::privateMemory(Type element, int64_t count) {
  const OpBuilder::InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  return make<LLVM::AllocaOp>(getType<LLVM::LLVMPointerType>(), element, i32(count));
}

Value Emitter::constantBytes(StringRef bytes) {
  OpBuilder outside(function);
  auto data = LLVM::GlobalOp::create(
      outside, getLoc(), LLVM::LLVMArrayType::get(getI8Type(), bytes.size()), true,
      LLVM::Linkage::Internal,
      "constant_" + std::to_string(function->getBlock()->getOperations().size()),
      getStringAttr(bytes), 16, 1);
  return make<LLVM::AddrSpaceCastOp>(getType<LLVM::LLVMPointerType>(),
                                     make<LLVM::AddressOfOp>(data));
}

Value Emitter::tensorMap(const TensorMap &map) {
  const auto list = [&](ArrayRef<int64_t> numbers) { return getDenseI64ArrayAttr(numbers); };
  const Attribute described = getAttr<TensorMapAttr>(
      map.parameter, map.offset, static_cast<int64_t>(map.type), map.swizzle, list(map.sizes),
      list(map.strides), list(map.box), list(map.lowerBounds), list(map.upperBounds),
      list(map.steps), static_cast<int64_t>(map.reach));
  const unsigned place =
      kernel.body->getNumArguments() + (llvm::find(tensorMaps, described) - tensorMaps.begin());
  if (tensorMaps.insert(described))
    function.front().insertArgument(place, getType<LLVM::LLVMPointerType>(), getLoc());
  return function.getArgument(place);
}

void Emitter::startFunction(ModuleOp module) {
  setInsertionPointToEnd(module.getBody());
  auto shared = LLVM::GlobalOp::create(*this, LLVM::LLVMArrayType::get(getI8Type(), 0), false,
                                       LLVM::Linkage::External, "shared_memory", Attribute(), 1024,
                                       kSharedSpace);
  const Type pointer = getType<LLVM::LLVMPointerType>();
  const SmallVector<Type> parameters(kernel.body->getNumArguments(), pointer);
  function = LLVM::LLVMFuncOp::create(
      *this, kGpuKernelSymbol,
      LLVM::LLVMFunctionType::get(getType<LLVM::LLVMVoidType>(), parameters));
  setInsertionPointToStart(function.addEntryBlock(*this));
  for (const auto [old, fresh] : llvm::zip(kernel.body->getArguments(), function.getArguments()))
    define(old, {fresh, integer(getI64Type(), 0)});
  const Type narrow = getI32Type(), wide = getI64Type();
  for (const Type type : std::array<Type, kGivens>{narrow, narrow, narrow, wide, wide, wide})
    givens.push_back(function.front().addArgument(type, getLoc()));

  sharedMemory = make<LLVM::AddressOfOp>(shared);
  scratchSize = i32(0).getDefiningOp<LLVM::ConstantOp>();
  thread = i32(0);
  for (const int axis : {2, 1, 0})
    if (kernel.block[axis] != 1)
      thread = add(times(thread, kernel.block[axis]), threadId(axis));
  // The shuffle tells ptxas that the warp agrees, so that it can use uniform registers.
  warp = shuffle("idx", shiftedRight(thread, kLaneBits), 0);
}

LogicalResult Emitter::finishFunction() {
  if (tensorMaps.size() > kMaxTensorMaps)
    return function.emitError() << "the kernel needs " << tensorMaps.size()
                                << " tensor maps, and at most " << kMaxTensorMaps << " fit";
  LLVM::ReturnOp::create(*this, ValueRange());
  function.setFunctionType(LLVM::LLVMFunctionType::get(
      getType<LLVM::LLVMVoidType>(), llvm::to_vector(function.front().getArgumentTypes())));
  const unsigned parameters = kernel.body->getNumArguments();
  // Otherwise the first copy by each tensor map waits for it to come from memory.
  setInsertionPointAfterValue(warp);
  when(equals(thread, 0), [&] {
    for (const Value map : function.getArguments().slice(parameters, tensorMaps.size()))
      assemble("prefetch.tensormap [$0];", map);
  });
  for (unsigned index = 0; index < parameters; ++index)
    if (isa<MemRefType>(kernel.body->getArgument(index).getType()))
      function.setArgAttr(index, "llvm.align", getI32IntegerAttr(kArgumentAlignment));
  for (unsigned index = parameters; index < parameters + tensorMaps.size(); ++index) {
    function.setArgAttr(index, "llvm.byval",
                        TypeAttr::get(LLVM::LLVMArrayType::get(getI8Type(), kTensorMapBytes)));
    function.setArgAttr(index, "llvm.align", getI32IntegerAttr(kTensorMapAlignment));
    function.setArgAttr(index, "nvvm.grid_constant", getUnitAttr());
  }
  const auto sizes = [&](ArrayRef<int64_t> list) {
    return getDenseI32ArrayAttr(llvm::to_vector_of<int32_t>(list));
  };
  function->setAttr("nvvm.kernel", getUnitAttr());
  // Without these two, ptxas ignores `setmaxnreg`.
  function->setAttr("nvvm.reqntid", sizes(kernel.block));
  function->setAttr("nvvm.minctasm", getI32IntegerAttr(1));
  if (kernel.blocksInCluster() != 1) {
    if (architecture.capability < 90)
      return function.emitError() << architecture.name << " has no clusters";
    function->setAttr("nvvm.cluster_dim", sizes(kernel.cluster));
  }
  return success();
}

LogicalResult Emitter::addScratch() {
  scratchSize.setValueAttr(getI32IntegerAttr(scratchBytes));
  const int64_t added = scratchBytes * kernel.threads() / kThreads;
  kernel.setSharedBytes(llvm::alignTo(kernel.sharedBytes(), 16) + added);
  if (kernel.sharedBytes() <= architecture.sharedBytes)
    return success();
  InFlightDiagnostic error = function.emitError()
                             << "the kernel needs " << kernel.sharedBytes()
                             << " bytes of shared memory, but a block of " << architecture.name
                             << " has " << architecture.sharedBytes;
  if (largestScratch != nullptr)
    error.attachNote(largestScratch->getLoc())
        << added << " are for this '" << largestScratch->getName()
        << "' to move elements between threads";
  return error;
}

FailureOr<InterfaceAttr> Emitter::run(ModuleOp module) {
  startFunction(module);
  if (failed(kernel.forEachOp(verifyAnnotated)) || failed(lowerBlock(*kernel.body)) ||
      failed(finishFunction()) || failed(addScratch()))
    return failure();
  return getAttr<InterfaceAttr>(
      SymbolTable::getSymbolName(kernel.function), getStringAttr(architecture.name),
      kernel.launch(), getFunctionType(kernel.body->getArgumentTypes(), {}), leastPes,
      containsOp(kernel.function, mayPoll), getDenseI64ArrayAttr(llvm::to_vector(symmetric)),
      getArrayAttr(traps), getArrayAttr(tensorMaps.getArrayRef()));
}

LogicalResult Emitter::lowerBlock(Block &block) {
  for (Operation &op : block)
    if (!isa<ReturnOp, AllocaScopeReturnOp, func::ReturnOp>(op) && failed(lowerOperation(&op)))
      return failure();
  return success();
}

LogicalResult Emitter::lowerOperation(Operation *op) {
  const llvm::SaveAndRestore scope(current, op);
  setLoc(op->getLoc());
  if (isInWarpMap() &&
      (llvm::any_of(op->getResults(), isTile) || llvm::any_of(op->getOperands(), isTile)))
    return op->emitOpError("works on a vector, which belongs to the whole warpgroup, and so cannot "
                           "be inside `warp_map`");
  if (keepsStart(op) || isa<AssumeMultipleOp, TmemLayoutCastOp>(op))
    return replace(op, partsOf(op->getOperand(0)));
  static const Rules rules = allRules();
  const bool isForThreads =
      isa<vector::VectorDialect>(op->getDialect()) && !isa<vector::LoadOp, vector::StoreOp>(op) &&
      llvm::none_of(op->getOperands(), isTile) && llvm::none_of(op->getResults(), isTile);
  if (const auto rule = rules.byType.find(op->getName().getTypeID());
      rule != rules.byType.end() && !isForThreads)
    return rule->second(*this, op);
  if (op->hasTrait<OpTrait::Elementwise>())
    return lowerElementwise(*this, op);
  return copyScalarOperation(*this, op);
}

#define GEN_PASS_DEF_CONVERTTONVVM
#include "compiler/Conversion/MosaicToNVVM/Passes.h.inc"

// The module keeps only the new function and the attributes that describe the kernel's arguments.
struct ConvertToNVVM : impl::ConvertToNVVMBase<ConvertToNVVM> {
  LogicalResult runOnKernel(const Kernel &kernel) override {
    const Architecture *architecture = Architecture::named(kernel.target());
    if (architecture == nullptr)
      return kernel.function->emitError("`mosaic-check-target` must run first");
    OwningOpRef<ModuleOp> lowered = ModuleOp::create(kernel.function->getLoc());
    const FailureOr<InterfaceAttr> interface = Emitter(kernel, *architecture).run(*lowered);
    if (failed(interface))
      return failure();
    ModuleOp module = getOperation();
    SmallVector<NamedAttribute> attributes{{kInterfaceAttr, *interface}};
    for (const NamedAttribute each : module->getAttrs())
      if (each.getName().strref().starts_with("tilewire."))
        attributes.push_back(each);
    module->setDiscardableAttrs(attributes);
    module->setLoc(lowered->getLoc());
    module.getBodyRegion().takeBody(lowered->getBodyRegion());
    return success();
  }
};

} // namespace tilewire::mosaic
