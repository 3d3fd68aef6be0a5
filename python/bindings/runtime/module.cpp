// The `_runtime` extension. Each file beside this one binds one part of the runtime.

#include <nanobind/nanobind.h>

NB_MODULE(_runtime, module) {
  module.doc() = "Bindings of Tilewire's runtime.";
}
