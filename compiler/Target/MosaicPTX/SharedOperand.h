// A matrix in shared memory, as the tensor cores address it.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_SHAREDOPERAND_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_SHAREDOPERAND_H

#include "compiler/Target/MosaicPTX/Lowering.h"

namespace tilewire::mosaic::ptx {

struct SharedOperand {
  static mlir::FailureOr<SharedOperand> of(Lowering &lowering, mlir::OpOperand &operand);

  // The descriptor of the part that starts at these indices of the first two axes.
  [[nodiscard]] mlir::Value at(Emitter &emit, int64_t row, int64_t column) const;

  View view;
  OperandPlan plan{};
  mlir::Value first;
};

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_SHAREDOPERAND_H
