// What is known of a scalar integer's bits before the kernel runs.

#ifndef TILEWIRE_COMPILER_ANALYSIS_INTEGERFACTS_H
#define TILEWIRE_COMPILER_ANALYSIS_INTEGERFACTS_H

#include "mlir/IR/Value.h"

namespace tilewire {

// How many of the lowest bits are certainly zero.
unsigned knownTrailingZeros(mlir::Value value);

// How many bits are enough to hold the value as a signed number.
unsigned knownSignedBits(mlir::Value value);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_ANALYSIS_INTEGERFACTS_H
