// `kernel[grid](...)` for a call like an earlier one, with no Python on the way.
//
// This code never chooses a kernel. It reduces a call to a key, which tells apart any two calls
// that Triton specialises differently. Python gives a new key to Triton, and files the kernel that
// Triton ran under it, with guards: the state on which that choice rested. See
// python/tilewire/integrations/triton/warm_launch.py for the records that this code reads.

#include "python/bindings/runtime/bindings.h"

#include "python/bindings/runtime/launcher.h"
#include "python/bindings/runtime/tensors.h"

#include <algorithm>
#include <bit>
#include <span>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

// What `warm_launcher` was given. It is kept until the process ends.
nb::handle coldLaunch, constexprType, arrayType;

// The fields of the named tuples in warm_launch.py.
enum TableField : uint8_t { kOwner, kNames, kIsConstant, kDefaults, kEntries };
enum EntryField : uint8_t { kKernel, kLauncher, kGuards };

nb::handle item(nb::handle tuple, size_t index) {
  return PyTuple_GetItem(tuple.ptr(), static_cast<Py_ssize_t>(index));
}

size_t length(nb::handle tuple) { return static_cast<size_t>(PyTuple_Size(tuple.ptr())); }

// Equal strings are then one object.
nb::object interned(nb::handle text) {
  PyObject *result = text.inc_ref().ptr();
  PyUnicode_InternInPlace(&result);
  return nb::steal(result);
}

// The arguments of a call in the order of the parameters, and its key.
class WarmCall {
public:
  WarmCall() {
    key.reserve(256);
    identified.reserve(32);
    tensors.reserve(32);
  }

  // False if Python would refuse the call, or if it has no key.
  bool bind(nb::handle table, std::span<PyObject *const> given, nb::handle keywords) {
    const nb::handle names = item(table, kNames);
    const size_t positional = given.size() - (keywords.is_valid() ? length(keywords) : 0);
    const size_t count = length(names);
    if (positional > count)
      return false;
    values.resize(count);
    std::ranges::copy(given.first(positional), values.begin());
    for (size_t index = positional; index < given.size(); ++index) {
      const nb::object name = interned(item(keywords, index - positional));
      size_t place = count;
      while (place != 0 && !item(names, place - 1).is(name))
        --place;
      if (place == 0) {
        // An option, such as `num_warps`.
        addIdentity('=', name);
        addConstant(given[index]);
      } else if (std::exchange(values[place - 1], given[index]).is_valid()) {
        return false;
      }
    }
    const nb::handle isConstant = item(table, kIsConstant);
    for (size_t index = 0; index < count; ++index) {
      nb::handle &value = values[index];
      if (!value.is_valid())
        value = PyDict_GetItem(item(table, kDefaults).ptr(), item(names, index).ptr());
      if (!value.is_valid())
        return false;
      if (item(isConstant, index).is(Py_True))
        addConstant(value);
      else
        addVariable(value);
    }
    return true;
  }

private:
  // Enough that an ordinary call allocates nothing.
  alignas(std::max_align_t) std::array<std::byte, 2048> storage;
  std::pmr::monotonic_buffer_resource memory{storage.data(), storage.size()};

public:
  std::pmr::vector<nb::handle> values{&memory};
  std::pmr::string key{&memory};
  // The objects whose addresses are in the key. An entry must keep them alive and unchanged.
  std::pmr::vector<nb::object> identified{&memory};
  std::pmr::vector<KnownTensor> tensors{&memory};

private:
  void addWord(char tag, uint64_t word) {
    key.push_back(tag);
    key.append(reinterpret_cast<const char *>(&word), sizeof word);
  }

  void addIdentity(char tag, nb::object object) {
    addWord(tag, reinterpret_cast<uintptr_t>(object.ptr()));
    identified.push_back(std::move(object));
  }

  static std::optional<int64_t> smallInteger(nb::handle value) {
    int overflow = PyLong_CheckExact(value.ptr()) ? 0 : 1;
    const int64_t number = overflow == 0 ? PyLong_AsLongLongAndOverflow(value.ptr(), &overflow) : 0;
    return overflow == 0 ? std::optional(number) : std::nullopt;
  }

  void addTuple(nb::handle tuple, void (WarmCall::*add)(nb::handle)) {
    addIdentity('(', nb::borrow(tuple.type()));
    for (size_t index = 0; index < length(tuple); ++index)
      (this->*add)(item(tuple, index));
    key.push_back(')');
  }

  // The whole value counts.
  void addConstant(nb::handle value) {
    if (const std::optional<int64_t> number = smallInteger(value)) {
      addWord('I', *number);
    } else if (PyFloat_CheckExact(value.ptr())) {
      addWord('F', std::bit_cast<uint64_t>(PyFloat_AsDouble(value.ptr())));
    } else if (PyUnicode_CheckExact(value.ptr())) {
      addIdentity('S', interned(value));
    } else if (PyTuple_Check(value.ptr())) {
      addTuple(value, &WarmCall::addConstant);
    } else if (PyDict_CheckExact(value.ptr())) {
      key.push_back('{');
      for (const auto [name, element] : nb::borrow<nb::dict>(value)) {
        addConstant(name);
        addConstant(element);
      }
      key.push_back('}');
    } else if (value.type().is(constexprType)) {
      key.push_back('C');
      addConstant(value.attr("value"));
    } else {
      addIdentity('O', nb::borrow(value));
    }
  }

  // Triton specialises on a type, on an integer being 1, and on 16 dividing an integer or address.
  void addVariable(nb::handle value) {
    static const nb::handle dtype = PyUnicode_InternFromString("dtype");
    if (const std::optional<int64_t> number = smallInteger(value)) {
      key.push_back(std::in_range<int32_t>(*number) ? 'i' : 'l');
      key.push_back(*number == 1 ? '1' : *number % 16 == 0 ? 'D' : '-');
    } else if (PyFloat_CheckExact(value.ptr())) {
      key.push_back('f');
    } else if (PyBool_Check(value.ptr())) {
      key.push_back('b');
    } else if (value.is_none()) {
      key.push_back('n');
    } else if (PyTuple_Check(value.ptr())) {
      addTuple(value, &WarmCall::addVariable);
    } else if (const auto tensor = describePlainTensor(value)) {
      const auto address = reinterpret_cast<uintptr_t>(tensor->data);
      addWord(address % 16 == 0 ? 'T' : 't', std::bit_cast<uint32_t>(tensor->dtype));
      // DLPack does not tell apart all of PyTorch's types of one byte.
      if (tensor->dtype.bits <= 8)
        addIdentity('8', value.attr(dtype));
      tensors.push_back({value, address});
    } else if (PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject *>(arrayType.ptr()))) {
      addIdentity('a', value.attr(dtype));
    } else {
      addConstant(value);
    }
  }
};

// Each guard is an owner, a name, and the object that the owner must still have under that name. A
// dictionary that lacks the name has None, and a list must be empty. The entry keeps all of them
// alive, since the garbage collector cannot see a reference from here.
class Guards {
public:
  explicit Guards(const nb::list &guards) {
    for (const nb::handle guard : guards) {
      const nb::handle owner = item(guard, 0);
      if (PyList_Check(owner.ptr()))
        lists.push_back(owner);
      else
        (PyDict_Check(owner.ptr()) ? items : attributes)
            .push_back({owner, item(guard, 1), item(guard, 2)});
    }
  }

  [[nodiscard]] bool allHold() const {
    const auto isEmpty = [](nb::handle list) { return PyList_Size(list.ptr()) == 0; };
    const auto hasItem = [](const Guard &guard) {
      PyObject *found = PyDict_GetItemWithError(guard.owner.ptr(), guard.name.ptr());
      return guard.expected.is(found != nullptr ? found : Py_None);
    };
    const auto hasAttribute = [](const Guard &guard) {
      return nb::getattr(guard.owner, guard.name, nb::none()).is(guard.expected);
    };
    return std::ranges::all_of(lists, isEmpty) && std::ranges::all_of(items, hasItem) &&
           std::ranges::all_of(attributes, hasAttribute);
  }

private:
  struct Guard {
    nb::handle owner, name, expected;
  };

  std::vector<nb::handle> lists;
  std::vector<Guard> items, attributes;
};

std::array<int32_t, 3> readGrid(nb::handle grid) {
  const size_t size = nb::len(grid);
  const bool isTuple = PyTuple_CheckExact(grid.ptr()) && size != 0;
  std::array<int32_t, 3> extents{1, 1, 1};
  for (size_t axis = 0; axis == 0 || axis < std::min(size, extents.size()); ++axis)
    extents[axis] = isTuple ? gridExtent(item(grid, axis)) : gridExtent(grid[nb::int_(axis)]);
  return extents;
}

void run(const Launcher &launcher, nb::handle grid, nb::handle names, WarmCall &call) {
  if (PyCallable_Check(grid.ptr()) == 0)
    return launcher.launch(readGrid(grid), call.values, call.tensors);
  const nb::dict arguments;
  for (size_t index = 0; index < call.values.size(); ++index)
    arguments[item(names, index)] = call.values[index];
  const std::array<int32_t, 3> extents = readGrid(grid(arguments));
  // The grid's function may have changed a tensor or the dictionary, and Triton's launch sees both.
  call.values.clear();
  for (const auto [name, value] : arguments)
    call.values.push_back(value);
  launcher.launch(extents, call.values, {});
}

nb::object launch(nb::handle function, nb::handle grid, std::span<PyObject *const> given,
                  nb::handle keywords) {
  static const nb::handle tableName = PyUnicode_InternFromString("_warm_launches");
  const nb::object table = nb::getattr(function, tableName, nb::none());
  WarmCall call;
  nb::object key = nb::none();
  try {
    if (!table.is_none() && item(table, kOwner).is(function) && call.bind(table, given, keywords))
      key = nb::bytes(call.key.data(), call.key.size());
  } catch (const nb::python_error &error) {
    // Such as from a mode of PyTorch's. Triton's path may raise an error of its own.
    if (!error.matches(PyExc_Exception))
      throw;
  }
  if (!key.is_none()) {
    // A reference, since another thread may replace the entry during the launch.
    const nb::object entry = nb::borrow(PyDict_GetItem(item(table, kEntries).ptr(), key.ptr()));
    if (entry.is_valid() && nb::inst_ptr<Guards>(item(entry, kGuards))->allHold()) {
      run(*nb::inst_ptr<Launcher>(item(entry, kLauncher)), grid, item(table, kNames), call);
      return nb::borrow(item(entry, kKernel));
    }
  }

  nb::list identified;
  for (const nb::object &object : call.identified)
    identified.append(object);
  nb::list positional;
  const nb::dict named;
  const size_t firstNamed = given.size() - (keywords.is_valid() ? length(keywords) : 0);
  for (size_t index = 0; index < given.size(); ++index) {
    if (index < firstNamed)
      positional.append(nb::handle(given[index]));
    else
      named[item(keywords, index - firstNamed)] = nb::handle(given[index]);
  }
  return coldLaunch(function, grid, positional, named, key, identified);
}

// These two are plain C functions, since nanobind would build a tuple and a dictionary for a call.
PyObject *callWithGrid(PyObject *self, PyObject *const *given, Py_ssize_t positional,
                       PyObject *keywords) {
  try {
    const size_t count = positional + (keywords != nullptr ? length(keywords) : 0);
    return launch(item(self, 0), item(self, 1), {given, count}, keywords).release().ptr();
  } catch (...) {
    // nanobind translates an exception only when one of its own functions throws it.
    const auto rethrow = [error = std::current_exception()] { std::rethrow_exception(error); };
    return PyObject_CallNoArgs(nb::cpp_function(rethrow).ptr());
  }
}

PyObject *takeGrid(PyObject *function, PyObject *grid) {
  static PyMethodDef method{
      "launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(callWithGrid)),
      METH_FASTCALL | METH_KEYWORDS, nullptr};
  const nb::object self = nb::steal(PyTuple_Pack(2, function, grid));
  return self.is_valid() ? PyCFunction_NewEx(&method, self.ptr(), nullptr) : nullptr;
}

} // namespace

void bindWarmLaunch(nb::module_ &module) {
  nb::class_<Guards>(module, "Guards").def(nb::init<const nb::list &>());
  module.def(
      "warm_launcher",
      [](const nb::type_object &owner, nb::object cold, nb::type_object constant,
         nb::type_object array) {
        static PyMethodDef method{"__getitem__", takeGrid, METH_O, nullptr};
        coldLaunch = cold.release();
        constexprType = constant.release();
        arrayType = array.release();
        return nb::steal(PyDescr_NewMethod(reinterpret_cast<PyTypeObject *>(owner.ptr()), &method));
      },
      nb::arg("function_type"), nb::arg("cold_launch"), nb::arg("constexpr_type"),
      nb::arg("array_type"), "Makes a `__getitem__` for `function_type`.");
}

} // namespace tilewire::python
