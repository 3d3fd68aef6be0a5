#ifndef TILEWIRE_COMPILER_INSTRUMENT_PASSES_H
#define TILEWIRE_COMPILER_INSTRUMENT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tilewire {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Instrument/Passes.h.inc"

} // namespace tilewire

#endif // TILEWIRE_COMPILER_INSTRUMENT_PASSES_H
