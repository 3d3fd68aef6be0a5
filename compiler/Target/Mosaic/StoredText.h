// Both stored formats are text, in which a space ends each number, and a list or a text starts with
// its length.

#ifndef TILEWIRE_COMPILER_TARGET_MOSAIC_STOREDTEXT_H
#define TILEWIRE_COMPILER_TARGET_MOSAIC_STOREDTEXT_H

#include "abi/mosaic_program.h"
#include "compiler/Dialect/MosaicGPU/IR/Kernel.h"

namespace tilewire::mosaic {

struct StoredText {
  void number(int64_t value) { contents += std::to_string(value) + " "; }
  void text(llvm::StringRef value) {
    number(value.size());
    contents += value;
  }
  void list(llvm::ArrayRef<int64_t> values) {
    number(values.size());
    for (const int64_t value : values)
      number(value);
  }

  // Empties the module, and leaves the whole file in its attribute `mosaic_gpu.program`.
  void replace(mlir::ModuleOp module, llvm::StringRef magic, int64_t version) const {
    const std::string file = magic.str() + std::to_string(version) + " " +
                             std::to_string(checksum(contents)) + " " + contents;
    module.getBody()->clear();
    module->setDiscardableAttrs({{kProgramAttr, mlir::StringAttr::get(module.getContext(), file)}});
  }

  std::string contents;
};

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_TARGET_MOSAIC_STOREDTEXT_H
