// An owned file descriptor.

#ifndef TILEWIRE_RUNTIME_BASE_FILE_H
#define TILEWIRE_RUNTIME_BASE_FILE_H

#include "runtime/base/error.h"

#include <cerrno>
#include <string>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace tilewire {

class File {
public:
  File() = default;
  explicit File(int descriptor) : descriptor(descriptor) {}
  File(File &&other) noexcept : descriptor(std::exchange(other.descriptor, -1)) {}
  File &operator=(File other) noexcept {
    std::swap(descriptor, other.descriptor);
    return *this;
  }
  ~File() {
    if (descriptor >= 0)
      close(descriptor);
  }

  [[nodiscard]] int get() const { return descriptor; }
  explicit operator bool() const { return descriptor >= 0; }

private:
  int descriptor = -1;
};

// Returns a system call's result, or throws "cannot <action>" with errno's text.
template <class Result>
Result checkCall(Result result, const char *action) {
  if (result < 0) {
    const int error = errno;
    throw Error("cannot ", action, ": ", std::generic_category().message(error));
  }
  return result;
}

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_FILE_H
