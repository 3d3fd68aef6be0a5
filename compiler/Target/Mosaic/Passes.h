#ifndef TILEWIRE_COMPILER_TARGET_MOSAIC_PASSES_H
#define TILEWIRE_COMPILER_TARGET_MOSAIC_PASSES_H

#include "compiler/Dialect/MosaicGPU/IR/Kernel.h"

namespace tilewire::mosaic {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Target/Mosaic/Passes.h.inc"

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_TARGET_MOSAIC_PASSES_H
