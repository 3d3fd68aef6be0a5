#ifndef TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_PASSES_H
#define TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_PASSES_H

#include "compiler/Support/VectorUnit.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tilewire {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Conversion/VIRToLLVM/Passes.h.inc"

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_PASSES_H
