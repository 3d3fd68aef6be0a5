// From LLVM IR to PTX, and from that to a cubin.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAICPTX_ASSEMBLE_H
#define TILEWIRE_COMPILER_TARGET_MOSAICPTX_ASSEMBLE_H

#include "llvm/Support/Error.h"

#include <array>

namespace llvm {
class Module;
} // namespace llvm

namespace tilewire::mosaic::ptx {

struct Architecture {
  llvm::StringLiteral name;
  // Ten times the compute capability.
  int capability;
  llvm::StringLiteral ptxVersion;
  int64_t sharedBytes;
};

inline constexpr auto kArchitectures = std::to_array<Architecture>({
    {"sm_80", 80, "+ptx84", 163 << 10},
    {"sm_90a", 90, "+ptx84", 227 << 10},
    {"sm_100a", 100, "+ptx87", 227 << 10},
});

// Links `libdevice` if the module calls it. Call this inside `withLLVMContext`.
llvm::Expected<std::string> emitPtx(llvm::Module &module, const Architecture &architecture,
                                    const std::string &libdevice);

llvm::Expected<std::string> runPtxas(llvm::StringRef ptx, const Architecture &architecture,
                                     const std::string &ptxas);

} // namespace tilewire::mosaic::ptx

#endif // TILEWIRE_COMPILER_TARGET_MOSAICPTX_ASSEMBLE_H
