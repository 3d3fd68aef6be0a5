// The passes that compile a Mosaic GPU module, for a GPU or for reference execution.

#ifndef TILEWIRE_COMPILER_PIPELINES_MOSAIC_H
#define TILEWIRE_COMPILER_PIPELINES_MOSAIC_H

#include "llvm/Support/Error.h"

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace tilewire::mosaic {

void registerDialect(mlir::DialectRegistry &registry);
// Makes the passes, `mosaic-to-gpu` and `mosaic-to-reference` known by name.
void registerPasses();

// The paths of two files of CUDA's. Without the first a kernel has only PTX, which the driver
// compiles. Without the second it cannot have exact mathematical functions.
struct Toolkit {
  std::string ptxas, libdevice;
};

// For "cpu", a program in the form of abi/mosaic_program.h, and for a GPU in that of
// abi/mosaic_gpu_kernel.h. Errors call the text `name`. `printed` gets the lines of `print_layout`.
llvm::Expected<std::string> compile(llvm::StringRef text, llvm::StringRef name,
                                    llvm::StringRef target, const Toolkit &toolkit,
                                    std::string &printed);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_PIPELINES_MOSAIC_H
