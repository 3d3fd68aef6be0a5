#include "runtime/driver/cpu/thread_team.h"

#include "runtime/base/backoff.h"
#include "runtime/base/sanitizers.h"
#include "runtime/driver/cpu/sleeping_pool.h"

#include <atomic>
#include <dlfcn.h>
#include <fstream>
#include <memory>
#include <pthread.h>
#include <sstream>
#include <string>
#include <tuple>
#include <unistd.h>

namespace tilewire {
namespace {

// The GNU OpenMP ABI, which LLVM's and Intel's runtimes implement too. It is bound at run time so
// that the compiler that builds this file does not choose the runtime.
struct OpenMP {
  void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags) = nullptr;
  int (*maxThreads)() = nullptr;
  int (*threadNumber)() = nullptr;
  int (*teamSize)() = nullptr;
  int (*inParallel)() = nullptr;
};

template <typename Function>
bool bind(void *library, const char *name, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

bool bindAll(void *library, OpenMP &api) {
  return bind(library, "GOMP_parallel", api.parallel) &&
         bind(library, "omp_get_max_threads", api.maxThreads) &&
         bind(library, "omp_get_thread_num", api.threadNumber) &&
         bind(library, "omp_get_num_threads", api.teamSize) &&
         bind(library, "omp_in_parallel", api.inParallel);
}

// Null if this machine has no OpenMP runtime.
const OpenMP *openMP() {
  static OpenMP api;
  static const bool found = [] {
    if (bindAll(RTLD_DEFAULT, api))
      return true;
    // Global, so that a library loaded later binds to this runtime even if it brings a renamed
    // copy.
    void *library = dlopen("libgomp.so.1", RTLD_NOW | RTLD_GLOBAL);
    return library != nullptr && bindAll(library, api);
  }();
  return found ? &api : nullptr;
}

// Sees a fork that came before this library was loaded.
bool forkedWithoutExec() {
  constexpr unsigned long kForkNoExecFlag = 0x40;
  constexpr int kFieldsBeforeFlags = 6;
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < kFieldsBeforeFlags; ++field)
    fields >> skipped;
  unsigned long flags = 0;
  fields >> flags;
  return (flags & kForkNoExecFlag) != 0;
}

std::atomic<bool> forked{false};
thread_local std::unique_ptr<SleepingPool> sleepingPool;

[[gnu::constructor]] void watchForks() {
  forked = forkedWithoutExec();
  pthread_atfork(nullptr, nullptr, [] {
    forked = true;
    // The pool's threads do not exist in the child, so it can be neither used nor joined.
    std::ignore = sleepingPool.release();
  });
}

// libgomp keeps a pool for each host thread, and only the thread that forked survives a fork.
bool mayHaveInheritedPool() {
  return forked.load(std::memory_order_relaxed) && gettid() == getpid();
}

struct Region {
  const OpenMP *api;
  TeamBody body;
  void *context;
  // Tokens for ThreadSanitizer. With two, the members stay unordered among themselves.
  char started = 0, ended = 0;
};

void enterRegion(void *data) {
  auto &region = *static_cast<Region *>(data);
  sanitizers::acquire(&region.started);
  region.body(region.context, region.api->threadNumber(), region.api->teamSize());
  sanitizers::release(&region.ended);
}

} // namespace

int defaultThreadCount() {
  const OpenMP *api = openMP();
  return api != nullptr ? api->maxThreads() : usableCores();
}

void runOnThreadTeam(int threads, TeamBody body, void *context) {
  const OpenMP *api = threads > 1 ? openMP() : nullptr;
  if (threads == 1 || (api != nullptr && api->inParallel() != 0)) {
    body(context, 0, 1);
  } else if (api != nullptr && !mayHaveInheritedPool()) {
    Region region{.api = api, .body = body, .context = context};
    sanitizers::release(&region.started);
    api->parallel(enterRegion, &region, static_cast<unsigned>(threads), 0);
    sanitizers::acquire(&region.ended);
  } else {
    if (!sleepingPool)
      sleepingPool = std::make_unique<SleepingPool>();
    sleepingPool->run(threads, body, context);
  }
}

} // namespace tilewire
