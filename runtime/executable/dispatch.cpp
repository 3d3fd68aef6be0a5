#include "runtime/base/error.h"
#include "runtime/executable/executable.h"
#include "runtime/pe/current.h"

#include <algorithm>

namespace tilewire {
namespace {

// Arrays of signed and of unsigned integers are alike, and a tf32 is held in an f32.
std::string_view storedAs(std::string_view element) {
  if (element.starts_with("ui") || element.starts_with("si"))
    element.remove_prefix(1);
  return element == "tf32" ? "f32" : element;
}

[[gnu::noinline]] void checkArrays(const Signature &signature,
                                   std::span<const TilewireMosaicArray> arrays) {

  const size_t wanted = signature.parameters.size();
  if (arrays.size() < wanted || (arrays.size() > wanted && !signature.isOpenEnded))
    throw Error(Error::WrongType, "`", signature.name, "` takes ", wanted,
                " arguments, its inputs and then its outputs, but got ", arrays.size());
  for (size_t index = 0; index < wanted; ++index) {
    const Signature::Parameter &parameter = signature.parameters[index];
    const TilewireMosaicArray &array = arrays[index];
    if (parameter.element.empty())
      continue;
    const char *element = array.element != nullptr ? array.element : "?";
    if (storedAs(element) != storedAs(parameter.element))
      throw Error(Error::WrongType, signature.describeArgument(index),
                  " must have elements of type ", storedAs(parameter.element), ", not ", element);
    const Shape shape(array.shape, std::max(array.rank, 0));
    if (!std::ranges::equal(shape, parameter.shape))
      throw Error(Error::Invalid, signature.describeArgument(index), " must have the shape ",
                  describe(parameter.shape), ", not ", describe(shape));
  }
}

[[gnu::noinline]] void checkGrid(const std::array<int32_t, 3> &grid) {
  const auto [x, y, z] = grid;
  const bool isNegative = (x | y | z) < 0;
  if (isNegative || static_cast<__int128>(int64_t{x} * y) * z > int64_t{1} << 62)
    throw Error(Error::Invalid, "the grid (", x, ", ", y, ", ", z, ") ",
                isNegative ? "has a negative size" : "has more than 2^62 programs");
}

[[gnu::noinline]] void checkJobSize(const std::string &name, const Needs &needs) {
  const int count = currentPe() != nullptr ? currentPe()->nPes() : 1;
  if (count < needs.leastPes || count > needs.mostPes)
    throw Error("`", name, "` needs a job of ", needs.leastPes < needs.mostPes ? "at least " : "",
                needs.leastPes, " PEs, but this one has ", count);
}

} // namespace

void dispatch(const Executable &executable, const Launch &launch) {
  // Each test is out of line and behind a cheaper one, since small launches come by the million.
  if (static_cast<uint32_t>(launch.grid[0] | launch.grid[1] | launch.grid[2]) >= 1 << 20)
    checkGrid(launch.grid);
  if (const Signature *signature = executable.signature.get()) {
    checkArrays(*signature, launch.arrays);
    if (executable.needs.leastPes != 0)
      checkJobSize(signature->name, executable.needs);
  }
  executable.run(launch);
}

} // namespace tilewire
