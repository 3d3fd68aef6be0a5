#include "python/bindings/runtime/tensors.h"

#include <utility>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

// The start of DLPack's DLPackExchangeAPI, version 1.
struct TensorExchange {
  uint32_t major, minor;
  const void *previous, *allocate, *toManaged, *fromManaged;
  int (*describe)(void *tensor, nb::dlpack::dltensor *description);
};

// It is kept until the process ends.
struct Torch {
  nb::handle tensorType, parameterType, isNeg;
  const TensorExchange *exchange = nullptr;
};

// Null until PyTorch has been imported, and for a release that has no such interface.
const Torch *findTorch() {
  static Torch torch;
  if (torch.exchange != nullptr)
    return &torch;
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch.nn");
  if (!module.is_valid() || !nb::hasattr(module, "Parameter"))
    return nullptr;
  nb::object parameter = module.attr("Parameter");
  const nb::object capsule = nb::getattr(parameter, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0)
    return nullptr;
  const auto *exchange = static_cast<const TensorExchange *>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (exchange->major != 1 || exchange->describe == nullptr)
    return nullptr;
  torch = {nb::getattr(parameter, "__base__").release(), parameter,
           nb::getattr(parameter, "is_neg").release(), exchange};
  parameter.release();
  return &torch;
}

// If its storage is null, a view's address is only its offset.
bool hasMemory(nb::handle tensor, uint64_t address) {
  const auto number = [](const nb::object &value) { return nb::cast<uint64_t>(value); };
  const uint64_t offset = number(tensor.attr("storage_offset")()) * number(tensor.attr("itemsize"));
  return (address != 0 && address != offset) || number(tensor.attr("numel")()) == 0;
}

std::optional<nb::dlpack::dltensor> describeOnAnyDevice(nb::handle value) {
  const Torch *torch = findTorch();
  if (torch == nullptr ||
      !(value.type().is(torch->tensorType) || value.type().is(torch->parameterType)))
    return {};
  nb::dlpack::dltensor seen;
  if (torch->exchange->describe(value.ptr(), &seen) != 0) {
    PyErr_Clear();
    return {};
  }
  seen.data = static_cast<char *>(seen.data) + std::exchange(seen.byte_offset, 0);
  // Most addresses are far beyond any offset, which spares asking for it.
  const auto address = reinterpret_cast<uintptr_t>(seen.data);
  const bool isPlain = seen.dtype.code != static_cast<uint8_t>(nb::dlpack::dtype_code::Complex) &&
                       (address >> 44 != 0 || hasMemory(value, address)) &&
                       torch->isNeg(value).is(Py_False);
  return isPlain ? std::optional(seen) : std::nullopt;
}

// The rest of a sentence that begins with the value's name, or nothing.
std::string findProblem(nb::handle value) {
  if (PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()) || describeOnAnyDevice(value))
    return "";
  if (nb::isinstance<nb::tuple>(value)) {
    for (size_t index = 0; index < nb::len(value); ++index)
      if (const std::string problem = findProblem(value[index]); !problem.empty())
        return "[" + std::to_string(index) + "]" + problem;
    return "";
  }
  if (!nb::hasattr(value, "is_neg"))
    return nb::hasattr(value, "base") ? findProblem(value.attr("base")) : "";
  if (value.attr("is_neg")().is(Py_True))
    return " is a negated view, whose memory has the opposite sign. Pass its .resolve_neg().";
  if (value.attr("is_conj")().is(Py_True))
    return " is a conjugated view, whose memory is not conjugated. Pass its .resolve_conj().";
  if (!hasMemory(value, nb::cast<uint64_t>(value.attr("data_ptr")())))
    return " has no memory: it is fake, meta, lazily zero or freed, or it wraps other tensors.";
  return "";
}

} // namespace

void requireMemory(const std::string &subject, nb::handle value) {
  if (const std::string problem = findProblem(value); !problem.empty())
    throw nb::value_error((subject + problem).c_str());
}

std::optional<nb::dlpack::dltensor> describePlainTensor(nb::handle value) {
  const std::optional<nb::dlpack::dltensor> seen = describeOnAnyDevice(value);
  return seen && seen->device.device_type == nb::device::cpu::value ? seen : std::nullopt;
}

} // namespace tilewire::python
