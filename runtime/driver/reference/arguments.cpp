#include "runtime/driver/reference/arguments.h"

#include "runtime/base/last_error.h"
#include "runtime/driver/reference/machine.h"

#include <algorithm>
#include <cstring>

namespace tilewire::mosaic {
namespace {

Buffer bufferFor(const TilewireMosaicArray &array, const Type &type, const std::string &name,
                 const std::string &kernel) {
  auto *data = static_cast<uint8_t *>(array.data);
  if (type.kind == ValueKind::Unknown)
    return {data, 0, false, name};
  const std::string subject = name + " of `" + kernel + "`";
  const std::string wanted(type.element->name == "tf32" ? "f32" : type.element->name);
  const std::string given = array.element != nullptr ? array.element : "?";
  if (Number::find(given) != Number::find(wanted))
    throw WrongType(subject + " must have elements of type " + wanted + ", not " + given);
  const Shape shape(array.shape, std::max(array.rank, 0));
  if (!std::ranges::equal(shape, type.shape))
    throw std::invalid_argument(subject + " must have the shape " + describe(type.shape) +
                                ", not " + describe(shape));
  const int64_t bits = type.element->storageBits;
  const int64_t bytes = (product(shape) * bits + 7) / 8;
  if (bytes != 0 && (data == nullptr || reinterpret_cast<uintptr_t>(data) * 8 % bits != 0))
    throw std::invalid_argument(subject + " is null, or is not aligned for its elements");
  return {data, bytes, array.is_writable != 0, name};
}

// An output that aliases an input starts with its contents, and stands in for it.
void joinAliases(const Op &kernel, std::vector<Buffer> &buffers) {
  const Integers &pairs = kernel.numbers("aliases");
  for (size_t index = 0; index + 1 < pairs.size(); index += 2) {
    const size_t from = pairs[index];
    const size_t to = static_cast<size_t>(kernel.number("inputs")) + pairs[index + 1];
    if (std::max(from, to) >= buffers.size() || buffers[from].bytes != buffers[to].bytes)
      throw std::invalid_argument("`tilewire.aliases` does not fit the kernel's parameters");
    if (!buffers[to].isWritable)
      throw std::invalid_argument(buffers[to].name + " is an output, but is read-only");
    if (buffers[from].data != buffers[to].data)
      std::memmove(buffers[to].data, buffers[from].data, buffers[to].bytes);
    buffers[from] = buffers[to];
  }
}

} // namespace

void call(const Program &program, std::span<const TilewireMosaicArray> arrays,
          bool (*interrupted)()) {
  const std::string &name = program.kernel.text("name");
  const size_t wanted = program.parameters().size();
  const bool isOpenEnded = program.kernel.number("open_ended") != 0;
  if (arrays.size() < wanted || (arrays.size() > wanted && !isOpenEnded))
    throw WrongType("`" + name + "` takes " + std::to_string(wanted) +
                    " arguments, its inputs and then its outputs, but got " +
                    std::to_string(arrays.size()));
  std::vector<Buffer> buffers;
  buffers.reserve(wanted);
  for (size_t index = 0; index < wanted; ++index)
    buffers.push_back(bufferFor(arrays[index], *program.parameters()[index].type,
                                "argument " + std::to_string(index), name));
  joinAliases(program.kernel, buffers);
  run(program, std::move(buffers), interrupted);
}

} // namespace tilewire::mosaic

struct TilewireMosaicKernel : tilewire::mosaic::Program {
  using Program::Program;
};

namespace {

thread_local tilewire::LastError lastError(1);

} // namespace

TilewireMosaicKernel *tilewire_mosaic_load(const char *program, size_t bytes) {
  TilewireMosaicKernel *kernel = nullptr;
  lastError.guard([&] { kernel = new TilewireMosaicKernel(std::string_view(program, bytes)); });
  return kernel;
}

void tilewire_mosaic_unload(TilewireMosaicKernel *kernel) { delete kernel; }

int tilewire_mosaic_run(const TilewireMosaicKernel *kernel, const TilewireMosaicArray *arrays,
                        size_t count) {
  return lastError.guard([&] {
    if (kernel == nullptr)
      throw std::invalid_argument("the kernel to run is null");
    tilewire::mosaic::call(*kernel, {arrays, count});
  });
}

const char *tilewire_mosaic_error() { return lastError.text(); }
