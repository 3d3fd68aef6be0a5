// Takes kernels in Triton IR, and leaves functions of fused loops over dynamic vectors.

#include "compiler/Conversion/ExpandMath/ExpandMath.h"
#include "compiler/Conversion/Passes.h"
#include "compiler/Conversion/TritonToVIR/Instrument.h"
#include "compiler/Conversion/TritonToVIR/Lowering.h"
#include "compiler/Dialect/Triton/Transforms/Transforms.h"
#include "compiler/Dialect/VIR/VIR.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace tilewire {

// Folding is left to Triton before and to LLVM after: MLIR's folders expect static shapes.
static void tidy(Operation *root) {
  auto removeDeadCode = [&] {
    root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isOpTriviallyDead(op))
        op->erase();
    });
  };
  removeDeadCode();
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

// The expansions of maths functions count on each rounding, so only the kernel's own sums fuse.
static void allowFusedMultiplyAdd(tt::FuncOp kernel) {
  auto flags = arith::FastMathFlagsAttr::get(kernel.getContext(), arith::FastMathFlags::contract);
  kernel.walk([&](arith::ArithFastMathInterface op) {
    if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
      op->setAttr(op.getFastMathAttrName(), flags);
  });
}

// Triton's `/` may be 2 ULP off. Only RVV divides so slowly that this is worth using.
static void allowReciprocals(tt::FuncOp kernel) {
  kernel.walk([](arith::DivFOp op) {
    if (getElementTypeOrSelf(op.getType()).isF32())
      op.setFastmath(arith::FastMathFlags::arcp);
  });
}

static LogicalResult lowerKernel(tt::FuncOp kernel, const LoweringOptions &options) {
  if (failed(tt::decompose(kernel, *options.unit)))
    return failure();
  if (options.fuseMultiplyAdd)
    allowFusedMultiplyAdd(kernel);
  if (options.unit->tail == TailStyle::VectorLength)
    allowReciprocals(kernel);
  tidy(kernel);
  if (failed(expandMath(kernel, *options.unit)))
    return failure();
  tt::yieldInPollingLoops(kernel);
  tt::eraseTypes(kernel);
  tt::carryOffsets(kernel);
  tidy(kernel);
  if (options.check) {
    instrument(kernel);
    tidy(kernel);
  }
  return failure(failed(lowerTensors(kernel, *options.unit)) || failed(lowerScalars(kernel)));
}

namespace {

struct TritonToVIR : UnitPass<TritonToVIR> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TritonToVIR)

  TritonToVIR() = default;
  TritonToVIR(const TritonToVIR &other) : UnitPass(other) {}

  StringRef getArgument() const override { return "triton-to-dynamic-vector"; }
  StringRef getDescription() const override {
    return "Lower Triton kernels to fused loops over dynamic vectors";
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<cf::ControlFlowDialect, func::FuncDialect, tt::TTDialect, ub::UBDialect,
                    vir::VIRDialect>();
  }

  LogicalResult lower(ModuleOp module, const VectorUnit &unit) {
    for (tt::FuncOp function : module.getOps<tt::FuncOp>())
      if (failed(tt::checkSupported(function)))
        return failure();
    if (failed(tt::structureControlFlow(module)))
      return failure();
    SmallVector<tt::FuncOp> kernels(module.getOps<tt::FuncOp>());
    for (tt::FuncOp kernel : kernels)
      if (failed(lowerKernel(kernel, {&unit, fuseMultiplyAdd, check})))
        return failure();
    if (!kernels.empty())
      tidy(module);
    return success();
  }

  Option<bool> fuseMultiplyAdd{*this, "fuse-multiply-add",
                               llvm::cl::desc("Let a product and its sum round once")};
  Option<bool> check{*this, "check", llvm::cl::desc("Report each access to the checker")};
};

} // namespace

std::unique_ptr<Pass> createTritonToVIRPass(const LoweringOptions &options) {
  auto pass = std::make_unique<TritonToVIR>();
  pass->unitName = options.unit->name.str();
  pass->fuseMultiplyAdd = options.fuseMultiplyAdd;
  pass->check = options.check;
  return pass;
}

} // namespace tilewire
