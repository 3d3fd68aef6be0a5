// The functions of abi/check_flows.h.

#include "abi/check_flows.h"

#include "runtime/driver/checked/options.h"
#include "runtime/driver/checked/program.h"

using namespace tilewire::check;

namespace {

Checker &currentChecker() {
  Program *running = Program::running();
  return running != nullptr ? running->checker : Checker::of(tilewire_current_program()->state);
}

Agent &callerOf(Checker &checker) {
  Program *running = Program::running();
  return running != nullptr ? running->agent : checker.host;
}

// What tilewire_flow_waits has said since the last tilewire_flows_idle.
thread_local std::string waits;
thread_local TextId firstWait = 0;

} // namespace

// Made and destroyed with the lock held.
struct TilewireFlow final : Actor {
  TilewireFlow(Checker &checker, const char *name) : Actor(checker, own), name(name) {}

  // Only a flow that acts takes a place in clocks.
  TextId act(const char *site) {
    if (own.id == 0) {
      const std::string whole = session.describe(callerOf(checker).id) + ", " + name;
      own.id = agentId(checker.pe, checker.member().addFlow(session.intern(whole)));
    }
    hasActed = true;
    return session.intern(site);
  }

  const Clock &release() {
    if (std::exchange(hasActed, false))
      own.clock = own.release();
    return own.clock;
  }

  void block() override {}

  Agent own;
  std::string name;
  bool hasActed = false;
};

namespace {

// Flow 0 has no state of its own.
Clock releaseOf(Checker &checker, TilewireFlow *flow) {
  return flow != nullptr ? flow->release() : callerOf(checker).release();
}

// Runs `action(actor, site)` with the lock held.
template <class Action>
auto actAs(TilewireFlow *flow, const char *site, Action action) {
  Checker &checker = flow != nullptr ? flow->checker : currentChecker();
  const auto guard = checker.lock();
  if (flow != nullptr)
    return action(*flow, flow->act(site));
  struct Caller final : Actor {
    using Actor::Actor;
    void block() override {}
  } caller(checker, callerOf(checker));
  return action(caller, checker.session.intern(site));
}

} // namespace

int32_t tilewire_flows_are_checked() { return isEnabled ? 1 : 0; }

TilewireFlow *tilewire_flow_start(TilewireFlow *parent, const char *name) {
  Checker &checker = currentChecker();
  const auto guard = checker.lock();
  auto *flow = new TilewireFlow(checker, name);
  flow->own.clock = releaseOf(checker, parent);
  return flow;
}

void tilewire_flow_order(TilewireFlow *from, TilewireFlow *to) {
  Checker &checker = currentChecker();
  const auto guard = checker.lock();
  (to != nullptr ? to->own : callerOf(checker)).clock.join(releaseOf(checker, from));
  ++checker.session.progress;
}

void tilewire_flow_end(TilewireFlow *flow) {
  if (flow == nullptr)
    return;
  const auto guard = flow->checker.lock();
  delete flow;
}

void tilewire_flow_access(TilewireFlow *flow, const TilewireFlowAccess *access) {
  std::vector<Axis> axes;
  axes.reserve(access->rank);
  for (const TilewireFlowAxis &axis : std::span(access->axes, access->rank))
    axes.push_back({axis.count, axis.stride});
  const Tile tile(reinterpret_cast<uintptr_t>(access->first), access->bytes, axes);
  const auto base = reinterpret_cast<uintptr_t>(access->base);
  const Argument memory{access->memory != nullptr ? access->memory : "memory",
                        base != 0 ? base : tile.lowest};
  actAs(flow, access->site, [&](Actor &actor, TextId site) {
    actor.recordTile(actor.stamp(site, useOf(access->flags)), tile, &memory);
  });
}

uint64_t tilewire_flow_atomic(TilewireFlow *flow, const char *site,
                              const TilewireCheckUpdate *update, uint32_t flags) {
  return actAs(flow, site, [&](Actor &actor, TextId id) {
    const Buffer word{reinterpret_cast<uintptr_t>(update->word), update->bytes};
    return actor.update(id, word, *update, flags).before;
  });
}

void tilewire_flow_forget(const void *first, uint64_t bytes) {
  Checker &checker = currentChecker();
  const auto guard = checker.lock();
  const Location where = checker.memory.locate(reinterpret_cast<uintptr_t>(first));
  checker.forget(where, where + bytes);
}

void tilewire_flow_waits(TilewireFlow *flow, const char *site, const char *detail) {
  actAs(flow, site, [&](Actor &actor, TextId id) {
    if (waits.empty())
      firstWait = id;
    waits += actor.describeAt(id, detail);
  });
}

void tilewire_flows_idle() {
  if (Program *running = Program::running())
    return running->idleFlows(firstWait, std::exchange(waits, {}));
  Checker &checker = currentChecker();
  const auto guard = checker.lock();
  checker.report("deadlock", waits);
}

void tilewire_flow_report(TilewireFlow *flow, const char *kind, const char *site,
                          const char *detail) {
  actAs(flow, site, [&](Actor &actor, TextId id) { actor.reportMisuse(id, {kind, detail}); });
  __builtin_unreachable();
}
