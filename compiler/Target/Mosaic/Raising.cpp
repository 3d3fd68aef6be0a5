// Turns inline PTX that is one instruction with no operands into the operation of `nvvm` for it.
// JAX 0.11 writes so what 0.10 wrote as operations, and reference execution has a rule for each.

#include "compiler/Target/Mosaic/Kernel.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/Regex.h"

using namespace mlir;

namespace tilewire::mosaic {
namespace {

struct Spelling {
  // A pattern for the instruction, and the operation with its groups filled in.
  const char *ptx, *operation;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {R"(barrier\.cluster\.arrive(\.release)?(\.aligned)?)", "nvvm.cluster.arrive"},
    {R"(barrier\.cluster\.arrive\.relaxed(\.aligned)?)", "nvvm.cluster.arrive.relaxed"},
    {R"(barrier\.cluster\.wait(\.acquire)?(\.aligned)?)", "nvvm.cluster.wait"},
    {R"(cp\.async\.bulk\.commit_group)", "nvvm.cp.async.bulk.commit.group"},
    {R"(cp\.async\.bulk\.wait_group ([0-9]+))", R"(nvvm.cp.async.bulk.wait_group \1)"},
    {R"(cp\.async\.bulk\.wait_group\.read ([0-9]+))", R"(nvvm.cp.async.bulk.wait_group \1 {read})"},
    {R"(setmaxnreg\.(inc|dec)\.sync\.aligned\.u32 ([0-9]+))", R"(nvvm.setmaxregister \1rease \2)"},
    {R"(tcgen05\.wait::ld\.sync\.aligned)", "nvvm.tcgen05.wait <load>"},
    {R"(tcgen05\.wait::st\.sync\.aligned)", "nvvm.tcgen05.wait <store>"},
    {R"(wgmma\.commit_group\.sync\.aligned)", "nvvm.wgmma.commit.group.sync.aligned"},
    {R"(wgmma\.fence\.sync\.aligned)", "nvvm.wgmma.fence.aligned"},
    {R"(wgmma\.wait_group\.sync\.aligned ([0-9]+))", R"(nvvm.wgmma.wait.group.sync.aligned \1)"},
});

std::optional<std::string> operationFor(StringRef text) {
  for (const Spelling &spelling : kSpellings)
    if (const llvm::Regex pattern(("^" + Twine(spelling.ptx) + ";$").str()); pattern.match(text))
      return pattern.sub(spelling.operation, text);
  return std::nullopt;
}

} // namespace

LogicalResult raiseAssembly(Kernel &kernel) {
  const WalkResult result = kernel.body->walk([](Operation *op) -> WalkResult {
    const auto text = op->getAttrOfType<StringAttr>("asm_string");
    if (!text || op->getNumOperands() != 0 || !op->use_empty())
      return success();
    const std::optional<std::string> operation = operationFor(text.getValue().trim());
    if (!operation)
      return success();
    Block parsed;
    if (failed(parseSourceString(*operation, &parsed, op->getContext())))
      return failure();
    parsed.front().setLoc(op->getLoc());
    parsed.front().moveBefore(op);
    op->erase();
    return success();
  });
  return failure(result.wasInterrupted());
}

} // namespace tilewire::mosaic
