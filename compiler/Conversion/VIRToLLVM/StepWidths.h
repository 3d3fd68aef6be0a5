#ifndef TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_STEPWIDTHS_H
#define TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_STEPWIDTHS_H

#include "compiler/Dialect/VIR/IR/VIR.h"
#include "compiler/Support/VectorUnit.h"

namespace tilewire {

// Lanes in a step, in the units of LLVM's vector types: times `vscale` on a scalable target.
struct StepWidths {
  int64_t whole;
  int64_t tail; // For the steps that are left when the whole ones end, on a fixed-width target.
};
StepWidths chooseStepWidths(vir::SetVLOp region, const VectorUnit &unit);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_STEPWIDTHS_H
