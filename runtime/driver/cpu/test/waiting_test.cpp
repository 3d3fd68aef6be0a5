#include "runtime/driver/cpu/fiber_stack.h"
#include "runtime/driver/cpu/test/lambda_kernel.h"
#include "runtime/pe/current.h"
#include "runtime/pe/kernel_thread.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace tilewire {
namespace {

// The parameter is the number of threads.
class Waiting : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Threads, Waiting, testing::Values(1, 2, 5));

LambdaKernel waitsForEver(uint32_t flags = TILEWIRE_KERNEL_WAITS) {
  return LambdaKernel([](const TilewireProgram &) { yieldUntil([] { return false; }); }, flags);
}

TEST_P(Waiting, ThousandsOfProgramsPassBarriersWithTheirOwnState) {
  constexpr int kPrograms = 5000;
  std::atomic<int> arrived = 0;
  const LambdaKernel kernel(
      [&](const TilewireProgram &program) {
        const int64_t position = positionOf(program);
        auto &stored = *static_cast<volatile int64_t *>(program.arena);
        stored = position;
        for (int round = 1; round <= 3; ++round) {
          ++arrived;
          yieldUntil([&] { return arrived >= round * kPrograms; });
          if (stored != position || positionOf(*tilewire_current_program()) != position)
            tilewire_program_fail("another program's state");
        }
      },
      TILEWIRE_KERNEL_WAITS, sizeof(int64_t));
  EXPECT_EQ(kernel(GetParam(), 50, 10, 10), TILEWIRE_LAUNCH_OK) << tilewire_launch_error();
  EXPECT_EQ(arrived, 3 * kPrograms);
}

TEST_P(Waiting, ALockLosesNoUpdate) {
  std::atomic_flag lock;
  int total = 0;
  const LambdaKernel kernel(
      [&](const TilewireProgram &) {
        yieldUntil([&] { return !lock.test_and_set(); });
        const int before = total;
        for (int poll = 0; poll < 40; ++poll)
          tilewire_program_yield();
        total = before + 1;
        lock.clear();
      },
      TILEWIRE_KERNEL_WAITS);
  EXPECT_EQ(kernel(GetParam(), 60), TILEWIRE_LAUNCH_OK);
  EXPECT_EQ(total, 60);
}

TEST_P(Waiting, ChainsFinishInEitherDirection) {
  constexpr int kPrograms = 300;
  for (const int step : {-1, 1}) {
    std::vector<std::atomic<int>> depth(kPrograms);
    const LambdaKernel kernel(
        [&](const TilewireProgram &program) {
          const int other = program.id[0] + step;
          const bool isEnd = other < 0 || other == kPrograms;
          yieldUntil([&] { return isEnd || depth[other] != 0; });
          depth[program.id[0]] = isEnd ? 1 : depth[other] + 1;
        },
        TILEWIRE_KERNEL_WAITS);
    EXPECT_EQ(kernel(GetParam(), kPrograms), TILEWIRE_LAUNCH_OK);
    EXPECT_EQ(step < 0 ? depth.back() : depth.front(), kPrograms);
  }
}

TEST_P(Waiting, FinishedProgramsGiveBackTheirFibers) {
  constexpr int kPrograms = 200'000;
  std::atomic<int> done = 0;
  const LambdaKernel kernel(
      [&](const TilewireProgram &program) {
        yieldUntil([&] { return program.id[0] != 0 || done == kPrograms - 1; });
        ++done;
      },
      TILEWIRE_KERNEL_WAITS);
  EXPECT_EQ(kernel(GetParam(), kPrograms), TILEWIRE_LAUNCH_OK);
  EXPECT_EQ(done, kPrograms);
}

TEST_P(Waiting, ASiblingsFailureEndsTheWait) {
  const LambdaKernel kernel(
      [](const TilewireProgram &program) {
        yieldUntil([&] { return program.id[0] == 99; });
        tilewire_program_fail("the last one");
      },
      TILEWIRE_KERNEL_WAITS);
  EXPECT_EQ(kernel(GetParam(), 100), TILEWIRE_LAUNCH_PROGRAM_FAILED);
  EXPECT_STREQ(tilewire_launch_error(), "the last one\n  in kernel `sample`, program (99, 0, 0)");
}

TEST_P(Waiting, AFailedJobEndsTheWait) {
  Settings settings;
  settings.deadline = 1;
  joinJob({}, settings, [](Pe &) {});
  for (const uint32_t flags : {0, +TILEWIRE_KERNEL_WAITS}) {
    EXPECT_EQ(waitsForEver(flags)(GetParam(), 9), TILEWIRE_LAUNCH_JOB_FAILED);
    EXPECT_TRUE(errorMentions("the job timed out (--timeout)\n  in kernel `sample`"));
  }
  finalize();
}

TEST_P(Waiting, AnInterruptEndsTheWaitOnAnyThread) {
  static const std::thread::id launcher = std::this_thread::get_id();
  const LambdaKernel kernel(
      [](const TilewireProgram &program) { yieldUntil([&] { return program.id[0] != 7; }); },
      TILEWIRE_KERNEL_WAITS);
  LaunchRequest request = kernel.request(GetParam(), 8);
  request.interrupted = [] { return std::this_thread::get_id() == launcher; };
  EXPECT_EQ(launch(request), TILEWIRE_LAUNCH_INTERRUPTED);
}

TEST(Fibers, StartInGridOrder) {
  std::vector<int64_t> order;
  const LambdaKernel kernel(
      [&](const TilewireProgram &program) {
        order.push_back(positionOf(program));
        yieldUntil([&] { return order.size() == 6; });
      },
      TILEWIRE_KERNEL_WAITS);
  EXPECT_EQ(kernel(1, 3, 2), TILEWIRE_LAUNCH_OK);
  EXPECT_EQ(order, (std::vector<int64_t>{0, 1, 2, 3, 4, 5}));
}

TEST(Fibers, WaitingProgramsAreSharedEvenly) {
  const std::thread::id launcher = std::this_thread::get_id();
  std::atomic<int> arrived = 0;
  std::atomic<int> onLauncher = 0;
  const LambdaKernel kernel(
      [&](const TilewireProgram &) {
        onLauncher += std::this_thread::get_id() == launcher ? 1 : 0;
        ++arrived;
        yieldUntil([&] { return arrived == 64; });
      },
      TILEWIRE_KERNEL_WAITS);
  EXPECT_EQ(kernel(2, 64), TILEWIRE_LAUNCH_OK);
  EXPECT_NEAR(onLauncher, 32, 2);
}

TEST(Fibers, AComputingSiblingKeepsTheLaunchBusy) {
  std::atomic<int> phase = 0;
  const LambdaKernel kernel(
      [&](const TilewireProgram &program) {
        if (program.id[0] == 0) {
          std::this_thread::sleep_for(std::chrono::milliseconds(250));
          EXPECT_FALSE(KernelThread::allArePolling());
          yieldUntil(KernelThread::allArePolling);
          phase = 1;
        }
        yieldUntil([&] { return phase == 1; });
      },
      TILEWIRE_KERNEL_WAITS);
  EXPECT_EQ(kernel(2, 2), TILEWIRE_LAUNCH_OK);
  EXPECT_TRUE(KernelThread::allArePolling());
}

TEST(Fibers, TooManyWaitingProgramsIsAnError) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer maps memory for each fiber too, and so reaches the limit first";
#endif
  if (FiberStack::limit() > 100'000)
    GTEST_SKIP() << "vm.max_map_count is too high to reach quickly";
  const LambdaKernel kernel = waitsForEver();
  LaunchRequest request = kernel.request(1, 1'000'000);
  request.stallLimit = std::chrono::milliseconds(1);
  EXPECT_EQ(launch(request), TILEWIRE_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_TRUE(errorMentions("vm.max_map_count"));
  EXPECT_FALSE(FiberStack().memory().empty());
}

TEST(FibersDeathTest, AStackOverflowMeetsTheGuard) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const FiberStack stack;
  const FiberStack neighbour;
  auto *bottom = reinterpret_cast<volatile char *>(stack.memory().data());
  bottom[0] = 1;
  EXPECT_DEATH(bottom[-1] = 1, "");
}

} // namespace
} // namespace tilewire
