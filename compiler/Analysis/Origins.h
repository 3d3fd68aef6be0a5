// Finds the pointer argument from which an address is computed, once pointers are erased.

#ifndef TILEWIRE_COMPILER_ANALYSIS_ORIGINS_H
#define TILEWIRE_COMPILER_ANALYSIS_ORIGINS_H

#include "mlir/IR/Value.h"

namespace tilewire {

// The values of which this one is a choice, as the result of a `select`, an `if` or a loop is.
llvm::SmallVector<mlir::Value, 2> choicesOf(mlir::Value value);

// The argument's own address, or null unless `address` is always one argument plus an offset.
mlir::Value originOf(mlir::Value address);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_ANALYSIS_ORIGINS_H
