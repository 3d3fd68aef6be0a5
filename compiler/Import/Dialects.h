#ifndef TILEWIRE_COMPILER_IMPORT_DIALECTS_H
#define TILEWIRE_COMPILER_IMPORT_DIALECTS_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace tilewire {

// Every dialect that an input or a pass may use, with the translations to LLVM IR.
const mlir::DialectRegistry &dialects();

} // namespace tilewire

#endif // TILEWIRE_COMPILER_IMPORT_DIALECTS_H
