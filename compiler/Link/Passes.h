#ifndef TILEWIRE_COMPILER_LINK_PASSES_H
#define TILEWIRE_COMPILER_LINK_PASSES_H

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace tilewire {

// Runs a pipeline written as for `opt -passes`.
void runPasses(llvm::Module &module, const char *pipeline, llvm::TargetMachine *machine = nullptr);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_LINK_PASSES_H
