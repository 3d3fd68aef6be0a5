// Where a thread's part of a tile lies. Where it can, a thread computes one address and adds
// constants, and moves up to 16 bytes at a time. Otherwise it computes each element's address.

#ifndef TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_ADDRESSES_H
#define TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_ADDRESSES_H

#include "compiler/Conversion/MosaicToNVVM/Emitter.h"

#include <map>

namespace tilewire::mosaic {

// The elements must be whole bytes.
class Addresses {
public:
  Addresses(Emitter &emit, const Reference &ref, const ThreadLayout &layout);

  // `ldmatrix` and `stmatrix` move four matrices of 8 x 8 elements, as tensor cores hold them. Each
  // lane then gives the address of one row.
  bool useMatrices();
  // Returns a pointer to the thread's element with this index.
  mlir::Value pointerTo(size_t index);
  [[nodiscard]] size_t size() const { return positions.size(); }
  // What `count` elements move as.
  [[nodiscard]] mlir::Type wordsFor(int64_t count) const;

  bool isLinear = false;
  // How many of the thread's elements in a row are one aligned access.
  int64_t run = 1;

private:
  [[nodiscard]] bool allowsRun(int64_t count, int64_t common) const;

  Emitter &emit;
  const Reference ref;
  const ThreadLayout layout;
  const std::vector<int64_t> positions;
  // The bytes to each of the thread's elements, and those that each bit of its number adds.
  std::vector<int64_t> offsets;
  std::array<int64_t, kThreadBits> weights{};
  mlir::Value first;
  std::map<int64_t, mlir::Value> withinPeriod;
};

// Sees both as a tile of bytes. It changes neither, and is false, unless each thread has whole
// ones.
bool seeAsBytes(Emitter &emit, Reference &ref, ThreadLayout &layout);

} // namespace tilewire::mosaic

#endif // TILEWIRE_COMPILER_CONVERSION_MOSAICTONVVM_ADDRESSES_H
