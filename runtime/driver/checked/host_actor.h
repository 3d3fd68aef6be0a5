// The actor of a PE's host code, for the length of one call.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_HOST_ACTOR_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_HOST_ACTOR_H

#include "runtime/driver/checked/actor.h"
#include "runtime/driver/checked/visit.h"

#include <optional>

namespace tilewire::check {

class HostActor final : public Actor {
public:
  // `name` must outlive this.
  HostActor(const TilewireState *state, std::string_view name);

  // Under a seed, waits for this PE's turn.
  void beginVisit(bool mayBeHelped = false);
  using Actor::await;

  Call call;

private:
  void block() override;

  std::optional<Visit> visit;
};

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_HOST_ACTOR_H
