// The runtime's one exception, and the way in which the C API reports it.

#ifndef TILEWIRE_RUNTIME_BASE_ERROR_H
#define TILEWIRE_RUNTIME_BASE_ERROR_H

#include "runtime/base/text.h"

#include <cstdint>
#include <optional>
#include <stdexcept>

namespace tilewire {

class Error : public std::runtime_error {
public:
  // The causes that some caller tells apart, such as to choose a status or a Python exception.
  enum Kind : uint8_t {
    Failed,
    // The caller gave a bad argument or setting.
    Invalid,
    // The caller gave a kernel too few or too many arrays, or the wrong elements.
    WrongType,
    // The members of a team did not make the same call.
    Mismatch,
    HeapFull,
    OutOfResources,
    // These three end a launch on a CPU, and are described in <tilewire/launch.h>.
    ProgramFailed,
    JobFailed,
    Interrupted,
  };

  // The message is the parts, joined by `concat`. Joining them out of line keeps a function that
  // may throw as short as one that cannot.
  template <class... Parts>
  [[gnu::cold, gnu::noinline]] explicit Error(Kind kind, const Parts &...parts)
      : std::runtime_error(concat(parts...)), kind(kind) {}
  template <class... Parts>
  explicit Error(const Parts &...parts) : Error(Failed, parts...) {}

  Kind kind;
};

// Also classifies the exceptions of the standard library.
Error::Kind kindOf(const std::exception &error);

// The message of the calling thread's latest failure in the C API.
const char *lastError();
void setLastError(const char *message) noexcept;

// Runs the body of a C function. If that throws, keeps the message and returns the kind.
template <class Body>
std::optional<Error::Kind> catchError(Body body) noexcept {
  try {
    body();
    return std::nullopt;
  } catch (const std::exception &error) {
    setLastError(error.what());
    return kindOf(error);
  }
}

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_ERROR_H
