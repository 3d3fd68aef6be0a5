// LLVM ends the process on input that it cannot compile, and may crash on damaged bitcode. So each
// thread compiles in a worker process, which it starts on demand and keeps while it is in use.

#ifndef TILEWIRE_COMPILER_API_WORKER_H
#define TILEWIRE_COMPILER_API_WORKER_H

#include "compiler/API/Compiler.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace tilewire {

// Has the worker answer the request. If the worker dies, the error names the file `name` and holds
// what LLVM printed.
llvm::Expected<api::Strings> askWorker(api::Strings request, llvm::StringRef name);

// The worker's side. Returns when its parent has gone, or has asked nothing for a while.
void serveRequests(llvm::Expected<api::Strings> (*answer)(llvm::ArrayRef<std::string> request));

inline void throwIf(llvm::Error error) {
  if (error)
    throw api::CompileError(llvm::toString(std::move(error)));
}

template <typename T>
T valueOrThrow(llvm::Expected<T> result) {
  throwIf(result.takeError());
  return std::move(*result);
}

} // namespace tilewire

#endif // TILEWIRE_COMPILER_API_WORKER_H
