// Calls from a kernel to linked functions, and to the runtime's own in abi/kernel_abi.h.

#ifndef TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_RUNTIMECALLS_H
#define TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_RUNTIMECALLS_H

#include "compiler/Support/ScalarBuilder.h"

namespace tilewire {

void callYield(ScalarBuilder &builder);
mlir::Value callClock(ScalarBuilder &builder);

// Both take a format for printf, whose arguments must be i32, i64 or f64.
void callPrint(ScalarBuilder &builder, llvm::StringRef format, mlir::ValueRange arguments);
void callFail(ScalarBuilder &builder, llvm::StringRef format);

// Text as it must stand in a format.
std::string escapeFormat(llvm::StringRef text);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_RUNTIMECALLS_H
