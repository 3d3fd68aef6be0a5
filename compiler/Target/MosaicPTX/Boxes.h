// Turns the plan of a copy into the operands of its instructions.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_BOXES_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_BOXES_H

#include "compiler/Target/MosaicPTX/Lowering.h"
#include "compiler/Target/MosaicPTX/Traps.h"

namespace tilewire::mosaic::ptx {

struct Box {
  // Gives its name in the instruction's text.
  std::string add(mlir::Value operand) {
    operands.push_back(operand);
    return "$" + std::to_string(operands.size() - 1);
  }

  // Such as ".2d".
  std::string rank;
  // The tensor map and the coordinates as an instruction's operand, which has the first places.
  std::string source;
  Values operands;
  mlir::Value address;
  // Whether it gathers or scatters them.
  bool hasFourRows = false;
};

// For an `async_load`, an `async_store` or an `async_prefetch`. `member` numbers this block among
// those of a collective copy. Only one thread runs what each call of `issue` writes.
mlir::LogicalResult forEachBox(Lowering &lowering, mlir::Operation *op, const Reference &shared,
                               CopyType type, mlir::Value predicate, mlir::Value member,
                               llvm::function_ref<void(Box &)> issue);

// For the index at which a copy's rows start.
Limit rowLimit(mlir::Value index, const View &shared);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_BOXES_H
