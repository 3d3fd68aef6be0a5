#include "compiler/Import/Source.h"
#include "compiler/Link/Context.h"
#include "compiler/Link/Link.h"

#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

namespace tilewire {

Expected<std::unique_ptr<Module>> readModule(StringRef contents, StringRef name,
                                             LLVMContext &context) {
  const PrettyStackTraceFormat step("Reading %s, which may be damaged", name.str().c_str());
  // The parser needs a terminating null, which a string has.
  Expected<std::string> source = identify_magic(contents) == file_magic::bitcode
                                     ? Expected<std::string>(contents.str())
                                     : decodeText(contents, name);
  if (!source)
    return source.takeError();
  SMDiagnostic problem;
  std::unique_ptr<Module> module = parseIR(MemoryBufferRef(*source, name), problem, context);
  std::string message;
  raw_string_ostream stream(message);
  if (!module) {
    problem.print(nullptr, stream, /*ShowColors=*/false);
    return createStringError(message);
  }
  if (verifyModule(*module, &stream))
    return createStringError(name + ": error: " + message);
  return module;
}

Expected<LinkedFile> linkFile(StringRef contents, StringRef name, ArrayRef<std::string> paths,
                              ModuleFormat format) {
  LinkedFile result;
  Error error = withLLVMContext(name, [&](LLVMContext &context) -> Error {
    Expected<std::unique_ptr<Module>> module = readModule(contents, name, context);
    if (!module)
      return module.takeError();
    if (Error error = linkLibraries(**module, paths))
      return error;
    simplifyInlined(**module);
    result.calls = findRemainingCalls(**module);
    raw_string_ostream stream(result.output);
    if (format == ModuleFormat::Bitcode)
      WriteBitcodeToFile(**module, stream);
    else
      (*module)->print(stream, nullptr);
    return Error::success();
  });
  if (error)
    return error;
  return result;
}

Expected<std::string> readArchitecture(StringRef contents, StringRef name) {
  std::string architecture;
  Error error = withLLVMContext(name, [&](LLVMContext &context) -> Error {
    Expected<std::unique_ptr<Module>> module = readModule(contents, name, context);
    if (module)
      architecture = (*module)->getTargetTriple().getArchName();
    return module.takeError();
  });
  if (error)
    return error;
  return architecture;
}

} // namespace tilewire
