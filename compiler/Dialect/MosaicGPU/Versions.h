// JAX follows the head of MLIR, and its dialect changes between versions.

#ifndef TILEWIRE_COMPILER_DIALECT_MOSAICGPU_VERSIONS_H
#define TILEWIRE_COMPILER_DIALECT_MOSAICGPU_VERSIONS_H

#include <string>

namespace tilewire::mosaic {

// Rewrites what JAX prints and our parser cannot read. Every line keeps its number.
void reconcileVersions(std::string &text);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_DIALECT_MOSAICGPU_VERSIONS_H
