#include "compiler/Link/Guard.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/PrettyStackTrace.h"

#include <csetjmp>
#include <mutex>

using namespace llvm;

namespace tilewire {
namespace {

struct Guard {
  std::jmp_buf exit;
  std::string name;
  std::string errors;
};

thread_local Guard *currentGuard = nullptr;

// LLVM is built without exceptions, so a jump is the only way out.
void onFatalError(void *, const char *reason, bool) {
  if (!currentGuard) {
    errs() << "LLVM ERROR: " << reason << "\n";
    return;
  }
  currentGuard->errors += currentGuard->name + ": error: LLVM cannot compile this input: " + reason;
  std::longjmp(currentGuard->exit, 1);
}

void onDiagnostic(const DiagnosticInfo *info, void *state) {
  if (info->getSeverity() != DS_Error)
    return;
  Guard &guard = *static_cast<Guard *>(state);
  raw_string_ostream stream(guard.errors);
  DiagnosticPrinterRawOStream printer(stream);
  stream << guard.name << ": error: ";
  info->print(printer);
  stream << "\n";
}

void runInNewContext(Guard &guard, function_ref<Error(LLVMContext &)> work) {
  LLVMContext context;
  context.setDiagnosticHandlerCallBack(onDiagnostic, &guard);
  if (Error error = work(context))
    guard.errors += toString(std::move(error));
}

} // namespace

Error withGuardedContext(StringRef name, function_ref<Error(LLVMContext &)> work) {
  static std::once_flag installed;
  std::call_once(installed, [] { install_fatal_error_handler(onFatalError); });

  // On the heap, since a jump leaves the locals that changed after setjmp undefined.
  const auto guard = std::make_unique<Guard>();
  guard->name = name;
  const void *stackTrace = SavePrettyStackState();
  currentGuard = guard.get();
  if (setjmp(guard->exit) == 0)
    runInNewContext(*guard, work);
  currentGuard = nullptr;
  RestorePrettyStackState(stackTrace);
  if (guard->errors.empty())
    return Error::success();
  return createStringError(StringRef(guard->errors).rtrim());
}

} // namespace tilewire
