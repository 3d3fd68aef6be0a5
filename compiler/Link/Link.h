// Links bitcode libraries into an LLVM module for any target, and inlines them.

#ifndef TILEWIRE_COMPILER_LINK_LINK_H
#define TILEWIRE_COMPILER_LINK_LINK_H

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace tilewire {

// Links the definitions that `module` uses, after checking each call's signature, and inlines all
// that can be inlined. As with a static linker, a library may use those that follow it. Linked
// functions become internal; variables keep their linkage, so that a host can find and fill them.
// Call this inside `withLLVMContext`, where LLVM's own errors arrive.
llvm::Error linkLibraries(llvm::Module &module, llvm::ArrayRef<std::string> paths);

// Removes the paths of inlined code that constant arguments rule out, and the calls on them.
void simplifyInlined(llvm::Module &module);

struct RemainingCall {
  std::string caller;
  std::string callee;
  std::string reason;
  unsigned count;
};

// The calls in a linked module, other than of intrinsics, and why each is still a call.
std::vector<RemainingCall> findRemainingCalls(llvm::Module &module);

struct LinkedFile {
  std::string output;
  std::vector<RemainingCall> calls;
};

enum class ModuleFormat { Text, Bitcode };

// Reads and verifies LLVM text or bitcode.
llvm::Expected<std::unique_ptr<llvm::Module>>
readModule(llvm::StringRef contents, llvm::StringRef name, llvm::LLVMContext &context);

// Reads LLVM text or bitcode, links it, and simplifies what was inlined.
llvm::Expected<LinkedFile> linkFile(llvm::StringRef contents, llvm::StringRef name,
                                    llvm::ArrayRef<std::string> paths, ModuleFormat format);

// The architecture in the triple of LLVM text or bitcode, such as `nvptx64`.
llvm::Expected<std::string> readArchitecture(llvm::StringRef contents, llvm::StringRef name);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_LINK_LINK_H
