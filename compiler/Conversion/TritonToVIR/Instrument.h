#ifndef TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_INSTRUMENT_H
#define TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_INSTRUMENT_H

#include "compiler/Dialect/Triton/Triton.h"

namespace tilewire {

// Takes a kernel whose types are erased, and tells the checker (abi/check_abi.h) of each access,
// each call of the device library and each round of a polling loop.
void instrument(tt::FuncOp kernel);

} // namespace tilewire

#endif // TILEWIRE_COMPILER_CONVERSION_TRITONTOVIR_INSTRUMENT_H
