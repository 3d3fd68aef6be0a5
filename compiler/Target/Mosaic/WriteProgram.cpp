// Writes a kernel in the form of abi/mosaic_program.h, operation by operation.

#include "compiler/Conversion/MosaicToReference/Passes.h"
#include "compiler/Dialect/MosaicGPU/Analysis/Names.h"
#include "compiler/Target/Mosaic/Passes.h"
#include "compiler/Target/Mosaic/StoredText.h"

#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/ScopedPrinter.h"

#include <map>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

using Numbers = SmallVector<int64_t>;

struct Field {
  std::string text;
  Numbers numbers;
};
using Fields = std::map<std::string, Field>;

bool appendNumbers(Attribute attribute, Numbers &numbers) {
  const auto appendAll = [&](auto range) {
    return llvm::all_of(range, [&](Attribute each) { return appendNumbers(each, numbers); });
  };
  if (const auto integer = dyn_cast<IntegerAttr>(attribute)) {
    const APInt value = integer.getValue();
    numbers.push_back(value.getBitWidth() == 1 ? value.getZExtValue()
                                               : value.sextOrTrunc(64).getSExtValue());
  } else if (const auto real = dyn_cast<FloatAttr>(attribute)) {
    const int64_t bits = real.getValue().bitcastToAPInt().zextOrTrunc(64).getSExtValue();
    numbers.push_back(real.getType().isTF32() ? bits << 13 : bits);
  } else if (const auto wide = dyn_cast<DenseI64ArrayAttr>(attribute)) {
    llvm::append_range(numbers, wide.asArrayRef());
  } else if (const auto narrow = dyn_cast<DenseI32ArrayAttr>(attribute)) {
    llvm::append_range(numbers, narrow.asArrayRef());
  } else if (const auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attribute)) {
    return dense.isSplat() ? appendNumbers(dense.getSplatValue<Attribute>(), numbers)
                           : appendAll(dense.getValues<Attribute>());
  } else if (const auto parts = dyn_cast<CopyPartitionedAttr>(attribute)) {
    numbers.push_back(parts.getAxis());
  } else {
    return isa<ArrayAttr>(attribute) && appendAll(cast<ArrayAttr>(attribute));
  }
  return true;
}

// Of another dialect's enumeration, such as `#nvvm<shfl_kind idx>`, the last word is kept.
Field toField(Attribute attribute) {
  if (const auto string = dyn_cast<StringAttr>(attribute))
    return {string.str(), {}};
  if (Numbers numbers; appendNumbers(attribute, numbers))
    return {"", numbers};
  const std::string text = llvm::to_string(attribute);
  const StringRef word = StringRef(text).rtrim('>');
  return {word.substr(word.find_last_of("< @") + 1).str(), {}};
}

std::string describeLayout(Value value) {
  if (isInTensorMemory(value)) {
    const Attribute stated = ownerOf(value)->getAttr("new_layout");
    return stated ? llvm::to_string(stated) : "no stated layout";
  }
  return nameOfArrangement(value);
}

class ProgramWriter {
public:
  void run(ModuleOp module, const Kernel &kernel) {
    Fields fields;
    for (const NamedAttribute entry : module->getAttrs())
      if (StringRef name = entry.getName(); name.consume_front("tilewire.") && name != "parameters")
        fields[name.str()] = toField(entry.getValue());
    fields["name"].text = SymbolTable::getSymbolName(kernel.function).str();
    fields["grid"].numbers = Numbers(kernel.grid);
    fields["cluster"].numbers = Numbers(kernel.cluster);
    fields["block"].numbers = Numbers(kernel.block);
    fields["shared_bytes"].numbers = {kernel.sharedBytes()};
    fields["open_ended"].numbers = {kernel.launch().getOpenEnded() ? 1 : 0};
    putHead("kernel", "", {}, {}, fields);
    // The format has no operation that ends the kernel.
    kernel.body->back().erase();
    putRegions(kernel.function);

    StoredText file;
    file.number(typeIndices.size());
    file.contents += types.contents;
    file.list(valueTypes);
    file.contents += code.contents;
    // The C interface takes a program as a string.
    std::ranges::replace(file.contents, '\0', ' ');
    file.replace(module, kProgramMagic, kProgramVersion);
  }

private:
  int64_t indexOfType(Value value) {
    const Type type = value.getType();
    const auto memref = dyn_cast<MemRefType>(type);
    const bool isTile = isa<VectorType>(type) && !annotationOf(value, kPerThreadAttr);
    const ValueKind kind = memref                ? ValueKind::Reference
                           : isTile              ? ValueKind::Tile
                           : isa<NoneType>(type) ? ValueKind::Unknown
                                                 : ValueKind::Thread;
    const auto [entry, isNew] =
        typeIndices.try_emplace({type, static_cast<int>(kind)}, typeIndices.size());
    if (!isNew)
      return entry->second;
    const Type element = getElementTypeOrSelf(type);
    const bool isWord = isa<IndexType, BarrierType, NoneType, LLVM::LLVMPointerType,
                            LLVM::LLVMStructType, LLVM::LLVMArrayType, LLVM::LLVMVoidType>(element);
    types.number(static_cast<int64_t>(kind));
    types.text(isWord ? "i64" : llvm::to_string(element));
    types.number(countWords(type));
    types.list(shapeOf(value));
    types.list(memref ? memref.getStridesAndOffset().first : Numbers());
    return entry->second;
  }

  void putValues(ValueRange values) {
    code.number(values.size());
    for (const Value value : values) {
      const auto [entry, isNew] = slots.try_emplace(value, slots.size());
      if (isNew)
        valueTypes.push_back(indexOfType(value));
      code.number(entry->second);
    }
  }

  void putHead(StringRef name, StringRef place, ValueRange operands, ValueRange results,
               const Fields &fields) {
    code.text(name);
    code.text(place);
    putValues(operands);
    putValues(results);
    code.number(fields.size());
    for (const auto &[key, field] : fields) {
      code.text(key);
      code.text(field.text);
      code.list(field.numbers);
    }
  }

  void putRegions(Operation *op) {
    code.number(op->getNumRegions());
    for (Region &region : op->getRegions()) {
      putValues(region.getArguments());
      code.number(llvm::range_size(region.getOps()));
      for (Operation &inner : region.getOps())
        putOp(&inner);
    }
  }

  void putOp(Operation *op) {
    // What Pallas's own library writes has no line.
    const std::string own = placeOf(op->getLoc());
    const std::string place = !own.empty()          ? " at " + (latestPlace = own)
                              : latestPlace.empty() ? ""
                                                    : " after " + latestPlace;
    Fields fields;
    for (const NamedAttribute entry : op->getAttrDictionary())
      if (!llvm::is_contained({kLayoutsAttr, kPlacementsAttr, kPerThreadAttr}, entry.getName()))
        fields[entry.getName().str()] = toField(entry.getValue());
    if (isa<VectorLoadOp, VectorStoreOp>(op))
      llvm::append_range(
          fields["holders"].numbers,
          layoutOf(isa<VectorLoadOp>(op) ? op->getResult(0) : op->getOperand(0)).strides);
    if (auto print = dyn_cast<PrintLayoutOp>(op))
      fields["layout"].text = describeLayout(print.getValue());
    // Each buffer is its address, swizzle, whether it is tiled, and the digits of its order.
    int64_t buffers = 0;
    for (const Value value : valuesDefinedBy(op)) {
      if (!annotationOf(value, kPlacementsAttr))
        continue;
      const Placement placement = Placement::of(value);
      Numbers &numbers = fields["placement" + std::to_string(buffers++)].numbers;
      numbers = {placement.address, placement.swizzle, placement.isTiled ? 1 : 0};
      llvm::append_range(numbers, placement.order.toList());
    }
    putHead(op->getName().getStringRef(), place, op->getOperands(), op->getResults(), fields);
    putRegions(op);
  }

  DenseMap<std::pair<Type, int>, int64_t> typeIndices;
  DenseMap<Value, int64_t> slots;
  Numbers valueTypes;
  StoredText types, code;
  std::string latestPlace;
};

} // namespace

#define GEN_PASS_DEF_WRITEPROGRAM
#include "compiler/Target/Mosaic/Passes.h.inc"

struct WriteProgram : impl::WriteProgramBase<WriteProgram> {
  LogicalResult runOnKernel(const Kernel &kernel) override {
    if (kernel.target() != "cpu")
      return kernel.function->emitError("`convert-mosaic-to-reference` must run first");
    ProgramWriter().run(getOperation(), kernel);
    return success();
  }
};

} // namespace tilewire::mosaic
