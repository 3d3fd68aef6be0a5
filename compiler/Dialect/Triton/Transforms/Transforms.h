// Rewrites that narrow Triton IR to the form that the loop generator reads. They run in this order.

#ifndef TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_TRANSFORMS_H
#define TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_TRANSFORMS_H

#include "compiler/Dialect/Triton/Triton.h"
#include "compiler/Target/VectorUnit.h"

#include "mlir/IR/BuiltinOps.h"

namespace tilewire::tt {

// Reports the first operation or type that cannot be compiled for a CPU.
mlir::LogicalResult checkSupported(FuncOp function);

// Leaves kernels alone in the module, with every call inlined, and with `scf.if`, `scf.for` and
// `scf.while` as their only control flow.
mlir::LogicalResult structureControlFlow(mlir::ModuleOp module);

// Rewrites `cat`, `dot_scaled` and simple `map_elementwise` as other operations, and gives each
// `dot` operands of the type in which it accumulates.
mlir::LogicalResult decompose(FuncOp kernel, const VectorUnit &unit);

// Turns pointers into i64 addresses, and floats narrower than 32 bits into integers of their width.
// An operation that needs the true type keeps it, behind a cast.
void eraseTypes(FuncOp kernel);

// Where a loop or a branch only ever adds a scalar to an integer tensor, carries the scalar.
void carryOffsets(FuncOp kernel);

// Lets other programs run between the polls of a loop that may be waiting for one of them.
void yieldInPollingLoops(FuncOp kernel);

// A constant of a scalar or tensor type.
mlir::Value createSplatConstant(mlir::OpBuilder &builder, mlir::Location loc, mlir::Type type,
                                int64_t value);

} // namespace tilewire::tt

#endif // TILEWIRE_COMPILER_DIALECT_TRITON_TRANSFORMS_TRANSFORMS_H
