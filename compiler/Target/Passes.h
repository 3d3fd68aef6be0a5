// The steps on LLVM IR that have files of their own. CodeGen.cpp lists them all.

#ifndef TILEWIRE_COMPILER_TARGET_PASSES_H
#define TILEWIRE_COMPILER_TARGET_PASSES_H

#include "llvm/IR/Module.h"

namespace tilewire {

// An entry has this function attribute, whose value is its kernel's name, until it gets a
// descriptor.
inline constexpr llvm::StringLiteral kEntryAttribute = "tilewire-entry";

llvm::Error createEntries(llvm::Module &module);
void forwardCurrentProgram(llvm::Module &module);

// Fails unless the runtime or the C library defines the function, with the type of its calls.
llvm::Error checkSystemCalls(llvm::Function &declaration);

// This follows optimisation, so that a wait that was optimised away costs no fibers.
void createDescriptors(llvm::Module &module);

// LLVM rounds to bf16 by calling functions that libgcc has only from version 13. This defines them
// in a module that computes with bf16. It follows optimisation, which would remove them.
void defineBFloatLibcalls(llvm::Module &module);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_PASSES_H
