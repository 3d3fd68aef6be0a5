#include "runtime/base/error.h"

namespace tilewire {
namespace {

thread_local std::string lastMessage;

} // namespace

Error::Kind kindOf(const std::exception &error) {
  if (const auto *own = dynamic_cast<const Error *>(&error))
    return own->kind;
  if (dynamic_cast<const std::invalid_argument *>(&error) != nullptr)
    return Error::Invalid;
  return dynamic_cast<const std::bad_alloc *>(&error) != nullptr ? Error::OutOfResources
                                                                 : Error::Failed;
}

const char *lastError() { return lastMessage.c_str(); }

void setLastError(const char *message) noexcept {
  try {
    lastMessage = message;
  } catch (const std::bad_alloc &) {
    lastMessage.clear();
  }
}

} // namespace tilewire
