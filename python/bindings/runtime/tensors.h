// Asks a PyTorch tensor, through its public methods and DLPack, whether a kernel can use its
// memory.

#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_TENSORS_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_TENSORS_H

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <string>

namespace tilewire::python {

// Raises ValueError, about `subject`, if the memory at a tensor's address does not hold its values.
// It looks inside tuples, tensor descriptors and the result of triton.reinterpret, and lets any
// other value pass.
void requireMemory(const std::string &subject, nanobind::handle value);

// Describes a `torch.Tensor` or a `Parameter` of real numbers, if it is on the CPU and its memory
// holds its values. This is several times as quick as the tensor's own methods. Any other value,
// such as an instance of another subclass, has no description. `data` is the first element.
std::optional<nanobind::dlpack::dltensor> describePlainTensor(nanobind::handle value);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_TENSORS_H
