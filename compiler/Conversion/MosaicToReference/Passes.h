#ifndef TILEWIRE_COMPILER_CONVERSION_MOSAICTOREFERENCE_PASSES_H
#define TILEWIRE_COMPILER_CONVERSION_MOSAICTOREFERENCE_PASSES_H

#include "compiler/Dialect/MosaicGPU/IR/Kernel.h"

namespace tilewire::mosaic {

// The 64-bit words that a value takes in reference execution. It saturates just above the limit.
int64_t countWords(mlir::Type type);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Conversion/MosaicToReference/Passes.h.inc"

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_CONVERSION_MOSAICTOREFERENCE_PASSES_H
