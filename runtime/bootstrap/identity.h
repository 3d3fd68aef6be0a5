// Which job a process belongs to, and which PE of it it is.

#ifndef TILEWIRE_RUNTIME_BOOTSTRAP_IDENTITY_H
#define TILEWIRE_RUNTIME_BOOTSTRAP_IDENTITY_H

#include <string>

namespace tilewire {

struct Identity {
  // The same on all PEs of a job, and different from that of any other job now running.
  std::string job;
  int pe = 0;
  int nPes = 1;
};

// Reads the variables of `tilewire run`, torchrun, mpirun or srun. With none, this is a job of one.
Identity identityFromEnvironment();

// A random name for a new job, which one PE makes and hands to the others.
std::string makeUniqueId();

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BOOTSTRAP_IDENTITY_H
