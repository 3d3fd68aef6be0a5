#include "compiler/Target/Passes.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/MemoryBufferRef.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

namespace tilewire {
namespace {

// A double is first rounded to odd, which makes the second rounding exact.
constexpr StringLiteral kDefinitions = R"(
define internal bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %nearest = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %x, %x
  %wide = select i1 %nan, i32 %quiet, i32 %nearest
  %narrow = trunc i32 %wide to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}

define internal bfloat @__truncdfbf2(double %x) {
  %near = fptrunc double %x to float
  %back = fpext float %near to double
  %x.bits = bitcast double %x to i64
  %back.bits = bitcast double %back to i64
  %inexact = fcmp one double %x, %back
  %away = icmp ugt i64 %back.bits, %x.bits
  %overshot = and i1 %inexact, %away
  %step = zext i1 %overshot to i32
  %sticky = zext i1 %inexact to i32
  %bits = bitcast float %near to i32
  %truncated = sub i32 %bits, %step
  %odd.bits = or i32 %truncated, %sticky
  %odd = bitcast i32 %odd.bits to float
  %result = tail call bfloat @__truncsfbf2(float %odd)
  ret bfloat %result
}
)";

bool computesWithBFloat(Function &function) {
  return any_of(instructions(function), [](Instruction &instruction) {
    return instruction.getType()->getScalarType()->isBFloatTy();
  });
}

} // namespace

void defineBFloatLibcalls(Module &module) {
  if (none_of(module, computesWithBFloat))
    return;
  SMDiagnostic problem;
  if (parseAssemblyInto(MemoryBufferRef(kDefinitions, "libcalls"), &module, nullptr, problem))
    report_fatal_error(problem.getMessage());
}

} // namespace tilewire
