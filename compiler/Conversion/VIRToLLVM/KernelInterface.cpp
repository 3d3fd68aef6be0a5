// Connects a kernel to its `TilewireProgram`: its place in the grid, and its arena, in which
// tensors that are never live together share their bytes.

#include "compiler/Conversion/VIRToLLVM/KernelInterface.h"
#include "abi/kernel_abi.h"
#include "compiler/Conversion/VIRToLLVM/Passes.h"
#include "compiler/Dialect/VIR/IR/VIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <cstddef>

using namespace mlir;

namespace tilewire {
namespace {

struct Buffer {
  vir::AllocOp op;
  int64_t lastUse;
  int64_t offset;
  int64_t bytes;
};

} // namespace

// When the last operation that may use the buffer's address ends. Addresses flow through
// arithmetic, but not out of a comparison or an access.
static int64_t lastUseOf(vir::AllocOp alloc, const DenseMap<Operation *, int64_t> &ends) {
  llvm::SmallSetVector<Value, 16> derived;
  derived.insert(alloc);
  int64_t last = ends.lookup(alloc);
  for (size_t next = 0; next < derived.size(); ++next) {
    for (Operation *user : derived[next].getUsers()) {
      Operation *beside = alloc->getBlock()->findAncestorOpInBlock(*user);
      if (!beside || user->hasTrait<OpTrait::IsTerminator>() || user->getNumRegions() != 0)
        return INT64_MAX;
      last = std::max(last, ends.lookup(beside));
      if (isMemoryEffectFree(user) && !isa<arith::CmpIOp, LLVM::ICmpOp>(user))
        derived.insert_range(user->getResults());
    }
  }
  return last;
}

// The extra line keeps blocks of a power of two from falling in the same cache sets.
static int64_t paddedSize(int64_t bytes) {
  constexpr int64_t kPage = 4096;
  return static_cast<int64_t>(llvm::alignTo(bytes, TILEWIRE_ARENA_ALIGNMENT)) +
         (bytes >= kPage ? TILEWIRE_ARENA_ALIGNMENT : 0);
}

static SmallVector<Buffer> layOutArena(func::FuncOp kernel) {
  DenseMap<Operation *, int64_t> ends;
  kernel.walk([&](Operation *op) { ends.try_emplace(op, ends.size()); });
  SmallVector<Buffer> buffers;
  SmallVector<Buffer> live; // By offset.
  kernel.walk([&](vir::AllocOp alloc) {
    llvm::erase_if(live, [&](const Buffer &buffer) { return buffer.lastUse < ends.lookup(alloc); });
    Buffer buffer{alloc, lastUseOf(alloc, ends), 0, paddedSize(alloc.getBytesAttr().getInt())};
    auto *next = live.begin();
    for (; next != live.end() && buffer.offset + buffer.bytes > next->offset; ++next)
      buffer.offset = next->offset + next->bytes;
    live.insert(next, buffer);
    buffers.push_back(buffer);
  });
  return buffers;
}

static void lowerKernelInterface(func::FuncOp kernel) {
  IRRewriter builder(OpBuilder::atBlockBegin(&kernel.front()));
  Location loc = kernel.getLoc();
  Type pointer = vir::pointerType(kernel.getContext());
  (void)kernel.insertArgument(kernel.getNumArguments(), pointer, {}, loc);
  auto offsetFrom = [&](Value base, size_t bytes) -> Value {
    Value offset = arith::ConstantIntOp::create(builder, loc, static_cast<int64_t>(bytes), 64);
    return LLVM::GEPOp::create(builder, loc, pointer, builder.getI8Type(), base, offset);
  };
  auto field = [&](Type type, size_t offset) -> Value {
    return LLVM::LoadOp::create(builder, loc, type,
                                offsetFrom(kernel.getArguments().back(), offset));
  };

  SmallVector<Buffer> buffers = layOutArena(kernel);
  Value arena = field(pointer, offsetof(TilewireProgram, arena));
  int64_t total = 0;
  for (const Buffer &buffer : buffers) {
    builder.setInsertionPoint(buffer.op);
    builder.replaceOp(buffer.op, offsetFrom(arena, buffer.offset));
    total = std::max(total, buffer.offset + buffer.bytes);
  }
  kernel.walk([&](Operation *op) {
    builder.setInsertionPoint(op);
    auto readAxis = [&](size_t array, uint32_t axis) {
      builder.replaceOp(op, field(builder.getI32Type(), array + axis * sizeof(int32_t)));
    };
    if (auto id = dyn_cast<vir::ProgramIdOp>(op))
      readAxis(offsetof(TilewireProgram, id), id.getAxis());
    else if (auto count = dyn_cast<vir::NumProgramsOp>(op))
      readAxis(offsetof(TilewireProgram, count), count.getAxis());
  });
  // The conversion to LLVM keeps this as an attribute of the function.
  kernel->setAttr("passthrough", builder.getArrayAttr(builder.getStrArrayAttr(
                                     {kArenaBytesAttribute, std::to_string(total)})));
}

#define GEN_PASS_DEF_LOWERKERNELINTERFACE
#include "compiler/Conversion/VIRToLLVM/Passes.h.inc"

struct LowerKernelInterface : impl::LowerKernelInterfaceBase<LowerKernelInterface> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function->removeAttr(vir::kKernelAttribute))
        lowerKernelInterface(function);
  }
};

} // namespace tilewire
