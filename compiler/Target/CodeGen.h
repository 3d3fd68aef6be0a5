// From the LLVM IR of lowered kernels to machine code for a CPU.

#ifndef TILEWIRE_COMPILER_TARGET_CODEGEN_H
#define TILEWIRE_COMPILER_TARGET_CODEGEN_H

#include "compiler/Target/Target.h"

#include "llvm/IR/Module.h"

namespace tilewire {

struct CodeGenerator {
  // The libraries are paths of bitcode, which are read only when a call needs them.
  CodeGenerator(const Target &target, llvm::ArrayRef<std::string> libraries);

  // Runs the pass of `llvmPasses` that has this name.
  llvm::Error run(llvm::StringRef pass, llvm::Module &module) const;

  // Assembly, or else an object file.
  [[nodiscard]] std::string emit(llvm::Module &module, bool assembly) const;

  const Target &target;
  llvm::ArrayRef<std::string> libraries;
  std::unique_ptr<llvm::TargetMachine> machine;
};

// A step on LLVM IR. All that it learns is in the module, so each can run alone.
struct LLVMPass {
  llvm::StringLiteral name;
  llvm::StringLiteral summary;
  llvm::Error (*run)(llvm::Module &, const CodeGenerator &);
};

llvm::ArrayRef<LLVMPass> llvmPasses();

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_CODEGEN_H
