// Takes `gpu.dynamic_shared_memory`, whose size is in no type, and leaves `slice_smem`. A
// `memref.view` at a constant offset becomes a slice of its own, and so a buffer that can be tiled.
// Any other use gets a slice of all the bytes that the launch asks for.

#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

void replaceBySlice(Operation *op, MemRefType type, int64_t offset) {
  OpBuilder builder(op);
  op->replaceAllUsesWith(SliceSmemOp::create(
      builder, op->getLoc(), TypeRange(type), ValueRange(),
      builder.getNamedAttr("offset", builder.getI32IntegerAttr(static_cast<int32_t>(offset)))));
  op->erase();
}

LogicalResult sliceMemory(const Kernel &kernel, gpu::DynamicSharedMemoryOp memory) {
  for (Operation *user : llvm::to_vector(memory->getUsers())) {
    auto view = dyn_cast<memref::ViewOp>(user);
    if (!view || !view.getType().hasStaticShape())
      continue;
    const std::optional<int64_t> offset = getConstantIntValue(view.getByteShift());
    if (offset && (*offset < 0 || *offset > kMaxSharedBytes))
      return view.emitOpError() << "starts at byte " << *offset << ", outside shared memory";
    if (offset)
      replaceBySlice(view, view.getType(), *offset);
  }
  if (memory->use_empty()) {
    memory.erase();
    return success();
  }
  if (kernel.sharedBytes() == 0)
    return memory.emitOpError("is used at offsets that are not constants, and so needs a "
                              "`gpu.launch` that gives its size");
  replaceBySlice(memory, MemRefType::Builder(memory.getType()).setShape(kernel.sharedBytes()), 0);
  return success();
}

} // namespace

#define GEN_PASS_DEF_SLICEDYNAMICMEMORY
#include "compiler/Dialect/MosaicGPU/Transforms/Passes.h.inc"

struct SliceDynamicMemory : impl::SliceDynamicMemoryBase<SliceDynamicMemory> {
  LogicalResult runOnKernel(const Kernel &kernel) override {
    SmallVector<gpu::DynamicSharedMemoryOp> memories;
    kernel.body->walk([&](gpu::DynamicSharedMemoryOp op) { memories.push_back(op); });
    return success(llvm::all_of(memories, [&](gpu::DynamicSharedMemoryOp memory) {
      return succeeded(sliceMemory(kernel, memory));
    }));
  }
};

} // namespace tilewire::mosaic
