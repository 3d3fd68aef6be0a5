// The device library's one translation unit. The build compiles it once for each platform and
// transport, and the table supplies every definition.

#include "device/core/barrier.h"
#include "device/core/dma.h"
#include "device/core/real_atomic.h"
#include "device/core/rma.h"
#include "device/facades/mori.h"
#include "device/facades/nvshmem.h"
#include "device/network/built_network.h"

#if defined(__NVPTX__) || defined(__AMDGCN__)
#include "device/platform/gpu.h"
#else
#include "device/platform/checked.h"
#include "device/platform/cpu.h"

// Under the name by which MORI's users know it.
__attribute__((weak)) TilewireState globalGpuStates;
#endif

namespace tilewire::device {

#ifdef TILEWIRE_CHECKED
using ThisPlatform = Checked;
#else
using ThisPlatform = Platform<BuiltNetwork>;
#endif

#include "definitions.inc"

} // namespace tilewire::device
