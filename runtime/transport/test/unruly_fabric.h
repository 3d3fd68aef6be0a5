// A fabric inside one process that takes every liberty its traits allow: it refuses operations,
// holds them back, and reorders them.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_TEST_UNRULY_FABRIC_H
#define TILEWIRE_RUNTIME_TRANSPORT_TEST_UNRULY_FABRIC_H

#include "device/platform/cpu_memory.h"
#include "runtime/transport/fabric.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <random>

namespace tilewire {

class UnrulyFabric final : public Fabric {
public:
  explicit UnrulyFabric(FabricTraits traits) : features(std::move(traits)) {}

  // Called after each operation takes effect.
  std::function<void()> observe = [] {};
  std::atomic<bool> isCutOff = false;

  [[nodiscard]] const FabricTraits &traits() const override { return features; }
  [[nodiscard]] std::string address() const override { return ""; }
  void setPeers(std::vector<std::string>) override {}
  int prepareToSleep() override { return -1; }

  Region registerMemory(std::span<char> memory, Access) override {
    return {reinterpret_cast<uintptr_t>(memory.data()), 0, &regions.emplace_back(memory)};
  }

  bool inject(Remote remote, const void *source, size_t bytes) override {
    EXPECT_LE(bytes, features.injectBytes);
    return accept(false, [=, copy = std::string(static_cast<const char *>(source), bytes)] {
      copy.copy(at<char>(remote), bytes);
    });
  }

  bool write(FabricTransfer &transfer, Remote remote, std::span<char> source, void *descriptor,
             bool confirmed) override {
    checkLocal(source, descriptor);
    if (confirmed)
      return start(transfer, false, [=] { std::ranges::copy(source, at<char>(remote)); });
    transfer.state = FabricTransfer::State::Done;
    return accept(false, [=, copy = std::string(source.data(), source.size())] {
      copy.copy(at<char>(remote), copy.size());
    });
  }

  bool read(FabricTransfer &transfer, Remote remote, std::span<char> dest,
            void *descriptor) override {
    checkLocal(dest, descriptor);
    return start(transfer, true, [=] { std::memcpy(dest.data(), at<char>(remote), dest.size()); });
  }

  bool update(FabricTransfer &transfer, Remote remote, device::AtomicOp op, size_t bytes) override {
    return start(transfer, true, [=, &transfer] {
      auto apply = [&]<class T>(T *word) -> uint64_t {
        return device::CpuMemory::update<device::Order::Relaxed, T>(op, word, transfer.operand,
                                                                    transfer.expected);
      };
      transfer.result = bytes == 4 ? apply(at<uint32_t>(remote)) : apply(at<uint64_t>(remote));
    });
  }

  bool progress() override {
    const bool moves = !pending.empty() && !isCutOff;
    for (size_t count = moves ? 1 + random() % pending.size() : 0; count != 0; --count) {
      auto chosen = pending.begin() + random() % pending.size();
      // Even on an ordered fabric, a write may pass reads and atomics.
      if (features.ordered) {
        const auto write = std::ranges::find(pending, false, &Operation::fetches);
        chosen = chosen == write ? write : pending.begin();
      }
      chosen->apply();
      pending.erase(chosen);
      observe();
    }
    return moves;
  }

private:
  struct Operation {
    bool fetches;
    std::function<void()> apply;
  };

  template <class T>
  static T *at(Remote remote) {
    return reinterpret_cast<T *>(remote.address);
  }

  void checkLocal(std::span<char> buffer, void *descriptor) const {
    EXPECT_LE(buffer.size(), features.largest);
    const auto *region = static_cast<std::span<char> *>(descriptor);
    EXPECT_TRUE(features.reachesAll ||
                (buffer.data() >= region->data() &&
                 buffer.data() + buffer.size() <= region->data() + region->size()));
  }

  bool accept(bool fetches, std::function<void()> apply) {
    if (random() % 8 == 0)
      return false;
    pending.push_back({fetches, std::move(apply)});
    return true;
  }

  bool start(FabricTransfer &transfer, bool fetches, auto apply) {
    transfer.state = FabricTransfer::State::InFlight;
    return accept(fetches, [apply, &transfer] {
      apply();
      transfer.state = FabricTransfer::State::Done;
    });
  }

  FabricTraits features;
  std::minstd_rand random{7}; // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::deque<std::span<char>> regions;
  std::vector<Operation> pending;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_TEST_UNRULY_FABRIC_H
