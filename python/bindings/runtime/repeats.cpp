// The short way for a collective like an earlier one, on a CPU. In Python, reading a tensor's
// shape, type and address takes longer than a small all-reduce does.

#include "python/bindings/runtime/bindings.h"

#include "python/bindings/runtime/collectives.h"
#include "python/bindings/runtime/tensors.h"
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
  [[nodiscard]] bool isMadeOfTheSame(const Call &other) const {
    return pe == other.pe && function.is(other.function) && team.is(other.team) &&
           options.is(other.options) && form == other.form;
  }
};

struct Recipe {
  Call call;
  // Keeps `call.form.type` from naming another.
  nb::object dtype;
  Collective collective;
  int64_t outBytes;
  std::optional<int64_t> inPlaceAt;
  nb::object makeOut;

  [[nodiscard]] bool accepts(const Operand &source, const Operand &out) const {
    const int64_t distance = out.address - source.address;
    return out.form.type == source.form.type && out.bytes == outBytes &&
           (distance == inPlaceAt || distance <= -out.bytes || distance >= source.bytes);
  }
};

// A call that is ready to run.
struct Repeat {
  // A copy, since another thread may clear the table meanwhile.
  std::shared_ptr<const Recipe> recipe;
  Operand source, out;

  void run() const { recipe->collective.runAlone(source.address, out.address); }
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
           const Collective &collective, int64_t outBytes, std::optional<int64_t> inPlaceAt,
           nb::object makeOut) {
    const std::optional<Operand> operand = read(source);
    if (!operand)
      return;
    Call call{currentPe(), std::move(function), std::move(team), std::move(options), operand->form};
    if (const std::optional<uint64_t> hash = hashOf(call)) {
      // Each array may have a dtype object of its own.
      if (recipes.size() >= kMostRecipes)
        clear();
      recipes[*hash] = std::make_shared<Recipe>(Recipe{std::move(call), dtypeOf(source), collective,
                                                       outBytes, inPlaceAt, std::move(makeOut)});
    }
  }

  // Makes `out` if that is None.
  std::optional<Repeat> find(nb::handle function, nb::handle team, nb::handle options,
                             nb::handle source, nb::object &out) const {
    const std::optional<Operand> from = recipes.empty() ? std::nullopt : read(source);
    if (!from)
      return {};
    std::shared_ptr<const Recipe> recipe = recipeFor(
        {currentPe(), nb::borrow(function), nb::borrow(team), nb::borrow(options), from->form});
    if (recipe == nullptr)
      return {};
    if (out.is_none())
      out = recipe->makeOut(source);
    const std::optional<Operand> to = out.is(source) ? from : read(out);
    if (!to || !recipe->accepts(*from, *to))
      return {};
    return Repeat{std::move(recipe), *from, *to};
  }

  nb::object run(nb::handle function, nb::handle team, nb::handle options, nb::handle source,
                 nb::object out) const {
    const std::optional<Repeat> repeat = find(function, team, options, source, out);
    if (!repeat)
      return nb::none();
    {
      const nb::gil_scoped_release released;
      repeat->run();
    }
    return out;
  }

  // Dropping a recipe can run Python, which must find the table whole.
  void clear() {
    const auto dropped = std::pair(std::exchange(recipes, {}), std::exchange(last, {}));
  }

private:
  // A call made of the same objects as the last one is spared their hashing and comparing.
  std::shared_ptr<const Recipe> recipeFor(Call call) const {
    if (last.recipe != nullptr && last.call.isMadeOfTheSame(call))
      return last.recipe;
    const auto found = recipes.find(hashOf(call).value_or(0));
    std::shared_ptr<const Recipe> recipe = found != recipes.end() ? found->second : nullptr;
    if (recipe == nullptr || recipe->call != call)
      return nullptr;
    const Found dropped = std::exchange(last, {std::move(call), recipe});
    return recipe;
  }

  struct Found {
    Call call;
    std::shared_ptr<const Recipe> recipe;
  };

  static constexpr size_t kMostRecipes = 4096;

  std::unordered_map<uint64_t, std::shared_ptr<const Recipe>> recipes;
  mutable Found last;
};

// A method of a process group. It takes the result, the source unless that is the same, and last
// PyTorch's options. A call that is not known goes to `method`, which is the same in Python.
struct Shortcut {
  // From this size, a collective takes longer than waking a thread for it.
  static constexpr int64_t kLongBytes = 256 << 10;

  // Packing the arguments for a function that takes any number would cost a tenth of a small call.
  template <class... Handles>
  nb::object call(Handles... arguments) const {
    const std::array<nb::handle, sizeof...(Handles)> given{arguments...};
    std::optional<Repeat> repeat = find(given);
    if (!repeat)
      return method(arguments...);
    static const nb::handle kIsAsync = PyUnicode_InternFromString("asyncOp");
    const bool isAsync = !nb::getattr(given.back(), kIsAsync).is(Py_False);
    return start(std::move(*repeat), only(given[sourceAt]), only(given[0]), isAsync);
  }

  [[nodiscard]] nb::object start(Repeat repeat, nb::handle source, nb::handle out,
                                 bool isAsync) const {
    if (isAsync) {
      const bool isLong = std::max(repeat.source.bytes, repeat.out.bytes) >= kLongBytes;
      // The task must not be the last to hold the recipe, which has Python objects.
      const nb::capsule kept(new Repeat(std::move(repeat)),
                             [](void *held) noexcept { delete static_cast<Repeat *>(held); });
      const auto task = [held = static_cast<const Repeat *>(kept.data())] { held->run(); };
      return makeWork(out, queue->addKeeping(nb::make_tuple(kept, source, out), task, isLong));
    }
    {
      const nb::gil_scoped_release released;
      queue->finish();
      repeat.run();
    }
    queue->sweep();
    return nb::none();
  }

  // A list of one tensor stands for that tensor.
  static nb::object only(nb::handle value) {
    const bool isOne = PyList_CheckExact(value.ptr()) && PyList_Size(value.ptr()) == 1;
    return nb::borrow(isOne ? PyList_GetItem(value.ptr(), 0) : value.ptr());
  }

  [[nodiscard]] std::optional<Repeat> find(std::span<const nb::handle> given) const {
    if (given.size() < sourceAt + 2)
      return {};
    // An all-to-all's counts lie between, and are empty if its shares are equal.
    for (size_t index = sourceAt + 1; index + 1 < given.size(); ++index) {
      if (!PyList_CheckExact(given[index].ptr()) || PyList_Size(given[index].ptr()) != 0)
        return {};
    }
    const nb::object choice = nb::getattr(given.back(), attribute, nb::none());
    if (choice.is_none())
      return {};
    const nb::handle options = PyDict_GetItem(choices.ptr(), nb::int_(nb::hash(choice)).ptr());
    nb::object out = only(given[0]);
    if (!options.is_valid() || out.is_none())
      return {};
    return repeats->find(function, team, options, only(given[sourceAt]), out);
  }

  std::shared_ptr<const Repeats> repeats;
  std::shared_ptr<PythonQueue> queue;
  nb::object function, team;
  size_t sourceAt;
  // `choices` has the function's options, by the hash of this attribute of PyTorch's.
  nb::str attribute;
  nb::dict choices;
  // The second takes the result and the task's number.
  nb::object method, makeWork;
};

// See integrations/torch/warm_all_reduce.py.
struct WarmAllReduce {
  nb::object operator()(nb::object tensor, nb::handle op, nb::handle group, nb::handle isAsync,
                        nb::handle config) const {
    // Another thread may destroy the group meanwhile.
    const nb::object held = shortcutFor(group);
    const Shortcut *shortcut = held.is_valid() ? nb::inst_ptr<Shortcut>(held) : nullptr;
    const nb::handle choice = op.is(sum) ? summing : byIdentity(options, op);
    if (shortcut != nullptr && choice.is_valid() && config.is_none() && !tensor.is_none() &&
        PyBool_Check(isAsync.ptr()) && hasTorchFunction(tensor).is(Py_False)) {
      if (std::optional<Repeat> repeat =
              shortcut->repeats->find(shortcut->function, shortcut->team, choice, tensor, tensor))
        return shortcut->start(std::move(*repeat), tensor, tensor, isAsync.is(Py_True));
    }
    return body(tensor, op, group, isAsync, nb::arg("config") = config);
  }

  static nb::handle byIdentity(const nb::dict &table, nb::handle key) {
    return PyDict_GetItem(table.ptr(), nb::steal(PyLong_FromVoidPtr(key.ptr())).ptr());
  }

  [[nodiscard]] nb::object shortcutFor(nb::handle group) const {
    static const nb::handle kWorld = PyUnicode_InternFromString("_world"),
                            kDefault = PyUnicode_InternFromString("_default_pg"),
                            kCoalescing = PyUnicode_InternFromString("_pg_coalesce_state");
    const nb::object world = nb::getattr(module, kWorld);
    if (PyObject_Not(nb::getattr(world, kCoalescing, Py_True).ptr()) != 1)
      return {};
    const nb::object meant = group.is_none() ? nb::getattr(world, kDefault) : nb::borrow(group);
    return nb::borrow(byIdentity(shortcuts, meant));
  }

  nb::object body, module, hasTorchFunction;
  nb::dict shortcuts, options;
  // The usual reduction and its options, which are kept alive by the function and by the table.
  nb::handle sum, summing;
};

nb::object warmAllReduce(nb::object body, nb::object module, nb::object hasTorchFunction,
                         nb::dict shortcuts, nb::dict options, nb::handle sum) {
  using namespace nb::literals;
  const nb::handle summing = WarmAllReduce::byIdentity(options, sum);
  return nb::cpp_function(
      WarmAllReduce{std::move(body), std::move(module), std::move(hasTorchFunction),
                    std::move(shortcuts), std::move(options), sum, summing},
      nb::name("all_reduce"), "tensor"_a.none(), "op"_a.none() = sum, "group"_a = nb::none(),
      "async_op"_a.none() = false, nb::kw_only(), "config"_a = nb::none());
}

} // namespace

void bindRepeats(nb::module_ &module) {
  nb::class_<Repeats>(module, "Repeats", "Collectives that have been planned.")
      .def(nb::init<>())
      .def("add", &Repeats::add, nb::arg("function"), nb::arg("team"), nb::arg("options"),
           nb::arg("source"), nb::arg("collective"), nb::arg("out_bytes"),
           nb::arg("in_place_at").none(), nb::arg("make_out"))
      .def("run", &Repeats::run, nb::arg("function"), nb::arg("team").none(), nb::arg("options"),
           nb::arg("source").none(), nb::arg("out").none(),
           "Returns the result, or None if the call is not known or its operands are not plain.")
      .def("clear", &Repeats::clear);
  module.def("warm_all_reduce", warmAllReduce);
  using H = nb::handle;
  using O = nb::object;
  nb::class_<Shortcut>(module, "Shortcut")
      .def(nb::init<std::shared_ptr<Repeats>, std::shared_ptr<PythonQueue>, O, O, size_t, nb::str,
                    nb::dict, O, O>())
      .def("call", &Shortcut::call<H, H>)
      .def("call", &Shortcut::call<H, H, H>)
      .def("call", &Shortcut::call<H, H, H, H, H>)
      .def("call", [](const Shortcut &self, const nb::args &given, const nb::kwargs &named) {
        return self.method(*given, **named);
      });
}

} // namespace tilewire::python
