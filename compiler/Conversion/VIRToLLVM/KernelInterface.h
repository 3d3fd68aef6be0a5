#ifndef TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_KERNELINTERFACE_H
#define TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_KERNELINTERFACE_H

#include "llvm/ADT/StringRef.h"

namespace tilewire {

// A kernel reaches LLVM as `void name(arguments..., const TilewireProgram *)`, and carries the size
// of its arena, in decimal, in this function attribute.
inline constexpr llvm::StringLiteral kArenaBytesAttribute = "tilewire-arena-bytes";

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_VIRTOLLVM_KERNELINTERFACE_H
