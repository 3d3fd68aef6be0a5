// The conversion passes of the CPU pipeline.

#ifndef TILEWIRE_COMPILER_CONVERSION_PASSES_H
#define TILEWIRE_COMPILER_CONVERSION_PASSES_H

#include "compiler/Conversion/Pipelines.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tilewire {

std::unique_ptr<mlir::Pass> createTritonToVIRPass(const LoweringOptions &options);
std::unique_ptr<mlir::Pass> createVIRToLLVMPass(const VectorUnit &unit);

// A pass that works for the vector unit that its option `unit` names, in its method `lower`.
template <typename Derived>
struct UnitPass : mlir::PassWrapper<Derived, mlir::OperationPass<mlir::ModuleOp>> {
  void runOnOperation() final {
    mlir::ModuleOp module = this->getOperation();
    const VectorUnit *unit = findVectorUnit(unitName);
    if (!unit) {
      mlir::InFlightDiagnostic error = mlir::emitError(module.getLoc());
      error << "unknown vector unit `" << unitName << "`; expected one of:";
      for (const VectorUnit &known : kVectorUnits)
        error << " " << known.name;
    }
    if (!unit || mlir::failed(static_cast<Derived *>(this)->lower(module, *unit)))
      this->signalPassFailure();
  }

  mlir::Pass::Option<std::string> unitName{*this, "unit", llvm::cl::desc("The vector unit"),
                                           llvm::cl::init("rvv")};

private:
  friend Derived;
  UnitPass() = default;
  // The pass manager copies the options' values itself.
  UnitPass(const UnitPass &other) : UnitPass::PassWrapper(other) {}
};

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_PASSES_H
