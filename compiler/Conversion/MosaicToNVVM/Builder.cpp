#include "compiler/Conversion/MosaicToNVVM/Builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

std::string constraintFor(Type type) {
  if (type.isF32())
    return "f";
  const unsigned bits = type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 64;
  return bits == 1 ? "b" : bits == 16 ? "h" : bits == 32 ? "r" : "l";
}

// LLVM would move such elements through memory to put them into wider ones.
int64_t bitsIfNarrow(Type element, Type packed) {
  const bool isNarrow = element.isInteger(2) || element.isInteger(4);
  return isNarrow && getElementTypeOrSelf(packed) != element ? element.getIntOrFloatBitWidth() : 0;
}

// LLVM's own vectors have one dimension.
bool isNested(Type type) { return isa<VectorType>(type) && cast<VectorType>(type).getRank() != 1; }

SmallVector<int64_t> indicesIn(Type vector, int64_t position) {
  return delinearize(position, computeStrides(cast<VectorType>(vector).getShape()));
}

Values inlineAssembly(ThreadBuilder &emit, const Twine &text, ValueRange operands,
                      TypeRange results, size_t tied, bool hasEffects) {
  SmallVector<std::string> constraints;
  for (const Type type : results)
    constraints.push_back("=" + constraintFor(type));
  SmallVector<Value> ordered(operands.drop_front(tied));
  for (const Value operand : ordered)
    constraints.push_back(constraintFor(operand.getType()));
  for (size_t index = 0; index < tied; ++index) {
    constraints.push_back(std::to_string(index));
    ordered.push_back(operands[index]);
  }
  SmallVector<Type> types(results);
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(emit.getContext(), types)};
  Operation *op =
      LLVM::InlineAsmOp::create(emit, types, ordered, text.str(), llvm::join(constraints, ","),
                                hasEffects, false, LLVM::TailCallKind::None, nullptr, nullptr);
  if (results.size() <= 1)
    return op->getResults();
  Values values;
  for (int64_t index = 0; index < std::ssize(results); ++index)
    values.push_back(emit.make<LLVM::ExtractValueOp>(op->getResult(0), ArrayRef(index)));
  return values;
}

template <typename X, typename Y, typename Z>
Value readAxis(ThreadBuilder &emit, int axis) {
  const Type type = emit.getI32Type();
  return axis == 0 ? emit.make<X>(type) : axis == 1 ? emit.make<Y>(type) : emit.make<Z>(type);
}

} // namespace

std::string operandList(size_t first, size_t count) {
  std::string text;
  for (size_t index = first; index < first + count; ++index)
    text += (text.empty() ? "{$" : ", $") + std::to_string(index);
  return text + "}";
}

Value ThreadBuilder::integer(Type type, int64_t value) {
  const APInt bits(type.getIntOrFloatBitWidth(), value, true, true);
  return make<LLVM::ConstantOp>(type, getIntegerAttr(type, bits));
}

Value ThreadBuilder::resize(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().isIndex() || type.isIndex())
    return make<arith::IndexCastOp>(type, value);
  const Type from = getElementTypeOrSelf(value), to = getElementTypeOrSelf(type);
  const bool grows = from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth();
  if (isa<FloatType>(to))
    return grows ? make<LLVM::FPExtOp>(type, value) : make<LLVM::FPTruncOp>(type, value);
  return grows ? make<LLVM::SExtOp>(type, value) : make<LLVM::TruncOp>(type, value);
}

Values ThreadBuilder::resizeAll(Values values, Type type) {
  for (Value &value : values)
    value = resize(value, type);
  return values;
}

Value ThreadBuilder::evaluate(const IndexMap &map, Value index) {
  Value sum = integer(index.getType(), 0);
  if (map.digits.empty())
    return sum;
  for (const Digit &digit : llvm::reverse(llvm::drop_begin(map.digits))) {
    const Value size = integer(index.getType(), digit.size);
    sum = add(sum, times(make<LLVM::URemOp>(index, size), digit.stride));
    index = make<LLVM::UDivOp>(index, size);
  }
  return add(sum, times(index, map.digits.front().stride));
}

Value ThreadBuilder::weighBits(Value bits, ArrayRef<int64_t> weights, Type type) {
  Value sum = integer(type, 0);
  for (size_t low = 0, high = 1; low < weights.size(); low = high++) {
    while (high < weights.size() && weights[high] == 2 * weights[high - 1])
      ++high;
    if (weights[low] != 0)
      sum = add(sum, times(resize(masked(shiftedRight(bits, low), (1 << (high - low)) - 1), type),
                           weights[low]));
  }
  return sum;
}

Value ThreadBuilder::pack(ValueRange elements, Type type) {
  if (isNested(type)) {
    Value nested = make<arith::ConstantOp>(getZeroAttr(type));
    for (const auto [index, element] : llvm::enumerate(elements))
      nested = make<vector::InsertOp>(element, nested, indicesIn(type, index));
    return nested;
  }
  if (elements.size() == 1 && !isa<VectorType>(type))
    return reinterpret(elements[0], type);
  if (const int64_t bits = bitsIfNarrow(elements[0].getType(), type); bits != 0) {
    Values bytes;
    for (const auto [index, element] : llvm::enumerate(elements)) {
      const Value moved = times(make<LLVM::ZExtOp>(getI8Type(), element), 1 << index * bits % 8);
      if (index * bits % 8 == 0)
        bytes.push_back(moved);
      else
        bytes.back() = make<LLVM::OrOp>(bytes.back(), moved);
    }
    return type.isInteger(4) ? resize(bytes[0], type) : pack(bytes, type);
  }
  Value vector = make<LLVM::PoisonOp>(VectorType::get(elements.size(), elements[0].getType()));
  for (const auto [index, element] : llvm::enumerate(elements))
    vector = make<LLVM::InsertElementOp>(vector, element, i32(index));
  return reinterpret(vector, type);
}

Values ThreadBuilder::unpack(Value packed, Type element, int64_t count) {
  if (isNested(packed.getType()))
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) {
      return make<vector::ExtractOp>(packed, indicesIn(packed.getType(), index));
    });
  if (count == 1 && !isa<VectorType>(packed.getType()))
    return {reinterpret(packed, element)};
  if (const int64_t bits = bitsIfNarrow(element, packed.getType()); bits != 0) {
    const Values bytes =
        count * bits < 8 ? Values{packed} : unpack(packed, getI8Type(), count * bits / 8);
    Values elements;
    for (int64_t index = 0; index < count; ++index)
      elements.push_back(resize(shiftedRight(bytes[index * bits / 8], index * bits % 8), element));
    return elements;
  }
  const Value vector = reinterpret(packed, VectorType::get(count, element));
  Values elements;
  for (int64_t index = 0; index < count; ++index)
    elements.push_back(make<LLVM::ExtractElementOp>(vector, i32(index)));
  return elements;
}

Values ThreadBuilder::packAll(ValueRange elements, Type type, int64_t count) {
  Values packed;
  for (size_t index = 0; index < elements.size(); index += count)
    packed.push_back(pack(elements.slice(index, count), type));
  return packed;
}

Values ThreadBuilder::unpackAll(ValueRange packed, Type element, int64_t count) {
  Values elements;
  for (const Value each : packed)
    elements.append(unpack(each, element, count));
  return elements;
}

Values ThreadBuilder::assemble(const Twine &text, ValueRange operands, TypeRange results,
                               size_t tied) {
  return inlineAssembly(*this, text, operands, results, tied, true);
}

Value ThreadBuilder::compute(const Twine &text, ValueRange operands, Type result) {
  return inlineAssembly(*this, text, operands, result, 0, false)[0];
}

Values ThreadBuilder::pin(ValueRange values) {
  const Type element = values[0].getType();
  const int64_t bits = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 0;
  if (bits == 32 || bits == 64)
    return assemble("", values, values.getTypes(), values.size());
  const size_t count = bits == 8 || bits == 16 ? 32 / bits : 0;
  if (count == 0 || values.size() % count != 0)
    return values;
  return unpackAll(pin(packAll(values, getI32Type(), count)), element, count);
}

Value ThreadBuilder::threadId(int axis) {
  return readAxis<NVVM::ThreadIdXOp, NVVM::ThreadIdYOp, NVVM::ThreadIdZOp>(*this, axis);
}

Value ThreadBuilder::blockId(int axis) {
  return readAxis<NVVM::BlockIdXOp, NVVM::BlockIdYOp, NVVM::BlockIdZOp>(*this, axis);
}

Value ThreadBuilder::blockInCluster(int axis) {
  return readAxis<NVVM::BlockInClusterIdXOp, NVVM::BlockInClusterIdYOp, NVVM::BlockInClusterIdZOp>(
      *this, axis);
}

Value ThreadBuilder::shuffle(StringRef mode, Value value, int64_t lane) {
  const int64_t bits = value.getType().getIntOrFloatBitWidth();
  const Value whole = reinterpret(value, getIntegerType(bits));
  Values words = bits > 32 ? unpack(whole, getI32Type(), 2) : Values{resize(whole, getI32Type())};
  for (Value &word : words)
    word = assemble("shfl.sync." + mode + ".b32 $0, $1, " + Twine(lane) + ", 31, -1;", word,
                    getI32Type())[0];
  return bits > 32 ? pack(words, value.getType())
                   : reinterpret(resize(words[0], whole.getType()), value.getType());
}

Value ThreadBuilder::call(StringRef name, ValueRange operands, Type result) {
  auto module = getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    const InsertionGuard guard(*this);
    setInsertionPointToStart(module.getBody());
    callee = LLVM::LLVMFuncOp::create(
        *this, name, LLVM::LLVMFunctionType::get(result, llvm::to_vector(operands.getTypes())));
  }
  return LLVM::CallOp::create(*this, callee, operands).getResult();
}

void ThreadBuilder::when(Value condition, function_ref<void()> body) {
  const InsertionGuard guard(*this);
  setInsertionPointToStart(scf::IfOp::create(*this, getLoc(), condition, false).thenBlock());
  body();
}

Values ThreadBuilder::choose(Value condition, TypeRange types, function_ref<Values()> ifTrue,
                             function_ref<Values()> ifFalse) {
  const InsertionGuard guard(*this);
  auto choice = scf::IfOp::create(*this, getLoc(), types, condition, true, true);
  setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(*this, ifTrue());
  setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(*this, ifFalse());
  return choice.getResults();
}

} // namespace tilewire::mosaic
