// Finds matrices of addresses whose rows are consecutive but may lie anywhere, as the rows of an
// embedding table or the pages of a cache do.

#ifndef TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_ROWS_H
#define TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_ROWS_H

#include "compiler/Conversion/TritonToVIR/AffineForms.h"

namespace tilewire {

// While the guard holds, a row is consecutive unless its offsets wrap round, which they can do at
// most once. So it is consecutive if its two ends are the right distance apart.
struct Rows {
  int outerDim;
  int innerDim;
  mlir::Value guard;
  mlir::Value start; // A scalar that is added to every address, if there is one.
  llvm::SmallVector<mlir::Value>
      sums; // The tensors on the way to the addresses that vary along a row.
};

std::optional<Rows> rowsOf(tt::LoadOp load, const AffineForms &forms);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_ROWS_H
