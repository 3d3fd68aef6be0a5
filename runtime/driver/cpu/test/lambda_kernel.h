#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_TEST_LAMBDA_KERNEL_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_TEST_LAMBDA_KERNEL_H

#include "runtime/driver/cpu/cpu_driver.h"

#include <functional>
#include <string>
#include <utility>

namespace tilewire {

struct LaunchRequest : Launch {
  const TilewireKernel *kernel = nullptr;
};

inline TilewireLaunchStatus launch(const LaunchRequest &request) {
  return launchStatus(
      catchError([&] { dispatch(CpuKernel(CpuDriver(), request.kernel), request); }));
}

// A kernel named `sample` whose programs call a C++ function.
class LambdaKernel {
public:
  using Body = std::function<void(const TilewireProgram &)>;

  explicit LambdaKernel(Body body, uint32_t flags = 0, uint64_t arenaBytes = 0)
      : descriptor{TILEWIRE_KERNEL_ABI_VERSION, flags, arenaBytes, "sample", run},
        body(std::move(body)) {}

  [[nodiscard]] LaunchRequest request(int threads, int32_t x, int32_t y = 1, int32_t z = 1) const {
    return {{.grid = {x, y, z}, .arguments = &slot, .threads = threads}, &descriptor};
  }

  TilewireLaunchStatus operator()(int threads, int32_t x, int32_t y = 1, int32_t z = 1) const {
    return launch(request(threads, x, y, z));
  }

  TilewireKernel descriptor;
  const uint64_t slot = reinterpret_cast<uintptr_t>(this);

private:
  static void run(const uint64_t *arguments, const TilewireProgram *program) {
    reinterpret_cast<const LambdaKernel *>(arguments[0])->body(*program);
  }

  Body body;
};

inline int64_t positionOf(const TilewireProgram &program) {
  return program.id[0] +
         (program.count[0] * (program.id[1] + (int64_t{program.count[1]} * program.id[2])));
}

inline bool errorMentions(const char *text) {
  return std::string(tilewire_launch_error()).find(text) != std::string::npos;
}

template <typename Condition>
void yieldUntil(Condition condition) {
  while (!condition())
    tilewire_program_yield();
}

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_TEST_LAMBDA_KERNEL_H
