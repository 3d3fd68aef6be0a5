#ifndef TILEWIRE_RUNTIME_BASE_TEXT_H
#define TILEWIRE_RUNTIME_BASE_TEXT_H

#include <string>
#include <string_view>
#include <type_traits>

namespace tilewire {

// Joins texts, characters and integers, which it writes in decimal.
template <class... Parts>
std::string concat(const Parts &...parts) {
  std::string text;
  const auto append = [&]<class Part>(const Part &part) {
    if constexpr (std::is_same_v<Part, char>)
      text += part;
    else if constexpr (std::is_integral_v<Part> || std::is_enum_v<Part>)
      text += std::to_string(+part);
    else
      text += std::string_view(part);
  };
  (append(parts), ...);
  return text;
}

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_TEXT_H
