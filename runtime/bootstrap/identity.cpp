#include "runtime/bootstrap/identity.h"

#include "runtime/bootstrap/file.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <sys/random.h>

namespace tilewire {
namespace {

// The variables through which a launcher describes its job.
struct Launcher {
  const char *pe;
  const char *nPes;
  // How many PEs, or else how many machines, tell whether the job is all on this machine.
  const char *localPes;
  const char *machines;
  // Together they name the job. The first is always set.
  std::array<const char *, 4> job;
};

// An inner launcher comes before any that may have started it. `tilewire run` uses torchrun's.
constexpr std::array<Launcher, 3> kLaunchers{{
    {"RANK",
     "WORLD_SIZE",
     "LOCAL_WORLD_SIZE",
     nullptr,
     {"MASTER_PORT", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     nullptr,
     {"PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR"}},
    {"SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     nullptr,
     "SLURM_STEP_NUM_NODES",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
}};

const char *variable(const char *name) { return name != nullptr ? std::getenv(name) : nullptr; }

int integerVariable(const char *name, int fallback) {
  const char *text = variable(name);
  if (text == nullptr)
    return fallback;
  int value = 0;
  const char *end = text + std::strlen(text);
  const auto [stop, error] = std::from_chars(text, end, value);
  if (error != std::errc() || stop != end)
    throw std::invalid_argument(std::string(name) + " must be an integer, not '" + text + "'");
  return value;
}

Identity identityFrom(const Launcher &launcher) {
  Identity identity{"", integerVariable(launcher.pe, 0), integerVariable(launcher.nPes, 1)};
  if (integerVariable(launcher.localPes, identity.nPes) != identity.nPes ||
      integerVariable(launcher.machines, 1) != 1)
    throw std::runtime_error("this job spans machines, and only shared memory is supported");
  if (identity.nPes > 1 && variable(launcher.job[0]) == nullptr)
    throw std::runtime_error(std::string(launcher.nPes) + " is set but " + launcher.job[0] +
                             " is not, so the PEs cannot find each other");
  for (const char *name : launcher.job) {
    if (const char *value = variable(name))
      identity.job.append(value).push_back('/');
  }
  return identity;
}

} // namespace

Identity identityFromEnvironment() {
  for (const Launcher &launcher : kLaunchers) {
    if (variable(launcher.pe) != nullptr && variable(launcher.nPes) != nullptr)
      return identityFrom(launcher);
  }
  return {};
}

std::string makeUniqueId() {
  std::array<unsigned char, 32> random{};
  checkCall(getrandom(random.data(), random.size(), 0), "get random bytes");
  std::string id;
  for (const unsigned char byte : random)
    id.push_back("0123456789abcdef"[byte % 16]);
  return id;
}

} // namespace tilewire
