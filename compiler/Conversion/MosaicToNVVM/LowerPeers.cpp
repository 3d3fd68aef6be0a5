// How a kernel reaches other PEs. Their heaps lie evenly spaced, so a peer's copy is at a multiple
// of one stride from this PE's, and is one more dimension of a tensor map. The PEs and the stride
// are given at launch, so one kernel serves every size of job.
//
// An operation on every PE's copy is a loop over the PEs. One that the switch can do is also
// written as `multimem` instructions, which run if the launch has a multicast mapping.

#include "compiler/Conversion/MosaicToNVVM/Addresses.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/Regex.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

constexpr const char *kNoSuchPe = "names PE {}, which the job does not have";

bool hasType(Operation *call, TypeRange operands, Type result) {
  return call->getOperandTypes() == operands && call->getResultTypes() == TypeRange(result);
}

LogicalResult lowerPeerCall(Emitter &emit, Operation *op) {
  const Type number = emit.getI32Type();
  const Type pointer = emit.getType<LLVM::LLVMPointerType>();
  const StringRef callee = calleeOf(op);
  Value result;
  if ((callee == "nvshmem_my_pe" || callee == "nvshmem_n_pes") && hasType(op, {}, number)) {
    emit.leastPes = std::max<int64_t>(emit.leastPes, 1);
    result = emit.given(callee == "nvshmem_my_pe" ? Given::Pe : Given::Pes);
  } else if (callee == kPeerPointerCall && hasType(op, {pointer, number}, pointer)) {
    if (failed(requireSymmetric(emit, op, op->getOperand(0))) ||
        failed(verifyPe(emit, op, op->getOperand(1))))
      return failure();
    result =
        pointerOnPe(emit, emit.scalar(op->getOperand(0)), checkedPe(emit, op, op->getOperand(1)));
  } else if (callee == kMulticastPointerCall && hasType(op, {number, pointer}, pointer)) {
    if (getConstantIntValue(op->getOperand(0)) != 0)
      return op->emitOpError("can multicast only to the world, which is the constant team 0");
    result = emit.scalar(op->getOperand(1));
  } else {
    return notLowered(op, "of `" + callee + "` with these types");
  }
  return emit.replace(op, {result});
}

// Both functions give values of these types. The first is not called unless `isPossible`.
Values bySwitchOrLoop(Emitter &emit, bool isPossible, TypeRange types,
                      function_ref<Values()> bySwitch, function_ref<Values()> byLoop) {
  if (!isPossible || emit.architecture.capability < 90)
    return byLoop();
  return emit.choose(emit.equals(emit.given(Given::Multicast), 0), types, byLoop, bySwitch);
}

Value multicastPointer(Emitter &emit, Value pointer) {
  return emit.advance(pointer, emit.given(Given::Multicast));
}

// What one `multimem` instruction moves. Only floats come in vectors.
struct SwitchForm {
  // `operation` is as PTX has it, and empty for a plain store.
  static std::optional<SwitchForm> of(StringRef operation, bool isSigned, Type element,
                                      int64_t run) {
    const int64_t bits = element.getIntOrFloatBitWidth();
    const int64_t words = run * bits / 32;
    const std::string vector = words > 1 ? ".v" + std::to_string(words) : "";
    const Type word = IntegerType::get(element.getContext(), 32);
    if (words == 0 || bits < 8)
      return std::nullopt;
    if (operation.empty() && bits <= 32)
      return SwitchForm{vector + ".f32", word, words, run / words};
    if (operation.empty())
      return SwitchForm{".b64", IntegerType::get(element.getContext(), 64), 1, 1};
    const std::string name = "." + operation.str();
    if (element.isF32() || element.isF16() || element.isBF16())
      return SwitchForm{name + vector +
                            (bits == 32        ? ".f32"
                             : element.isF16() ? ".f16x2"
                                               : ".bf16x2"),
                        word, words, run / words};
    if (!element.isInteger(32) && !element.isInteger(64))
      return std::nullopt;
    const bool isOrder = operation == "min" || operation == "max";
    const char *kind = isOrder && isSigned ? ".s" : isOrder || operation == "add" ? ".u" : ".b";
    return SwitchForm{name + kind + std::to_string(bits), element, 1, 1};
  }

  [[nodiscard]] std::string registers(size_t first) const {
    return words == 1 ? "$" + std::to_string(first) : operandList(first, words);
  }

  std::string suffix;
  Type word;
  // How many of those, and how many elements in each.
  int64_t words, each;
};

// Reduces in the order of the PEs, so that all get the same bits. Floats are combined in f32.
Values reduceByLoop(Emitter &emit, MultimemLoadReduceOp op, const Reference &ref,
                    const ThreadLayout &layout) {
  using enum vector::CombiningKind;
  constexpr std::array kKinds{ADD, MINNUMF, MAXNUMF, AND, OR, XOR, MINUI, MAXUI, MINSI, MAXSI};
  const Type element = op.getType().getElementType();
  const bool isHalf = element.isF16() || element.isBF16();
  const auto kind = kKinds[static_cast<size_t>(op.getReductionType())];
  const auto loadFrom = [&](Value pe) {
    Values values = loadTile(emit, {ref.view, pointerOnPe(emit, ref.base, pe), ref.start}, layout,
                             carrier(element));
    return isHalf ? emit.resizeAll(values, emit.getF32Type()) : decodeFloats(emit, values, element);
  };
  Values totals = scf::ForOp::create(
                      emit, emit.i32(1), emit.given(Given::Pes), emit.i32(1), loadFrom(emit.i32(0)),
                      [&](OpBuilder &body, Location, Value pe, ValueRange before) {
                        emit.setInsertionPointToStart(body.getInsertionBlock());
                        Values after = loadFrom(pe);
                        for (auto [old, value] : llvm::zip(before, after))
                          value = vector::makeArithReduction(emit, op.getLoc(), kind, old, value);
                        scf::YieldOp::create(emit, after);
                      })
                      .getResults();
  return isHalf ? emit.resizeAll(totals, element) : encodeFloats(emit, totals, element);
}

LogicalResult lowerLoadReduce(Emitter &emit, MultimemLoadReduceOp op) {
  const Type element = op.getType().getElementType();
  if (!isTile(op))
    return notLowered(op, "into a thread's own registers");
  if (failed(requireSymmetric(emit, op, op.getSource())))
    return failure();
  const Reference ref = emit.reference(op.getSource());
  const ThreadLayout layout = layoutOf(op);
  Addresses addresses(emit, {ref.view, multicastPointer(emit, ref.base), ref.start}, layout);

  const StringRef name = stringifyEnum(op.getReductionType());
  const bool isNarrowSum = name == "add" && element.getIntOrFloatBitWidth() == 16;
  const std::optional<SwitchForm> form = SwitchForm::of(
      isNarrowSum ? "add.acc::f32" : name.take_back(3), name[0] == 's', element, addresses.run);
  const auto bySwitch = [&] {
    Values values;
    while (values.size() < addresses.size())
      for (const Value word : emit.assemble(
               "multimem.ld_reduce.relaxed.sys.global" + form->suffix + " " + form->registers(0) +
                   ", [$" + Twine(form->words) + "];",
               addresses.pointerTo(values.size()), SmallVector<Type>(form->words, form->word)))
        values.append(emit.unpack(word, element, form->each));
    return values;
  };
  return emit.replace(op, bySwitchOrLoop(emit, form.has_value(),
                                         SmallVector<Type>(addresses.size(), carrier(element)),
                                         bySwitch,
                                         [&] { return reduceByLoop(emit, op, ref, layout); }));
}

struct MultimemAssembly {
  // The text with the plain instruction in its place, and the operand that is its address.
  std::string plain;
  unsigned address = 0;
};

// A loop repeats all of the text, so beside one store or reduction it may hold only fences.
std::optional<MultimemAssembly> readMultimemAssembly(StringRef text) {
  const llvm::Regex pattern(
      R"(^([{[:space:]]*(@!?\$[0-9]+[[:space:]]+)?)multimem\.((st|red)\.[^[:space:][]*))"
      R"(([[:space:]]*\[\$([0-9]+)[^;]*;([[:space:]]*fence\.[^;]*;)*[}[:space:]]*)$)");
  SmallVector<StringRef> groups;
  MultimemAssembly assembly;
  if (!pattern.match(text, &groups) || groups[6].getAsInteger(10, assembly.address))
    return std::nullopt;
  std::string opcode = groups[3].str();
  if (const size_t at = opcode.find(".add"); at != std::string::npos && groups[3].contains("f16"))
    opcode.insert(at + 4, ".noftz");
  assembly.plain = (groups[1] + opcode + groups[5]).str();
  return assembly;
}

LogicalResult lowerAssembly(Emitter &emit, LLVM::InlineAsmOp op) {
  if (failed(copyScalarOperation(emit, op)))
    return failure();
  if (!op.getAsmString().contains("multimem."))
    return success();
  const std::optional<MultimemAssembly> assembly = readMultimemAssembly(op.getAsmString());
  if (!assembly || op.getConstraints().contains('=') || assembly->address >= op.getNumOperands() ||
      op.getOperand(assembly->address).getType() != emit.getType<LLVM::LLVMPointerType>())
    return notLowered(op, "with `multimem`, but for one `st` or `red` at a pointer and fences,");
  if (failed(requireSymmetric(emit, op, op.getOperand(assembly->address))))
    return failure();
  Operation *model = &*std::prev(emit.getInsertionPoint());
  const Value pointer = model->getOperand(assembly->address);
  const auto writeAt = [&](Value address, StringRef text) {
    auto copy = cast<LLVM::InlineAsmOp>(emit.clone(*model));
    copy.setOperand(assembly->address, address);
    copy.setAsmString(text);
    return Values();
  };
  bySwitchOrLoop(
      emit, true, {}, [&] { return writeAt(multicastPointer(emit, pointer), op.getAsmString()); },
      [&] {
        forEachPe(emit,
                  [&](Value pe) { writeAt(pointerOnPe(emit, pointer, pe), assembly->plain); });
        return Values();
      });
  model->erase();
  return success();
}

} // namespace

LogicalResult requireSymmetric(Emitter &emit, Operation *op, Value pointer) {
  const Origin origin = Origin::of(pointer);
  if (origin.isElsewhere)
    return op->emitOpError("reaches other PEs, and so needs a place in a parameter of the kernel");
  if (origin.isOnPeer || (origin.isMulticast && !isMultimem(op)))
    return op->emitOpError("reaches other PEs, and so needs a place in this PE's own memory");
  emit.symmetric.insert(origin.parameters.begin(), origin.parameters.end());
  emit.leastPes = std::max<int64_t>(emit.leastPes, 1);
  return success();
}

LogicalResult verifyPe(Emitter &emit, Operation *op, Value pe, Value predicate) {
  if (op->getBlock() == emit.kernel.body && !predicate)
    emit.leastPes = std::max<int64_t>(emit.leastPes, getConstantIntValue(pe).value_or(0) + 1);
  return verifyLimits(op, Limit{pe, kNoSuchPe, 0});
}

Value checkedPe(Emitter &emit, Operation *op, Value pe, Value predicate) {
  const Value isOutside =
      emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::uge, emit.scalar(pe), emit.given(Given::Pes));
  trapIf(emit, op, emit.both(isOutside, emit.scalar(predicate)), emit.scalar(pe), kNoSuchPe);
  return emit.scalar(pe);
}

Value pointerOnPe(Emitter &emit, Value pointer, Value pe) {
  const Value steps =
      emit.resize(emit.make<LLVM::SubOp>(pe, emit.given(Given::Pe)), emit.getI64Type());
  return emit.advance(pointer, emit.make<LLVM::MulOp>(steps, emit.given(Given::HeapStride)));
}

void forEachPe(Emitter &emit, function_ref<void(Value)> body) {
  const Value own = emit.given(Given::Pe);
  const Value count = emit.given(Given::Pes);
  const OpBuilder::InsertionGuard guard(emit);
  auto loop = scf::ForOp::create(emit, own, emit.add(own, count), emit.i32(1));
  emit.setInsertionPointToStart(loop.getBody());
  const Value turn = loop.getInductionVar();
  body(emit.make<LLVM::UMinOp>(turn, emit.make<LLVM::SubOp>(turn, count)));
}

LogicalResult storeOnEveryPe(Emitter &emit, VectorStoreOp op, const Reference &ref,
                             const Tile &tile,
                             function_ref<LogicalResult(const Reference &)> storeOnOne) {
  if (failed(requireSymmetric(emit, op, op.getDestination())))
    return failure();
  LogicalResult result = success();
  const auto byLoop = [&] {
    forEachPe(emit, [&](Value pe) {
      result = storeOnOne({ref.view, pointerOnPe(emit, ref.base, pe), ref.start});
    });
    return Values();
  };
  if (ref.view.packing != 1) {
    byLoop();
    return result;
  }
  Addresses addresses(emit, {ref.view, multicastPointer(emit, ref.base), ref.start}, tile.layout);
  const Type element = getElementTypeOrSelf(op.getValueToStore());
  const std::optional<AtomicKind> kind = op.getAtomicType();
  const std::optional<SwitchForm> form =
      SwitchForm::of(kind ? stringifyEnum(*kind) : "", !isUnsigned(op), element, addresses.run);
  const bool isLacking = kind && (llvm::is_contained(tile.layout.strides, 0) ||
                                  (isa<FloatType>(element) && kind != AtomicKind::Add));
  const auto bySwitch = [&] {
    const int64_t count = form->words * form->each;
    for (size_t index = 0; index < tile.values.size(); index += count) {
      Values operands{addresses.pointerTo(index)};
      operands.append(
          emit.packAll(ValueRange(tile.values).slice(index, count), form->word, form->each));
      emit.assemble(Twine(kind ? "multimem.red" : "multimem.st") + ".relaxed.sys.global" +
                        form->suffix + " [$0], " + form->registers(1) + ";",
                    operands);
    }
    return Values();
  };
  bySwitchOrLoop(emit, form && !isLacking, {}, bySwitch, byLoop);
  return result;
}

void addPeerRules(Rules &rules) {
  rules.add(lowerLoadReduce, lowerAssembly);
  rules.addFor<LLVM::CallOp, func::CallOp>(lowerPeerCall);
}

} // namespace tilewire::mosaic
