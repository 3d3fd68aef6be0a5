// Two endpoints of libfabric on loopback.

#include "runtime/transport/transfer_pool.h"

#include <gtest/gtest.h>

namespace tilewire {
namespace {

TEST(Keys, AreRandomAndGuardTheMemory) {
  uint64_t word = 0;
  uint64_t value = 0;
  auto bytesOf = [](uint64_t &each) { return std::span(reinterpret_cast<char *>(&each), 8); };
  const std::unique_ptr<Fabric> sender = openFabric({});
  const std::unique_ptr<Fabric> owner = openFabric({});
  TransferPool pool(*sender, 2);
  void *descriptor = sender->registerMemory(bytesOf(value), Fabric::Access::Local).descriptor;
  sender->setPeers({sender->address(), owner->address()});
  owner->setPeers({sender->address(), owner->address()});

  const Region region = owner->registerMemory(bytesOf(word), Fabric::Access::Remote);
  // Counted keys would repeat in another endpoint, and agree in their high bits.
  const uint64_t other = sender->registerMemory(bytesOf(value), Fabric::Access::Remote).key;
  EXPECT_NE(region.key >> 24, other >> 24);

  auto write = [&](uint64_t key) {
    ++value;
    FabricTransfer *transfer = nullptr;
    while (transfer == nullptr || transfer->state == FabricTransfer::State::InFlight) {
      if (transfer == nullptr)
        transfer = pool.launch([&](FabricTransfer &spare) {
          return sender->write(spare, {1, region.base, key}, bytesOf(value), descriptor, true);
        });
      sender->progress();
      owner->progress();
    }
    return transfer->state;
  };
  EXPECT_EQ(write(region.key), FabricTransfer::State::Done);
  EXPECT_EQ(write(region.key + 1), FabricTransfer::State::Failed);
  EXPECT_EQ(word, 1U);
}

} // namespace
} // namespace tilewire
