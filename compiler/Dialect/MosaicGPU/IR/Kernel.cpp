#include "compiler/Dialect/MosaicGPU/IR/Kernel.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr int64_t kMaxThreads = 1024, kMaxClusterBlocks = 16;

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"sm_80", 80, "+ptx84", 163 << 10},
    {"sm_90a", 90, "+ptx84", kMaxSharedBytes},
    {"sm_100a", 100, "+ptx87", kMaxSharedBytes},
});

using EmitError = function_ref<InFlightDiagnostic()>;

LogicalResult verifyDigits(EmitError emitError, ArrayRef<int64_t> numbers) {
  const auto isDigit = [](const Digit &digit) { return digit.size > 0 && digit.stride >= 0; };
  if (numbers.size() % 2 != 0 || !llvm::all_of(IndexMap::fromList(numbers).digits, isDigit))
    return emitError() << "[" << numbers << "] is not pairs of a positive size and a stride";
  return success();
}

ThreadLayout toLayout(ThreadLayoutAttr attribute) {
  ThreadLayout layout;
  llvm::copy(attribute.getStrides().asArrayRef(), layout.strides.begin());
  return layout;
}

llvm::Expected<TensorLayout> toLayout(TensorLayoutAttr cells, Value ref) {
  return TensorLayout::of(Fragments{IndexMap::fromList(cells.getLanes()),
                                    IndexMap::fromList(cells.getColumns()),
                                    IndexMap::fromList(cells.getCell())},
                          shapeOf(ref), bitsOf(ref));
}

bool suits(Attribute entry, Value value, StringRef list) {
  const bool isVector = isa<VectorType>(value.getType());
  if (list == kPerThreadAttr)
    return isVector && isa<BoolAttr>(entry);
  if (list == kPlacementsAttr)
    return isa<MemRefType>(value.getType()) && isa<PlacementAttr>(entry);
  if (const auto threads = dyn_cast<ThreadLayoutAttr>(entry))
    return isVector && toLayout(threads).fits(elementsOf(value));
  if (const auto cells = dyn_cast<TensorLayoutAttr>(entry))
    return isInTensorMemory(value) && shapeOf(value).size() == 2 && bitsOf(value) != 0 &&
           !llvm::errorToBool(toLayout(cells, value).takeError());
  return isVector && isa<SplatFragmentsAttr>(entry);
}

} // namespace

LogicalResult LaunchAttr::verify(EmitError emitError, DenseI64ArrayAttr grid,
                                 DenseI64ArrayAttr cluster, DenseI64ArrayAttr block,
                                 std::optional<int64_t>, bool) {
  if (grid.size() != 3 || cluster.size() != 3 || block.size() != 3)
    return emitError() << "a grid, a cluster and a block each have three sizes";
  for (const int axis : {0, 1, 2}) {
    if (grid[axis] < 1 || grid[axis] > (axis == 0 ? INT32_MAX : UINT16_MAX) || cluster[axis] < 1 ||
        grid[axis] % cluster[axis] != 0)
      return emitError() << "a grid cannot be " << grid[axis] << " blocks wide, in clusters of "
                         << cluster[axis];
    if (block[axis] < 1 || block[axis] > kMaxThreads)
      return emitError() << "a block cannot be " << block[axis] << " threads wide";
  }
  if (const int64_t blocks = cluster[0] * cluster[1] * cluster[2]; blocks > kMaxClusterBlocks)
    return emitError() << "a cluster has at most 16 blocks, not " << blocks;
  if (const int64_t threads = block[0] * block[1] * block[2];
      threads % kThreads != 0 || threads > kMaxThreads)
    return emitError() << "a block is 1 to 8 warpgroups of 128 threads, not " << threads
                       << " threads";
  return success();
}

LogicalResult PlacementAttr::verify(EmitError emitError, int64_t address, int64_t swizzle, bool,
                                    DenseI64ArrayAttr order) {
  if (address < 0 || !llvm::is_contained({16, 32, 64, 128}, swizzle))
    return emitError() << "a placement needs an address, and a swizzle of 16, 32, 64 or 128 bytes";
  return order ? verifyDigits(emitError, order) : success();
}

LogicalResult ThreadLayoutAttr::verify(EmitError emitError, DenseI64ArrayAttr strides) {
  if (strides.size() != kThreadBits)
    return emitError() << "a layout has 7 strides, not " << strides.size();
  return success();
}

LogicalResult TensorLayoutAttr::verify(EmitError emitError, DenseI64ArrayAttr lanes,
                                       DenseI64ArrayAttr columns, DenseI64ArrayAttr cell) {
  return success(succeeded(verifyDigits(emitError, lanes)) &&
                 succeeded(verifyDigits(emitError, columns)) &&
                 succeeded(verifyDigits(emitError, cell)));
}

LogicalResult InterfaceAttr::verify(EmitError emitError, StringAttr, StringAttr target, LaunchAttr,
                                    FunctionType, int64_t, bool, DenseI64ArrayAttr, ArrayAttr traps,
                                    ArrayAttr maps) {
  if (Architecture::named(target) == nullptr || !llvm::all_of(traps, llvm::IsaPred<StringAttr>) ||
      !llvm::all_of(maps, llvm::IsaPred<TensorMapAttr>))
    return emitError() << "an interface needs a known GPU, strings as traps, and tensor maps";
  return success();
}

// JAX has attributes of its own under the dialect's name, so unknown ones are allowed.
LogicalResult MosaicGPUDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  const StringRef name = attribute.getName();
  if (name == kLaunchAttr && !(isa<LaunchAttr>(attribute.getValue()) && isa<func::FuncOp>(op) &&
                               op->getRegion(0).hasOneBlock()))
    return op->emitOpError() << "`" << name << "` must be the launch of a `func.func` of one block";
  if (name != kLayoutsAttr && name != kPlacementsAttr && name != kPerThreadAttr)
    return success();
  const SmallVector<Value> values = valuesDefinedBy(op);
  const auto entries = dyn_cast<ArrayAttr>(attribute.getValue());
  if (!entries || entries.size() != values.size())
    return op->emitOpError() << "`" << name << "` must be a list of length " << values.size();
  for (const auto [entry, value] : llvm::zip(entries, values))
    if (!isa<UnitAttr>(entry) && !suits(entry, value, name))
      return op->emitOpError() << "has " << entry << " in `" << name << "`, which does not suit "
                               << value.getType();
  return success();
}

const Architecture *Architecture::named(StringRef name) {
  const auto *found = std::ranges::find(kArchitectures, name, &Architecture::name);
  return found == kArchitectures.end() ? nullptr : found;
}

void KernelPass::runOnOperation() {
  Operation *function = nullptr;
  getOperation().walk<WalkOrder::PreOrder>([&](func::FuncOp each) {
    if (each->hasAttr(kLaunchAttr))
      function = each;
    return WalkResult::skip();
  });
  if (function == nullptr)
    emitError(getOperation().getLoc(), "`mosaic-extract-kernel` must run first");
  if (function == nullptr || failed(runOnKernel(Kernel(function))))
    signalPassFailure();
}

Kernel::Kernel(Operation *function)
    : function(function), body(&function->getRegion(0).front()), grid(launch().getGrid()),
      cluster(launch().getCluster()), block(launch().getBlock()) {}

void Kernel::setSharedBytes(int64_t bytes) const {
  const LaunchAttr old = launch();
  function->setAttr(kLaunchAttr, LaunchAttr::get(old.getContext(), old.getGrid(), old.getCluster(),
                                                 old.getBlock(), bytes, old.getOpenEnded()));
}

StringRef Kernel::target() const {
  const auto name = function->getAttrOfType<StringAttr>(kTargetAttr);
  return name ? name.getValue() : "";
}

LogicalResult Kernel::forEachOp(function_ref<LogicalResult(Operation *)> visit,
                                WalkOrder order) const {
  const auto step = [&](Operation *op) { return WalkResult(visit(op)); };
  return failure(
      (order == WalkOrder::PreOrder ? body->walk<WalkOrder::PreOrder>(step) : body->walk(step))
          .wasInterrupted());
}

Placement Placement::of(Value buffer) {
  const auto placed = cast_if_present<PlacementAttr>(annotationOf(buffer, kPlacementsAttr));
  if (!placed)
    return {};
  return {placed.getAddress(),
          placed.getOrder() ? IndexMap::fromList(placed.getOrder()) : IndexMap(),
          placed.getSwizzle(), placed.getTiled()};
}

void Placement::assignTo(Value buffer) const {
  Builder builder(buffer.getContext());
  const auto digits = order.digits.empty() ? nullptr : builder.getDenseI64ArrayAttr(order.toList());
  annotate(buffer, kPlacementsAttr,
           builder.getAttr<PlacementAttr>(address, swizzle, isTiled, digits));
}

SmallVector<Value> valuesDefinedBy(Operation *op) {
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    llvm::append_range(values, region.getArguments());
  return values;
}

Operation *ownerOf(Value value) {
  return isa<OpResult>(value) ? value.getDefiningOp() : value.getParentRegion()->getParentOp();
}

bool containsOp(Operation *root, function_ref<bool(Operation *)> test) {
  return root->walk([&](Operation *op) { return WalkResult(failure(test(op))); }).wasInterrupted();
}

Attribute annotationOf(Value value, StringRef list) {
  if (const auto entries = cast_if_present<ArrayAttr>(ownerOf(value)->getDiscardableAttr(list)))
    for (const auto [entry, each] : llvm::zip(entries, valuesDefinedBy(ownerOf(value))))
      if (each == value && !isa<UnitAttr>(entry))
        return entry;
  return {};
}

void annotate(Value value, StringRef list, Attribute entry) {
  Operation *op = ownerOf(value);
  const auto old = cast_if_present<ArrayAttr>(op->getDiscardableAttr(list));
  SmallVector<Attribute> entries;
  for (const Value each : valuesDefinedBy(op))
    entries.push_back(each == value ? entry
                      : old         ? old[entries.size()]
                                    : UnitAttr::get(op->getContext()));
  op->setDiscardableAttr(list, ArrayAttr::get(op->getContext(), entries));
}

void removeAnnotations(Operation *op) {
  if (!op->getRawDictionaryAttrs().empty())
    for (const StringRef name : {kLaunchAttr, kTargetAttr, kPairedAttr, kLayoutsAttr,
                                 kPlacementsAttr, kPerThreadAttr, kColumnsAttr})
      op->removeDiscardableAttr(name);
}

bool isSpread(Value value) {
  return isa<VectorType>(value.getType()) &&
         isa_and_present<ThreadLayoutAttr>(annotationOf(value, kLayoutsAttr));
}

ThreadLayout layoutOf(Value value) {
  if (!isa<VectorType>(value.getType()))
    return {};
  if (const auto given = dyn_cast_if_present<ThreadLayoutAttr>(annotationOf(value, kLayoutsAttr)))
    return toLayout(given);
  return ThreadLayout::coalesced(shapeOf(value), bitsOf(value) / 8);
}

TensorLayout tensorLayoutOf(Value ref) {
  return llvm::cantFail(toLayout(cast<TensorLayoutAttr>(annotationOf(ref, kLayoutsAttr)), ref));
}

void setTensorLayout(Value ref, const Fragments &cells) {
  Builder builder(ref.getContext());
  const auto list = [&](const IndexMap &map) { return builder.getDenseI64ArrayAttr(map.toList()); };
  annotate(ref, kLayoutsAttr,
           builder.getAttr<TensorLayoutAttr>(list(cells.thread), list(cells.registers),
                                             list(cells.vector)));
}

std::string placeOf(Location location) {
  const auto line = location->findInstanceOf<FileLineColRange>();
  return line ? (line.getFilename().getValue() + ":" + Twine(line.getStartLine())).str() : "";
}

LogicalResult notLowered(Operation *op, const Twine &what) {
  return op->emitOpError() << what << (what.str().empty() ? "" : " ")
                           << "is not lowered to PTX yet";
}

} // namespace tilewire::mosaic
