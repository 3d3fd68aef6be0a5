#include "runtime/driver/checked/events.h"

namespace tilewire::check {

void releaseEvent(Checker &checker, std::string_view name, int readers) {
  const auto guard = checker.lock();
  Event &event = checker.session.events[String(name)];
  event.released.join(checker.host().release());
  event.readers = readers;
  ++event.sources;
  // These are about to return, and must not miss a turn by being slower.
  for (Member &member : checker.session.members) {
    if (member.awaited == name && member.awaitedSources == event.sources)
      member.isAbsent = false;
  }
}

void expectEvent(Checker &checker, std::string_view name, int sources) {
  const auto guard = checker.lock();
  const auto found = checker.session.events.find(name);
  Member &own = checker.member();
  own.awaited = name;
  own.awaitedSources = sources;
  own.isAbsent = (found != checker.session.events.end() ? found->second.sources : 0) < sources;
}

void acquireEvent(Checker &checker, std::string_view name, int sources) {
  const auto guard = checker.lock();
  const auto found = checker.session.events.find(name);
  if (found == checker.session.events.end() || found->second.sources < sources)
    return;
  checker.host().clock.join(found->second.released);
  checker.member().isAbsent = false;
  if (--found->second.readers == 0)
    checker.session.events.erase(found);
}

void workInBackground(Checker &checker, const std::string &name) {
  const auto guard = checker.lock();
  Checker::background = &checker.backgroundAgents.emplace_back();
  Checker::background->id =
      agentId(checker.pe, checker.member().addFlow(checker.session.intern(name)));
}

} // namespace tilewire::check
