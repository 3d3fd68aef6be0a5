#ifndef TILEWIRE_COMPILER_IMPORT_TEXT_H
#define TILEWIRE_COMPILER_IMPORT_TEXT_H

#include "llvm/Support/Error.h"

namespace tilewire {

// The text of a UTF-8 file, with no byte-order mark and with line feeds for its line ends. Any
// other file, or a blank one, is an error that names the line.
llvm::Expected<std::string> decodeText(llvm::StringRef bytes, llvm::StringRef name);

// Rewrites what JAX prints and our parser cannot read. Every line keeps its number.
void reconcileJaxVersions(std::string &text);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_IMPORT_TEXT_H
