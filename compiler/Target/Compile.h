// The CPU compiler as one call: the text of Triton IR or `vir` in, code out.

#ifndef TILEWIRE_COMPILER_TARGET_COMPILE_H
#define TILEWIRE_COMPILER_TARGET_COMPILE_H

#include "compiler/Target/CodeGen.h"

#include <vector>

namespace tilewire {

struct CompileOptions {
  Emit emit = Emit::Object;
  bool fuseMultiplyAdd = false;
  std::vector<std::string> libraries; // Paths of bitcode, read only when a call needs them.
  bool check = false;
};

// `name` is the source's file name in errors. Any thread may call this, also several at once.
llvm::Expected<std::string> compile(llvm::StringRef source, llvm::StringRef name,
                                    const Target &target, const CompileOptions &options);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_COMPILE_H
