// The `_runtime` extension. Each file beside this one binds one part of the runtime.

#include "python/bindings/runtime/bindings.h"
#include "python/bindings/runtime/launcher.h"
#include "runtime/base/error.h"

#include <nanobind/nanobind.h>

#include <map>

namespace nb = nanobind;
using tilewire::Error;

namespace {

// The Python exception for each kind of error.
std::map<Error::Kind, PyObject *> exceptionTypes;

void addException(nb::module_ &module, Error::Kind kind, const std::string &name,
                  nb::handle bases) {
  exceptionTypes[kind] =
      PyErr_NewException(("tilewire._runtime." + name).c_str(), bases.ptr(), nullptr);
  module.attr(name.c_str()) = nb::handle(exceptionTypes[kind]);
}

void raiseInPython(const std::exception_ptr &thrown, void * /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    // A signal handler that has interrupted the call has left its own exception.
    if (PyErr_Occurred() != nullptr)
      return;
    const auto type = exceptionTypes.find(error.kind);
    PyErr_SetString(type != exceptionTypes.end() ? type->second : PyExc_RuntimeError, error.what());
  }
}

} // namespace

NB_MODULE(_runtime, module) {
  module.doc() = "Bindings of Tilewire's runtime.";
  exceptionTypes = {{Error::Invalid, PyExc_ValueError}, {Error::WrongType, PyExc_TypeError}};
  addException(module, Error::Mismatch, "MismatchError", PyExc_ValueError);
  addException(module, Error::HeapFull, "HeapFullError",
               nb::make_tuple(nb::handle(PyExc_MemoryError), nb::handle(PyExc_RuntimeError)));
  nb::register_exception_translator(raiseInPython);

  tilewire::python::bindChannels(module);
  tilewire::python::bindCheck(module);
  tilewire::python::bindGpu(module);

  tilewire::python::bindJob(module);
  tilewire::python::bindLauncher(module);
  tilewire::python::bindMosaic(module);
  tilewire::python::bindRepeats(module);
  tilewire::python::bindStreams(module);
  tilewire::python::bindWarmLaunch(module);
}
