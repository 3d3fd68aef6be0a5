// Calls from a kernel to linked functions, and to the runtime's own in abi/kernel_abi.h.

#ifndef TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_RUNTIMECALLS_H
#define TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_RUNTIMECALLS_H

#include "compiler/Support/Scalars.h"

namespace tilewire {

void callYield(Scalars &builder);
mlir::Value callClock(Scalars &builder);

// Both take a format for printf, whose arguments must be i32, i64 or f64.
void callPrint(Scalars &builder, llvm::StringRef format, mlir::ValueRange arguments);
void callFail(Scalars &builder, llvm::StringRef format);

// Text as it must stand in a format.
std::string escapeFormat(llvm::StringRef text);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_RUNTIMECALLS_H
