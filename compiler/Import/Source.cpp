#include "compiler/Import/Source.h"

#include "mlir/IR/Dialect.h"
#include "mlir/IR/MLIRContext.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace tilewire {
namespace {

struct Token {
  StringRef text; // Empty at the end of the file.
  unsigned line = 1;
  unsigned depth = 0; // Of the brackets around it. A bracket is outside itself.

  [[nodiscard]] bool isAlias() const { return text.starts_with("#") || text.starts_with("!"); }
  [[nodiscard]] bool isString() const { return text.starts_with("\""); }
};

// Splits MLIR text into strings, words and punctuation, which is all that the checks below need.
class Lexer {
public:
  explicit Lexer(StringRef text) : rest(text) {}

  Token next() {
    skipBlanksAndComments();
    const StringRef text = rest.take_front(tokenLength());
    rest = rest.drop_front(text.size());
    if (text.size() == 1 && StringRef("([{<").contains(text[0]))
      return {text, line, depth++};
    if (text.size() == 1 && StringRef(")]}>").contains(text[0]) && depth > 0)
      --depth;
    return {text, line, depth};
  }

  [[nodiscard]] Token peek() const { return Lexer(*this).next(); }

private:
  static bool isWordCharacter(char c) { return isAlnum(c) || c == '_' || c == '.' || c == '$'; }

  void skipBlanksAndComments() {
    while (!rest.empty()) {
      if (rest.starts_with("//")) {
        rest = rest.substr(rest.find('\n'));
      } else if (isSpace(rest[0])) {
        line += rest[0] == '\n';
        rest = rest.drop_front();
      } else {
        break;
      }
    }
  }

  [[nodiscard]] size_t tokenLength() const {
    if (rest.empty() || rest.starts_with("->") || rest.starts_with(">="))
      return 2;
    size_t length = 1;
    if (rest[0] == '"') {
      while (length < rest.size() && rest[length] != '"' && rest[length] != '\n')
        length += rest[length] == '\\' ? 2 : 1;
      return length + rest.substr(length).starts_with("\"");
    }
    if (isWordCharacter(rest[0]) || StringRef("#!%@^").contains(rest[0]))
      return rest.find_if_not(isWordCharacter, 1);
    return length;
  }

  StringRef rest;
  unsigned line = 1;
  unsigned depth = 0;
};

struct Alias {
  Lexer value;
  unsigned depth = 0;
};

class SourceChecker {
public:
  SourceChecker(StringRef text, StringRef name) : text(text), name(name) {}

  // Finds the aliases, which the other methods rely on.
  Error checkNesting() {
    Lexer lexer(text);
    Alias *defining = nullptr;
    unsigned signs = 0; // Affine expressions recurse on each unary minus.
    for (Token token = lexer.next(), last; !token.text.empty();
         last = token, token = lexer.next()) {
      if (token.depth == 0 && token.line != last.line && !StringRef(")]}>").contains(token.text))
        defining = nullptr;
      signs = token.text == "-" ? signs + 1 : 0;
      unsigned depth = token.depth + signs;
      if (token.isAlias() && token.depth == 0 && lexer.peek().text == "=")
        defining = &aliases.insert_or_assign(token.text, Alias{lexer}).first->second;
      else if (token.isAlias() && aliases.contains(token.text))
        depth += aliases.at(token.text).depth;
      if (depth > kMaxSourceNesting)
        return createStringError(place(token) +
                                 ": error: the nesting is deeper than the limit of " +
                                 Twine(kMaxSourceNesting));
      if (defining)
        defining->depth = std::max(defining->depth, depth);
    }
    return Error::success();
  }

  Error checkOperations(mlir::Dialect &triton) const {
    Lexer lexer(text);
    for (Token token = lexer.next(), last; !token.text.empty();
         last = token, token = lexer.next()) {
      const StringRef operation = token.text.trim('"');
      if (!operation.starts_with("tt."))
        continue;
      // Attributes have such names too.
      const bool isOperation = token.isString() ? lexer.peek().text == "("
                                                : (last.text == "=" || last.line != token.line) &&
                                                      lexer.peek().text != "=";
      if (!isOperation || triton.getContext()->isOperationRegistered(operation) ||
          triton.getParseOperationHook(operation))
        continue;
      const std::string origin = findOrigin(token, lexer);
      return createStringError(
          (origin.empty() ? place(token) : origin) + ": error: unknown operation `" + operation +
          "`; Tilewire supports Triton " + kSupportedTritonVersions +
          (origin.empty() ? "" : "\n" + place(token) + ": note: the operation is here"));
    }
    return Error::success();
  }

  [[nodiscard]] std::string replaceUndefinedLocations() const {
    std::string result;
    raw_string_ostream stream(result);
    const char *copied = text.begin();
    Lexer lexer(text);
    for (Token token = lexer.next(); !token.text.empty(); token = lexer.next()) {
      StringRef number = token.text;
      if (!number.consume_front("#loc") || !all_of(number, isDigit) || aliases.contains(token.text))
        continue;
      stream << StringRef(copied, token.text.begin() - copied) << '"';
      printEscapedString(name, stream);
      stream << "\":" << token.line << ":1";
      copied = token.text.end();
    }
    stream << StringRef(copied, text.end() - copied);
    return result;
  }

private:
  [[nodiscard]] std::string place(const Token &token) const {
    return (name + ":" + Twine(token.line)).str();
  }

  // The `file:line` in the trailing location of an operation, or nothing.
  [[nodiscard]] std::string findOrigin(const Token &operation, Lexer lexer) const {
    Token last = operation;
    for (Token token = lexer.next(); !token.text.empty(); last = token, token = lexer.next()) {
      if (token.depth > operation.depth)
        continue;
      const bool closes = StringRef(")]}>").contains(token.text);
      if (token.depth < operation.depth || (token.line != last.line && !closes))
        break;
      if (token.text == "loc")
        return findFileAndLine(lexer);
    }
    return "";
  }

  // `lexer` is at the bracket after `loc`. A call site names its callee first.
  [[nodiscard]] std::string findFileAndLine(Lexer lexer) const {
    unsigned depth = lexer.next().depth;
    unsigned hops = 0;
    for (Token token = lexer.next(); !token.text.empty() && token.depth > depth;
         token = lexer.next()) {
      if (token.isString() && lexer.peek().text == ":") {
        lexer.next();
        return (token.text.trim('"') + ":" + lexer.next().text).str();
      }
      if (aliases.contains(token.text) && ++hops < kMaxSourceNesting) {
        lexer = aliases.at(token.text).value;
        lexer.next(); // =
        lexer.next(); // loc
        depth = lexer.next().depth;
      }
    }
    return "";
  }

  StringRef text;
  StringRef name;
  StringMap<Alias> aliases;
};

} // namespace

Expected<std::unique_ptr<MemoryBuffer>> prepareSource(StringRef contents, StringRef name,
                                                      mlir::MLIRContext &context) {
  if (contents.size() > kMaxSourceBytes)
    return createStringError(name + ": error: the file is larger than the limit of " +
                             Twine(kMaxSourceBytes >> 20) + " MiB");
  Expected<std::string> text = decodeText(contents, name);
  if (!text)
    return text.takeError();
  reconcileJaxVersions(*text);
  SourceChecker checker(*text, name);
  if (Error error = checker.checkNesting())
    return error;
  // Loading the dialect and reading the text again would slow down the modules that are not Triton.
  if (auto *triton = StringRef(*text).contains("tt.") ? context.getOrLoadDialect("tt") : nullptr)
    if (Error error = checker.checkOperations(*triton))
      return error;
  return MemoryBuffer::getMemBufferCopy(checker.replaceUndefinedLocations(), name);
}

} // namespace tilewire
