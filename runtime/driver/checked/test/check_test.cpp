// Clocks against a plain table, and the interface of executors.

#include "runtime/driver/checked/flow.h"
#include "runtime/driver/checked/session.h"

#include <gtest/gtest.h>
#include <mutex>
#include <random>
#include <tilewire/launch.h>

namespace tilewire::check {
namespace {

TEST(Clock, AgreesWithATable) {
  constexpr int kPes = 2;
  constexpr int kAgents = 12;
  constexpr std::array<Fact, 3> kFacts{{{Fact::Executed}, {Fact::Fenced}, {Fact::Fenced, 1}}};
  constexpr int kCells = kFacts.size() * kPes * kAgents;
  const auto cell = [](size_t fact, int pe, int serial) {
    return (fact * kPes + pe) * kAgents + serial;
  };

  const std::shared_ptr<Session> session = Session::alone();
  const std::scoped_lock guard(*session);
  std::array<Clock, 3> clocks;
  std::array<std::array<Time, kCells>, 3> tables{};
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (Time step = 1; step < 3000; ++step) {
    const size_t own = random() % 3;
    const size_t other = random() % 3;
    const size_t fact = random() % 3;
    const int pe = static_cast<int>(random() % kPes);
    const auto lift = [&](size_t at, Time to) { tables[own][at] = std::max(tables[own][at], to); };
    if (step % 3 == 0) {
      clocks[own].join(clocks[other]);
      for (int at = 0; at < kCells; ++at)
        lift(at, tables[other][at]);
    } else if (step % 3 == 1) {
      const int first = static_cast<int>(random() % kAgents);
      const int end = first + 1 + static_cast<int>(random() % (kAgents - first));
      const Time time = 1 + random() % step;
      clocks[own].raise(kFacts[fact], agentId(pe, first), agentId(pe, end), time);
      for (int serial = first; serial < end; ++serial)
        lift(cell(fact, pe, serial), time);
    } else {
      clocks[own].promote(kFacts[other], kFacts[fact], pe);
      for (int serial = 0; serial < kAgents; ++serial)
        lift(cell(fact, pe, serial), tables[own][cell(other, pe, serial)]);
    }
    for (int at = 0; at < kCells; ++at)
      ASSERT_EQ(
          clocks[own].at(kFacts[at / kAgents / kPes], agentId(at / kAgents % kPes, at % kAgents)),
          tables[own][at]);
  }
}

TEST(Clock, PromotesOnePeToEveryFactThatItMentions) {
  const std::shared_ptr<Session> session = Session::alone();
  const std::scoped_lock guard(*session);
  Clock clock;
  clock.raise({Fact::Complete}, agentId(1, 0), agentId(1, 8), 5);
  clock.raise({Fact::Signalled, 3}, agentId(0, 2), agentId(0, 3), 2);
  clock.raise({Fact::Fenced}, agentId(1, 2), agentId(1, 3), 9);
  clock.promoteToAll({Fact::Complete}, 1);
  EXPECT_EQ(clock.at({Fact::Signalled, 3}, agentId(1, 7)), 5);
  EXPECT_EQ(clock.at({Fact::Signalled, 3}, agentId(1, 8)), 0);
  EXPECT_EQ(clock.at({Fact::Signalled, 3}, agentId(0, 2)), 2);
  EXPECT_EQ(clock.at({Fact::Signalled, 2}, agentId(1, 7)), 0);
  EXPECT_EQ(clock.at({Fact::Fenced}, agentId(1, 1)), 5);
  EXPECT_EQ(clock.at({Fact::Fenced}, agentId(1, 2)), 9);
}

std::array<uint8_t, 64> tile;

void touch(const Flow &flow, const char *site, uint32_t flags) {
  flow.access(site, {"tile", tile.data()}, &tile[8], 8, flags);
}

void launch(int programs, decltype(TilewireKernel::run) run, uint64_t argument) {
  const TilewireKernel kernel{TILEWIRE_KERNEL_ABI_VERSION, 0, 0, "pipeline", run};
  ASSERT_EQ(tilewire_launch(&kernel, programs, 1, 1, &argument), TILEWIRE_LAUNCH_OK);
}

void copyAndRead(const uint64_t *waits, const TilewireProgram * /*program*/) {
  const Flow reader("warpgroup 1"), barrier("barrier"), copy("a copy");
  touch(copy, "async_load at k.py:3", TILEWIRE_CHECK_WRITES);
  barrier.follow(copy);
  if (*waits != 0)
    reader.follow(barrier);
  touch(reader, "load at k.py:5", TILEWIRE_CHECK_READS);
  reader.forget(tile);
}

// Program 0 waits for a flag, which program 1 sets to the argument.
void awaitFlag(const uint64_t *value, const TilewireProgram *program) {
  static uint32_t flag = 0;
  constexpr uint8_t kSwap = 0;
  constexpr uint8_t kFetch = 6;
  const Flow flow("warpgroup 0");
  if (program->id[0] == 1) {
    touch(flow, "store at k.py:2", TILEWIRE_CHECK_WRITES);
    const TilewireCheckUpdate set{&flag, *value, 0, 4, kSwap};
    std::ignore = flow.atomic("signal at k.py:3", set, TILEWIRE_CHECK_RELEASES);
  } else {
    const TilewireCheckUpdate poll{&flag, 0, 0, 4, kFetch};
    while (flow.atomic("wait at k.py:7", poll, TILEWIRE_CHECK_ACQUIRES) != 1) {
      flow.noteWait("wait at k.py:7", "waits for 1");
      Flow::idle();
    }
    touch(flow, "load at k.py:8", TILEWIRE_CHECK_READS);
  }
}

// A fault ends its process, so each of these runs in a new one.
template <class Body>
void expectExit(Body body, int status, const char *report) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  ASSERT_STREQ(std::getenv("TILEWIRE_CHECK"), "1") << "set TILEWIRE_CHECK=1";
  EXPECT_EXIT((body(), std::exit(0)), testing::ExitedWithCode(status), report);
}

TEST(Flows, AReadMustWaitForItsCopy) {
  expectExit([] { launch(3, copyAndRead, 1); }, 0, "^$");
  expectExit([] { launch(3, copyAndRead, 0); }, 1,
             "race\n  on byte 8 of `tile`.*`pipeline`, a copy writes: async_load at k.py:3\n"
             ".*warpgroup 1 reads: load at k.py:5");
}

TEST(Flows, AFlagOrdersTwoProgramsOrHangsOne) {
  expectExit([] { launch(2, awaitFlag, 1); }, 0, "^$");
  expectExit([] { launch(2, awaitFlag, 2); }, 1,
             "deadlock\n.*warpgroup 0: wait at k.py:7\n    waits for 1\n");
}

TEST(Flows, AnExecutorReportsItsOwnFaults) {
  const auto fails = [](const uint64_t *, const TilewireProgram *) {
    Flow::report(nullptr, "wrong byte count", "arrive at k.py:9", "64");
  };
  expectExit([&] { launch(1, fails, 0); }, 1,
             "wrong byte count\n  PE 0, program .* of `pipeline`: arrive at k.py:9\n    64\n");
}

} // namespace
} // namespace tilewire::check
