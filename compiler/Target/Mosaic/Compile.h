// From the text of a Mosaic GPU module to what a target runs.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAIC_COMPILE_H
#define TILEWIRE_COMPILER_TARGET_MOSAIC_COMPILE_H

#include "llvm/Support/Error.h"

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace tilewire::mosaic {

void registerDialect(mlir::DialectRegistry &registry);

// For "cpu", a program in the form of device/mosaic_program.h. Errors call the text `name`.
llvm::Expected<std::string> compile(llvm::StringRef text, llvm::StringRef name,
                                    llvm::StringRef target);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_TARGET_MOSAIC_COMPILE_H
