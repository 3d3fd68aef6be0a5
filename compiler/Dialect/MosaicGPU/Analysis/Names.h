// What `print_layout` writes. It uses Pallas's name for an arrangement wherever that has one.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_NAMES_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_NAMES_H

#include "compiler/Dialect/MosaicGPU/IR/Kernel.h"

namespace tilewire::mosaic {

// For a vector, or for a reference to shared memory or to tensor memory that has been laid out.
std::string nameOfArrangement(mlir::Value value);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_ANALYSIS_NAMES_H
