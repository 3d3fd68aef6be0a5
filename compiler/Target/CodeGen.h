// From the LLVM IR of lowered kernels to machine code.

#ifndef TILEWIRE_COMPILER_TARGET_CODEGEN_H
#define TILEWIRE_COMPILER_TARGET_CODEGEN_H

#include "compiler/Target/Target.h"

#include "llvm/ADT/ArrayRef.h"

namespace llvm {
class Module;
} // namespace llvm

namespace tilewire {

enum class Emit : std::uint8_t { VIR, LLVM, Assembly, Object };

class CodeGenerator {
public:
  explicit CodeGenerator(const Target &target);
  ~CodeGenerator();

  [[nodiscard]] std::string dataLayout() const;

  // Links and optimises the module. It then exports each kernel's descriptor, and nothing else.
  llvm::Error finalize(llvm::Module &module, llvm::ArrayRef<std::string> libraries);

  std::string emit(llvm::Module &module, Emit form);

private:
  void retarget(llvm::Module &module) const;

  const Target &target;
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_CODEGEN_H
