// Writes a kernel for reference execution. Operations are copied as they are, and gain attributes
// for what only MLIR's types and the algebra of layouts can tell.

#include "abi/mosaic_program.h"
#include "compiler/Dialect/MosaicGPU/MosaicGPU.h"
#include "compiler/Target/Mosaic/Kernel.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/EquivalenceClasses.h"

#include <map>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// Far more than the registers of a warpgroup hold.
constexpr int64_t kMaxWords = int64_t{1} << 22;

using Numbers = SmallVector<int64_t>;

struct Field {
  std::string text;
  Numbers numbers;
};
using Fields = std::map<std::string, Field>;

template <typename Printable>
std::string toText(Printable printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

void put(std::string &out, int64_t number) { out += std::to_string(number) + " "; }

void putText(std::string &out, StringRef text) {
  put(out, std::ssize(text));
  for (const char letter : text)
    out += letter == '\0' ? ' ' : letter;
}

void putList(std::string &out, ArrayRef<int64_t> numbers) {
  put(out, std::ssize(numbers));
  for (const int64_t number : numbers)
    put(out, number);
}

Numbers flatten(const IndexMap &map) {
  Numbers numbers;
  for (const Digit &digit : map.digits)
    numbers.append({digit.size, digit.stride});
  return numbers;
}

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
  const std::string text = toText(attribute);
  const StringRef word = StringRef(text).rtrim('>');
  return {word.substr(word.find_last_of("< @") + 1).str(), {}};
}

// Saturates just above the limit.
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

// So that no sum of offsets overflows, and each fits in a pointer of reference execution.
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
    if (!op->getParentOfType<CustomPrimitiveOp>() || isa<MosaicGPUDialect>(op->getDialect()))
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

class Writer {
public:
  explicit Writer(const Kernel &kernel) : kernel(kernel), tiles(findTiles(*kernel.body)) {}

  FailureOr<std::string> run() {
    Fields fields;
    for (const NamedAttribute entry : kernel.module->getAttrs())
      if (StringRef name = entry.getName(); name.consume_front("tilewire.") && name != "parameters")
        fields[name.str()] = toField(entry.getValue());
    fields["name"].text = SymbolTable::getSymbolName(kernel.function).str();
    fields["grid"].numbers = Numbers(ArrayRef<int64_t>(kernel.grid));
    fields["cluster"].numbers = Numbers(ArrayRef<int64_t>(kernel.cluster));
    fields["block"].numbers = Numbers(ArrayRef<int64_t>(kernel.block));
    fields["shared_bytes"].numbers = {*kernel.sharedBytes};
    fields["open_ended"].numbers = {kernel.isOpenEnded ? 1 : 0};
    putText(code, "kernel");
    putText(code, "");
    putList(code, {});
    putList(code, {});
    putFields(fields);
    put(code, 1);
    putBlock(*kernel.body);
    if (hasFailed)
      return failure();

    std::string rest;
    put(rest, std::ssize(typeIndices));
    rest += types;
    putList(rest, valueTypes);
    rest += code;
    std::string program(kProgramMagic);
    put(program, kProgramVersion);
    put(program, checksum(rest));
    return program + rest;
  }

private:
  void refuse(Location location, const Twine &why) {
    if (!std::exchange(hasFailed, true))
      emitError(location) << why;
  }

  int64_t indexOfType(Value value) {
    const Type type = value.getType();
    const auto shaped = dyn_cast<ShapedType>(type);
    const auto memref = dyn_cast<MemRefType>(type);
    const Type element = shaped ? shaped.getElementType() : type;
    const ValueKind kind = memref                  ? ValueKind::Reference
                           : tiles.contains(value) ? ValueKind::Tile
                           : isa<NoneType>(type)   ? ValueKind::Unknown
                                                   : ValueKind::Thread;
    const auto [entry, isNew] =
        typeIndices.try_emplace({type, static_cast<int>(kind)}, typeIndices.size());
    if (!isNew)
      return entry->second;

    Numbers strides;
    int64_t offset = 0;
    const int64_t words = countWords(type);
    const bool isBytes =
        memref && memref.getRank() == 1 && element.isInteger(8) && spaceOf(type) == Space::Shared;
    if ((shaped && !memref && !isa<VectorType>(type)) ||
        (shaped && !shaped.hasStaticShape() && !isBytes) ||
        (memref && (failed(memref.getStridesAndOffset(strides, offset)) ||
                    ShapedType::isDynamicShape(strides))))
      refuse(value.getLoc(), "the sizes and strides of " + toText(type) + " must be static");
    else if (memref && !isAddressable(memref.getShape(), strides))
      refuse(value.getLoc(), toText(type) + " is too large");
    else if (words * (kind == ValueKind::Tile ? 1 : kThreads) > kMaxWords)
      refuse(value.getLoc(), toText(type) + " is too large for a warpgroup's registers");
    const bool isWord = isa<IndexType, BarrierType, NoneType, LLVM::LLVMPointerType,
                            LLVM::LLVMStructType, LLVM::LLVMArrayType, LLVM::LLVMVoidType>(element);
    put(types, static_cast<int64_t>(kind));
    putText(types, isWord ? "i64" : toText(element));
    put(types, words);
    putList(types, shaped && shaped.hasRank() ? shaped.getShape() : ArrayRef<int64_t>());
    putList(types, strides);
    return entry->second;
  }

  void putValues(ValueRange values) {
    put(code, std::ssize(values));
    for (const Value value : values) {
      const auto [entry, isNew] = slots.try_emplace(value, slots.size());
      if (isNew)
        valueTypes.push_back(indexOfType(value));
      put(code, entry->second);
    }
  }

  void putFields(const Fields &fields) {
    put(code, std::ssize(fields));
    for (const auto &[name, field] : fields) {
      putText(code, name);
      putText(code, field.text);
      putList(code, field.numbers);
    }
  }

  void putBlock(Block &block) {
    putValues(block.getArguments());
    put(code, std::ssize(block.getOperations()));
    for (Operation &op : block)
      putOp(&op);
  }

  // Each buffer is its address, swizzle, whether it is tiled, and the digits of its order.
  void describeBuffers(ValueRange values, Fields &fields) const {
    for (const auto [index, value] : llvm::enumerate(values)) {
      if (const auto found = kernel.placements.find(value); found != kernel.placements.end()) {
        const Placement &placement = found->second;
        Numbers &numbers = fields["placement" + std::to_string(index)].numbers;
        numbers = {placement.address, placement.swizzle, placement.isTiled ? 1 : 0};
        numbers.append(flatten(placement.order));
      }
    }
  }

  Fragments fragmentsOf(Operation *op, Attribute layout, Value vector) {
    auto fragments = applyLayout(layout, cast<VectorType>(vector.getType()).getShape());
    if (fragments)
      return *fragments;
    refuse(op->getLoc(), toText(layout) + " does not fit " + toText(vector.getType()) + ": " +
                             llvm::toString(fragments.takeError()));
    return {};
  }

  void describeFragments(UnrealizedConversionCastOp cast, Fields &fields) {
    const auto isTile = [&](ValueRange values) {
      return values.size() == 1 && tiles.contains(values[0]);
    };
    const Attribute layout = cast->getAttr("layout");
    if (layout && isTile(cast.getInputs()) != isTile(cast.getOutputs())) {
      const Value tile = isTile(cast.getInputs()) ? cast.getOperand(0) : cast.getResult(0);
      fields["fragments"].numbers = flatten(fragmentsOf(cast, layout, tile).byThread());
    }
  }

  // What the module states. Reference execution infers no layouts.
  static std::string statedLayout(Value value) {
    Operation *op = value.getDefiningOp();
    if (op != nullptr && op->hasAttr("new_layout"))
      return toText(op->getAttr("new_layout"));
    return "no stated layout";
  }

  void describe(Operation *op, Fields &fields) {
    describeBuffers(isa<RunScopedOp>(op) ? ValueRange(op->getRegion(0).getArguments())
                                         : ValueRange(op->getResults()),
                    fields);
    if (auto cast = dyn_cast<UnrealizedConversionCastOp>(op)) {
      describeFragments(cast, fields);
    } else if (auto layout = dyn_cast<LayoutCastOp>(op)) {
      fragmentsOf(op, layout.getNewLayout(), layout.getX());
    } else if (auto print = dyn_cast<PrintLayoutOp>(op)) {
      fields["layout"].text = statedLayout(print.getValue());
    } else if (auto extract = dyn_cast<LLVM::ExtractValueOp>(op)) {
      fields["word"].numbers = {firstWordOf(op->getOperand(0).getType(), extract.getPosition())};
    } else if (auto insert = dyn_cast<LLVM::InsertValueOp>(op)) {
      fields["word"].numbers = {firstWordOf(op->getOperand(0).getType(), insert.getPosition())};
    } else if (auto pointer = dyn_cast<LLVM::GEPOp>(op)) {
      const Type element = pointer.getElemType();
      const int64_t bits = storageBits(getElementTypeOrSelf(element));
      if (bits == 0)
        refuse(op->getLoc(), "a pointer cannot be advanced in steps of " + toText(element));
      fields["element_bytes"].numbers = {static_cast<int64_t>(
          llvm::PowerOf2Ceil(llvm::divideCeil(bits * countWords(element), 8)))};
    } else if (op->getName().getStringRef() == "memref.alloca" &&
               spaceOf(op->getResult(0).getType()) != Space::Global) {
      fields["has_space"] = {};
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
      fields[entry.getName().str()] = toField(entry.getValue());
    describe(op, fields);
    putText(code, op->getName().getStringRef());
    putText(code, place);
    putValues(op->getOperands());
    putValues(op->getResults());
    putFields(fields);
    put(code, op->getNumRegions());
    for (Region &region : op->getRegions()) {
      if (!region.empty() && !region.hasOneBlock())
        refuse(op->getLoc(), "a kernel's control flow must be structured, as that of `scf` is");
      Block empty;
      putBlock(region.empty() ? empty : region.front());
    }
  }

  const Kernel &kernel;
  DenseSet<Value> tiles;
  DenseMap<std::pair<Type, int>, int64_t> typeIndices;
  DenseMap<Value, int64_t> slots;
  Numbers valueTypes;
  std::string types, code, latestPlace;
  bool hasFailed = false;
};

} // namespace

FailureOr<std::string> writeProgram(const Kernel &kernel) { return Writer(kernel).run(); }

} // namespace tilewire::mosaic
