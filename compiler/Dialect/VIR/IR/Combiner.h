// The associative operations that `vir.reduce` and `vir.scan` know by name.

#ifndef TILEWIRE_COMPILER_DIALECT_VIR_IR_COMBINER_H
#define TILEWIRE_COMPILER_DIALECT_VIR_IR_COMBINER_H

#include "mlir/IR/Builders.h"

#include <cstdint>

namespace tilewire::vir {

struct Combiner {
  enum class Identity : std::uint8_t { Zero, One, AllOnes, Lowest, Highest, NaN };

  llvm::StringLiteral kind;
  bool isFloat;
  llvm::StringLiteral operation; // In `arith`.
  llvm::StringLiteral intrinsic; // Follows `llvm.vector.reduce.`.
  Identity identity;
  bool idempotent;

  // Both are null when there is no such combiner.
  static const Combiner *find(llvm::StringRef kind, mlir::Type element);
  static const Combiner *find(mlir::Region &region);

  [[nodiscard]] mlir::TypedAttr identityOf(mlir::Type element) const;

  // Takes scalars or vectors.
  mlir::Value combine(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value lhs,
                      mlir::Value rhs) const;
};

} // namespace tilewire::vir

#endif // TILEWIRE_COMPILER_DIALECT_VIR_IR_COMBINER_H
