#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_LAUNCHER_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_LAUNCHER_H

#include "abi/kernel_abi.h"
#include "python/bindings/runtime/kernel_arguments.h"

#include <nanobind/nanobind.h>

namespace tilewire::python {

class Launcher {
public:
  Launcher(uintptr_t descriptor, const nanobind::iterable &signature,
           const nanobind::object &names);

  void call(nanobind::handle x, nanobind::handle y, nanobind::handle z,
            const nanobind::args &values) const;

private:
  friend class BoundLaunch;

  void run(std::array<int32_t, 3> grid, int threads, const KernelArguments &arguments) const;

  const TilewireKernel *kernel;
  std::vector<Parameter> parameters;
};

// A launch whose grid and last arguments are packed once.
class BoundLaunch {
public:
  BoundLaunch(Launcher whole, nanobind::handle programs, nanobind::tuple values);

  void call(const nanobind::args &first) const;
  // For first arguments that are all pointers.
  void callOn(std::initializer_list<uint64_t> addresses) const;

private:
  void finish(KernelArguments &arguments, size_t given) const;

  Launcher launcher;
  int32_t programs;
  // Keeps the tensors behind `packed` alive.
  nanobind::tuple last;
  size_t open = 0;
  KernelArguments packed;
};

// Adds Launcher, BoundLaunch, kernel_symbols and num_threads.
// For a launch's `interrupted`. A handler's exception stays pending on this thread until it has
// ended.
bool signalHandlerRaised();

void bindLauncher(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_LAUNCHER_H
