// From a Mosaic GPU kernel to a file that the runtime launches on an NVIDIA GPU.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_COMPILE_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_COMPILE_H

#include "compiler/Target/Mosaic/Compile.h"
#include "compiler/Target/Mosaic/Kernel.h"
#include "compiler/Target/MosaicPTX/Assemble.h"

namespace tilewire::mosaic::ptx {

// In the form of abi/mosaic_gpu_kernel.h. It reports through MLIR's diagnostics.
mlir::FailureOr<std::string> compileKernel(Kernel &kernel, const Architecture &architecture,
                                           const Toolkit &toolkit);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_COMPILE_H
