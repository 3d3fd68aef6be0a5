// Where all the PEs of a job that spans machines can reach each other before there is a network.

#ifndef TILEWIRE_RUNTIME_BOOTSTRAP_RENDEZVOUS_H
#define TILEWIRE_RUNTIME_BOOTSTRAP_RENDEZVOUS_H

#include "runtime/bootstrap/bootstrap.h"

#include <memory>

namespace tilewire {

class Rendezvous {
public:
  virtual ~Rendezvous() = default;

  // Collective: every PE's message, in order.
  virtual std::vector<std::string> allGather(const std::string &message) = 0;

  // The IP address through which this PE reaches the others, or empty if that is not known.
  [[nodiscard]] virtual std::string ownAddress() const { return ""; }
};

// The key-value store of torchrun's agent.
std::unique_ptr<Rendezvous> meetAtTorchStore(const Identity &identity, Bootstrap::Check check);

// The PMIx server of mpirun or srun.
std::unique_ptr<Rendezvous> meetThroughPmix(const Identity &identity, Bootstrap::Check check);
// The version of the library that it would load. Throws, saying why, if there is none.
std::string describePmix();

// A port on which PE 0 listens until all have come.
std::unique_ptr<Rendezvous> meetAtHub(const Identity &identity, Bootstrap::Check check);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BOOTSTRAP_RENDEZVOUS_H
