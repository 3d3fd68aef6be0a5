// Operations on every PE's copy of an array. Each is a loop over the PEs. One that the switch can
// do is also written as `multimem` instructions, which run if the launch has a multicast mapping.

#include "compiler/Target/MosaicPTX/Addresses.h"
#include "compiler/Target/MosaicPTX/Peers.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/Regex.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

// Both functions give values of these types. The first is not called unless `isPossible`.
Values bySwitchOrLoop(Lowering &lowering, bool isPossible, TypeRange types,
                      function_ref<Values()> bySwitch, function_ref<Values()> byLoop) {
  Emitter &emit = lowering.emit;
  if (!isPossible || lowering.architecture.capability < 90)
    return byLoop();
  const OpBuilder::InsertionGuard guard(emit);
  auto choice =
      scf::IfOp::create(emit, types, emit.equals(lowering.given(Given::Multicast), 0), true, true);
  for (const auto &[block, write] :
       {std::pair(choice.thenBlock(), byLoop), std::pair(choice.elseBlock(), bySwitch)}) {
    emit.setInsertionPointToStart(block);
    scf::YieldOp::create(emit, write());
  }
  return choice.getResults();
}

Value multicastPointer(Lowering &lowering, Value pointer) {
  return lowering.emit.advance(pointer, lowering.given(Given::Multicast));
}

Reference multicastReference(Lowering &lowering, Reference ref) {
  ref.base = multicastPointer(lowering, ref.base);
  return ref;
}

Reference referenceOnPe(Lowering &lowering, Reference ref, Value pe) {
  ref.base = pointerOnPe(lowering, ref.base, pe);
  return ref;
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

// In the order of the PEs, so that all get the same bits. Floats are combined in f32.
Values reduceByLoop(Lowering &lowering, MultimemLoadReduceOp op, const Reference &ref,
                    const ThreadLayout &layout) {
  constexpr std::array kCombiners{
      "llvm.add", "llvm.intr.minnum", "llvm.intr.maxnum", "llvm.and",       "llvm.or",
      "llvm.xor", "llvm.intr.umin",   "llvm.intr.umax",   "llvm.intr.smin", "llvm.intr.smax"};
  Emitter &emit = lowering.emit;
  const Type element = op.getType().getElementType();
  const bool isHalf = element.isF16() || element.isBF16();
  const char *combiner = isa<FloatType>(element) && op.getReductionType() == PeerReduction::Add
                             ? "llvm.fadd"
                             : kCombiners[static_cast<size_t>(op.getReductionType())];
  const auto loadFrom = [&](Value pe) {
    Values values =
        loadTile(lowering, referenceOnPe(lowering, ref, pe), layout, Lowering::carrier(element));
    for (Value &value : values)
      value = isHalf ? emit.make<LLVM::FPExtOp>(emit.getF32Type(), value) : value;
    return decodeFloats(lowering, values, element);
  };
  Values totals =
      scf::ForOp::create(
          emit, emit.i32(1), lowering.given(Given::Pes), emit.i32(1), loadFrom(emit.i32(0)),
          [&](OpBuilder &body, Location, Value pe, ValueRange before) {
            emit.setInsertionPointToStart(body.getInsertionBlock());
            Values after = loadFrom(pe);
            for (auto [old, value] : llvm::zip(before, after))
              value = emit.named(combiner, {old, value}, old.getType())->getResult(0);
            scf::YieldOp::create(emit, after);
          })
          .getResults();
  for (Value &total : totals)
    total = isHalf ? emit.make<LLVM::FPTruncOp>(element, total) : total;
  return encodeFloats(lowering, totals, element);
}

LogicalResult lowerLoadReduce(Lowering &lowering, MultimemLoadReduceOp op) {
  Emitter &emit = lowering.emit;
  const Type element = op.getType().getElementType();
  if (!isTile(op))
    return notLowered(op, "into a thread's own registers");
  if (failed(requireSymmetric(lowering, op, op.getSource())))
    return failure();
  const Reference ref = lowering.reference(op.getSource());
  const ThreadLayout layout = lowering.layoutOf(op);
  Addresses addresses(lowering, multicastReference(lowering, ref), layout);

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
  lowering.define(
      op, bySwitchOrLoop(lowering, form.has_value(),
                         SmallVector<Type>(addresses.size(), Lowering::carrier(element)), bySwitch,
                         [&] { return reduceByLoop(lowering, op, ref, layout); }));
  return success();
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

LogicalResult lowerAssembly(Lowering &lowering, LLVM::InlineAsmOp op) {
  if (failed(copyScalarOperation(lowering, op)))
    return failure();
  if (!op.getAsmString().contains("multimem."))
    return success();
  Emitter &emit = lowering.emit;
  const std::optional<MultimemAssembly> assembly = readMultimemAssembly(op.getAsmString());
  if (!assembly || op.getConstraints().contains('=') || assembly->address >= op.getNumOperands() ||
      op.getOperand(assembly->address).getType() != emit.getType<LLVM::LLVMPointerType>())
    return notLowered(op, "with `multimem`, but for one `st` or `red` at a pointer and fences,");
  if (failed(requireSymmetric(lowering, op, op.getOperand(assembly->address))))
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
      lowering, true, {},
      [&] { return writeAt(multicastPointer(lowering, pointer), op.getAsmString()); },
      [&] {
        forEachPe(lowering,
                  [&](Value pe) { writeAt(pointerOnPe(lowering, pointer, pe), assembly->plain); });
        return Values();
      });
  model->erase();
  return success();
}

} // namespace

LogicalResult storeOnEveryPe(Lowering &lowering, VectorStoreOp op, const Reference &ref,
                             const Tile &tile,
                             function_ref<LogicalResult(const Reference &)> storeOnOne) {
  Emitter &emit = lowering.emit;
  if (failed(requireSymmetric(lowering, op, op.getDestination())))
    return failure();
  LogicalResult result = success();
  const auto byLoop = [&] {
    forEachPe(lowering, [&](Value pe) { result = storeOnOne(referenceOnPe(lowering, ref, pe)); });
    return Values();
  };
  if (ref.view.packing != 1) {
    byLoop();
    return result;
  }
  Addresses addresses(lowering, multicastReference(lowering, ref), tile.layout);
  const Type element = getElementTypeOrSelf(op.getValueToStore());
  const std::optional<AtomicKind> kind = op.getAtomicType();
  const std::optional<SwitchForm> form =
      SwitchForm::of(kind ? stringifyEnum(*kind) : "", true, element, addresses.run);
  const bool isLacking = kind && (llvm::is_contained(tile.layout.strides, 0) ||
                                  (isa<FloatType>(element) && kind != AtomicKind::Add));
  const auto bySwitch = [&] {
    for (int64_t index = 0; index < std::ssize(tile.values);) {
      Values operands{addresses.pointerTo(index)};
      for (; std::ssize(operands) <= form->words; index += form->each)
        operands.push_back(emit.pack(ValueRange(tile.values).slice(index, form->each), form->word));
      emit.assemble(Twine(kind ? "multimem.red" : "multimem.st") + ".relaxed.sys.global" +
                        form->suffix + " [$0], " + form->registers(1) + ";",
                    operands);
    }
    return Values();
  };
  bySwitchOrLoop(lowering, form && !isLacking, {}, bySwitch, byLoop);
  return result;
}

ArrayRef<Rule> multimemRules() {
  static constexpr std::array kRules{
      ruleFor<MultimemLoadReduceOp, lowerLoadReduce>(),
      ruleFor<LLVM::InlineAsmOp, lowerAssembly>(),
  };
  return kRules;
}

} // namespace tilewire::mosaic::ptx
