// The functions that a kernel may call although no bitcode library defines them: the runtime's, and
// those of the C library.

#ifndef TILEWIRE_COMPILER_TARGET_SYSTEMFUNCTIONS_H
#define TILEWIRE_COMPILER_TARGET_SYSTEMFUNCTIONS_H

#include "llvm/Support/Error.h"

namespace llvm {
class Function;
} // namespace llvm

namespace tilewire {

// Fails unless `declaration` is such a function, and is called with its signature.
llvm::Error checkSystemCalls(llvm::Function &declaration);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_SYSTEMFUNCTIONS_H
