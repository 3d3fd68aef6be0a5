// The two halves of the CPU pipeline: Triton IR to `vir`, and `vir` to the LLVM dialect.

#ifndef TILEWIRE_COMPILER_CONVERSION_PIPELINES_H
#define TILEWIRE_COMPILER_CONVERSION_PIPELINES_H

#include "compiler/Target/VectorUnit.h"

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace tilewire {

// A kernel leaves the pipeline as `void name(arguments..., const TilewireProgram *)`, and carries
// the size of its arena, in decimal, in this LLVM function attribute.
inline constexpr llvm::StringLiteral kArenaBytesAttribute = "tilewire-arena-bytes";

struct LoweringOptions {
  const VectorUnit *unit;
  // Lets a multiplication and the addition that uses it round once, as Triton's
  // `enable_fp_fusion` does.
  bool fuseMultiplyAdd = false;
  // Makes the kernel report to the checker.
  bool check = false;
};

// Registers every dialect that an input may use.
void registerDialects(mlir::DialectRegistry &registry);

// Registers our passes and pipelines by name.
void registerPasses();

// Leaves functions that are already in `vir` as they are.
void buildTritonToVIRPipeline(mlir::OpPassManager &passes, const LoweringOptions &options);

void buildVIRToLLVMPipeline(mlir::OpPassManager &passes, const LoweringOptions &options);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_PIPELINES_H
