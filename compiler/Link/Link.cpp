#include "compiler/Link/Link.h"

#include "compiler/Link/Context.h"
#include "compiler/Link/Signatures.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

namespace tilewire {
namespace {

bool isUnresolved(const GlobalValue &value) {
  return value.isDeclaration() && !value.use_empty() && !value.getName().starts_with("llvm.");
}

// Function bodies are read only when they are linked.
Expected<std::unique_ptr<Module>> openLibrary(const std::string &path, Module &user) {
  SMDiagnostic problem;
  std::unique_ptr<Module> library =
      getLazyIRFileModule(path, problem, user.getContext(), /*ShouldLazyLoadMetadata=*/true);
  if (Error error =
          library ? library->materializeMetadata() : createStringError(problem.getMessage()))
    return createStringError(path +
                             ": error: cannot read this library: " + toString(std::move(error)));
  return library;
}

Error matchTarget(Module &user, Module &library) {
  const Triple &ours = user.getTargetTriple();
  const Triple &theirs = library.getTargetTriple();
  if (ours.empty()) {
    user.setTargetTriple(theirs);
  } else if (!theirs.empty() && ours.getArch() != theirs.getArch()) {
    return createStringError(library.getModuleIdentifier() + ": error: this library is for " +
                             theirs.str() + ", but " + user.getModuleIdentifier() + " is for " +
                             ours.str());
  }
  if (user.getDataLayout().isDefault())
    user.setDataLayout(library.getDataLayout());
  library.setTargetTriple(user.getTargetTriple());
  library.setDataLayout(user.getDataLayout());
  return Error::success();
}

// Adds to `linked` the name of every definition that `library` supplied.
Error linkLibrary(Module &user, std::unique_ptr<Module> library, StringSet<> &linked) {
  const std::string path = library->getModuleIdentifier();
  bool needed = false;
  Error mismatches = Error::success();
  for (GlobalValue &value : user.global_values()) {
    GlobalValue *definition = library->getNamedValue(value.getName());
    if (!isUnresolved(value) || !definition || definition->isDeclaration() ||
        definition->hasLocalLinkage())
      continue;
    needed = true;
    auto *callee = dyn_cast<Function>(&value);
    if (!callee)
      continue;
    auto *function = dyn_cast_or_null<Function>(definition->getAliaseeObject());
    if (!function)
      return joinErrors(std::move(mismatches),
                        createStringError(path + ": error: `" + value.getName() +
                                          "` is a variable here, but is used as a function"));
    mismatches =
        joinErrors(std::move(mismatches),
                   reconcileCalls(*callee, function->getFunctionType(), sys::path::filename(path)));
    for (CallBase *call : callsOf(*callee))
      call->setCallingConv(function->getCallingConv());
  }
  if (mismatches || !needed)
    return mismatches;
  if (Error error = matchTarget(user, *library))
    return error;
  auto record = [&](Module &, const StringSet<> &names) { linked.insert_range(names.keys()); };
  if (Linker::linkModules(user, std::move(library), Linker::LinkOnlyNeeded, record))
    return createStringError(path + ": error: cannot link this library");
  // Only now have the bodies been read, and LLVM's passes assume that they are valid.
  std::string problems;
  raw_string_ostream stream(problems);
  if (bool brokenDebugInfo = false; verifyModule(user, &stream, &brokenDebugInfo))
    return createStringError(path + ": error: this library is malformed: " + problems);
  return Error::success();
}

void prepareForInlining(Module &module, const StringSet<> &linked) {
  for (GlobalAlias &alias : make_early_inc_range(module.aliases())) {
    if (linked.contains(alias.getName()) && isa<Function>(alias.getAliasee())) {
      alias.replaceAllUsesWith(alias.getAliasee());
      alias.eraseFromParent();
    }
  }
  for (Function &function : module) {
    if (function.isDeclaration() || !linked.contains(function.getName()))
      continue;
    function.setComdat(nullptr);
    function.setLinkage(GlobalValue::InternalLinkage);
    if (!function.hasFnAttribute(Attribute::NoInline))
      function.addFnAttr(Attribute::AlwaysInline);
  }
}

std::string whyNotInlined(const CallBase &call, Function &callee) {
  if (callee.isDeclaration())
    return "no library defines it";
  if (callee.hasFnAttribute(Attribute::NoInline))
    return "it is marked noinline";
  if (call.isNoInline())
    return "the call is marked noinline";
  if (InlineResult viable = isInlineViable(callee); !viable.isSuccess())
    return std::string("it cannot be inlined: ") + viable.getFailureReason();
  if (call.getFunctionType() != callee.getFunctionType())
    return "the call's signature differs from its definition";
  return callee.hasFnAttribute(Attribute::AlwaysInline) ? "it is recursive"
                                                        : "it is not a library's function";
}

} // namespace

Error linkLibraries(Module &module, ArrayRef<std::string> paths) {
  StringSet<> own;
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    own.insert(function.getName());
    if (Error error =
            reconcileCalls(function, function.getFunctionType(), module.getModuleIdentifier()))
      return error;
  }

  StringSet<> linked;
  for (const std::string &path : paths) {
    if (none_of(module.global_values(), isUnresolved))
      break;
    const PrettyStackTraceFormat step("Linking %s, which may be damaged", path.c_str());
    Expected<std::unique_ptr<Module>> library = openLibrary(path, module);
    if (!library)
      return library.takeError();
    if (Error error = linkLibrary(module, std::move(*library), linked))
      return error;
  }
  // The linker does not list the libraries' internal functions.
  for (Function &function : module)
    if (function.hasLocalLinkage() && !own.contains(function.getName()))
      linked.insert(function.getName());

  prepareForInlining(module, linked);
  runPasses(module, "always-inline,globaldce");
  return Error::success();
}

void simplifyInlined(Module &module) {
  runPasses(module, "function(sroa,early-cse,instsimplify,simplifycfg),globaldce");
}

std::vector<RemainingCall> findRemainingCalls(Module &module) {
  std::vector<RemainingCall> remaining;
  for (Function &caller : module) {
    MapVector<Function *, RemainingCall> byCallee;
    for (Instruction &instruction : instructions(caller)) {
      auto *call = dyn_cast<CallBase>(&instruction);
      if (!call || call->isInlineAsm())
        continue;
      auto *callee = dyn_cast<Function>(call->getCalledOperand());
      if (callee && callee->isIntrinsic())
        continue;
      RemainingCall &entry = byCallee[callee];
      if (entry.count++ > 0)
        continue;
      entry.caller = caller.getName();
      entry.callee = callee ? callee->getName() : "(pointer)";
      entry.reason = callee ? whyNotInlined(*call, *callee) : "the call is indirect";
    }
    append_range(remaining, make_second_range(byCallee));
  }
  return remaining;
}

} // namespace tilewire
