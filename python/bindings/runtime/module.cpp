// The `_runtime` extension. Each file beside this one binds one part of the runtime.

#include "python/bindings/runtime/check.h"
#include "python/bindings/runtime/gpu.h"
#include "python/bindings/runtime/host_streams.h"
#include "python/bindings/runtime/job.h"
#include "python/bindings/runtime/launcher.h"
#include "python/bindings/runtime/mosaic.h"
#include "python/bindings/runtime/repeats.h"
#include "python/bindings/runtime/warm_launch.h"
#include "runtime/base/error.h"

#include <nanobind/nanobind.h>

namespace nb = nanobind;
using tilewire::Error;

namespace {

void raiseInPython(const std::exception_ptr &thrown, void *heapFullError) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    // A signal handler that has interrupted the call has left its own exception.
    if (PyErr_Occurred() != nullptr)
      return;
    PyObject *type = error.kind == Error::Invalid     ? PyExc_ValueError
                     : error.kind == Error::WrongType ? PyExc_TypeError
                     : error.kind == Error::HeapFull  ? static_cast<PyObject *>(heapFullError)
                                                      : PyExc_RuntimeError;
    PyErr_SetString(type, error.what());
  }
}

} // namespace

NB_MODULE(_runtime, module) {
  module.doc() = "Bindings of Tilewire's runtime.";
  const nb::tuple bases =
      nb::make_tuple(nb::handle(PyExc_MemoryError), nb::handle(PyExc_RuntimeError));
  PyObject *heapFullError =
      PyErr_NewException("tilewire._runtime.HeapFullError", bases.ptr(), nullptr);
  module.attr("HeapFullError") = nb::handle(heapFullError);
  nb::register_exception_translator(raiseInPython, heapFullError);

  tilewire::python::bindCheck(module);
  tilewire::python::bindGpu(module);
  tilewire::python::bindHostStreams(module);
  tilewire::python::bindJob(module);
  tilewire::python::bindLauncher(module);
  tilewire::python::bindMosaic(module);
  tilewire::python::bindRepeats(module);
  tilewire::python::bindWarmLaunch(module);
}
