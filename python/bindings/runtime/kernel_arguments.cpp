#include "python/bindings/runtime/kernel_arguments.h"

#include "python/bindings/runtime/tensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string_view>
#include <utility>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

using Kind = Parameter::Kind;

struct ScalarType {
  std::string_view name;
  Kind kind;
  int bits;
  int exponentBits;
};

constexpr auto kScalarTypes = std::to_array<ScalarType>({
    {"constexpr", Kind::Constant, 0, 0},
    {"i1", Kind::Boolean, 1, 0},
    {"u1", Kind::Boolean, 1, 0},
    {"i8", Kind::Integer, 8, 0},
    {"u8", Kind::Integer, 8, 0},
    {"i16", Kind::Integer, 16, 0},
    {"u16", Kind::Integer, 16, 0},
    {"i32", Kind::Integer, 32, 0},
    {"u32", Kind::Integer, 32, 0},
    {"i64", Kind::Integer, 64, 0},
    {"u64", Kind::Integer, 64, 0},
    {"fp16", Kind::Float, 16, 5},
    {"bf16", Kind::Float, 16, 8},
    {"fp32", Kind::Float, 32, 8},
    {"f32", Kind::Float, 32, 8},
    {"fp64", Kind::Float, 64, 11},
});

// Raises `type`, with the pending Python exception as its cause if there is one.
[[noreturn]] void refuse(PyObject *type, const Parameter &parameter, const std::string &problem) {
  nb::chain_error(type, "argument %s (%s) %s", parameter.name.c_str(), parameter.type.c_str(),
                  problem.c_str());
  throw nb::python_error();
}

[[noreturn]] void refuseType(const Parameter &parameter, nb::handle value, const char *expected) {
  refuse(PyExc_TypeError, parameter,
         std::string("must be ") + expected + ", not " + nb::inst_name(value).c_str());
}

// Triton's integers carry no sign in the IR, so either reading of the bits is accepted.
uint64_t packInteger(const Parameter &parameter, nb::handle value) {
  const nb::object number = nb::steal(PyNumber_Index(value.ptr()));
  if (!number.is_valid())
    refuseType(parameter, value, "an integer");
  const uint64_t mask = ~uint64_t{0} >> (64 - parameter.bits);
  int overflow = 0;
  auto bits = static_cast<uint64_t>(PyLong_AsLongLongAndOverflow(number.ptr(), &overflow));
  bool fits = overflow == 0 && (bits <= mask || ~bits <= mask / 2);
  if (overflow > 0 && parameter.bits == 64) {
    bits = PyLong_AsUnsignedLongLong(number.ptr());
    fits = PyErr_Occurred() == nullptr;
    PyErr_Clear();
  }
  if (!fits)
    refuse(PyExc_OverflowError, parameter,
           "does not fit in " + std::to_string(parameter.bits) + " bits");
  return bits & mask;
}

// Rounds to the nearest value of a 16-bit IEEE format, ties to even, in one step.
uint64_t packHalfWidth(double value, int exponentBits) {
  const int fractionBits = 15 - exponentBits;
  const int minExponent = 2 - (1 << (exponentBits - 1));
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  const uint64_t infinity = ((uint64_t{1} << exponentBits) - 1) << fractionBits;
  if (std::isnan(value))
    return sign | infinity | (uint64_t{1} << (fractionBits - 1));
  if (std::isinf(value))
    return sign | infinity;
  const int exponent = std::max(minExponent, std::ilogb(value));
  // The leading one, and any carry out of the rounding, add into the exponent field.
  const auto significand =
      static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fractionBits - exponent)));
  const auto field = static_cast<uint64_t>(exponent - minExponent) << fractionBits;
  return sign | std::min(infinity, field + significand);
}

uint64_t packFloat(const Parameter &parameter, nb::handle value) {
  const double number = PyFloat_AsDouble(value.ptr());
  if (number == -1.0 && PyErr_Occurred() != nullptr)
    refuseType(parameter, value, "a real number");
  if (parameter.bits == 64)
    return std::bit_cast<uint64_t>(number);
  if (parameter.bits == 32)
    return std::bit_cast<uint32_t>(static_cast<float>(number));
  return packHalfWidth(number, parameter.exponentBits);
}

uint64_t packBoolean(const Parameter &parameter, nb::handle value) {
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0)
    refuseType(parameter, value, "a truth value");
  return static_cast<uint64_t>(truth);
}

// Tensors answer `is_cpu` at once. Wrappers such as triton.reinterpret's have only a `device`.
void requireCpu(const Parameter &parameter, nb::handle tensor) {
  static const nb::handle isCpu = PyUnicode_InternFromString("is_cpu");
  if (nb::getattr(tensor, isCpu, nb::none()).is(Py_True))
    return;
  const nb::object device = nb::getattr(tensor, "device", nb::none());
  if (device.is_none())
    return;
  const std::string name = nb::str(device).c_str();
  if (!name.starts_with("cpu"))
    refuse(PyExc_ValueError, parameter,
           "is a tensor on `" + name + "`, but the kernel runs on the CPU. Move it with .cpu().");
}

} // namespace

Parameter Parameter::parse(nb::handle type, const std::string &name) {
  Parameter parameter;
  parameter.name = name;
  parameter.type = nb::str(type).c_str();
  if (nb::isinstance<nb::tuple>(type) || nb::isinstance<nb::list>(type)) {
    parameter.kind = Kind::Tuple;
    for (const nb::handle element : type)
      parameter.elements.push_back(
          parse(element, name + "[" + std::to_string(parameter.elements.size()) + "]"));
  } else if (parameter.type.starts_with('*')) {
    parameter.kind = Kind::Pointer;
    parameter.bits = 64;
  } else {
    const auto *scalar = std::ranges::find(kScalarTypes, parameter.type, &ScalarType::name);
    if (scalar == kScalarTypes.end())
      refuse(PyExc_TypeError, parameter, "has a type that cannot be passed to a CPU kernel");
    parameter.kind = scalar->kind;
    parameter.bits = scalar->bits;
    parameter.exponentBits = scalar->exponentBits;
  }
  return parameter;
}

KernelArguments::KernelArguments(std::span<const KnownTensor> known) : known(known) {
  packed.reserve(64);
}

KernelArguments::~KernelArguments() {
  for (Py_buffer &buffer : buffers)
    PyBuffer_Release(&buffer);
}

void KernelArguments::append(const Parameter &parameter, nb::handle value) {
  switch (parameter.kind) {
  case Kind::Constant:
    break;
  case Kind::Pointer:
    packed.push_back(addressOf(parameter, value));
    break;
  case Kind::Boolean:
    packed.push_back(packBoolean(parameter, value));
    break;
  case Kind::Integer:
    packed.push_back(packInteger(parameter, value));
    integerHash = (integerHash * 1'000'003) + packed.back();
    break;
  case Kind::Float:
    packed.push_back(packFloat(parameter, value));
    break;
  case Kind::Tuple:
    appendTuple(parameter, value);
    break;
  }
}

void KernelArguments::append(const KernelArguments &others) {
  packed.insert(packed.end(), others.packed.begin(), others.packed.end());
  integerHash += others.integerHash;
}

void KernelArguments::appendTuple(const Parameter &parameter, nb::handle value) {
  if (!nb::isinstance<nb::tuple>(value) && !nb::isinstance<nb::list>(value))
    refuseType(parameter, value, "a tuple");
  const nb::tuple elements(value);
  if (elements.size() != parameter.elements.size())
    refuse(PyExc_TypeError, parameter, "has " + std::to_string(elements.size()) + " elements");
  for (size_t index = 0; index < elements.size(); ++index)
    append(parameter.elements[index], elements[index]);
}

uint64_t KernelArguments::addressOf(const Parameter &parameter, nb::handle value) {
  if (!known.empty() && known.front().tensor.is(value))
    return std::exchange(known, known.subspan(1)).front().address;
  if (value.is_none())
    return 0;
  if (PyLong_Check(value.ptr()))
    return packInteger(parameter, value);
  if (const auto tensor = describePlainTensor(value))
    return reinterpret_cast<uintptr_t>(tensor->data);
  if (PyObject_CheckBuffer(value.ptr()) != 0) {
    Py_buffer &buffer = buffers.emplace_front();
    // Without the format, which NumPy cannot state for types such as bfloat16.
    if (PyObject_GetBuffer(value.ptr(), &buffer, PyBUF_STRIDES) != 0)
      refuse(PyExc_ValueError, parameter, "does not expose its memory to the CPU");
    // A NumPy integer is an address, not an array that holds one.
    if (buffer.ndim == 0 && !nb::hasattr(value, "__len__"))
      return packInteger(parameter, value);
    if (buffer.readonly != 0 && buffer.len != 0 && parameter.isWritten)
      refuse(PyExc_ValueError, parameter, "is read-only, but the kernel may write to it");
    return reinterpret_cast<uintptr_t>(buffer.buf);
  }
  static const nb::handle dataPtr = PyUnicode_InternFromString("data_ptr");
  const nb::object method = nb::getattr(value, dataPtr, nb::none());
  if (method.is_none())
    refuseType(parameter, value, "a tensor, an array, an address or None");
  requireCpu(parameter, value);
  requireMemory("argument " + parameter.name, value);
  return packInteger(parameter, method());
}

} // namespace tilewire::python
