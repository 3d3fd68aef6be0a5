// Where a pointer, or a reference to global memory, comes from. JAX reaches a peer by taking a
// memref apart, passing its pointer to NVSHMEM, and putting a memref together again.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_ORIGINS_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_ORIGINS_H

#include "compiler/Target/Mosaic/Kernel.h"

#include <set>

namespace tilewire::mosaic::ptx {

inline constexpr llvm::StringLiteral kPeerPointerCall = "nvshmem_ptr",
                                     kMulticastPointerCall = "nvshmemx_mc_ptr";

// Each member says what may hold.
struct Origin {
  static Origin of(mlir::Value pointer, const Kernel &kernel);

  std::set<int64_t> parameters;
  // It points into something else, or was loaded from memory.
  bool isElsewhere = false;
  bool isOnPeer = false, isMulticast = false;
};

// Empty for an operation that is no direct call.
llvm::StringRef calleeOf(mlir::Operation *op);

// A power of two that surely divides the address of a reference that a cast has made.
int64_t alignmentOfCast(mlir::Operation *cast, const Kernel &kernel);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_ORIGINS_H
