// Under a seed: the puts, gets and signals that a PE has issued and that have not happened yet.
// They happen in any order that the memory model allows.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_DELIVERIES_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_DELIVERIES_H

#include "runtime/driver/checked/session.h"

#include <deque>

namespace tilewire::check {

class Deliveries {
public:
  enum class Kind : uint8_t { Plain, Payload, Signal };

  [[nodiscard]] bool empty() const { return pending.empty(); }

  void add(int target, Kind kind, std::function<void()> deliver);
  void fence() { ++fences; }

  // Any one, after those that it must follow.
  void deliverOne(Random &random);
  // Those that a direct write must follow.
  void deliverFenced();
  void deliverAll(Random &random);

private:
  struct Delivery {
    int target;
    Kind kind;
    uint64_t fences;
    std::function<void()> deliver;
  };

  // In order of issue.
  std::deque<Delivery> pending;
  uint64_t fences = 0;
};

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_DELIVERIES_H
