#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_ARENA_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_ARENA_H

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace tilewire {

// The scratch memory of one live program. It only grows, so a warm launch allocates nothing.
class Arena {
public:
  // Returns false if memory has run out. The contents are not kept.
  bool reserve(uint64_t bytes) { return bytes <= size || grow(bytes); }

  [[nodiscard]] void *data() const { return memory.get(); }
  [[nodiscard]] uint64_t capacity() const { return size; }

private:
  struct Free {
    void operator()(void *pointer) const { std::free(pointer); }
  };

  bool grow(uint64_t bytes);

  std::unique_ptr<void, Free> memory;
  uint64_t size = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_ARENA_H
