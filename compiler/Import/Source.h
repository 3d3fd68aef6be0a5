// What MLIR's parser needs to read an IR file: the dialects, and the file's text made ready.

#ifndef TILEWIRE_COMPILER_IMPORT_SOURCE_H
#define TILEWIRE_COMPILER_IMPORT_SOURCE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir {
class DialectRegistry;
class MLIRContext;
} // namespace mlir

namespace tilewire {

inline constexpr llvm::StringLiteral kSupportedTritonVersions = "3.6 to 3.9";

inline constexpr std::size_t kMaxSourceBytes = std::size_t{64} << 20;

// MLIR parses, verifies and prints by recursion. Brackets count, also through aliases.
inline constexpr unsigned kMaxSourceNesting = 200;

// Every dialect that an input or a pass may use, with the translations to LLVM IR.
const mlir::DialectRegistry &dialects();

// The text of a UTF-8 file, with no byte-order mark and with line feeds for its line ends. Any
// other file, or a blank one, is an error that names the line.
llvm::Expected<std::string> decodeText(llvm::StringRef bytes, llvm::StringRef name);

// Rewrites what JAX prints and our parser cannot read. Every line keeps its number.
void reconcileJaxVersions(std::string &text);

// Returns the decoded text, in which a location alias that is never defined stands for its
// own place in the file. Refuses text past the limits above, and operations that the `tt` dialect
// of `context` does not have.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
prepareSource(llvm::StringRef contents, llvm::StringRef name, mlir::MLIRContext &context);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_IMPORT_SOURCE_H
