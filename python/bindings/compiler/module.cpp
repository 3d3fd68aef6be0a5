// The `_compiler` extension: compiling, linking and loading.

#include "compiler/Link/Link.h"
#include "compiler/Target/Compile.h"
#include "compiler/Target/Loader.h"
#include "compiler/Target/Mosaic/Compile.h"
#include "compiler/Target/Source.h"

#include "llvm/Config/llvm-config.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace nb::literals;
using namespace tilewire;

namespace {

struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename T>
T valueOrThrow(llvm::Expected<T> result) {
  if (result)
    return std::move(*result);
  // An error may quote the source, which need not be valid UTF-8.
  const std::string message = llvm::toString(result.takeError());
  const auto text =
      nb::steal<nb::str>(PyUnicode_DecodeUTF8(message.data(), message.size(), "replace"));
  throw CompileError(text.c_str());
}

template <typename Work>
auto withoutGIL(Work work) {
  const nb::gil_scoped_release released;
  return work();
}

llvm::StringRef view(const nb::bytes &bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes toBytes(const std::string &text) { return nb::bytes(text.data(), text.size()); }

void bindTargets(nb::module_ &module) {
  nb::list names;
  for (const TargetPreset &preset : kTargets)
    names.append(preset.name.str());
  module.attr("TARGETS") = nb::tuple(names);

  nb::class_<Target>(module, "Target")
      .def(nb::new_(
               [](const std::string &name, const std::string &cpu, const std::string &features) {
                 return valueOrThrow(resolveTarget(name, cpu, features));
               }),
           "name"_a, "cpu"_a = "", "features"_a = "")
      .def_ro("triple", &Target::triple)
      .def_ro("cpu", &Target::cpu)
      .def_ro("features", &Target::features)
      .def_prop_ro("vector_unit", [](const Target &target) { return target.unit->name.str(); });
}

void bindCompile(nb::module_ &module) {
  nb::enum_<Emit>(module, "Emit")
      .value("vir", Emit::VIR)
      .value("llvm", Emit::LLVM)
      .value("asm", Emit::Assembly)
      .value("obj", Emit::Object);

  module.def(
      "compile",
      [](const nb::bytes &source, const std::string &name, const Target &target, Emit emit,
         std::vector<std::string> libraries, bool fuseMultiplyAdd, bool check) {
        const CompileOptions options{emit, fuseMultiplyAdd, std::move(libraries), check};
        const llvm::StringRef text = view(source);
        return toBytes(
            valueOrThrow(withoutGIL([&] { return compile(text, name, target, options); })));
      },
      "source"_a, "name"_a, "target"_a, "emit"_a, "libraries"_a, "fuse_multiply_add"_a,
      "check"_a = false);

  module.def(
      "compile_mosaic",
      [](const nb::bytes &source, const std::string &name, const std::string &target,
         const std::string &ptxas, const std::string &libdevice) {
        const llvm::StringRef text = view(source);
        const mosaic::Toolkit toolkit{ptxas, libdevice};
        return toBytes(
            valueOrThrow(withoutGIL([&] { return mosaic::compile(text, name, target, toolkit); })));
      },
      "source"_a, "name"_a, "target"_a, "ptxas"_a = "", "libdevice"_a = "");
}

void bindLink(nb::module_ &module) {
  nb::class_<RemainingCall>(module, "RemainingCall")
      .def_ro("caller", &RemainingCall::caller)
      .def_ro("callee", &RemainingCall::callee)
      .def_ro("reason", &RemainingCall::reason)
      .def_ro("count", &RemainingCall::count);

  module.def(
      "link",
      [](const nb::bytes &source, const std::string &name,
         const std::vector<std::string> &libraries, bool bitcode) {
        const auto format = bitcode ? ModuleFormat::Bitcode : ModuleFormat::Text;
        const LinkedFile linked = valueOrThrow(linkFile(view(source), name, libraries, format));
        return std::pair(toBytes(linked.output), linked.calls);
      },
      "source"_a, "name"_a, "libraries"_a, "bitcode"_a);

  module.def(
      "read_architecture",
      [](const nb::bytes &source, const std::string &name) {
        return valueOrThrow(readArchitecture(view(source), name));
      },
      "source"_a, "name"_a);
}

void bindLoader(nb::module_ &module) {
  nb::class_<LoadedObject>(module, "LoadedObject")
      .def(nb::new_([](const nb::bytes &object, const std::string &runtimePath) {
             return valueOrThrow(LoadedObject::load(view(object), runtimePath));
           }),
           "object"_a, "runtime_path"_a)
      .def(
          "lookup",
          [](LoadedObject &object, const std::string &symbol) {
            return valueOrThrow(object.lookup(symbol));
          },
          "symbol"_a);
}

} // namespace

NB_MODULE(_compiler, module) {
  module.doc() = "Bindings of Tilewire's compiler.";
  // Triton keeps its kernels until the process ends.
  nb::set_leak_warnings(false);
  const nb::exception<CompileError> error(module, "CompileError", PyExc_RuntimeError);
  module.attr("LLVM_VERSION") = LLVM_VERSION_STRING;
  module.attr("TRITON_VERSIONS") = kSupportedTritonVersions.str();
  module.attr("MAX_SOURCE_BYTES") = kMaxSourceBytes;
  bindTargets(module);
  bindCompile(module);
  bindLink(module);
  bindLoader(module);
}
