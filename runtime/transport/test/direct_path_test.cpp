// Whole PEs on the direct path, over NICs in software.

#include "device/core/barrier.h"
#include "device/core/rma.h"
#include "runtime/pe/host_platform.h"
#include "runtime/pe/pe.h"
#include "runtime/transport/network.h"
#include "runtime/transport/test/soft_nic.h"

#include <numeric>
#include <set>

namespace tilewire {
namespace {

using device::AtomicOp;

constexpr int kPes = 3;

class Direct : public testing::TestWithParam<bool> {
protected:
  static void onEachPe(auto body) {
    Settings settings;
    settings.heapBytes = 1 << 20;
    settings.timeout = 60 * kSecond;
    settings.network = {Transport::Network, NetworkPath::Direct, "", 2, 16};
    const std::string job = makeUniqueId();
    std::vector<std::jthread> threads;
    threads.reserve(kPes);
    for (int number = 0; number < kPes; ++number) {
      threads.emplace_back([=] {
        Pe pe({job, number, kPes}, settings);
        body(pe, HostPlatform(pe.state(), "test"), (number + 1) % kPes);
        pe.finalize();
      });
    }
  }

  template <class T>
  static void checkAtomics(Pe &pe, HostPlatform platform, int right) {
    auto *word = static_cast<T *>(pe.heap().allocate(sizeof(T)));
    const auto a = static_cast<T>(0xf1e2d3c4b5a69788);
    const auto b = static_cast<T>(0x0ff00ff00ff00ff0);
    T expected = 0;
    auto check = [&](AtomicOp op, T value, T compared, T next) {
      EXPECT_EQ(fetchAtomic(platform, op, word, value, compared, {right, 1}), expected);
      expected = next;
    };
    check(AtomicOp::Swap, a, 0, a);
    check(AtomicOp::Add, b, 0, expected + b);
    check(AtomicOp::Xor, a, 0, expected ^ a);
    check(AtomicOp::Or, b, 0, expected | b);
    check(AtomicOp::And, a, 0, expected & a);
    check(AtomicOp::CompareSwap, b, expected + 1, expected);
    check(AtomicOp::CompareSwap, b, expected, b);
    check(AtomicOp::Fetch, 0, 0, b);
  }

  SoftNic nic{GetParam()};
};

TEST_P(Direct, CopiesArriveBeforeTheirSignals) {
  onEachPe([](Pe &pe, HostPlatform platform, int right) {
    constexpr size_t kCount = 60'000;
    auto *inbox = static_cast<uint32_t *>(pe.heap().allocate(kCount * sizeof(uint32_t)));
    auto *own = static_cast<uint32_t *>(pe.heap().allocate(kCount * sizeof(uint32_t)));
    auto *flag = static_cast<uint32_t *>(pe.heap().allocate(sizeof(uint32_t)));
    std::vector<uint32_t> unregistered(kCount);
    uint32_t round = 0;
    for (uint32_t *source : {own, unregistered.data()}) {
      for (const size_t count : {size_t{1}, size_t{7}, size_t{8}, size_t{600}, kCount}) {
        std::iota(source, source + count, 100 * ++round + right);
        putSignal(platform, inbox, source, count * sizeof(uint32_t), flag, round,
                  device::SignalOp::Set, {right, static_cast<int>(round)});
        waitUntil(platform, flag, device::Compare::Equal, round);
        EXPECT_EQ(inbox[count - 1], 100 * round + pe.myPe() + count - 1);
        barrier(platform, device::kTeamWorld);
        std::fill_n(source, count, 0);
        get(platform, source, inbox, count * sizeof(uint32_t), {right});
        EXPECT_EQ(source[count - 1], 100 * round + right + count - 1);
        barrier(platform, device::kTeamWorld);
      }
    }
  });
  EXPECT_GT(nic.entries, 200U);
}

TEST_P(Direct, EveryAtomicOfEveryWidth) {
  onEachPe([](Pe &pe, HostPlatform platform, int right) {
    checkAtomics<uint16_t>(pe, platform, right);
    checkAtomics<uint32_t>(pe, platform, right);
    checkAtomics<uint64_t>(pe, platform, right);
  });
}

TEST_P(Direct, ADeviceGetsQueuesOfItsOwnAndPinsEachPageOnce) {
  onEachPe([](Pe &pe, HostPlatform, int right) {
    std::set<char *> pinned;
    auto pin = [&](std::span<char> pages, bool) {
      for (size_t offset = 0; offset < pages.size(); offset += pageSize())
        EXPECT_TRUE(pinned.insert(&pages[offset]).second);
      return pages.data();
    };
    auto isPinned = [&](const void *address) {
      return pinned.contains(reinterpret_cast<char *>(device::toInteger(address) & -pageSize()));
    };
    const auto heap = std::make_shared<SharedMemory>(pe.bootstrap(), pageSize(), "second heap");
    const std::vector<int64_t> routes = pe.network()->routesFor(heap->segment());
    TilewireState state = pe.state();
    state.heap = {heap->segment().base, pageSize(), routes.data()};
    state.network = pe.network()->connect(heap, pin);
    for (const TilewireQueue &queue : std::span(state.network->queues, 2 * kPes))
      EXPECT_TRUE(isPinned(queue.blocks) && isPinned(queue.completions) && isPinned(queue.record) &&
                  isPinned(queue.doorbell));

    // This thread stands for the device, which needs nothing of the host's.
    state.network->ring = [](TilewireNetwork *, TilewireQueue *, int) {};
    state.network->pause = [](TilewireNetwork *, uint64_t) -> const char * {
      return std::this_thread::yield(), nullptr;
    };
    auto *word = reinterpret_cast<int *>(state.heap.base);
    putValue(HostPlatform(state, "test"), word, 50 + right, {right});
    quiet(HostPlatform(state, "test"));
    pe.teams().barrier(device::kTeamWorld);
    EXPECT_EQ(*word, 50 + pe.myPe());
  });
}

INSTANTIATE_TEST_SUITE_P(, Direct, testing::Bool(),
                         [](const auto &info) { return info.param ? "Ethernet" : "InfiniBand"; });

} // namespace
} // namespace tilewire
