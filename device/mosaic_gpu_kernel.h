// The form in which the compiler hands a Mosaic GPU kernel to the runtime, and in which it is
// saved. It is text up to the last image. A space ends each number.
//
//   file       = magic, version, checksum of the rest, text name, text target, compute capability,
//                3 x grid, 3 x cluster, 3 x block, bytes of shared memory, is open-ended,
//                list<parameter>, inputs, semaphores, list<alias>, list<tensor map>,
//                text PTX, text cubin
//   parameter  = text element, bits, list<size>
//   tensor map = parameter, byte offset, data type, swizzle, list<size>, list<stride>, list<box>,
//                list<lower bound>, list<upper bound>, list<step>
//
// A list or a text starts with its length. The cubin may be empty, as is the element of a parameter
// that the module does not describe. The kernel takes each tensor map by value, after a pointer for
// each parameter.

#ifndef TILEWIRE_DEVICE_MOSAIC_GPU_KERNEL_H
#define TILEWIRE_DEVICE_MOSAIC_GPU_KERNEL_H

#include <cstdint>
#include <string_view>
#include <vector>

namespace tilewire::mosaic {

inline constexpr std::string_view kGpuKernelMagic = "tilewire-mosaic-gpu ";
inline constexpr int64_t kGpuKernelVersion = 1;
inline constexpr const char *kGpuKernelSymbol = "mosaic_kernel";

inline constexpr int64_t kArgumentAlignment = 16;
inline constexpr int64_t kTensorMapBytes = 128, kTensorMapAlignment = 64, kTensorMapMaxRank = 5;

// With the values of CUtensorMapDataType.
enum class CopyType : uint8_t { U8, U16, U32, S32, U64, S64, F16, F32, F64, BF16 };

// The innermost dimension comes first. Strides and the swizzle are in bytes, and 16 is no swizzle.
struct TensorMap {
  bool operator==(const TensorMap &) const = default;

  int64_t parameter = 0, offset = 0;
  CopyType type = CopyType::U8;
  int64_t swizzle = 16;
  std::vector<int64_t> sizes, strides, box;
  // Of the windows along each spatial dimension, for im2col. The box is then channels by pixels.
  std::vector<int64_t> lowerBounds, upperBounds, steps;
};

} // namespace tilewire::mosaic

#endif // TILEWIRE_DEVICE_MOSAIC_GPU_KERNEL_H
