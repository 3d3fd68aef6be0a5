// The steps from `vir` to the LLVM dialect, in the order in which they run.

#ifndef TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_LOWERING_H
#define TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_LOWERING_H

#include "compiler/Dialect/VIR/VIR.h"
#include "compiler/Target/VectorUnit.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tilewire {

// Gives a kernel its program argument and lays out its arena. Returns the arena's size in bytes.
int64_t lowerKernelInterface(mlir::func::FuncOp kernel);

void expandTranspose(vir::TransposeOp transpose, const VectorUnit &unit);

// Lanes in a step, in the units of LLVM's vector types: times `vscale` on a scalable target.
struct StepWidths {
  int64_t whole;
  int64_t tail; // For the steps that are left when the whole ones end, on a fixed-width target.
};
StepWidths chooseStepWidths(vir::SetVLOp region, const VectorUnit &unit);

// Replaces the region by loops over machine vectors.
void expandSetVL(vir::SetVLOp region, const VectorUnit &unit);

// Gives a result to the integer divisions, shifts and conversions that LLVM leaves undefined.
void defineArithmetic(mlir::Operation *root, const VectorUnit &unit);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_LOWERING_H
