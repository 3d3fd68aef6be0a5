#include "compiler/Target/CodeGen.h"

#include "compiler/Link/Link.h"
#include "compiler/Link/Passes.h"
#include "compiler/Link/Signatures.h"
#include "compiler/Target/KernelEntry.h"
#include "compiler/Target/Libcalls.h"
#include "compiler/Target/SystemFunctions.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace tilewire {
namespace {

// The lowering has already vectorised and unrolled. What is left is scalar clean-up, and moving
// address arithmetic out of loops.
constexpr const char *kPipeline =
    "globalopt,function(lower-expect,sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),loop(indvars,loop-deletion),gvn,"
    "instcombine<no-verify-fixpoint>,adce,simplifycfg),globaldce";

// A library's failure then names the line of the kernel that called it.
void locateFailures(Module &module) {
  Function *fail = module.getFunction("tilewire_program_fail");
  if (!fail)
    return;
  for (CallBase *call : callsOf(*fail)) {
    StringRef format;
    if (!call->getDebugLoc() || !getConstantStringInfo(call->getArgOperand(0), format))
      continue;
    const std::string place = locate(*call);
    const std::string located = join(split(place, '%'), "%%") + ": " + format.str();
    call->setArgOperand(0, IRBuilder<>(call).CreateGlobalString(located));
  }
}

// LLVM counts 128 bits to a unit of `vscale` on Arm, and 64 on RISC-V.
Attribute vscaleRange(LLVMContext &context, const MCSubtargetInfo &subtarget) {
  if (!subtarget.getTargetTriple().isRISCV())
    return Attribute::getWithVScaleRangeArgs(context, 1, 16);
  constexpr unsigned kMost = 1024;
  unsigned least = kMost;
  while (!subtarget.checkFeatures("+zvl" + std::to_string(least * 64) + "b"))
    least /= 2;
  return Attribute::getWithVScaleRangeArgs(context, least, kMost);
}

void internalizeAllBut(Module &module, ArrayRef<KernelEntry> entries) {
  for (GlobalObject &object : module.global_objects()) {
    if (object.isDeclaration() || object.hasAppendingLinkage() ||
        any_of(entries, [&](const KernelEntry &entry) { return entry.run == &object; }))
      continue;
    object.setComdat(nullptr);
    object.setLinkage(GlobalValue::InternalLinkage);
  }
}

} // namespace

CodeGenerator::CodeGenerator(const Target &target)
    : target(target), machine(target.createMachine()) {}

CodeGenerator::~CodeGenerator() = default;

std::string CodeGenerator::dataLayout() const {
  return machine->createDataLayout().getStringRepresentation();
}

// Libraries are built for the least CPU of their architecture, and take on the kernel's.
void CodeGenerator::retarget(Module &module) const {
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    for (const char *name : {"tune-cpu", "min-legal-vector-width"})
      function.removeFnAttr(name);
    function.addFnAttr("target-cpu", target.cpu);
    function.addFnAttr("target-features", target.features);
    function.setDoesNotThrow();
    if (target.unit->isScalable())
      function.addFnAttr(vscaleRange(module.getContext(), *machine->getMCSubtargetInfo()));
    else
      function.addFnAttr("prefer-vector-width", std::to_string(target.unit->bits));
  }
}

Error CodeGenerator::finalize(Module &module, ArrayRef<std::string> libraries) {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  module.setPICLevel(PICLevel::BigPIC);
  Expected<std::vector<KernelEntry>> entries = createEntries(module);
  if (!entries)
    return entries.takeError();

  // What a library leaves undefined is its own affair, and the loader's.
  SmallVector<std::string> called;
  for (Function &function : module)
    if (function.isDeclaration() && !function.isIntrinsic())
      called.push_back(function.getName().str());
  if (Error error = linkLibraries(module, libraries))
    return error;
  for (const std::string &name : called)
    if (Function *function = module.getFunction(name); function && function->isDeclaration())
      if (Error error = checkSystemCalls(*function))
        return error;

  locateFailures(module);
  StripDebugInfo(module);
  for_each(*entries, forwardCurrentProgram);
  internalizeAllBut(module, *entries);
  retarget(module);
  runPasses(module, kPipeline, machine.get());
  for_each(*entries, createDescriptor);
  defineBFloatLibcalls(module);
  retarget(module);
  return Error::success();
}

std::string CodeGenerator::emit(Module &module, Emit form) {
  SmallString<0> output;
  raw_svector_ostream stream(output);
  if (form == Emit::LLVM) {
    module.print(stream, nullptr);
  } else {
    legacy::PassManager passes;
    const auto type =
        form == Emit::Object ? CodeGenFileType::ObjectFile : CodeGenFileType::AssemblyFile;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type))
      report_fatal_error("the target has no code emitter");
    passes.run(module);
  }
  return std::string(output);
}

} // namespace tilewire
