#include "runtime/bootstrap/rendezvous.h"

#include "runtime/base/error.h"

namespace tilewire {

std::string describePmix() {
  throw Error("this runtime was built without PMIx's headers, which a job on several "
              "machines needs under mpirun or srun");
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one keeps it.
std::unique_ptr<Rendezvous> meetThroughPmix(const Identity &, Bootstrap::Check) {
  describePmix();
  return nullptr;
}

} // namespace tilewire
