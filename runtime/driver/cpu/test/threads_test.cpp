#include "runtime/driver/cpu/test/lambda_kernel.h"
#include "runtime/driver/cpu/thread_team.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace tilewire {
namespace {

// Ends only if `threads` threads take part, since a plain kernel has no fibers.
bool allThreadsMeet(int threads) {
  std::atomic<int> arrived = 0;
  const LambdaKernel kernel([&](const TilewireProgram &) {
    ++arrived;
    yieldUntil([&] { return arrived == threads; });
  });
  // A key of its own, so that no earlier launch makes this one look short.
  LaunchRequest request = kernel.request(threads, threads);
  request.workload = tilewire_program_clock();
  return launch(request) == TILEWIRE_LAUNCH_OK;
}

bool sumsAGrid(uint32_t flags) {
  std::atomic<int64_t> sum = 0;
  const LambdaKernel kernel([&](const TilewireProgram &program) { sum += program.id[0]; }, flags);
  return kernel(2, 1000) == TILEWIRE_LAUNCH_OK && sum == 499'500;
}

TEST(Threads, AllTakePart) { EXPECT_TRUE(allThreadsMeet(4)); }

TEST(Threads, OneProgramRunsOnTheCaller) {
  for (const uint32_t flags : {0, +TILEWIRE_KERNEL_WAITS}) {
    std::thread::id runner;
    LambdaKernel([&](const TilewireProgram &) { runner = std::this_thread::get_id(); }, flags)(4,
                                                                                               1);
    EXPECT_EQ(runner, std::this_thread::get_id());
  }
}

TEST(Threads, OthersTakeOverFromASlowProgram) {
  std::atomic<int> done = 0;
  const LambdaKernel kernel([&](const TilewireProgram &program) {
    if (program.id[0] == 0)
      yieldUntil([&] { return done >= 90; });
    ++done;
  });
  EXPECT_EQ(kernel(2, 100), TILEWIRE_LAUNCH_OK);
}

TEST(Threads, AGridThatTurnsLongGetsTheTeamAgain) {
  bool isLong = false;
  std::atomic<int> arrived = 0;
  const LambdaKernel kernel([&](const TilewireProgram &program) {
    if (isLong && program.id[0] == 0)
      usleep(1000);
    if (isLong && program.id[0] >= 2) {
      ++arrived;
      yieldUntil([&] { return arrived == 2; });
    }
  });
  for (int round = 0; round < 20; ++round)
    kernel(2, 4);
  isLong = true;
  EXPECT_EQ(kernel(2, 4), TILEWIRE_LAUNCH_OK);
}

TEST(Threads, SeveralHostThreadsLaunchAtOnce) {
  std::atomic<int> right = 0;
  std::vector<std::jthread> hosts(3);
  for (std::jthread &host : hosts)
    host = std::jthread([&] {
      for (uint32_t round = 0; round < 10; ++round)
        right += sumsAGrid(round % 2 * TILEWIRE_KERNEL_WAITS) ? 1 : 0;
    });
  hosts.clear();
  EXPECT_EQ(right, 30);
}

TEST(Threads, LaunchInsideAParallelRegion) {
  std::atomic<int> right = 0;
  const auto body = [](void *count, int, int) noexcept {
    if (sumsAGrid(0) && sumsAGrid(TILEWIRE_KERNEL_WAITS))
      ++*static_cast<std::atomic<int> *>(count);
  };
  runOnThreadTeam(2, body, &right);
  EXPECT_EQ(right, 2);
}

bool worksInDescendants(int generations) {
  if (!allThreadsMeet(3) || !allThreadsMeet(2) || !sumsAGrid(TILEWIRE_KERNEL_WAITS))
    return false;
  if (generations == 0)
    return true;
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(worksInDescendants(generations - 1) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Threads, ForkedProcessesKeepAllTheirThreads) { EXPECT_TRUE(worksInDescendants(2)); }

TEST(Threads, TheSettingIsChecked) {
  const LambdaKernel kernel([](const TilewireProgram &) {});
  setenv("TILEWIRE_NUM_THREADS", "3", 1);
  EXPECT_EQ(tilewire_launch_threads(), 3);
  EXPECT_EQ(tilewire_launch(&kernel.descriptor, 4, 1, 1, &kernel.slot), TILEWIRE_LAUNCH_OK);
  for (const char *setting : {"0", "-2", "two", "2x", "99999999999"}) {
    setenv("TILEWIRE_NUM_THREADS", setting, 1);
    EXPECT_EQ(tilewire_launch(&kernel.descriptor, 4, 1, 1, &kernel.slot), TILEWIRE_LAUNCH_INVALID);
    EXPECT_TRUE(errorMentions(setting));
  }
  unsetenv("TILEWIRE_NUM_THREADS");
  EXPECT_EQ(tilewire_launch_threads(), defaultThreadCount());
}

} // namespace
} // namespace tilewire
