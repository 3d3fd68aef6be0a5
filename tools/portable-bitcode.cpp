// portable-bitcode INPUT OUTPUT
// A step of the build, which makes clang's IR of a library fit to link into any kernel of its
// architecture.

#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/ModRef.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

static bool namesProcessor(Attribute attribute) {
  return attribute.isStringAttribute() &&
         is_contained({"target-cpu", "target-features", "tune-cpu", "no-builtins"},
                      attribute.getKindAsString());
}

// Each Triton has an LLVM of its own, which refuses an attribute that it does not know. A kernel's
// own pipeline infers these again.
static bool isUnfitForTriton(Attribute attribute) {
  if (!attribute.hasAttribute(Attribute::Memory))
    return attribute.isStringAttribute() ||
           attribute.hasAttribute(Attribute::NoCreateUndefOrPoison);
  const MemoryEffects effects = attribute.getMemoryEffects();
  const ModRefInfo other = effects.getModRef(IRMemLocation::Other);
  return effects.getModRef(IRMemLocation::TargetMem0) != other ||
         effects.getModRef(IRMemLocation::TargetMem1) != other;
}

static void removeAttributes(Module &module, bool (*isUnwanted)(Attribute)) {
  auto filter = [&](auto &holder) {
    LLVMContext &context = module.getContext();
    AttrBuilder kept(context);
    for (const Attribute attribute : holder.getAttributes().getFnAttrs())
      if (!isUnwanted(attribute))
        kept.addAttribute(attribute);
    holder.setAttributes(
        holder.getAttributes().removeFnAttributes(context).addFnAttributes(context, kept));
  };
  for (Function &function : module) {
    filter(function);
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallBase>(&instruction))
        filter(*call);
  }
}

static void prepareForGPU(Module &module) {
  for (NamedMDNode &node : make_early_inc_range(module.named_metadata()))
    if (node.getName().starts_with("llvm."))
      module.eraseNamedMetadata(&node);
  // The runtime fills in constant memory before any launch. No pass may fold its zeros, but one may
  // move a load of it past a barrier, and so take a call's checks out of a loop.
  constexpr unsigned kConstantMemory = 4;
  for (GlobalVariable &variable : module.globals()) {
    if (variable.getAddressSpace() == kConstantMemory && !variable.isConstant()) {
      variable.setExternallyInitialized(true);
      variable.setConstant(true);
    }
  }
  // A plain llvm-link then keeps only what is called. AMD's back end would compile the rest too,
  // and warn of each function that has shared memory and no kernel.
  if (module.getTargetTriple().isAMDGCN())
    for (Function &function : module)
      if (!function.isDeclaration() && function.hasExternalLinkage() &&
          function.hasHiddenVisibility())
        function.setLinkage(GlobalValue::LinkOnceODRLinkage);
}

int main(int argc, char **argv) {
  const ExitOnError exitOnError("portable-bitcode: ");
  if (argc != 3)
    exitOnError(createStringError("expected an input and an output"));
  LLVMContext context;
  SMDiagnostic problem;
  const std::unique_ptr<Module> module = parseIRFile(argv[1], problem, context);
  if (!module)
    exitOnError(
        createFileError(argv[1], problem.getLineNo(), createStringError(problem.getMessage())));
  const bool isGPU = module->getTargetTriple().isGPU();
  removeAttributes(*module, isGPU ? isUnfitForTriton : namesProcessor);
  if (isGPU)
    prepareForGPU(*module);
  exitOnError(writeToOutput(argv[2], [&](raw_ostream &stream) {
    WriteBitcodeToFile(*module, stream, /*ShouldPreserveUseListOrder=*/true);
    return Error::success();
  }));
}
