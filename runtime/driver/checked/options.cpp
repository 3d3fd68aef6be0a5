#include "runtime/driver/checked/options.h"

#include <cstdlib>
#include <string_view>

namespace tilewire::check {
namespace {

std::string_view variable(const char *name) noexcept {
  const char *text = std::getenv(name);
  return text != nullptr ? text : "";
}

} // namespace

const bool isEnabled = variable("TILEWIRE_CHECK") == "1";

const Options &options() {
  static const Options read = [] {
    Options found{.seed = {}, .trace = std::string(variable("TILEWIRE_CHECK_TRACE"))};
    if (const std::string seed(variable("TILEWIRE_CHECK_SEED")); !seed.empty())
      found.seed = std::strtoull(seed.c_str(), nullptr, 10);
    return found;
  }();
  return read;
}

} // namespace tilewire::check
