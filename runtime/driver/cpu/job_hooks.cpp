#include "runtime/driver/cpu/job_hooks.h"

#include "runtime/driver/cpu/census.h"
#include "runtime/driver/cpu/program_runner.h"

#include <atomic>

namespace tilewire {
namespace {

std::atomic<const JobHooks *> installed{nullptr};

} // namespace

void setJobHooks(const JobHooks *hooks) { installed.store(hooks, std::memory_order_release); }

TilewireState *currentJobState() {
  const JobHooks *hooks = installed.load(std::memory_order_acquire);
  return hooks != nullptr ? hooks->currentState() : nullptr;
}

std::string jobFailure(TilewireState *state) {
  const JobHooks *hooks = installed.load(std::memory_order_acquire);
  return hooks != nullptr && state != nullptr ? hooks->failure(state) : std::string();
}

void reportFailedLaunch(TilewireState *state) {
  const JobHooks *hooks = installed.load(std::memory_order_acquire);
  if (hooks != nullptr && hooks->launchFailed != nullptr && state != nullptr)
    hooks->launchFailed(state);
}

bool launchHasEndedProgram() {
  const ProgramRunner *runner = ProgramRunner::ofThisThread();
  return runner != nullptr && runner->launch.hasEndedProgram.load(std::memory_order_acquire);
}

bool launchesAreIdle() { return CensusEntry::allArePolling(); }

} // namespace tilewire
