// The `_runtime` extension. Each file beside this one binds one part of the runtime.

#include "python/bindings/runtime/check.h"
#include "python/bindings/runtime/gpu.h"
#include "python/bindings/runtime/host_streams.h"
#include "python/bindings/runtime/job.h"
#include "python/bindings/runtime/launcher.h"
#include "python/bindings/runtime/mosaic.h"
#include "python/bindings/runtime/repeats.h"

#include <nanobind/nanobind.h>

NB_MODULE(_runtime, module) {
  module.doc() = "Bindings of Tilewire's runtime.";
  tilewire::python::bindCheck(module);
  tilewire::python::bindGpu(module);
  tilewire::python::bindHostStreams(module);
  tilewire::python::bindJob(module);
  tilewire::python::bindLauncher(module);
  tilewire::python::bindMosaic(module);
  tilewire::python::bindRepeats(module);
}
