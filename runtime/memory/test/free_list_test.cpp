#include "runtime/memory/free_list.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace tilewire {
namespace {

constexpr size_t kGranule = FreeList::kGranule;

// A map of granules is the model: a request fails only if it has no run of free ones.
TEST(FreeList, GivesTheLowestPlaceThatFits) {
  std::vector<bool> used(300);
  used[0] = true;
  FreeList list(1, used.size() * kGranule + 5);
  std::vector<std::pair<size_t, size_t>> blocks;
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (int step = 0; step < 5000; ++step) {
    if (!blocks.empty() && random() % 5 < 2) {
      std::swap(blocks[random() % blocks.size()], blocks.back());
      const auto [first, count] = blocks.back();
      blocks.pop_back();
      list.free(first * kGranule);
      EXPECT_FALSE(list.sizeOf(first * kGranule));
      std::fill_n(used.begin() + first, count, false);
      continue;
    }
    const size_t bytes = random() % 8 == 0 ? 0 : random() % (20 * kGranule);
    const size_t alignment = size_t{1} << random() % 12;
    const size_t count = std::max<size_t>(1, (bytes + kGranule - 1) / kGranule);
    std::optional<size_t> expected;
    for (size_t first = 0; !expected && first + count <= used.size(); ++first) {
      if (first * kGranule % alignment == 0 &&
          std::count(used.begin() + first, used.begin() + first + count, true) == 0)
        expected = first * kGranule;
    }
    ASSERT_EQ(list.allocate(bytes, alignment), expected);
    if (expected) {
      EXPECT_EQ(list.sizeOf(*expected), bytes);
      blocks.emplace_back(*expected / kGranule, count);
      std::fill_n(used.begin() + blocks.back().first, count, true);
    }
  }
}

TEST(FreeList, RefusesASizeThatWouldWrap) {
  FreeList list(0, 4 * kGranule);
  EXPECT_FALSE(list.allocate(SIZE_MAX, 1));
  EXPECT_EQ(list.largestGap(), 4 * kGranule);
}

} // namespace
} // namespace tilewire
