#include "compiler/Target/MosaicPTX/Assemble.h"

#include "compiler/Link/Link.h"
#include "compiler/Link/Passes.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace llvm;

namespace tilewire::mosaic::ptx {
namespace {

// Tiles are already unrolled, and ptxas does the rest.
constexpr const char *kPipeline =
    "nvvm-reflect,function(nvvm-intr-range,sroa,early-cse,simplifycfg,"
    "instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm),loop(indvars,loop-deletion),gvn,"
    "correlated-propagation,instcombine<no-verify-fixpoint>,adce,simplifycfg),globaldce";

std::unique_ptr<TargetMachine> createMachine(const Architecture &architecture,
                                             StringRef ptxVersion) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  const Triple triple("nvptx64-nvidia-cuda");
  std::string ignored;
  return std::unique_ptr<TargetMachine>(
      TargetRegistry::lookupTarget(triple, ignored)
          ->createTargetMachine(triple, architecture.name, ptxVersion, {}, std::nullopt));
}

// Barriers and products need their threads together, so no branch may be threaded around them. And
// unless assembly clobbers memory, LLVM's back end may sink a load past it.
void constrain(CallInst &call) {
  call.setConvergent();
  const auto *old = cast<InlineAsm>(call.getCalledOperand());
  const StringRef constraints = old->getConstraintString();
  if (old->hasSideEffects() && !constraints.contains("~{memory}"))
    call.setCalledOperand(
        InlineAsm::get(old->getFunctionType(), old->getAsmString(),
                       (constraints + (constraints.empty() ? "" : ",") + "~{memory}").str(), true));
}

// Pallas's semaphores have them. Other kernels should not need so recent a toolkit and driver.
bool hasOneWayFence(const CallInst &call) {
  const StringRef text = cast<InlineAsm>(call.getCalledOperand())->getAsmString();
  return text.contains("fence.acquire") || text.contains("fence.release");
}

Expected<std::string> contentsOf(const Twine &path) {
  auto buffer = MemoryBuffer::getFile(path);
  if (!buffer)
    return createFileError(path, buffer.getError());
  return (*buffer)->getBuffer().str();
}

} // namespace

Expected<std::string> emitPtx(Module &module, const Architecture &architecture,
                              const std::string &libdevice) {
  StringRef ptxVersion = architecture.ptxVersion;
  std::string called;
  for (Function &function : module) {
    if (function.isDeclaration() && !function.isIntrinsic() && function.getName() != "vprintf")
      called = function.getName();
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction); call != nullptr && call->isInlineAsm()) {
        constrain(*call);
        if (hasOneWayFence(*call))
          ptxVersion = std::max<StringRef>(ptxVersion, "+ptx86");
      }
  }
  const std::unique_ptr<TargetMachine> machine = createMachine(architecture, ptxVersion);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  if (!called.empty()) {
    if (libdevice.empty())
      return createStringError("the kernel needs `" + called +
                               "` of CUDA's libdevice.10.bc, which was not found");
    if (Error error = linkLibraries(module, libdevice))
      return error;
  }
  runPasses(module, kPipeline, machine.get());

  SmallString<0> output;
  raw_svector_ostream stream(output);
  legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::AssemblyFile))
    return createStringError("LLVM cannot write PTX");
  passes.run(module);
  return std::string(output);
}

Expected<std::string> runPtxas(StringRef ptx, const Architecture &architecture,
                               const std::string &ptxas) {
  std::array<SmallString<128>, 3> paths;
  std::array<FileRemover, 3> removers;
  for (const auto [path, remover] : zip(paths, removers)) {
    if (const std::error_code error = sys::fs::createTemporaryFile("tilewire", "", path))
      return createStringError("cannot make a temporary file: " + error.message());
    remover.setFile(path);
  }
  const auto &[source, cubin, log] = paths;
  if (Error error = writeToOutput(source, [&](raw_ostream &stream) {
        stream << ptx;
        return Error::success();
      }))
    return error;
  std::string problem;
  const int status =
      sys::ExecuteAndWait(ptxas, {ptxas, "--gpu-name", architecture.name, source, "-o", cubin},
                          std::nullopt, {StringRef(), log.str(), log.str()}, 0, 0, &problem);
  if (status == 0)
    return contentsOf(cubin);
  Expected<std::string> complaint = contentsOf(log);
  if (!complaint)
    return complaint.takeError();
  return createStringError(ptxas + " failed: " + problem + StringRef(*complaint).rtrim());
}

} // namespace tilewire::mosaic::ptx
