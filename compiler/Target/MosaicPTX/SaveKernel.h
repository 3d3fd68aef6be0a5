// Writes the file of abi/mosaic_gpu_kernel.h.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_SAVEKERNEL_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_SAVEKERNEL_H

#include "compiler/Target/MosaicPTX/Lowering.h"

namespace tilewire::mosaic::ptx {

// The lowering has run.
std::string saveKernel(const Lowering &lowering, llvm::StringRef ptx, llvm::StringRef cubin);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_SAVEKERNEL_H
