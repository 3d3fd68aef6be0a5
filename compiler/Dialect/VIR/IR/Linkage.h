// Module-level symbols that lowered code refers to.

#ifndef TILEWIRE_COMPILER_DIALECT_VIR_IR_LINKAGE_H
#define TILEWIRE_COMPILER_DIALECT_VIR_IR_LINKAGE_H

#include "mlir/IR/Builders.h"

namespace tilewire::vir {

// Calls `symbol`, and declares it if the module has not. A null `result` is void; a variadic
// function has one fixed parameter. A symbol that starts with `llvm.` is an intrinsic. A call that
// disagrees with an earlier one is left for the verifier to report.
mlir::Value createCall(mlir::OpBuilder &builder, mlir::Location loc, llvm::StringRef symbol,
                       mlir::Type result, mlir::ValueRange arguments, bool variadic = false);

// The address of a constant, null-terminated string.
mlir::Value createString(mlir::OpBuilder &builder, mlir::Location loc, llvm::StringRef text);

} // namespace tilewire::vir

#endif // TILEWIRE_COMPILER_DIALECT_VIR_IR_LINKAGE_H
