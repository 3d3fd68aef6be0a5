// The memory in which the checker keeps what all PEs share. It has the same address in every
// process, so ordinary containers can live in it.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_POOL_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_POOL_H

#include "runtime/base/error.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tilewire::check {

class Pool {
public:
  explicit Pool(std::span<char> memory) : next(memory.data()), end(next + memory.size()) {}

  void *allocate(size_t bytes);
  void release(void *block, size_t bytes);

  // The pool whose lock this thread holds. Nothing below may be made, copied or destroyed without.
  static thread_local constinit Pool *current;

private:
  static constexpr size_t kSizeClasses = 64;

  char *next;
  char *end;
  std::array<void *, kSizeClasses> freeBlocks{};
};

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(const PoolAllocator<Other> &) {}

  T *allocate(size_t count) { return static_cast<T *>(Pool::current->allocate(count * sizeof(T))); }
  void deallocate(T *block, size_t count) {
    Pool::current->release(static_cast<void *>(block), count * sizeof(T));
  }
  bool operator==(const PoolAllocator &) const = default;
};

template <class T>
using Vector = std::vector<T, PoolAllocator<T>>;
template <class Key, class T>
using Map = std::map<Key, T, std::less<>, PoolAllocator<std::pair<const Key, T>>>;
using String = std::basic_string<char, std::char_traits<char>, PoolAllocator<char>>;

// An array that never changes, so its copies share it. A shared_ptr would hold the address of a
// virtual table, which differs between processes.
template <class T>
class SharedArray {
public:
  SharedArray() = default;
  explicit SharedArray(std::span<const T> items)
      : block(static_cast<Header *>(Pool::current->allocate(bytesFor(items.size())))) {
    *block = {1, items.size()};
    std::ranges::copy(items, reinterpret_cast<T *>(block + 1));
  }
  SharedArray(const SharedArray &other) : block(other.block) {
    if (block != nullptr)
      ++block->owners;
  }
  SharedArray(SharedArray &&other) noexcept : block(std::exchange(other.block, nullptr)) {}
  SharedArray &operator=(SharedArray other) noexcept {
    std::swap(block, other.block);
    return *this;
  }
  ~SharedArray() {
    if (block != nullptr && --block->owners == 0)
      Pool::current->release(block, bytesFor(block->size));
  }

  [[nodiscard]] std::span<const T> items() const {
    if (block == nullptr)
      return {};
    return {reinterpret_cast<const T *>(block + 1), block->size};
  }

  // Whether the two are copies of one array.
  bool operator==(const SharedArray &) const = default;

private:
  struct Header {
    size_t owners, size;
  };

  static size_t bytesFor(size_t size) { return sizeof(Header) + size * sizeof(T); }

  Header *block = nullptr;
};

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_POOL_H
