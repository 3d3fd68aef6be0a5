// A copy that the threads of a scope share, with neighbours on neighbouring words.

#ifndef TILEWIRE_DEVICE_PLATFORM_GPU_COPY_H
#define TILEWIRE_DEVICE_PLATFORM_GPU_COPY_H

#include "device/core/address.h"

// Both vendors number their address spaces alike.
#define TILEWIRE_GLOBAL_SPACE __attribute__((address_space(1)))
#define TILEWIRE_SHARED_SPACE __attribute__((address_space(3)))
#define TILEWIRE_CONSTANT_SPACE __attribute__((address_space(4)))

namespace tilewire::device {

// A thread's place among those of a scope.
struct Member {
  uint32_t rank, size;
};

// The same address, from which the compiler can tell that it is in global memory.
template <class T>
TILEWIRE_INLINE T *asGlobal(T *address) {
  return (T *)(TILEWIRE_GLOBAL_SPACE T *)toInteger(address);
}

using Sixteen = uint32_t __attribute__((vector_size(16)));

// How a copy reaches its memory. LLVM's NVPTX back end cannot take a pointer that goes through an
// integer and two casts of its address space, so a copy holds integers and casts once.
struct AnyMemory {
  template <class Word>
  using Pointer = Word *;
};

struct GlobalMemory {
  template <class Word>
  using Pointer = TILEWIRE_GLOBAL_SPACE Word *;
};

template <class Memory, class Word>
TILEWIRE_INLINE auto &wordAt(uint64_t address) {
  return *reinterpret_cast<typename Memory::template Pointer<Word>>(address);
}

// Copies the whole words of [begin, end).
template <class Memory, class Word>
TILEWIRE_INLINE void copyWords(uint64_t dest, uint64_t source, size_t begin, size_t end,
                               Member member) {
#pragma nounroll
  for (size_t at = begin + member.rank * sizeof(Word); at < end; at += member.size * sizeof(Word))
    wordAt<Memory, Word>(dest + at) = wordAt<Memory, Word>(source + at);
}

// A group of `kLanes` threads loads all of a tile before it stores any, to hide the latency. A
// tile's rows are a constant apart, so that their addresses take no registers.
template <class Memory, uint32_t kLanes>
TILEWIRE_INLINE void copyTiles(uint64_t dest, uint64_t source, size_t bytes, Member member) {
  constexpr size_t kRows = 4;
  constexpr uint32_t kTile = kRows * kLanes * sizeof(Sixteen);
  const size_t end = member.size % kLanes == 0 ? bytes - bytes % kTile : 0;
  copyWords<Memory, Sixteen>(dest, source, end, bytes, member);
  const uint32_t first = member.rank / kLanes * kTile + member.rank % kLanes * sizeof(Sixteen);
#pragma nounroll
  for (size_t at = first; at < end; at += member.size * kRows * sizeof(Sixteen)) {
    Sixteen rows[kRows];
#pragma unroll
    for (size_t row = 0; row < kRows; ++row)
      rows[row] = (&wordAt<Memory, Sixteen>(source + at))[row * kLanes];
#pragma unroll
    for (size_t row = 0; row < kRows; ++row)
      (&wordAt<Memory, Sixteen>(dest + at))[row * kLanes] = rows[row];
  }
}

// The middle moves in the widest words to which both sides can be aligned, and the ends as bytes.
// The loop that needs most registers comes last, when little else is live. The two ranges must not
// overlap.
template <class Memory, uint32_t kLanes>
TILEWIRE_INLINE void copyTogether(uint64_t dest, uint64_t source, size_t bytes, Member member) {
  const auto skew = static_cast<uint32_t>(dest ^ source);
  const size_t head = -dest & 15;
  const size_t middle = skew % 4 == 0 && head < bytes ? (bytes - head) & ~size_t{15} : 0;
#pragma nounroll
  for (size_t i = member.rank; i < bytes - middle; i += member.size) {
    const size_t at = i < head ? i : i + middle;
    wordAt<Memory, char>(dest + at) = wordAt<Memory, char>(source + at);
  }
  if (skew % 16 == 0) [[likely]]
    copyTiles<Memory, kLanes>(dest + head, source + head, middle, member);
  else
    copyWords<Memory, uint32_t>(dest + head, source + head, 0, middle, member);
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_PLATFORM_GPU_COPY_H
