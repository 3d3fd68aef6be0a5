#include "python/bindings/runtime/launcher.h"

#include "python/bindings/runtime/kernel_arguments.h"
#include "runtime/launch/launch_request.h"

#include <stdexcept>
#include <string>
#include <unistd.h>
#include <vector>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

int threadCount() {
  const int threads = tilewire_launch_threads();
  if (threads == 0)
    throw nb::value_error(tilewire_launch_error());
  return threads;
}

// A handler's exception stays pending on this thread until the launch has ended.
bool signalHandlerRaised() {
  // Only the main thread runs handlers, and another may outlive the interpreter.
  if (gettid() != getpid())
    return false;
  const nb::gil_scoped_acquire lock;
  return PyErr_CheckSignals() != 0;
}

int32_t gridExtent(nb::handle value) {
  const Py_ssize_t extent = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (extent == -1 && PyErr_Occurred() != nullptr) {
    nb::chain_error(PyExc_TypeError, "the sizes of a grid must be integers");
    throw nb::python_error();
  }
  if (extent < 0 || extent > INT32_MAX)
    throw std::invalid_argument("the sizes of a grid must be from 0 to 2^31 - 1, but one is " +
                                std::string(nb::str(value).c_str()));
  return static_cast<int32_t>(extent);
}

class Launcher {
public:
  Launcher(uintptr_t descriptor, const nb::iterable &signature, const nb::object &names)
      : kernel(reinterpret_cast<const TilewireKernel *>(descriptor)) {
    if (kernel == nullptr)
      throw nb::value_error("the kernel's address is null");
    for (const nb::handle type : signature) {
      const size_t index = parameters.size();
      const std::string name = names.is_none()
                                   ? std::to_string(index)
                                   : "`" + std::string(nb::str(names[index]).c_str()) + "`";
      parameters.push_back(Parameter::parse(type, name));
    }
  }

  void call(nb::handle x, nb::handle y, nb::handle z, const nb::args &values) const {
    if (values.size() != parameters.size())
      nb::raise_type_error("kernel `%s` takes %zu arguments, but got %zu", kernel->name,
                           parameters.size(), values.size());
    KernelArguments arguments;
    for (size_t index = 0; index < parameters.size(); ++index)
      arguments.append(parameters[index], values[index]);
    // The thread count reads the environment, which only the interpreter lock keeps still.
    const LaunchRequest request{.kernel = kernel,
                                .grid = {gridExtent(x), gridExtent(y), gridExtent(z)},
                                .arguments = arguments.slots(),
                                .threads = threadCount(),
                                .workload = arguments.workload(),
                                .interrupted = signalHandlerRaised};
    const TilewireLaunchStatus status = [&] {
      const nb::gil_scoped_release unlocked;
      return launch(request);
    }();
    if (status == TILEWIRE_LAUNCH_OK)
      return;
    if (PyErr_Occurred() != nullptr)
      throw nb::python_error();
    if (status == TILEWIRE_LAUNCH_INVALID)
      throw nb::value_error(tilewire_launch_error());
    throw std::runtime_error(tilewire_launch_error());
  }

private:
  const TilewireKernel *kernel;
  std::vector<Parameter> parameters;
};

nb::dict kernelSymbols() {
  nb::dict symbols;
#define TILEWIRE_ADD_SYMBOL(name) symbols[#name] = reinterpret_cast<uintptr_t>(&(name))
  TILEWIRE_ADD_SYMBOL(tilewire_current_program);
  TILEWIRE_ADD_SYMBOL(tilewire_program_yield);
  TILEWIRE_ADD_SYMBOL(tilewire_program_fail);
  TILEWIRE_ADD_SYMBOL(tilewire_program_print);
  TILEWIRE_ADD_SYMBOL(tilewire_program_clock);
#undef TILEWIRE_ADD_SYMBOL
  return symbols;
}

} // namespace

void bindLauncher(nb::module_ &module) {
  nb::class_<Launcher>(module, "Launcher", "Launches one compiled kernel.")
      .def(nb::init<uintptr_t, const nb::iterable &, const nb::object &>(),
           nb::arg("descriptor_address"), nb::arg("signature"), nb::arg("names") = nb::none(),
           "`signature` has a Triton type for each argument, and `names` a name for messages. "
           "The kernel's code must outlive the launcher.")
      .def("__call__", &Launcher::call,
           "Takes the grid's three sizes, then the arguments. Returns when the grid has run.");
  module.def("kernel_symbols", kernelSymbols,
             "The addresses of the runtime's functions that compiled kernels call, by name.");
  module.def("num_threads", threadCount, "The most threads that a launch from this thread uses.");
}

} // namespace tilewire::python
