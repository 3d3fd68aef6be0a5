#include "compiler/Target/MosaicPTX/SaveKernel.h"

#include "abi/mosaic_program.h"

using namespace mlir;

namespace tilewire::mosaic::ptx {
namespace {

class FileWriter {
public:
  void number(int64_t value) { contents += std::to_string(value) + " "; }
  void text(StringRef value) {
    number(value.size());
    contents += value;
  }
  void list(ArrayRef<int64_t> values) {
    number(values.size());
    for (const int64_t value : values)
      number(value);
  }

  [[nodiscard]] std::string finish() const {
    return (kGpuKernelMagic + Twine(kGpuKernelVersion) + " " + Twine(checksum(contents)) + " " +
            contents)
        .str();
  }

private:
  std::string contents;
};

ArrayRef<int64_t> numbersIn(const Kernel &kernel, StringRef name) {
  const auto array = kernel.module->getAttrOfType<DenseI64ArrayAttr>(name);
  return array ? array.asArrayRef() : ArrayRef<int64_t>();
}

std::optional<int64_t> numberIn(const Kernel &kernel, StringRef name) {
  const ArrayRef<int64_t> numbers = numbersIn(kernel, name);
  return numbers.empty() ? std::nullopt : std::optional(numbers[0]);
}

void describeKernel(FileWriter &file, const Lowering &lowering) {
  const Kernel &kernel = lowering.kernel;
  file.text(SymbolTable::getSymbolName(kernel.function).getValue());
  file.text(lowering.architecture.name);
  file.number(lowering.architecture.capability);
  for (const int64_t size : llvm::concat<const int64_t>(kernel.grid, kernel.cluster, kernel.block))
    file.number(size);
  file.number(*kernel.sharedBytes);
  file.number(kernel.isOpenEnded ? 1 : 0);
  file.number(kernel.body->getNumArguments());
  for (const Type parameter : kernel.body->getArgumentTypes()) {
    const auto type = dyn_cast<MemRefType>(parameter);
    std::string element;
    if (type)
      llvm::raw_string_ostream(element) << type.getElementType();
    file.text(element == "tf32" ? "f32" : element);
    file.number(type ? storageBits(type.getElementType()) : 0);
    file.list(type ? type.getShape() : ArrayRef<int64_t>());
  }
  for (const StringRef name : {"tilewire.inputs", "tilewire.semaphores"})
    file.number(numberIn(kernel, name).value_or(0));
  file.list(numbersIn(kernel, "tilewire.aliases"));
}

// A wait for another PE is a loop that polls.
bool mayPoll(Operation *op) {
  auto assembly = dyn_cast<LLVM::InlineAsmOp>(op);
  return op->getName().getStringRef() == "scf.while" ||
         (assembly && assembly.getAsmString().contains("bra"));
}

// Pallas has built the size of its mesh into the kernel.
void describeJob(FileWriter &file, const Lowering &lowering) {
  const JobNeeds &job = lowering.job;
  const std::optional<int64_t> mesh =
      job.leastPes == 0 ? std::nullopt : numberIn(lowering.kernel, "tilewire.pes");
  file.number(mesh.value_or(job.leastPes));
  file.number(mesh.value_or(INT32_MAX));
  const WalkResult search =
      lowering.kernel.body->walk([](Operation *op) { return WalkResult(failure(mayPoll(op))); });
  file.number(search.wasInterrupted() ? 1 : 0);
  file.list(llvm::to_vector(job.symmetric));
}

void describeTensorMaps(FileWriter &file, const Lowering &lowering) {
  file.number(lowering.tensorMaps.size());
  for (const TensorMap &map : lowering.tensorMaps) {
    for (const int64_t each :
         {map.parameter, map.offset, static_cast<int64_t>(map.type), map.swizzle})
      file.number(each);
    for (const std::vector<int64_t> *each :
         {&map.sizes, &map.strides, &map.box, &map.lowerBounds, &map.upperBounds, &map.steps})
      file.list(*each);
    file.number(static_cast<int64_t>(map.reach));
  }
}

} // namespace

std::string saveKernel(const Lowering &lowering, StringRef ptx, StringRef cubin) {
  FileWriter file;
  describeKernel(file, lowering);
  describeJob(file, lowering);
  file.number(lowering.traps.size());
  for (const std::string &trap : lowering.traps)
    file.text(trap);
  describeTensorMaps(file, lowering);
  file.text(ptx);
  file.text(cubin);
  return file.finish();
}

} // namespace tilewire::mosaic::ptx
