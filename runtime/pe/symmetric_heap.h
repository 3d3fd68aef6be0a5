// Collective allocation over any backing store.

#ifndef TILEWIRE_RUNTIME_PE_SYMMETRIC_HEAP_H
#define TILEWIRE_RUNTIME_PE_SYMMETRIC_HEAP_H

#include "runtime/memory/free_list.h"
#include "runtime/memory/heap_memory.h"
#include "runtime/pe/teams.h"

#include <memory>
#include <set>

namespace tilewire {

namespace check {
class Checker;
} // namespace check

// Every PE allocates and frees together, with the same arguments. If they differ, or the request
// cannot be met, every PE throws and the heap is as it was.
class SymmetricHeap {
public:
  // The memory starts with a TilewireReserved.
  SymmetricHeap(std::shared_ptr<HeapMemory> memory, Teams &teams);

  // Zeroed on every PE before any returns. Never null, even for no bytes.
  void *allocate(size_t bytes, size_t alignment = 1);

  // Waits for every PE before it frees.
  void free(void *address);

  // Zeroes part of this PE's copy of a block, which no PE uses any more. Not collective.
  void renew(const void *address, size_t bytes);

  // The size that was asked for, if an allocation starts at `address`. Not collective.
  [[nodiscard]] std::optional<size_t> sizeOf(const void *address) const;

  // Whoever holds this keeps the heap's addresses valid, even after the PE has gone.
  [[nodiscard]] const std::shared_ptr<HeapMemory> &memory() const { return store; }

  // Null unless the job is checked.
  check::Checker *checker = nullptr;

private:
  [[nodiscard]] std::optional<size_t> reserve(size_t bytes, size_t alignment);
  [[nodiscard]] size_t offsetOf(const void *address) const;

  std::shared_ptr<HeapMemory> store;
  Teams &teams;
  FreeList freeList;
  // Under the checker, freed blocks are used again only when the heap is full, so that a stale
  // pointer shows.
  std::set<size_t> quarantine;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_PE_SYMMETRIC_HEAP_H
