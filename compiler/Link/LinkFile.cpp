#include "compiler/Link/Guard.h"
#include "compiler/Link/Link.h"
#include "compiler/Link/Passes.h"

#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

namespace tilewire {
namespace {

Expected<std::unique_ptr<Module>> readModule(StringRef contents, StringRef name,
                                             LLVMContext &context) {
  contents.consume_front("\xEF\xBB\xBF");
  // The parser needs a terminating null, which the copy has.
  const std::unique_ptr<MemoryBuffer> buffer = MemoryBuffer::getMemBufferCopy(contents, name);
  SMDiagnostic problem;
  std::unique_ptr<Module> module = parseIR(*buffer, problem, context);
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

} // namespace

Expected<LinkedFile> linkFile(StringRef contents, StringRef name, ArrayRef<std::string> paths,
                              ModuleFormat format) {
  LinkedFile result;
  Error error = withGuardedContext(name, [&](LLVMContext &context) -> Error {
    Expected<std::unique_ptr<Module>> module = readModule(contents, name, context);
    if (!module)
      return module.takeError();
    if (Error error = linkLibraries(**module, paths))
      return error;
    // Constant arguments remove whole paths of the inlined code, and the calls on them.
    runPasses(**module, "function(sroa,early-cse,instsimplify,simplifycfg),globaldce");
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
  Error error = withGuardedContext(name, [&](LLVMContext &context) -> Error {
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
