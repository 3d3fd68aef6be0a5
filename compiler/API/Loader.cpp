#include "compiler/API/Worker.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"
#include "llvm/Object/ObjectFile.h"

#include <dlfcn.h>

using namespace llvm;

namespace tilewire::api {
namespace {

// The libraries stay open, since the object's code points into them.
Expected<void *> findSymbol(const std::string &name, const std::string &runtimePath) {
  for (const char *path : {runtimePath.c_str(), "libm.so.6", "libgcc_s.so.1"}) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
      return createStringError(Twine("error: ") + dlerror());
    if (void *address = dlsym(library, name.c_str()))
      return address;
  }
  return nullptr;
}

Expected<orc::SymbolMap> resolveImports(const object::ObjectFile &file,
                                        orc::ExecutionSession &session,
                                        const std::string &runtimePath) {
  orc::SymbolMap imports;
  for (const object::SymbolRef &symbol : file.symbols()) {
    std::uint32_t flags = 0;
    StringRef name;
    if (Error error =
            joinErrors(symbol.getFlags().moveInto(flags), symbol.getName().moveInto(name)))
      return error;
    if (!(flags & object::SymbolRef::SF_Undefined) || name.empty() ||
        name == "_GLOBAL_OFFSET_TABLE_")
      continue;
    Expected<void *> address = findSymbol(name.str(), runtimePath);
    if (!address)
      return address.takeError();
    if (*address)
      imports[session.intern(name)] = {orc::ExecutorAddr::fromPtr(*address),
                                       JITSymbolFlags::Exported};
    else if (!(flags & object::SymbolRef::SF_Weak))
      return createStringError("error: the kernel uses `" + name +
                               "`, which neither the runtime nor the C library defines");
  }
  return imports;
}

} // namespace

struct LoadedObject::Session {
  explicit Session(std::unique_ptr<orc::ExecutorProcessControl> process)
      : execution(std::move(process)), linker(execution),
        library(execution.createBareJITDylib("kernel")) {
    execution.setErrorReporter([this](Error error) { problems += toString(std::move(error)); });
  }
  ~Session() { consumeError(execution.endSession()); }

  std::string problems;
  orc::ExecutionSession execution;
  orc::ObjectLinkingLayer linker;
  orc::JITDylib &library;
};

LoadedObject::LoadedObject(const std::string &object, const std::string &runtimePath) {
  std::unique_ptr<MemoryBuffer> buffer = MemoryBuffer::getMemBufferCopy(object, "kernel");
  const auto file = valueOrThrow(object::ObjectFile::createObjectFile(*buffer));
  session = std::make_unique<Session>(valueOrThrow(orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>())));
  if (file->getArch() != session->execution.getTargetTriple().getArch())
    throw CompileError("error: an object for " + Triple::getArchTypeName(file->getArch()).str() +
                       " cannot run on this machine");
  orc::SymbolMap imports = valueOrThrow(resolveImports(*file, session->execution, runtimePath));
  throwIf(session->library.define(orc::absoluteSymbols(std::move(imports))));
  throwIf(session->linker.add(session->library, std::move(buffer)));
}

LoadedObject::~LoadedObject() = default;

std::uintptr_t LoadedObject::lookup(const std::string &symbol) {
  auto found = session->execution.lookup({&session->library}, symbol);
  if (!found)
    throw CompileError("error: cannot load `" + symbol + "`: " + session->problems + " " +
                       toString(found.takeError()));
  return found->getAddress().getValue();
}

} // namespace tilewire::api
