#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_TRANSFORMS_PASSES_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_TRANSFORMS_PASSES_H

#include "compiler/Dialect/MosaicGPU/IR/Kernel.h"

namespace tilewire::mosaic {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_TRANSFORMS_PASSES_H
