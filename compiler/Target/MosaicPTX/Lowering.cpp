#include "compiler/Target/MosaicPTX/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

// Parameters have 32,764 bytes in all.
constexpr size_t kMaxTensorMaps = 128;

const llvm::StringMap<const Rule *> &rulesByName() {
  static const auto table = [] {
    llvm::StringMap<const Rule *> rules;
    for (const ArrayRef<Rule> list :
         {accessRules(), barrierRules(), controlRules(), copyRules(), movementRules(),
          multimemRules(), peerRules(), printingRules(), productRules(), referenceRules(),
          tensorMemoryRules(), tensorProductRules()})
      for (const Rule &rule : list)
        for (const StringRef name : llvm::split(rule.names, ' '))
          rules[name] = &rule;
    return rules;
  }();
  return table;
}

// Whether the value is, or may have come straight from, the result of a `wgmma`.
bool mayBeRunning(Value value) {
  Operation *op = value.getDefiningOp();
  if (op == nullptr)
    op = value.getParentRegion()->getParentOp();
  const auto type = cast<VectorType>(value.getType());
  return op->walk([&](WgmmaOp product) { return WalkResult(failure(product.getType() == type)); })
      .wasInterrupted();
}

} // namespace

LogicalResult copyScalarOperation(Lowering &lowering, Operation *op) {
  const auto isPlain = [](Value value) {
    return !isTile(value) && !isa<MemRefType>(value.getType()) &&
           Lowering::carrier(getElementTypeOrSelf(value)) == getElementTypeOrSelf(value);
  };
  const StringRef dialect = op->getName().getDialectNamespace();
  const bool namesSymbol = op->getAttrDictionary()
                               .walk([](SymbolRefAttr) { return WalkResult::interrupt(); })
                               .wasInterrupted();
  if (!llvm::is_contained<std::initializer_list<StringRef>>(
          {"arith", "llvm", "nvvm", "ub", "vector"}, dialect) ||
      op->getNumRegions() != 0 || namesSymbol || !llvm::all_of(op->getOperands(), isPlain) ||
      !llvm::all_of(op->getResults(), isPlain))
    return notLowered(op);
  IRMapping mapping;
  for (const Value operand : op->getOperands())
    mapping.map(operand, lowering.scalar(operand));
  for (const auto [old, fresh] :
       llvm::zip(op->getResults(), lowering.emit.clone(*op, mapping)->getResults()))
    lowering.define(old, {fresh});
  return success();
}

LogicalResult notLowered(Operation *op, const Twine &what) {
  return op->emitOpError() << what << (what.str().empty() ? "" : " ")
                           << "is not lowered to PTX yet";
}

Lowering::Lowering(Kernel &kernel, const Architecture &architecture, Layouts layouts)
    : kernel(kernel), architecture(architecture), emit(kernel.function->getLoc(), kernel.module),
      layouts(std::move(layouts)) {}

Type Lowering::carrier(Type scalar) {
  if (auto vector = dyn_cast<VectorType>(scalar))
    return vector.clone(carrier(vector.getElementType()));
  if (scalar.isTF32())
    return Float32Type::get(scalar.getContext());
  return isa<FloatType>(scalar) && scalar.getIntOrFloatBitWidth() <= 8
             ? IntegerType::get(scalar.getContext(), scalar.getIntOrFloatBitWidth())
             : scalar;
}

ThreadLayout Lowering::layoutOf(Value value) const {
  if (isSpread(value))
    return layouts.threads.at(value);
  const auto type = dyn_cast<VectorType>(value.getType());
  return type ? ThreadLayout::coalesced(
                    type.getShape(), std::max<int64_t>(storageBits(type.getElementType()) / 8, 1))
              : ThreadLayout();
}

Tile Lowering::tile(Value value, const ThreadLayout &layout) {
  Tile tile{layout, layout.held(elementsOf(value)), partsOf(value)};
  if (!isSpread(value))
    tile.values.assign(tile.positions.size(), scalar(value));
  // LLVM does not know that a product ends at a later wait, and could read it before.
  else if (mayBeRunning(value))
    tile.values = emit.pin(tile.values);
  return tile;
}

Values Lowering::handOn(Value value, Value destination) const {
  if (isSpread(value) || !destination || !isSpread(destination))
    return partsOf(value);
  return Values(layoutOf(destination).held(elementsOf(value)).size(), scalar(value));
}

Reference Lowering::reference(Value ref) const {
  return {View::of(ref, kernel), partsOf(ref)[0], partsOf(ref)[1]};
}

Value Lowering::leader(Operation *op) {
  const Value elected = emit.named("nvvm.elect.sync", {}, emit.getI1Type())->getResult(0);
  return op->getParentOfType<WarpMapOp>()
             ? elected
             : emit.both(elected, emit.equals(emit.masked(warp, kWarps - 1), 0));
}

// Barrier 0 is the block's. JAX numbers those of the warpgroups in the same way.
void Lowering::syncWarpgroup() {
  emit.assemble("bar.sync $0, 128;", emit.add(emit.shiftedRight(warp, 2), 1));
}

Reference Lowering::scratch(int64_t elements, Type element) {
  View view;
  view.bufferAlignment = 16;
  view.elementBytes = storageBits(element) / 8;
  view.axes = {{{elements, 1}}};
  if (const int64_t bytes = llvm::alignTo(elements * view.elementBytes, 16); bytes > scratchBytes) {
    scratchBytes = bytes;
    neediest = current;
  }
  const Value own = emit.make<LLVM::MulOp>(emit.shiftedRight(warp, 2), scratchSize);
  return {view, emit.advance(sharedMemory, emit.add(own, llvm::alignTo(*kernel.sharedBytes, 16))),
          emit.i32(0)};
}

// LLVM puts only the first block's allocations in registers.
Value Lowering::privateMemory(Type element, int64_t count) {
  const OpBuilder::InsertionGuard guard(emit);
  emit.setInsertionPointToStart(&function.front());
  return emit.make<LLVM::AllocaOp>(emit.getType<LLVM::LLVMPointerType>(), element, emit.i32(count));
}

Value Lowering::constantBytes(StringRef bytes) {
  OpBuilder outside(function);
  auto data = LLVM::GlobalOp::create(
      outside, emit.getLoc(), LLVM::LLVMArrayType::get(emit.getI8Type(), bytes.size()), true,
      LLVM::Linkage::Internal,
      "constant_" + std::to_string(function->getBlock()->getOperations().size()),
      emit.getStringAttr(bytes), 16, 1);
  return emit.make<LLVM::AddrSpaceCastOp>(emit.getType<LLVM::LLVMPointerType>(),
                                          emit.make<LLVM::AddressOfOp>(data));
}

Value Lowering::tensorMap(const TensorMap &map) {
  const size_t index = llvm::find(tensorMaps, map) - tensorMaps.begin();
  const unsigned place = kernel.body->getNumArguments() + index;
  if (index == tensorMaps.size()) {
    tensorMaps.push_back(map);
    function.front().insertArgument(place, emit.getType<LLVM::LLVMPointerType>(), emit.getLoc());
  }
  return function.getArgument(place);
}

void Lowering::startFunction(ModuleOp module) {
  emit.setInsertionPointToEnd(module.getBody());
  auto shared = LLVM::GlobalOp::create(emit, LLVM::LLVMArrayType::get(emit.getI8Type(), 0), false,
                                       LLVM::Linkage::External, "shared_memory", Attribute(), 1024,
                                       kSharedSpace);
  const Type pointer = emit.getType<LLVM::LLVMPointerType>();
  const SmallVector<Type> parameters(kernel.body->getNumArguments(), pointer);
  function = LLVM::LLVMFuncOp::create(
      emit, kGpuKernelSymbol,
      LLVM::LLVMFunctionType::get(emit.getType<LLVM::LLVMVoidType>(), parameters));
  emit.setInsertionPointToStart(function.addEntryBlock(emit));
  for (const auto [old, fresh] : llvm::zip(kernel.body->getArguments(), function.getArguments()))
    define(old, {fresh, emit.integer(emit.getI64Type(), 0)});
  const Type narrow = emit.getI32Type(), wide = emit.getI64Type();
  for (const Type type : std::array<Type, kGivens>{narrow, narrow, narrow, wide, wide, wide})
    givens.push_back(function.front().addArgument(type, emit.getLoc()));

  sharedMemory = emit.make<LLVM::AddressOfOp>(shared);
  scratchSize = emit.i32(0).getDefiningOp<LLVM::ConstantOp>();
  thread = emit.i32(0);
  for (const int axis : {2, 1, 0})
    if (kernel.block[axis] != 1)
      thread = emit.add(emit.times(thread, kernel.block[axis]),
                        emit.special("tid." + Twine("xyz"[axis])));
  // The shuffle tells ptxas that the warp agrees, so that it can use uniform registers.
  warp = emit.shuffle("idx", emit.shiftedRight(thread, kLaneBits), 0);
}

// Otherwise the first copy by each waits for it to come from memory.
void Lowering::prefetchTensorMaps() {
  const OpBuilder::InsertionGuard guard(emit);
  emit.setInsertionPointAfterValue(warp);
  emit.when(emit.equals(thread, 0), [&] {
    for (const TensorMap &map : tensorMaps)
      emit.assemble("prefetch.tensormap [$0];", tensorMap(map));
  });
}

LogicalResult Lowering::finishFunction() {
  if (tensorMaps.size() > kMaxTensorMaps)
    return emitError(function.getLoc()) << "the kernel needs " << tensorMaps.size()
                                        << " tensor maps, and at most " << kMaxTensorMaps << " fit";
  prefetchTensorMaps();
  LLVM::ReturnOp::create(emit, ValueRange());
  function.setFunctionType(LLVM::LLVMFunctionType::get(
      emit.getType<LLVM::LLVMVoidType>(), llvm::to_vector(function.front().getArgumentTypes())));
  const unsigned parameters = kernel.body->getNumArguments();
  for (unsigned index = 0; index < parameters; ++index)
    if (isa<MemRefType>(kernel.body->getArgument(index).getType()))
      function.setArgAttr(index, "llvm.align", emit.getI32IntegerAttr(kArgumentAlignment));
  for (unsigned index = parameters; index < parameters + tensorMaps.size(); ++index) {
    function.setArgAttr(index, "llvm.byval",
                        TypeAttr::get(LLVM::LLVMArrayType::get(emit.getI8Type(), kTensorMapBytes)));
    function.setArgAttr(index, "llvm.align", emit.getI32IntegerAttr(kTensorMapAlignment));
    function.setArgAttr(index, "nvvm.grid_constant", emit.getUnitAttr());
  }
  const auto sizes = [&](const std::array<int64_t, 3> &list) {
    return emit.getDenseI32ArrayAttr(llvm::to_vector_of<int32_t>(list));
  };
  function->setAttr("nvvm.kernel", emit.getUnitAttr());
  // Without these two, ptxas ignores `setmaxnreg`.
  function->setAttr("nvvm.reqntid", sizes(kernel.block));
  function->setAttr("nvvm.minctasm", emit.getI32IntegerAttr(1));
  if (kernel.cluster != std::array<int64_t, 3>{1, 1, 1}) {
    if (architecture.capability < 90)
      return emitError(function.getLoc()) << architecture.name << " has no clusters";
    function->setAttr("nvvm.cluster_dim", sizes(kernel.cluster));
  }

  scratchSize.setValueAttr(emit.getI32IntegerAttr(scratchBytes));
  const int64_t added = scratchBytes * kernel.threads() / kThreads;
  kernel.sharedBytes = llvm::alignTo(*kernel.sharedBytes, 16) + added;
  if (*kernel.sharedBytes <= architecture.sharedBytes)
    return success();
  InFlightDiagnostic error = emitError(function.getLoc())
                             << "the kernel needs " << *kernel.sharedBytes
                             << " bytes of shared memory, but a block of " << architecture.name
                             << " has " << architecture.sharedBytes;
  if (neediest != nullptr)
    error.attachNote(neediest->getLoc()) << added << " are for this '" << neediest->getName()
                                         << "' to move elements between threads";
  return error;
}

FailureOr<OwningOpRef<ModuleOp>> Lowering::run() {
  OwningOpRef<ModuleOp> module = ModuleOp::create(emit.getLoc());
  startFunction(*module);
  if (failed(lowerBlock(*kernel.body)) || failed(finishFunction()))
    return failure();
  return module;
}

LogicalResult Lowering::lowerBlock(Block &block) {
  for (Operation &op : block)
    if (!isa<ReturnOp, AllocaScopeReturnOp>(op) && failed(lowerOperation(&op)))
      return failure();
  return success();
}

LogicalResult Lowering::lowerOperation(Operation *op) {
  current = op;
  emit.setLoc(op->getLoc());
  if (op->getParentOfType<WarpMapOp>() &&
      (llvm::any_of(op->getResults(), isTile) || llvm::any_of(op->getOperands(), isTile)))
    return notLowered(op, "on a vector inside `warp_map`");
  if (isPure(op) && op->getNumRegions() == 0 && llvm::any_of(op->getResults(), isInTensorMemory))
    return lowerTensorView(*this, op);
  const StringRef name = op->getName().getStringRef();
  const bool isForThreads = name.starts_with("vector.") &&
                            llvm::none_of(op->getOperands(), isTile) &&
                            llvm::none_of(op->getResults(), isTile);
  if (const Rule *rule = rulesByName().lookup(name); rule != nullptr && !isForThreads)
    return rule->lower(*this, op);
  if (op->hasTrait<OpTrait::Elementwise>())
    return lowerElementwise(*this, op);
  return copyScalarOperation(*this, op);
}

} // namespace tilewire::mosaic::ptx
