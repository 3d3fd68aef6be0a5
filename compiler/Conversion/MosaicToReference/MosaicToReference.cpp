// Reference execution interprets the kernel's own operations, without MLIR. This gives them
// attributes for what only MLIR's types and the algebra of layouts can tell.

#include "compiler/Conversion/MosaicToReference/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// Far more than the registers of a warpgroup hold.
constexpr int64_t kMaxWords = int64_t{1} << 22;

// Whether no sum of offsets can overflow, and each fits in a pointer of reference execution.
bool isAddressable(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides) {
  constexpr int64_t kMaxElements = int64_t{1} << 36;
  uint64_t elements = 1;
  for (const int64_t size : shape)
    elements = llvm::SaturatingMultiply<uint64_t>(elements, std::max<int64_t>(size, 1));
  return elements <= kMaxElements &&
         llvm::all_of(strides, [](int64_t stride) { return std::abs(stride) <= kMaxElements; });
}

int64_t firstWordOf(Type type, ArrayRef<int64_t> position) {
  int64_t word = 0;
  for (const int64_t index : position) {
    if (const auto array = dyn_cast<LLVM::LLVMArrayType>(type)) {
      type = array.getElementType();
      word += index * countWords(type);
    } else {
      const ArrayRef<Type> members = cast<LLVM::LLVMStructType>(type).getBody();
      for (const Type member : members.take_front(index))
        word += countWords(member);
      type = members[index];
    }
  }
  return word;
}

// Every vector belongs to the warpgroup, except that in a custom primitive only those do that are
// joined to its arguments, its results or the dialect's operations by anything but a cast.
DenseSet<Value> findTiles(Block &body) {
  llvm::EquivalenceClasses<Value> classes;
  SmallVector<Value> seeds;
  body.walk([&](Operation *op) {
    SmallVector<Value> vectors;
    const auto add = [&](ValueRange values) {
      llvm::copy_if(values, std::back_inserter(vectors),
                    [](Value value) { return isa<VectorType>(value.getType()); });
    };
    add(op->getOperands());
    add(op->getResults());
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        add(block.getArguments());
        if (block.mightHaveTerminator())
          add(block.back().getOperands());
      }
    }
    if (isa<UnrealizedConversionCastOp>(op) && op->hasAttr("layout"))
      return;
    // A copy that names its swizzle is one thread's, and so are the indices that it gathers.
    if (!op->getParentOfType<CustomPrimitiveOp>() ||
        (isa<MosaicGPUDialect>(op->getDialect()) && !op->hasAttr("tilewire.swizzle")))
      llvm::append_range(seeds, vectors);
    for (const Value vector : vectors)
      classes.unionSets(vectors[0], vector);
  });
  DenseSet<Value> tiles;
  for (const Value seed : seeds)
    if (!tiles.contains(seed))
      tiles.insert(classes.findLeader(seed), classes.member_end());
  return tiles;
}

LogicalResult describeValue(Value value, bool isTile) {
  const Type type = value.getType();
  const auto refuse = [&] { return emitError(value.getLoc()); };
  const auto shaped = dyn_cast<ShapedType>(type);
  const auto memref = dyn_cast<MemRefType>(type);
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  const bool isBytes = spaceOf(type) == Space::Shared && memref.getRank() == 1 &&
                       memref.getElementType().isInteger(8);
  if ((shaped && !memref && !isa<VectorType>(type)) ||
      (shaped && !shaped.hasStaticShape() && !isBytes) ||
      (memref && (failed(memref.getStridesAndOffset(strides, offset)) ||
                  ShapedType::isDynamicShape(strides))))
    return refuse() << "the sizes and strides of " << llvm::to_string(type) << " must be static";
  if (memref && !isAddressable(memref.getShape(), strides))
    return refuse() << llvm::to_string(type) << " is too large";
  if (countWords(type) * (isTile ? 1 : kThreads) > kMaxWords)
    return refuse() << llvm::to_string(type) << " is too large for a warpgroup's registers";
  if (isa<VectorType>(type) && !isTile)
    annotate(value, kPerThreadAttr, BoolAttr::get(type.getContext(), true));
  return success();
}

FailureOr<Fragments> fragmentsOf(Operation *op, Attribute layout, Value vector) {
  llvm::Expected<Fragments> fragments = applyLayout(layout, shapeOf(vector));
  if (fragments)
    return *fragments;
  return op->emitError() << layout << " does not fit " << llvm::to_string(vector.getType()) << ": "
                         << llvm::toString(fragments.takeError());
}

LogicalResult describeOperation(Operation *op, const DenseSet<Value> &tiles) {
  Builder builder(op);
  const auto set = [&](StringRef name, ArrayRef<int64_t> numbers) {
    op->setAttr(name, builder.getDenseI64ArrayAttr(numbers));
  };
  const auto isTile = [&](ValueRange values) {
    return values.size() == 1 && tiles.contains(values[0]);
  };
  if (isa<UnrealizedConversionCastOp>(op) && op->hasAttr("layout") &&
      isTile(op->getOperands()) != isTile(op->getResults())) {
    const Value tile = isTile(op->getOperands()) ? op->getOperand(0) : op->getResult(0);
    const FailureOr<Fragments> fragments = fragmentsOf(op, op->getAttr("layout"), tile);
    if (failed(fragments))
      return failure();
    set("fragments", fragments->byThread().toList());
  } else if (auto cast = dyn_cast<LayoutCastOp>(op)) {
    return fragmentsOf(op, cast.getNewLayout(), cast.getX());
  } else if (auto extract = dyn_cast<LLVM::ExtractValueOp>(op)) {
    set("word", firstWordOf(extract.getContainer().getType(), extract.getPosition()));
  } else if (auto insert = dyn_cast<LLVM::InsertValueOp>(op)) {
    set("word", firstWordOf(insert.getContainer().getType(), insert.getPosition()));
  } else if (auto pointer = dyn_cast<LLVM::GEPOp>(op)) {
    const Type element = pointer.getElemType();
    const int64_t bits = storageBits(getElementTypeOrSelf(element));
    if (bits == 0)
      return op->emitError("a pointer cannot be advanced in steps of " + llvm::to_string(element));
    set("element_bytes", llvm::PowerOf2Ceil(llvm::divideCeil(bits * countWords(element), 8)));
  } else if (isa<memref::AllocaOp>(op) && spaceOf(op->getResult(0).getType()) != Space::Global) {
    set("has_space", {});
  }
  return success();
}

} // namespace

int64_t countWords(Type type) {
  uint64_t words = 1;
  if (const auto vector = dyn_cast<VectorType>(type)) {
    for (const int64_t size : vector.getShape())
      words = llvm::SaturatingMultiply<uint64_t>(words, size);
  } else if (const auto array = dyn_cast<LLVM::LLVMArrayType>(type)) {
    words = llvm::SaturatingMultiply<uint64_t>(array.getNumElements(),
                                               countWords(array.getElementType()));
  } else if (const auto structure = dyn_cast<LLVM::LLVMStructType>(type)) {
    words = 0;
    for (const Type member : structure.getBody())
      words += countWords(member);
  }
  if (isa<LLVM::LLVMVoidType>(type))
    return 0;
  return isa<MemRefType>(type) ? 3 : std::min<uint64_t>(words, kMaxWords + 1);
}

#define GEN_PASS_DEF_CONVERTTOREFERENCE
#include "compiler/Conversion/MosaicToReference/Passes.h.inc"

struct ConvertToReference : impl::ConvertToReferenceBase<ConvertToReference> {
  LogicalResult runOnKernel(const Kernel &kernel) override {
    kernel.function->setAttr(kTargetAttr, StringAttr::get(kernel.function->getContext(), "cpu"));
    const DenseSet<Value> tiles = findTiles(*kernel.body);
    const auto describe = [&](Operation *op) -> LogicalResult {
      if (failed(describeOperation(op, tiles)))
        return failure();
      for (Region &region : op->getRegions())
        if (!region.empty() && !region.hasOneBlock())
          return op->emitError("a kernel's control flow must be structured, as that of `scf` is");
      return success(llvm::all_of(valuesDefinedBy(op), [&](Value value) {
        return succeeded(describeValue(value, tiles.contains(value)));
      }));
    };
    return failed(describe(kernel.function)) ? failure()
                                             : kernel.forEachOp(describe, WalkOrder::PreOrder);
  }
};

} // namespace tilewire::mosaic
