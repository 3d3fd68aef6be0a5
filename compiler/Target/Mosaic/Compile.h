// From the text of a Mosaic GPU module to what a target runs.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAIC_COMPILE_H
#define TILEWIRE_COMPILER_TARGET_MOSAIC_COMPILE_H

#include "llvm/Support/Error.h"

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace tilewire::mosaic {

void registerDialect(mlir::DialectRegistry &registry);

// The paths of two files of CUDA's. Without the first a kernel has only PTX, which the driver
// compiles. Without the second it cannot have exact mathematical functions.
struct Toolkit {
  std::string ptxas, libdevice;
};

// For "cpu", a program in the form of abi/mosaic_program.h, and for a GPU in that of
// abi/mosaic_gpu_kernel.h. Errors call the text `name`.
llvm::Expected<std::string> compile(llvm::StringRef text, llvm::StringRef name,
                                    llvm::StringRef target, const Toolkit &toolkit = {});

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_TARGET_MOSAIC_COMPILE_H
