#include "python/bindings/runtime/mosaic.h"

#include "python/bindings/runtime/launcher.h"
#include "runtime/driver/cuda/gpu_kernel.h"
#include "runtime/driver/reference/arguments.h"

#include <tilewire/mosaic_gpu.h>

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

using mosaic::GpuKernel;
using mosaic::Program;

// An address, an element type, a shape, and whether it may be written.
using Array = std::tuple<uintptr_t, std::string, mosaic::Integers, bool>;

std::vector<TilewireMosaicArray> arraysOf(const std::vector<Array> &given) {
  std::vector<TilewireMosaicArray> arrays;
  arrays.reserve(given.size());
  for (const auto &[address, element, shape, isWritable] : given)
    arrays.push_back({reinterpret_cast<void *>(address), element.c_str(), shape.data(),
                      static_cast<int32_t>(shape.size()), isWritable ? 1 : 0});
  return arrays;
}

void launch(const GpuKernel &kernel, const std::vector<Array> &given, uintptr_t stream) {
  try {
    const nb::gil_scoped_release unlocked;
    kernel.launch(arraysOf(given), reinterpret_cast<gpu::Stream>(stream));
  } catch (const mosaic::WrongType &error) {
    throw nb::type_error(error.what());
  }
}

nb::dict describe(const GpuKernel &kernel) {
  const mosaic::SavedKernel &saved = kernel.saved;
  nb::dict fields;
  nb::list parameters;
  for (const mosaic::SavedKernel::Parameter &each : saved.parameters)
    parameters.append(each.element.empty() ? nb::object(nb::none())
                                           : nb::make_tuple(each.element, each.shape));
  fields["parameters"] = parameters;
  fields["aliases"] = saved.aliases;
  fields["symmetric"] = saved.symmetric;
  fields["target"] = saved.target;
  fields["inputs"] = saved.inputs;
  fields["semaphores"] = saved.semaphores;
  fields["shared_bytes"] = saved.sharedBytes;
  fields["ptx"] = saved.ptx;
  fields["cubin"] = nb::bytes(saved.cubin.data(), saved.cubin.size());
  return fields;
}

void call(const Program &program, const std::vector<Array> &given) {
  const std::vector<TilewireMosaicArray> arrays = arraysOf(given);
  try {
    const nb::gil_scoped_release unlocked;
    mosaic::call(program, arrays, signalHandlerRaised);
  } catch (const mosaic::WrongType &error) {
    throw nb::type_error(error.what());
  } catch (const std::runtime_error &) {
    if (PyErr_Occurred() != nullptr)
      throw nb::python_error();
    throw;
  }
}

nb::list parametersOf(const Program &program) {
  nb::list parameters;
  for (const mosaic::Value &each : program.parameters())
    parameters.append(
        each.type->kind == mosaic::ValueKind::Unknown
            ? nb::object(nb::none())
            : nb::make_tuple(std::string(each.type->element->name), each.type->shape));
  return parameters;
}

} // namespace

void bindMosaic(nb::module_ &module) {
  nb::module_ inner = module.def_submodule("mosaic");
  inner.attr("xla_handler") = nb::capsule(reinterpret_cast<void *>(tilewire_mosaic_xla_handler));
  inner.attr("gpu_xla_handler") =
      nb::capsule(reinterpret_cast<void *>(tilewire_mosaic_gpu_xla_handler));
  nb::class_<GpuKernel>(inner, "GpuKernel")
      .def("__init__",
           [](GpuKernel *self, const nb::bytes &file) {
             new (self) GpuKernel(std::string_view(file.c_str(), file.size()));
           })
      .def("launch", launch)
      .def("describe", describe);
  nb::class_<Program>(inner, "Program")
      .def("__init__",
           [](Program *self, const nb::bytes &text) {
             new (self) Program(std::string_view(text.c_str(), text.size()));
           })
      .def("__call__", call)
      .def("parameters", parametersOf)
      .def("attribute",
           [](const Program &self, const std::string &name) { return self.kernel.numbers(name); });
}

} // namespace tilewire::python
