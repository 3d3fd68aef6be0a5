// Which part of each tensor is ever looked at. A block at the edge of a matrix is stored under a
// mask, so its product need not be computed past that mask.

#ifndef TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_DEMAND_H
#define TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_DEMAND_H

#include "compiler/Conversion/TritonToVIR/AffineForms.h"

namespace tilewire {

class Demand {
public:
  Demand(mlir::Operation *kernel, const AffineForms &forms);

  // Bounds outside which the elements of `value` may hold anything. Their limits can be computed
  // before `at`, by `computeEarly`.
  [[nodiscard]] Terms boundsOf(mlir::Value value, mlir::Operation *at) const;

private:
  void require(mlir::Value value, const Terms &terms);
  void visit(mlir::Operation *op);
  void visitLoop(mlir::scf::ForOp loop);

  const AffineForms &forms;
  llvm::DenseMap<mlir::Value, Terms> demanded; // A value with no entry has no use yet.
  bool changed = false;
};

bool canComputeEarly(mlir::Value value, mlir::Operation *at);

// A scalar that the kernel may define only later, computed at the builder's position.
mlir::Value computeEarly(ScalarBuilder &builder, mlir::Value value);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_DEMAND_H
