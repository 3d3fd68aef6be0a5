#include "runtime/driver/checked/options.h"

#include <string_view>

namespace tilewire::check {

const bool isEnabled = env::kCheck.text() != nullptr && env::kCheck.text() == std::string_view("1");

} // namespace tilewire::check
