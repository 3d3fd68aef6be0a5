#include "runtime/driver/checked/deliveries.h"

namespace tilewire::check {

void Deliveries::add(int target, Kind kind, std::function<void()> deliver) {
  constexpr size_t kMostPending = 256;
  if (pending.size() == kMostPending) {
    pending.front().deliver();
    pending.pop_front();
  }
  pending.push_back({target, kind, fences, std::move(deliver)});
}

void Deliveries::deliverOne(Random &random) {
  auto chosen = static_cast<ptrdiff_t>(random.below(pending.size()));
  for (ptrdiff_t index = 0; index <= chosen;) {
    const Delivery &last = pending[chosen];
    const Delivery &each = pending[index];
    const bool precedes =
        each.fences < last.fences || (last.kind == Kind::Signal && each.kind != Kind::Plain);
    if (index == chosen || (each.target == last.target && precedes)) {
      each.deliver();
      pending.erase(pending.begin() + index);
      --chosen;
    } else {
      ++index;
    }
  }
}

void Deliveries::deliverFenced() {
  for (; !pending.empty() && pending.front().fences < fences; pending.pop_front())
    pending.front().deliver();
}

void Deliveries::deliverAll(Random &random) {
  while (!pending.empty())
    deliverOne(random);
}

} // namespace tilewire::check
