// Which job a process belongs to, and which PE of it it is.

#ifndef TILEWIRE_RUNTIME_BOOTSTRAP_IDENTITY_H
#define TILEWIRE_RUNTIME_BOOTSTRAP_IDENTITY_H

#include "runtime/bootstrap/tcp.h"

#include <string>

namespace tilewire {

// How a job's PEs first find each other. Every way but `Machine` can join several machines.
enum class RendezvousKind : uint8_t { Machine, TorchStore, Pmix, Hub };

struct Identity {
  // The same on all PEs of a job, and different from that of any other job now running.
  std::string job;
  int pe = 0;
  int nPes = 1;
  RendezvousKind rendezvous = RendezvousKind::Machine;
  // The address of torchrun's store, or of the port on which PE 0 listens.
  TcpAddress address = {};
};

void checkInRange(const Identity &identity);

// Reads the variables of `tilewire run`, torchrun, mpirun or srun. With none, this is a job of one.
Identity identityFromEnvironment();
bool launcherSpansMachines();

// 32 random hexadecimal digits.
std::string makeUniqueId();

// Tells this process from every other, even where process numbers repeat across containers.
uint64_t thisProcess();

// A name for a new job, which one PE makes and hands to the others. With a `host`, which must be an
// address of PE 0's machine, they may be on other machines. If it is empty, this machine's is used
// when the launcher's job spans machines or TILEWIRE_NETWORK_INTERFACE is set.
std::string makeJobId(std::string host);
// `id` is one of those, or `tcp://host:port` where PE 0 is to listen, or any name on one machine.
Identity identityFromJobId(const std::string &id, int pe, int nPes);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BOOTSTRAP_IDENTITY_H
