#include "runtime/executable/signature.h"

#include "runtime/base/error.h"

#include <functional>
#include <numeric>

namespace tilewire {

int64_t product(Shape shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::string describe(Shape numbers) {
  std::string text;
  for (const int64_t number : numbers)
    text += concat(text.empty() ? "" : ", ", number);
  return "(" + text + ")";
}

std::string Signature::describeArgument(size_t index) const {
  return concat("argument ", index, " of `", name, "`");
}

void Signature::setAliases(std::span<const int64_t> pairs) {
  const int64_t outputs = std::ssize(parameters) - inputs;
  bool fits = pairs.size() % 2 == 0 && inputs >= 0 && outputs >= 0;
  for (size_t index = 0; fits && index < pairs.size(); index += 2) {
    const int64_t input = pairs[index], output = pairs[index + 1];
    fits = input >= 0 && input < inputs && output >= 0 && output < outputs &&
           parameters[input].bytes() == parameters[inputs + output].bytes();
    if (fits)
      aliases.push_back({input, inputs + output});
  }
  if (!fits)
    throw Error(Error::Invalid, "`tilewire.aliases` does not fit the kernel's parameters");
}

} // namespace tilewire
