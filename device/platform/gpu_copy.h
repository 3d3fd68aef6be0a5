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

// Copies the whole words of [begin, end). Loads go out `kDepth` at a time, to hide their latency.
template <class Memory, class Word, int kDepth>
TILEWIRE_INLINE void copyWords(uint64_t dest, uint64_t source, size_t begin, size_t end,
                               Member member) {
  const uint32_t step = member.size * sizeof(Word);
  size_t at = begin + member.rank * sizeof(Word);
  if constexpr (kDepth > 1) {
#pragma nounroll
    for (; at + (kDepth - 1) * step < end; at += kDepth * step) {
      Word words[kDepth];
#pragma unroll
      for (int i = 0; i < kDepth; ++i)
        words[i] = wordAt<Memory, Word>(source + at + i * step);
#pragma unroll
      for (int i = 0; i < kDepth; ++i)
        wordAt<Memory, Word>(dest + at + i * step) = words[i];
    }
  }
#pragma nounroll
  for (; at < end; at += step)
    wordAt<Memory, Word>(dest + at) = wordAt<Memory, Word>(source + at);
}

// The middle moves in the widest words to which both sides can be aligned, and the ends as bytes.
// The two ranges must not overlap.
template <class Memory>
TILEWIRE_INLINE void copyTogether(uint64_t dest, uint64_t source, size_t bytes, Member member) {
  const auto skew = static_cast<uint32_t>(dest ^ source);
  const size_t head = -dest & 15;
  size_t middle = 0;
  if (skew % 4 == 0 && head < bytes) {
    middle = (bytes - head) & ~size_t{15};
    if (skew % 16 == 0) [[likely]]
      copyWords<Memory, Sixteen, 4>(dest, source, head, head + middle, member);
    else
      copyWords<Memory, uint32_t, 1>(dest, source, head, head + middle, member);
  }
#pragma nounroll
  for (size_t i = member.rank; i < bytes - middle; i += member.size) {
    const size_t at = i < head ? i : i + middle;
    wordAt<Memory, char>(dest + at) = wordAt<Memory, char>(source + at);
  }
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_PLATFORM_GPU_COPY_H
