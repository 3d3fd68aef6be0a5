#include "runtime/bootstrap/identity.h"

#include "runtime/base/error.h"
#include "runtime/base/file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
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
  std::array<const char *, 3> job;
};

// An inner launcher comes before any that may have started it. `tilewire run` uses torchrun's.
constexpr std::array<Launcher, 3> kLaunchers{{
    {"RANK",
     "WORLD_SIZE",
     "LOCAL_WORLD_SIZE",
     nullptr,
     {"MASTER_PORT", "MASTER_ADDR", "TORCHELASTIC_RUN_ID"}},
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
    throw Error(Error::Invalid, name, " must be an integer, not '", text, "'");
  return value;
}

const Launcher *findLauncher() {
  const auto *found = std::ranges::find_if(kLaunchers, [](const Launcher &launcher) {
    return variable(launcher.pe) != nullptr && variable(launcher.nPes) != nullptr;
  });
  return found != kLaunchers.end() ? found : nullptr;
}

bool spansMachines(const Launcher &launcher) {
  const int nPes = integerVariable(launcher.nPes, 1);
  return integerVariable(launcher.localPes, nPes) != nPes ||
         integerVariable(launcher.machines, 1) != 1;
}

void chooseRendezvous(const Launcher &launcher, Identity &identity) {
  if (&launcher != kLaunchers.data() && variable("PMIX_NAMESPACE") != nullptr) {
    identity.rendezvous = RendezvousKind::Pmix;
    return;
  }
  if (variable("MASTER_ADDR") == nullptr || variable("MASTER_PORT") == nullptr)
    throw Error("this job spans machines, and its PEs have nowhere to meet. Start it "
                "with `srun --mpi=pmix`, or set MASTER_ADDR and MASTER_PORT.");
  const char *served = variable("TORCHELASTIC_USE_AGENT_STORE");
  const bool hasStore = served != nullptr && std::string_view(served) == "True";
  identity.rendezvous = hasStore ? RendezvousKind::TorchStore : RendezvousKind::Hub;
  // With no store there yet, the port itself is left for torch.distributed to start one.
  identity.address = {variable("MASTER_ADDR"),
                      integerVariable("MASTER_PORT", 0) + (hasStore ? 0 : 1)};
}

Identity identityFrom(const Launcher &launcher) {
  Identity identity{"", integerVariable(launcher.pe, 0), integerVariable(launcher.nPes, 1)};
  if (spansMachines(launcher))
    chooseRendezvous(launcher, identity);
  if (identity.nPes > 1 && variable(launcher.job[0]) == nullptr)
    throw Error(launcher.nPes, " is set but ", launcher.job[0],
                " is not, so the PEs cannot find each other");
  for (const char *name : launcher.job) {
    if (const char *value = variable(name))
      identity.job.append(value).push_back('/');
  }
  // Each of torchrun's agents counts only its own restarts, so machines can disagree about them.
  const char *restarts = variable("TORCHELASTIC_RESTART_COUNT");
  if (restarts != nullptr && identity.rendezvous == RendezvousKind::Machine)
    identity.job += restarts;
  return identity;
}

// Has the job meet at this address, unless `port` is no number.
void useHub(Identity &identity, std::string_view host, std::string_view port) {
  const auto read = std::from_chars(port.data(), port.data() + port.size(), identity.address.port);
  if (read.ec == std::errc() && read.ptr == port.data() + port.size()) {
    identity.rendezvous = RendezvousKind::Hub;
    identity.address.host = host;
  }
}

} // namespace

void checkInRange(const Identity &identity) {
  if (identity.pe < 0 || identity.pe >= identity.nPes)
    throw Error(Error::Invalid, "PE ", identity.pe, " is out of range in a job of ", identity.nPes,
                " PEs");
}

Identity identityFromEnvironment() {
  const Launcher *launcher = findLauncher();
  return launcher != nullptr ? identityFrom(*launcher) : Identity();
}

bool launcherSpansMachines() {
  const Launcher *launcher = findLauncher();
  return launcher != nullptr && spansMachines(*launcher);
}

std::string makeJobId(std::string host) {
  const char *interface = variable("TILEWIRE_NETWORK_INTERFACE");
  if (host.empty() && (interface != nullptr || launcherSpansMachines())) {
    // The setting may name an RDMA device, which has no address of its own.
    host = interfaceAddress(interface != nullptr ? interface : "");
    host = host.empty() ? interfaceAddress("") : host;
  }
  if (host.empty())
    return makeUniqueId();
  const TcpAddress free = localAddress(listenOn({host, 0}));
  return makeUniqueId() + "@" + std::to_string(free.port) + "@" + free.host;
}

Identity identityFromJobId(const std::string &id, int pe, int nPes) {
  Identity identity{id, pe, nPes};
  constexpr std::string_view kScheme = "tcp://";
  constexpr size_t kDigits = 32;
  const std::string_view text = id;
  if (const size_t colon = text.rfind(':'); text.starts_with(kScheme) && colon > kScheme.size()) {
    // On one machine the address is only a name, so it may be that of a cluster elsewhere.
    const std::string host = id.substr(kScheme.size(), colon - kScheme.size());
    if (findLauncher() != nullptr ? launcherSpansMachines() : !isLoopback(host))
      useHub(identity, host, text.substr(colon + 1));
  } else if (const size_t at = text.rfind('@'); text.find('@') == kDigits && at > kDigits) {
    useHub(identity, text.substr(at + 1), text.substr(kDigits + 1, at - kDigits - 1));
  }
  return identity;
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
