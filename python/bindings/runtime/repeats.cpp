// The short way for a collective like an earlier one, on a CPU. In Python, reading a tensor's
// shape, type and address takes longer than a small all-reduce does.

#include "python/bindings/runtime/bindings.h"

#include "python/bindings/runtime/launcher.h"
#include "python/bindings/runtime/tensors.h"
#include "runtime/collective/channel.h"
#include "runtime/pe/current.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <optional>
#include <unordered_map>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

constexpr int kMostDimensions = 8;
constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;

struct Form {
  // The address of a NumPy dtype, or the bits of DLPack's.
  uint64_t type = 0;
  int dimensions = 0;
  std::array<int64_t, kMostDimensions> shape{};

  bool operator==(const Form &) const = default;
};

// A tensor or an array that is contiguous, aligned, writable, on the CPU and not empty.
struct Operand {
  Form form;
  int64_t address = 0, bytes = 0;
};

nb::object dtypeOf(nb::handle array) {
  static const nb::handle name = PyUnicode_InternFromString("dtype");
  return nb::getattr(array, name, nb::none());
}

std::optional<Operand> readArray(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE) != 0) {
    PyErr_Clear();
    return {};
  }
  Operand operand{{reinterpret_cast<uintptr_t>(dtypeOf(array).ptr()), buffer.ndim},
                  reinterpret_cast<intptr_t>(buffer.buf),
                  buffer.len};
  const bool fits = buffer.ndim <= kMostDimensions && buffer.len != 0 &&
                    (operand.address & (buffer.itemsize - 1)) == 0;
  if (fits)
    std::copy_n(buffer.shape, buffer.ndim, operand.form.shape.begin());
  PyBuffer_Release(&buffer);
  return fits ? std::optional(operand) : std::nullopt;
}

std::optional<Operand> readTensor(nb::handle tensor) {
  const std::optional<nb::dlpack::dltensor> described = describePlainTensor(tensor);
  if (!described || described->ndim > kMostDimensions)
    return {};
  const nb::dlpack::dltensor &seen = *described;
  Operand operand{{std::bit_cast<uint32_t>(seen.dtype), seen.ndim},
                  reinterpret_cast<intptr_t>(seen.data)};
  int64_t count = 1;
  for (int axis = seen.ndim; axis-- > 0; count *= seen.shape[axis]) {
    if (seen.strides != nullptr && seen.strides[axis] != count && seen.shape[axis] != 1)
      return {};
    operand.form.shape[axis] = seen.shape[axis];
  }
  operand.bytes = count * seen.dtype.bits * seen.dtype.lanes / 8;
  return operand.bytes != 0 ? std::optional(operand) : std::nullopt;
}

std::optional<Operand> read(nb::handle value) {
  return PyObject_CheckBuffer(value.ptr()) != 0 ? readArray(value) : readTensor(value);
}

struct Call {
  const Pe *pe;
  nb::object function, team, options;
  Form form;

  bool operator==(const Call &other) const {
    return pe == other.pe && function.is(other.function) && form == other.form &&
           team.equal(other.team) && options.equal(other.options);
  }
};

struct Recipe {
  Call call;
  // Keeps `call.form.type` from naming another.
  nb::object dtype;
  nb::object launch, handshake;
  int64_t outBytes;
  std::optional<int64_t> inPlaceAt;
  const volatile int64_t *status;
  std::shared_ptr<Channel> channel;
  nb::object makeOut, check;

  [[nodiscard]] bool accepts(const Operand &source, const Operand &out) const {
    const int64_t distance = out.address - source.address;
    return out.form.type == source.form.type && out.bytes == outBytes &&
           (distance == inPlaceAt || distance <= -out.bytes || distance >= source.bytes);
  }

  void run(uint64_t source, uint64_t out) const {
    channel->beginCollective();
    try {
      if (handshake.is_valid())
        nb::inst_ptr<BoundLaunch>(handshake)->callOn({});
      if (*status == 0)
        nb::inst_ptr<BoundLaunch>(launch)->callOn({source, out});
    } catch (...) {
      channel->endCollective(true);
      throw;
    }
    channel->endCollective(false);
    if (*status != 0)
      check();
  }
};

// Nothing for a team or an option that could change, such as a list.
std::optional<uint64_t> hashOf(const Call &call) {
  uint64_t hash = reinterpret_cast<uintptr_t>(call.function.ptr()) + call.form.type;
  for (const nb::handle part : {call.team, call.options}) {
    const Py_hash_t own = PyObject_Hash(part.ptr());
    if (own == -1) {
      PyErr_Clear();
      return {};
    }
    hash = hash * kMixer + own;
  }
  for (int axis = 0; axis < call.form.dimensions; ++axis)
    hash = hash * kMixer + call.form.shape[axis];
  return hash + reinterpret_cast<uintptr_t>(call.pe);
}

// The interpreter's lock guards it.
class Repeats {
public:
  void add(nb::object function, nb::object team, nb::object options, nb::handle source,
           const BoundLaunch &launch, const BoundLaunch *handshake, int64_t outBytes,
           std::optional<int64_t> inPlaceAt, uintptr_t status, std::shared_ptr<Channel> channel,
           nb::object makeOut, nb::object check) {
    const std::optional<Operand> operand = read(source);
    if (!operand)
      return;
    Call call{currentPe(), std::move(function), std::move(team), std::move(options), operand->form};
    if (const std::optional<uint64_t> hash = hashOf(call)) {
      // Each array may have a dtype object of its own.
      if (recipes.size() >= kMostRecipes)
        clear();
      recipes[*hash] = std::make_shared<Recipe>(
          Recipe{std::move(call), dtypeOf(source), nb::find(launch),
                 handshake != nullptr ? nb::find(*handshake) : nb::object(), outBytes, inPlaceAt,
                 reinterpret_cast<int64_t *>(status), std::move(channel), std::move(makeOut),
                 std::move(check)});
    }
  }

  nb::object run(nb::object function, nb::object team, nb::object options, nb::handle source,
                 nb::object out) const {
    const std::optional<Operand> from = recipes.empty() ? std::nullopt : read(source);
    if (!from)
      return nb::none();
    const Call call{currentPe(), std::move(function), std::move(team), std::move(options),
                    from->form};
    const auto found = recipes.find(hashOf(call).value_or(0));
    // A copy, since another thread may clear the table during the launch.
    const std::shared_ptr<const Recipe> recipe = found != recipes.end() ? found->second : nullptr;
    if (recipe == nullptr || recipe->call != call)
      return nb::none();
    if (out.is_none())
      out = recipe->makeOut(source);
    const std::optional<Operand> to = out.is(source) ? from : read(out);
    if (!to || !recipe->accepts(*from, *to))
      return nb::none();
    recipe->run(from->address, to->address);
    return out;
  }

  // Dropping a recipe can run Python, which must find the table whole.
  void clear() { const auto dropped = std::exchange(recipes, {}); }

private:
  static constexpr size_t kMostRecipes = 4096;

  std::unordered_map<uint64_t, std::shared_ptr<const Recipe>> recipes;
};

} // namespace

void bindRepeats(nb::module_ &module) {
  nb::class_<Repeats>(module, "Repeats", "Collectives that have been planned.")
      .def(nb::init<>())
      .def("add", &Repeats::add, nb::arg("function"), nb::arg("team"), nb::arg("options"),
           nb::arg("source"), nb::arg("launch"), nb::arg("handshake").none(), nb::arg("out_bytes"),
           nb::arg("in_place_at").none(), nb::arg("status_address"), nb::arg("channel"),
           nb::arg("make_out"), nb::arg("check"),
           "`check` is called whenever a launch leaves the status nonzero.")
      .def("run", &Repeats::run, nb::arg("function"), nb::arg("team").none(), nb::arg("options"),
           nb::arg("source").none(), nb::arg("out").none(),
           "Returns the result, or None if the call is not known or its operands are not plain.")
      .def("clear", &Repeats::clear);
}

} // namespace tilewire::python
