// Communication that the host queues on a stream of the PE's device.

#include "python/bindings/runtime/bindings.h"
#include "runtime/pe/current.h"

namespace tilewire::python {
namespace {

Device &deviceFor(const char *function) { return requirePe(function).device(); }

void put(uintptr_t stream, uintptr_t dest, uintptr_t source, size_t bytes, int pe) {
  deviceFor("put_on_stream")
      .putOnStream(toPointer(stream), toPointer(dest), toPointer(source), bytes, pe);
}

void get(uintptr_t stream, uintptr_t dest, uintptr_t source, size_t bytes, int pe) {
  deviceFor("get_on_stream")
      .getOnStream(toPointer(stream), toPointer(dest), toPointer(source), bytes, pe);
}

void signal(uintptr_t stream, uintptr_t word, size_t bytes, uint64_t value, int op, int pe) {
  deviceFor("signal_on_stream")
      .signalOnStream(toPointer(stream), toPointer(word), bytes, value, op, pe);
}

void wait(uintptr_t stream, uintptr_t word, size_t bytes, bool isSigned, int compare,
          uint64_t value) {
  deviceFor("wait_on_stream")
      .waitOnStream(toPointer(stream), toPointer(word), bytes, isSigned, compare, value);
}

} // namespace

void bindStreams(nanobind::module_ &parent) {
  nanobind::module_ module = parent.def_submodule("streams");
  module.def("put", put, Waits());
  module.def("get", get, Waits());
  module.def("signal", signal, Waits());
  module.def("wait", wait, Waits());
}

} // namespace tilewire::python
