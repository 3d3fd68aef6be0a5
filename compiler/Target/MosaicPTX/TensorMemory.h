// Infers the layout of every reference to tensor memory, and checks what the hardware demands of
// its allocations and views. It changes no IR.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_TENSORMEMORY_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_TENSORMEMORY_H

#include "compiler/Target/Mosaic/Kernel.h"
#include "compiler/Target/MosaicPTX/TensorLayout.h"

namespace tilewire::mosaic::ptx {

// A reference is the address of its first cell, and a layout from there on.
struct TensorMemory {
  llvm::DenseMap<mlir::Value, TensorLayout> layouts;
  // What each `tmem_alloc` takes, and each `tmem_dealloc` gives back.
  llvm::DenseMap<mlir::Operation *, int64_t> columns;
  // Whether blocks work in pairs. That holds for all of a kernel's operations or for none.
  bool isPaired = false;
};

// Products, copies from shared memory and `tmem_layout_cast` demand layouts. Views, loops and
// branches pass them on. `slice_tmem` starts afresh.
mlir::FailureOr<TensorMemory> inferTensorMemory(const Kernel &kernel);

bool isInTensorMemory(mlir::Value value);

// sm_100a cannot reduce as it loads, so each such load becomes a load and a reduction.
void splitReducingLoads(mlir::Block &body);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_TENSORMEMORY_H
