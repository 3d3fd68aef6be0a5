#include "runtime/driver/cpu/grid_schedule.h"
#include "runtime/driver/cpu/test/lambda_kernel.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

namespace tilewire {
namespace {

// The parameter is the kernel's flags.
class Grid : public testing::TestWithParam<uint32_t> {};
INSTANTIATE_TEST_SUITE_P(PlainAndWaiting, Grid, testing::Values(0, TILEWIRE_KERNEL_WAITS));

TEST_P(Grid, RunsEachProgramOnce) {
  const std::array<int32_t, 3> grids[] = {{1, 1, 1}, {2, 1, 1}, {1, 7, 1},   {1, 1, 5}, {0, 4, 4},
                                          {4, 0, 4}, {4, 4, 0}, {13, 11, 7}, {3, 1, 9}};
  for (const int threads : {1, 2, 3})
    for (const auto &grid : grids) {
      std::vector<std::atomic<int>> runs(grid[0] * grid[1] * grid[2]);
      const LambdaKernel kernel(
          [&](const TilewireProgram &program) {
            for (int axis = 0; axis < 3; ++axis)
              if (program.count[axis] != grid[axis] || program.id[axis] >= grid[axis])
                tilewire_program_fail("outside the grid");
            runs.at(positionOf(*tilewire_current_program()))++;
          },
          GetParam());
      // A later launch of a short grid takes another path than the first.
      for (int round = 1; round <= 3; ++round) {
        ASSERT_EQ(kernel(threads, grid[0], grid[1], grid[2]), TILEWIRE_LAUNCH_OK);
        ASSERT_TRUE(std::ranges::all_of(runs, [&](const auto &count) { return count == round; }));
      }
    }
}

TEST_P(Grid, FailureNamesTheProgramAndLeavesTheProcessUsable) {
  const LambdaKernel failing(
      [](const TilewireProgram &program) {
        if (positionOf(program) == 23)
          tilewire_program_fail("a.py:%d: %s\n", 7, "x > 0");
      },
      GetParam());
  for (const int threads : {1, 2, 1, 2}) {
    EXPECT_EQ(failing(threads, 4, 3, 5), TILEWIRE_LAUNCH_PROGRAM_FAILED);
    EXPECT_STREQ(tilewire_launch_error(), "a.py:7: x > 0\n  in kernel `sample`, program (3, 2, 1)");
    EXPECT_EQ(failing(threads, 23), TILEWIRE_LAUNCH_OK);
  }
}

TEST_P(Grid, FailureEndsAGridOfTheLargestSize) {
  const LambdaKernel kernel(
      [](const TilewireProgram &program) {
        if (positionOf(program) == 1000)
          tilewire_program_fail("far enough");
      },
      GetParam());
  EXPECT_EQ(kernel(2, INT32_MAX, INT32_MAX), TILEWIRE_LAUNCH_PROGRAM_FAILED);
  EXPECT_TRUE(errorMentions("(1000, 0, 0)"));
}

TEST_P(Grid, ArenasAreAlignedAndReused) {
  for (const uint64_t bytes : {1, 100, 70'000, 3 << 20}) {
    std::vector<void *> arenas;
    const LambdaKernel kernel(
        [&](const TilewireProgram &program) {
          std::memset(program.arena, 1, bytes);
          arenas.push_back(program.arena);
        },
        GetParam(), bytes);
    ASSERT_EQ(kernel(1, 2), TILEWIRE_LAUNCH_OK);
    ASSERT_EQ(kernel(1, 2), TILEWIRE_LAUNCH_OK);
    EXPECT_EQ(arenas, std::vector<void *>(4, arenas[0]));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(arenas[0]) % TILEWIRE_ARENA_ALIGNMENT, 0U);
  }
}

TEST_P(Grid, ImpossibleArenaIsAnError) {
  for (const uint64_t bytes : {uint64_t{1} << 60, UINT64_MAX}) {
    const LambdaKernel kernel([](const TilewireProgram &) {}, GetParam(), bytes);
    EXPECT_EQ(kernel(2, 4), TILEWIRE_LAUNCH_OUT_OF_RESOURCES);
    EXPECT_TRUE(errorMentions(std::to_string(bytes).c_str()));
  }
}

TEST(Launch, RefusesBadRequests) {
  LambdaKernel kernel([](const TilewireProgram &) { ADD_FAILURE(); });
  EXPECT_EQ(tilewire_launch(nullptr, 1, 1, 1, nullptr), TILEWIRE_LAUNCH_INVALID);
  EXPECT_EQ(kernel(1, 2, -1), TILEWIRE_LAUNCH_INVALID);
  EXPECT_TRUE(errorMentions("(2, -1, 1) has a negative size"));
  EXPECT_EQ(kernel(1, INT32_MAX, INT32_MAX, INT32_MAX), TILEWIRE_LAUNCH_INVALID);
  EXPECT_TRUE(errorMentions("more than 2^62 programs"));

  const LambdaKernel outer([&](const TilewireProgram &) { kernel(1, 1); });
  EXPECT_EQ(outer(1, 1), TILEWIRE_LAUNCH_OK);
  EXPECT_TRUE(errorMentions("inside another"));

  kernel.descriptor.abi_version = 99;
  EXPECT_EQ(kernel(1, 1), TILEWIRE_LAUNCH_INVALID);
  EXPECT_TRUE(errorMentions("version 99"));
}

TEST(Launch, OutsideALaunchTheGridHasOneProgram) {
  const TilewireProgram &program = *tilewire_current_program();
  EXPECT_EQ(positionOf(program), 0);
  EXPECT_EQ(program.count[0] * program.count[1] * program.count[2], 1);
}

TEST(Launch, PrintedTextIsNeverInterleaved) {
  const std::string line = std::string(9000, 'x') + "\n";
  const LambdaKernel kernel(
      [&](const TilewireProgram &) { tilewire_program_print("%d%s", 7, line.c_str()); });
  testing::internal::CaptureStdout();
  kernel(3, 20);
  std::string expected;
  for (int program = 0; program < 20; ++program)
    expected += "7" + line;
  EXPECT_TRUE(testing::internal::GetCapturedStdout() == expected);
}

TEST(GridSchedule, ThreadsStartOnTheirOwnShares) {
  GridSchedule schedule;
  schedule.reset({.begin = 100, .end = 400}, 3);
  for (const int member : {2, 0, 1}) {
    int victim = 0;
    EXPECT_EQ(schedule.take(member, victim).begin, 100U + (100 * member));
  }
}

TEST(GridSchedule, OneThreadCanStealEverything) {
  for (const uint64_t programs : {uint64_t{1}, uint64_t{1001}, (uint64_t{1} << 62) - 1}) {
    GridSchedule schedule;
    schedule.reset({.begin = 0, .end = programs}, 5);
    std::vector<ProgramRange> ranges;
    int victim = 0;
    while (ranges.emplace_back(schedule.take(3, victim)).size() != 0) {
    }
    ranges.pop_back();
    std::ranges::sort(ranges, {}, &ProgramRange::begin);
    uint64_t covered = 0;
    for (const ProgramRange &range : ranges)
      ASSERT_EQ(range.begin, std::exchange(covered, range.end));
    EXPECT_EQ(covered, programs);
  }
}

} // namespace
} // namespace tilewire
