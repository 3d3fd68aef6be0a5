#include "compiler/Import/Source.h"

#include "llvm/Support/JSON.h"

using namespace llvm;

namespace tilewire {

Expected<std::string> decodeText(StringRef bytes, StringRef name) {
  bytes.consume_front("\xEF\xBB\xBF");
  std::string text = bytes.str();
  for (size_t at = 0; (at = text.find('\r', at)) != std::string::npos; ++at)
    text[at] = text[at + 1] == '\n' ? ' ' : '\n';

  auto refuse = [&](size_t at, const char *cause) {
    const size_t line = StringRef(text).take_front(at).count('\n') + 1;
    return createStringError(name + ":" + Twine(line) + ": error: " + cause);
  };
  // A null byte is valid UTF-8, but no text holds one.
  if (size_t at = text.find('\0'); !json::isUTF8(text.substr(0, at), &at) || at < text.size())
    return refuse(at, "this is not UTF-8 text. Save the file as UTF-8.");
  if (StringRef(text).trim().empty())
    return refuse(0, "the file is empty");
  return text;
}

} // namespace tilewire
