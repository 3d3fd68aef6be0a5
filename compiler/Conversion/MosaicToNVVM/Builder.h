// Builds one thread's code: integer arithmetic, inline PTX, and what a thread knows of its place.

#ifndef TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_BUILDER_H
#define TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_BUILDER_H

#include "compiler/Dialect/MosaicGPU/IR/Layout.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tilewire::mosaic {

using Values = llvm::SmallVector<mlir::Value>;

inline constexpr unsigned kSharedSpace = 3, kClusterSpace = 7;

class ThreadBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  template <typename Op, typename... Arguments>
  mlir::Value make(Arguments &&...arguments) {
    return Op::create(*this, getLoc(), std::forward<Arguments>(arguments)...);
  }

  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value i32(int64_t value) { return integer(getI32Type(), value); }
  mlir::Value real(mlir::Type type, double value) {
    return make<mlir::LLVM::ConstantOp>(getFloatAttr(type, value));
  }
  // Extends or truncates a float or a signed integer, or converts an integer to or from `index`.
  mlir::Value resize(mlir::Value value, mlir::Type type);
  Values resizeAll(Values values, mlir::Type type);
  mlir::Value reinterpret(mlir::Value value, mlir::Type type) {
    return value.getType() == type ? value : make<mlir::LLVM::BitcastOp>(type, value);
  }
  mlir::Value add(mlir::Value a, mlir::Value b) { return make<mlir::LLVM::AddOp>(a, b); }
  mlir::Value add(mlir::Value a, int64_t b) { return b == 0 ? a : add(a, integer(a.getType(), b)); }
  mlir::Value times(mlir::Value a, int64_t b) {
    return b == 1 ? a : make<mlir::LLVM::MulOp>(a, integer(a.getType(), b));
  }
  mlir::Value masked(mlir::Value a, int64_t bits) {
    return make<mlir::LLVM::AndOp>(a, integer(a.getType(), bits));
  }
  mlir::Value shiftedRight(mlir::Value a, int64_t places) {
    return places == 0 ? a : make<mlir::LLVM::LShrOp>(a, integer(a.getType(), places));
  }
  mlir::Value equals(mlir::Value a, int64_t b) {
    return make<mlir::LLVM::ICmpOp>(mlir::LLVM::ICmpPredicate::eq, a, integer(a.getType(), b));
  }
  // The second may be null.
  mlir::Value both(mlir::Value a, mlir::Value b) { return b ? make<mlir::LLVM::AndOp>(a, b) : a; }
  mlir::Value evaluate(const IndexMap &map, mlir::Value index);
  // The sum of the weights whose bits are set.
  mlir::Value weighBits(mlir::Value bits, llvm::ArrayRef<int64_t> weights, mlir::Type type);

  mlir::Value advance(mlir::Value pointer, mlir::Value bytes) {
    return make<mlir::LLVM::GEPOp>(pointer.getType(), getI8Type(), pointer,
                                   mlir::ValueRange(bytes));
  }
  mlir::Value addressOf(mlir::Value sharedPointer) {
    return make<mlir::LLVM::PtrToIntOp>(getI32Type(), sharedPointer);
  }
  mlir::Value pointerTo(mlir::Value address, unsigned space) {
    return make<mlir::LLVM::IntToPtrOp>(mlir::LLVM::LLVMPointerType::get(getContext(), space),
                                        address);
  }

  // Puts equal scalars side by side in one value of `type`, and takes them out again.
  mlir::Value pack(mlir::ValueRange elements, mlir::Type type);
  Values unpack(mlir::Value packed, mlir::Type element, int64_t count);
  // These do the same for each `count` elements of a longer list.
  Values packAll(mlir::ValueRange elements, mlir::Type type, int64_t count);
  Values unpackAll(mlir::ValueRange packed, mlir::Type element, int64_t count);

  // `$0` is the first result, and the operands follow the last. The first `tied` operands are also
  // the results' first values, and the text does not name them. It keeps its place among effects.
  Values assemble(const llvm::Twine &text, mlir::ValueRange operands, mlir::TypeRange results = {},
                  size_t tied = 0);
  // One instruction with no effects.
  mlir::Value compute(const llvm::Twine &text, mlir::ValueRange operands, mlir::Type result);
  // Returns the same values through empty assembly, so that LLVM cannot move their uses before it.
  Values pin(mlir::ValueRange values);
  // Coordinates: of the thread in its block, and of the block in the grid and in its cluster.
  mlir::Value threadId(int axis);
  mlir::Value blockId(int axis);
  mlir::Value blockInCluster(int axis);
  // `mode` is "idx" or "bfly", and the value any scalar.
  mlir::Value shuffle(llvm::StringRef mode, mlir::Value value, int64_t lane);
  // Calls a function outside the module, and declares it if this is the first call.
  mlir::Value call(llvm::StringRef name, mlir::ValueRange operands, mlir::Type result);
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  // A branch. Each of the two functions writes one side, and returns values of these types.
  Values choose(mlir::Value condition, mlir::TypeRange types, llvm::function_ref<Values()> ifTrue,
                llvm::function_ref<Values()> ifFalse);
};

// "{$first, ..., $(first + count - 1)}"
std::string operandList(size_t first, size_t count);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_BUILDER_H
