// No exception crosses a C interface. Each has one of these for each thread.

#ifndef TILEWIRE_RUNTIME_BASE_LAST_ERROR_H
#define TILEWIRE_RUNTIME_BASE_LAST_ERROR_H

#include <exception>
#include <string>

namespace tilewire {

class LastError {
public:
  explicit LastError(int failure) noexcept : failure(failure) {}

  // Returns 0, or the status for a failure if `call` throws.
  template <class Call>
  int guard(Call call) {
    try {
      call();
      return 0;
    } catch (const std::exception &error) {
      message = error.what();
      return failure;
    }
  }

  [[nodiscard]] const char *text() const { return message.c_str(); }

private:
  int failure;
  std::string message;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_LAST_ERROR_H
