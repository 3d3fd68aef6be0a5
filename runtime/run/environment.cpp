#include "runtime/run/environment.h"

#include "runtime/base/backoff.h"
#include "runtime/bootstrap/identity.h"

#include <algorithm>
#include <cstdlib>

namespace tilewire::run {
namespace {

void set(const char *name, const std::string &value) { setenv(name, value.c_str(), 1); }
void setDefault(const char *name, const std::string &value) { setenv(name, value.c_str(), 0); }

// A program that starts torch.distributed needs this port. The runtime itself opens none.
int freeLoopbackPort() {
  constexpr int kTorchDefault = 29500;
  int port = kTorchDefault;
  // A machine with no loopback can still run a job.
  catchError([&] { port = localAddress(listenOn({"127.0.0.1", 0})).port; });
  return port;
}

// A user who sets either count means it for both.
void shareCores(int nPes) {
  std::string threads = std::to_string(std::max(1, usableCores() / nPes));
  for (const char *name : {"OMP_NUM_THREADS", "TILEWIRE_NUM_THREADS"}) {
    const char *given = std::getenv(name);
    if (const long count = given != nullptr ? std::strtol(given, nullptr, 10) : 0; count > 0)
      threads = std::to_string(count);
  }
  setDefault("OMP_NUM_THREADS", threads);
  setDefault("TILEWIRE_NUM_THREADS", threads);
}

} // namespace

void setJobVariables(int nPes, uint64_t deadline) {
  for (const char *name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"})
    set(name, std::to_string(nPes));
  for (const char *name : {"GROUP_RANK", "TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS"})
    set(name, "0");
  set("GROUP_WORLD_SIZE", "1");
  set("ROLE_NAME", "default");
  set("MASTER_ADDR", "127.0.0.1");
  set("MASTER_PORT", std::to_string(freeLoopbackPort()));
  set("TORCHELASTIC_RUN_ID", makeUniqueId());
  set("TORCHELASTIC_USE_AGENT_STORE", "False");
  setDefault("GLOO_SOCKET_IFNAME", "lo");
  // A PE that is killed then loses nothing that it has printed.
  setDefault("PYTHONUNBUFFERED", "1");
  shareCores(nPes);

  set("TILEWIRE_RUN_SUPERVISOR", std::to_string(getpid()));
  set("TILEWIRE_RUN_DEADLINE", deadline == UINT64_MAX ? "" : std::to_string(deadline));
}

void setPeVariables(int pe) {
  for (const char *name : {"RANK", "LOCAL_RANK", "ROLE_RANK"})
    set(name, std::to_string(pe));
}

} // namespace tilewire::run
