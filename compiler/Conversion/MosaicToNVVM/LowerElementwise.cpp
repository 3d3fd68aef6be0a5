// Elementwise operations, one element at a time, or two where the GPU has 16-bit pairs.

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/MapVector.h"

#include <numbers>

using namespace mlir;

namespace tilewire::mosaic {
namespace {

// The instruction for a function with `afn`, and the factors for its operand and its result.
struct Approximation {
  StringRef instruction;
  float before = 1, after = 1;
};

std::optional<Approximation> approximationOf(Operation *op) {
  using Form = Approximation;
  return llvm::TypeSwitch<Operation *, std::optional<Form>>(op)
      .Case([](math::Exp2Op) { return Form{"ex2.approx.ftz"}; })
      .Case([](math::ExpOp) { return Form{"ex2.approx.ftz", std::numbers::log2e_v<float>}; })
      .Case([](math::Log2Op) { return Form{"lg2.approx.ftz"}; })
      .Case([](math::LogOp) { return Form{"lg2.approx.ftz", 1, std::numbers::ln2_v<float>}; })
      .Case([](math::SinOp) { return Form{"sin.approx"}; })
      .Case([](math::CosOp) { return Form{"cos.approx"}; })
      .Case([](math::TanhOp) { return Form{"tanh.approx"}; })
      .Case([](math::RsqrtOp) { return Form{"rsqrt.approx"}; })
      .Default(std::nullopt);
}

// libdevice's name for a function of f64, or nothing if LLVM has an instruction.
StringRef libraryName(Operation *op) {
  if (isa<arith::RemFOp>(op))
    return "fmod";
  if (isa<math::PowFOp>(op))
    return "pow";
  return isa<math::ExpOp, math::Exp2Op, math::ExpM1Op, math::LogOp, math::Log2Op, math::Log10Op,
             math::Log1pOp, math::SinOp, math::CosOp, math::TanOp, math::AsinOp, math::AcosOp,
             math::AtanOp, math::Atan2Op, math::SinhOp, math::CoshOp, math::TanhOp, math::AsinhOp,
             math::AcoshOp, math::AtanhOp, math::ErfOp, math::ErfcOp, math::CbrtOp, math::RsqrtOp>(
             op)
             ? op->getName().stripDialect()
             : "";
}

Value applyFunction(Emitter &emit, Operation *op, Values operands) {
  const Type type = operands[0].getType();
  if (type.getIntOrFloatBitWidth() < 32)
    operands = emit.resizeAll(operands, emit.getF32Type());
  const auto scaled = [&](Value value, float factor) {
    return factor == 1 ? value : emit.make<LLVM::FMulOp>(value, emit.real(value.getType(), factor));
  };
  const auto flags = op->getAttrOfType<arith::FastMathFlagsAttr>("fastmath");
  const std::optional<Approximation> fast = approximationOf(op);
  Value result;
  if (flags && bitEnumContainsAny(flags.getValue(), arith::FastMathFlags::afn) && !type.isF64() &&
      fast)
    result = scaled(emit.compute(fast->instruction + ".f32 $0, $1;",
                                 scaled(operands[0], fast->before), emit.getF32Type()),
                    fast->after);
  else
    result = emit.call(("__nv_" + libraryName(op) + (type.isF64() ? "" : "f")).str(), operands,
                       operands[0].getType());
  return emit.resize(result, type);
}

// The converter is slow. As bf16, the bytes 0x43 and x are 128 plus x's low seven bits; with those
// cleared instead they are 128, or 256 if x is negative.
Value bytesToBFloats(Emitter &emit, Value pair, Type type) {
  const Value word =
      emit.make<LLVM::ZExtOp>(emit.getI32Type(), emit.reinterpret(pair, emit.getI16Type()));
  const Value spread = emit.compute("prmt.b32 $0, $1, 0x43, 0x4140;", word, emit.getI32Type());
  return emit.make<LLVM::FSubOp>(emit.reinterpret(emit.masked(spread, 0xff7fff7f), type),
                                 emit.reinterpret(emit.masked(spread, 0xff80ff80), type));
}

// With its sign bit flipped, x is x + 8. In the low bits of 128 as bf16, or of 1024 as f16, it
// adds.
Value nibblesToHalves(Emitter &emit, ValueRange pair, Type type) {
  const int64_t base = getElementTypeOrSelf(type).isBF16() ? 0x43084308 : 0x64086408;
  const auto word = [&](Value each) { return emit.make<LLVM::ZExtOp>(emit.getI32Type(), each); };
  const Value spread = emit.make<LLVM::OrOp>(word(pair[0]), emit.times(word(pair[1]), 1 << 16));
  return emit.make<LLVM::FSubOp>(
      emit.reinterpret(emit.make<LLVM::XOrOp>(spread, emit.i32(base)), type),
      emit.reinterpret(emit.i32(base), type));
}

Value applyOnce(Emitter &emit, Operation *op, const Values &operands, Type type) {
  // A small float comes as f32, and may leave as f64 so that it rounds once.
  if (isa<arith::ExtFOp, arith::TruncFOp>(op) && !op->hasAttr("roundingmode"))
    return emit.resize(operands[0], type);
  if (!libraryName(op).empty())
    return applyFunction(emit, op, operands);
  if (isa<arith::SIToFPOp>(op) && type == VectorType::get(2, emit.getBF16Type()) &&
      getElementTypeOrSelf(operands[0]).isInteger(8))
    return bytesToBFloats(emit, operands[0], type);
  Operation *fresh =
      emit.insert(Operation::create(op->getLoc(), op->getName(), type, operands, NamedAttrList(),
                                    op->getPropertiesStorage(), {}, 0));
  // As in JAX and CUDA, a product and a sum may round once.
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    fresh->setAttr("fastmath",
                   emit.getAttr<arith::FastMathFlagsAttr>(
                       op->getAttrOfType<arith::FastMathFlagsAttr>("fastmath").getValue() |
                       arith::FastMathFlags::contract));
  return fresh->getResult(0);
}

bool sharesDivisors(Operation *op, const SmallVector<Values> &inputs) {
  return isa<arith::DivFOp>(op) && inputs[1][0].getType().isF32() &&
         8 * DenseSet<Value>(inputs[1].begin(), inputs[1].end()).size() <= inputs[1].size();
}

// A product with the rounded reciprocal, corrected once by its exact remainder, is the rounded
// quotient (Brisebarre, Muller and Raina, 2004). That needs numbers far from both ends of the
// range.
Values divideByFew(Emitter &emit, const Values &dividends, const Values &divisors) {
  const auto number = [&](float value) { return emit.real(emit.getF32Type(), value); };
  llvm::MapVector<Value, Value> reciprocals;
  for (const Value divisor : divisors)
    if (Value &reciprocal = reciprocals[divisor]; !reciprocal)
      reciprocal = emit.make<LLVM::FDivOp>(number(1), divisor);
  Values sizes = dividends;
  llvm::append_range(sizes, reciprocals.keys());
  Value least = number(1), most = least;
  for (const Value each : sizes) {
    const Value size = emit.make<LLVM::FAbsOp>(each);
    least = emit.make<LLVM::MinNumOp>(least, size);
    most = emit.make<LLVM::MaxNumOp>(most, size);
  }
  const Value isSafe =
      emit.both(emit.make<LLVM::FCmpOp>(LLVM::FCmpPredicate::ogt, least, number(0x1p-60)),
                emit.make<LLVM::FCmpOp>(LLVM::FCmpPredicate::olt, most, number(0x1p60)));
  const auto byReciprocal = [&](Value a, Value b) {
    const Value guess = emit.make<LLVM::FMulOp>(a, reciprocals[b]);
    const Value rest = emit.make<LLVM::FMAOp>(guess, emit.make<LLVM::FNegOp>(b), a);
    return emit.make<LLVM::FMAOp>(rest, reciprocals[b], guess);
  };
  const auto byDivision = [&](Value a, Value b) { return emit.make<LLVM::FDivOp>(a, b); };
  const auto applyToAll = [&](auto divide) {
    Values quotients;
    for (const auto [a, b] : llvm::zip(dividends, divisors))
      quotients.push_back(divide(a, b));
    return quotients;
  };
  return emit.choose(
      isSafe, ValueRange(dividends).getTypes(), [&] { return applyToAll(byReciprocal); },
      [&] { return applyToAll(byDivision); });
}

} // namespace

LogicalResult lowerElementwise(Emitter &emit, Operation *op) {
  if (op->getNumResults() != 1 || isa<MemRefType>(op->getResult(0).getType()) ||
      isa<vector::FMAOp>(op))
    return notLowered(op);
  const Value result = op->getResult(0);
  const Type given = getElementTypeOrSelf(result);
  const bool computes = !isa<arith::SelectOp, arith::BitcastOp>(op);
  const auto isOpaque = [](Value value) {
    const Type type = getElementTypeOrSelf(value);
    return carrier(type) != type && !type.isTF32() && !isSmallFloat(type);
  };
  if (computes && (isOpaque(result) || llvm::any_of(op->getOperands(), isOpaque) ||
                   (carrier(given) != given && op->hasAttr("roundingmode"))))
    return notLowered(op, "on this type, or with this `roundingmode`,");
  Type element = carrier(given);
  if (computes && isSmallFloat(given)) {
    const Type from = getElementTypeOrSelf(op->getOperand(0));
    element = from.isF64() || from.isInteger(32) || from.isInteger(64) ? emit.getF64Type()
                                                                       : emit.getF32Type();
  }

  // A thread's own vector is as a tile that it holds alone.
  const bool isOwn = isa<VectorType>(result.getType()) && !isTile(result);
  const size_t count = isOwn              ? elementsOf(result)
                       : isSpread(result) ? layoutOf(result).held(elementsOf(result)).size()
                                          : 1;
  SmallVector<Values> inputs;
  for (const Value operand : op->getOperands()) {
    if (isSpread(operand))
      inputs.push_back(emit.tile(operand).values);
    else if (isOwn && isa<VectorType>(operand.getType()))
      inputs.push_back(
          emit.unpack(emit.scalar(operand), carrier(getElementTypeOrSelf(operand)), count));
    else
      inputs.emplace_back(count, emit.scalar(operand));
    if (computes)
      inputs.back() = decodeFloats(emit, inputs.back(), getElementTypeOrSelf(operand));
  }
  const bool isPaired = count % 2 == 0 && (element.isF16() || element.isBF16()) &&
                        isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::TruncFOp,
                            arith::SIToFPOp, arith::MaximumFOp, arith::MinimumFOp>(op) &&
                        !op->hasAttr("roundingmode");
  Values values = sharesDivisors(op, inputs) ? divideByFew(emit, inputs[0], inputs[1]) : Values();
  while (values.size() < count) {
    if (isPaired && inputs[0][0].getType().isInteger(4)) {
      values.append(emit.unpack(nibblesToHalves(emit, ValueRange(inputs[0]).slice(values.size(), 2),
                                                VectorType::get(2, element)),
                                element, 2));
      continue;
    }
    Values operands;
    for (const Values &input : inputs)
      operands.push_back(isPaired ? emit.pack(ValueRange(input).slice(values.size(), 2),
                                              VectorType::get(2, input[0].getType()))
                                  : input[values.size()]);
    const Value value =
        applyOnce(emit, op, operands, isPaired ? VectorType::get(2, element) : element);
    values.append(isPaired ? emit.unpack(value, element, 2) : Values{value});
  }
  if (computes)
    values = encodeFloats(emit, values, given);
  return emit.replace(op, isOwn ? Values{emit.pack(values, carrier(result.getType()))} : values);
}

} // namespace tilewire::mosaic
