// Operations that print.

#include "abi/kernel_abi.h"
#include "runtime/driver/reference/step.h"

#include <algorithm>
#include <cstdio>

namespace tilewire::mosaic {
namespace {

// `conversion` is printf's, without a length.
std::string formatNumber(std::string conversion, const Number &number, Word word) {
  std::array<char, 512> text{};
  if (std::string_view("aAeEfFgG").find(conversion.back()) != std::string_view::npos) {
    std::snprintf(text.data(), text.size(), conversion.c_str(), number.decode(word));
  } else {
    const bool isSigned = (conversion.back() == 'd' || conversion.back() == 'i') && number.bits > 1;
    conversion.insert(conversion.size() - 1, "l");
    std::snprintf(text.data(), text.size(), conversion.c_str(),
                  isSigned ? number.toSigned(word) : static_cast<int64_t>(word));
  }
  return text.data();
}

std::string fillBraces(std::string format, const std::string &text) {
  const size_t braces = format.find("{}");
  return (braces == std::string::npos ? format : format.replace(braces, 2, text)) + "\n";
}

void printElements(Step &step) {
  const Type &type = step.type(0);
  const Integers strides = rowMajorStrides(type.shape);
  std::string lines;
  for (int64_t index = 0; index < type.words; ++index) {
    std::string position;
    for (size_t axis = 0; axis < strides.size(); ++axis)
      position +=
          (axis == 0 ? "" : ", ") + std::to_string(index / strides[axis] % type.shape[axis]);
    lines += fillBraces(step.op.text("format"),
                        "[" + position + "]: " +
                            formatNumber(type.element->isFloat() ? "%f" : "%d", *type.element,
                                         step.in(0, step.leader())[index]));
  }
  tilewire_program_print("%s", lines.c_str());
}

// A layout is known before the kernel runs.
void printLayout(Op &op, Program &) {
  tilewire_program_print("%s", fillBraces(op.text("format"), op.text("layout")).c_str());
}

// Plain texts and conversions, in turn.
void parseFormat(Op &op, Program &) {
  const std::string &format = op.text("format");
  std::vector<std::string> pieces(1);
  for (size_t at = 0; at < format.size(); ++at) {
    const bool isSpecial = format[at] == '%';
    at += isSpecial ? 1 : 0;
    if (!isSpecial || format[at] == '%') {
      pieces.back() += format[at];
      continue;
    }
    const size_t length = std::min(format.find_first_not_of("0123456789+- #.", at), format.size());
    const size_t letter = std::min(format.find_first_not_of("hl", length), format.size());
    if (std::string_view("diouxXaAeEfFgG").find(format[letter]) == std::string_view::npos)
      refuse("this conversion in a format: %" + format.substr(at, letter + 1 - at));
    pieces.push_back("%" + format.substr(at, length - at) + format[letter]);
    pieces.emplace_back();
    at = letter;
  }
  if (pieces.size() / 2 != op.operands.size())
    fail("invalid", "its format takes %zu values, and not %zu", pieces.size() / 2,
         op.operands.size());
  op.keep(std::move(pieces));
}

void printForThreads(Step &step) {
  const auto &pieces = step.op.prepared<std::vector<std::string>>();
  for (const int thread : step.threads()) {
    std::string text = pieces[0];
    for (size_t index = 0; index < step.op.operands.size(); ++index)
      text +=
          formatNumber(pieces[2 * index + 1], *step.type(index).element, *step.in(index, thread)) +
          pieces[2 * index + 2];
    tilewire_program_print("%s", text.c_str());
  }
}

} // namespace

std::vector<Rule> printingRules() {
  return {
      {"mosaic_gpu.debug_print", printElements, Scope::Leader},
      {"mosaic_gpu.print_layout", ignore, Scope::Passing, printLayout},
      {"gpu.printf", printForThreads, Scope::Thread, parseFormat},
  };
}

} // namespace tilewire::mosaic
