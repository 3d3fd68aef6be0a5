// The form in which the compiler hands a Mosaic GPU kernel to the runtime, and in which it is
// saved. It is text up to the last image. A space ends each number.
//
//   file       = magic, version, checksum of the rest, text name, text target, compute capability,
//                3 x grid, 3 x cluster, 3 x block, bytes of shared memory, is open-ended,
//                list<parameter>, inputs, semaphores, list<alias>, least PEs, most PEs,
//                can wait, list<symmetric parameter>, list<text trap>, list<tensor map>,
//                text PTX, text cubin
//   parameter  = text element, bits, list<size>
//   tensor map = parameter, byte offset, data type, swizzle, list<size>, list<stride>, list<box>,
//                list<lower bound>, list<upper bound>, list<step>, reach
//
// A list or a text starts with its length. The cubin may be empty, as is the element of a parameter
// that the module does not describe. The least PEs are 0 for a kernel that knows nothing of a job.
// The kernel takes a pointer for each parameter, each tensor map by value, and then each `Given`.

#ifndef TILEWIRE_ABI_MOSAIC_GPU_KERNEL_H
#define TILEWIRE_ABI_MOSAIC_GPU_KERNEL_H

#include <cstdint>
#include <string_view>
#include <vector>

namespace tilewire::mosaic {

inline constexpr std::string_view kGpuKernelMagic = "tilewire-mosaic-gpu ";
inline constexpr int64_t kGpuKernelVersion = 2;
inline constexpr const char *kGpuKernelSymbol = "mosaic_kernel";

inline constexpr int64_t kArgumentAlignment = 16;
inline constexpr int64_t kTensorMapBytes = 128, kTensorMapAlignment = 64, kTensorMapMaxRank = 5;

// What every launch passes. The first three have 32 bits, and the last is a pointer.
enum class Given : uint8_t {
  Pe,
  Pes,
  // The number that the process has for the first of the kernel's traps.
  FirstTrap,
  // In bytes: from one PE's heap to the next's, and from this PE's to its multicast mapping or 0.
  HeapStride,
  Multicast,
  // Where a trap first stores 64 bits: its number, above the value that caused it.
  TrapRecord,
};
inline constexpr int kGivens = 6;

// Whose copies of its parameter a tensor map covers. For all but `Own`, the last dimension is that
// of the PEs, and the launch fills in its size and stride. With a multicast mapping, a map for
// `EveryPe` covers that mapping alone.
enum class Reach : uint8_t { Own, AnyPe, EveryPe };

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
  Reach reach = Reach::Own;
};

} // namespace tilewire::mosaic

#endif // TILEWIRE_ABI_MOSAIC_GPU_KERNEL_H
