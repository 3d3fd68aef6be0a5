// Loads object files into this process, with no linker on the machine.

#ifndef TILEWIRE_COMPILER_TARGET_LOADER_H
#define TILEWIRE_COMPILER_TARGET_LOADER_H

#include "llvm/Support/Error.h"

#include <cstdint>
#include <memory>
#include <string>

namespace tilewire {

// Owns the memory of one object. Loading starts no thread, so it also works after a fork.
class LoadedObject {
public:
  // Undefined symbols are taken from the shared library at `runtimePath`, libm, libc and libgcc.
  static llvm::Expected<std::unique_ptr<LoadedObject>> load(llvm::StringRef object,
                                                            const std::string &runtimePath);
  ~LoadedObject();

  llvm::Expected<std::uintptr_t> lookup(llvm::StringRef symbol);

private:
  struct Session;
  explicit LoadedObject(std::unique_ptr<Session> session);

  std::unique_ptr<Session> session;
};

} // namespace tilewire

#endif // TILEWIRE_COMPILER_TARGET_LOADER_H
