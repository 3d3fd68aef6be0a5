// What the tensor core's copies and its products share.

#ifndef TILEWIRE_RUNTIME_DRIVER_REFERENCE_TENSOR_MEMORY_H
#define TILEWIRE_RUNTIME_DRIVER_REFERENCE_TENSOR_MEMORY_H

#include "runtime/driver/reference/step.h"

namespace tilewire::mosaic {

// The queue of the warp that acts, whose next task follows all that the warp has done.
Queue &tensorCoreOf(const Step &step);

// For 16-bit operands, sparse metadata is stored with bit 3 of its row and of its column exchanged.
// `index` is row-major.
int64_t tradeSparsityBits(int64_t index, int64_t columns);

} // namespace tilewire::mosaic

#endif // TILEWIRE_RUNTIME_DRIVER_REFERENCE_TENSOR_MEMORY_H
