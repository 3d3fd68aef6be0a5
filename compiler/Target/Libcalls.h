#ifndef TILEWIRE_COMPILER_TARGET_LIBCALLS_H
#define TILEWIRE_COMPILER_TARGET_LIBCALLS_H

namespace llvm {
class Module;
} // namespace llvm

namespace tilewire {

// LLVM rounds to bf16 by calling functions that libgcc has only from version 13. This defines them
// inside a module that computes with bf16. Call it after optimisation, which would remove them.
void defineBFloatLibcalls(llvm::Module &module);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_LIBCALLS_H
