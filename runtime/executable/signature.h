// A kernel's name, and the arrays that it takes.

#ifndef TILEWIRE_RUNTIME_EXECUTABLE_SIGNATURE_H
#define TILEWIRE_RUNTIME_EXECUTABLE_SIGNATURE_H

#include <tilewire/mosaic.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tilewire {

using Shape = std::span<const int64_t>;

int64_t product(Shape shape);
// "(2, 3)".
std::string describe(Shape numbers);

struct Signature {
  struct Parameter {
    [[nodiscard]] int64_t bytes() const { return (product(shape) * bits + 7) / 8; }

    // As MLIR writes it. It is empty if the kernel says nothing of this parameter.
    std::string element;
    int64_t bits = 0;
    std::vector<int64_t> shape;
  };
  // The output takes the place of the input, and starts with its contents.
  struct Alias {
    int64_t input, output;
  };

  // Takes pairs of an input and an output, of which the second is counted from the first output.
  void setAliases(std::span<const int64_t> pairs);
  // What errors call an argument.
  [[nodiscard]] std::string describeArgument(size_t index) const;

  std::string name;
  // The inputs and then the outputs. Each of these lists ends with the semaphores.
  std::vector<Parameter> parameters;
  int64_t inputs = 0, semaphores = 0;
  // Both members are indices of `parameters`.
  std::vector<Alias> aliases;
  // The parameters of which the kernel reaches other PEs' copies.
  std::vector<int64_t> symmetric;
  // A launch may pass more arrays, which the kernel ignores.
  bool isOpenEnded = false;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_EXECUTABLE_SIGNATURE_H
