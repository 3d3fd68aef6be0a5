// A fabric whose remote memory is a GPU's. An operation travels as a record in a message, and the
// target carries it out with its GPU's copy engine. If the NICs can reach GPU memory, reads and
// writes go to them instead. Atomics never do: a provider would make them with a blocking copy,
// which waits for the very kernel that waits for them.
//
// The only GPU memory that this copies is the heap. CUDA holds up a copy of an ordinary allocation
// while its context waits to load code, which it cannot do until the waiting kernel has ended.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_STAGED_FABRIC_H
#define TILEWIRE_RUNTIME_TRANSPORT_STAGED_FABRIC_H

#include "runtime/transport/transfer_pool.h"

#include <deque>

namespace tilewire {

class StagedFabric final : public Fabric {
public:
  // `heap` is this PE's GPU memory, and `window` is its registration if every PE has one.
  StagedFabric(std::unique_ptr<Endpoint> endpoint, Accelerator &gpu, std::span<char> heap,
               std::optional<Region> window, int pe);

  // What the peers need to reach the heap.
  [[nodiscard]] const Region &window() const { return own; }
  // Every PE's `window`.
  void setWindows(const std::vector<Region> &windows);

  [[nodiscard]] const FabricTraits &traits() const override { return features; }
  [[nodiscard]] std::string address() const override { return endpoint->address(); }
  void setPeers(std::vector<std::string> addresses) override {
    endpoint->setPeers(std::move(addresses));
  }
  // Only for this PE's own operations, and only host memory.
  Region registerMemory(std::span<char> memory, Access access) override {
    return endpoint->registerMemory(memory, access);
  }

  bool inject(Remote remote, const void *source, size_t bytes) override;
  bool write(FabricTransfer &transfer, Remote remote, std::span<char> source, void *descriptor,
             bool confirmed) override;
  bool read(FabricTransfer &transfer, Remote remote, std::span<char> dest,
            void *descriptor) override;
  bool update(FabricTransfer &transfer, Remote remote, device::AtomicOp op, size_t bytes) override;
  bool progress() override;
  int prepareToSleep() override;

private:
  enum class Kind : uint8_t { Write, Read, Update, Reply };

  // A write or a reply is followed by its `bytes`, padded to a multiple of 8.
  struct Record {
    Kind kind;
    device::AtomicOp op = {};
    bool wantsReply = true;
    uint32_t bytes = 0;
    uint64_t address = 0, operand = 0, expected = 0;
  };

  // The start of a message, and the size of all of it.
  struct Header {
    uint64_t key;
    uint32_t sender, bytes;
  };

  struct Buffer {
    FabricTransfer *transfer;
    Header *header;
    // Of a message that is being filled: its receiver, and its last record.
    int pe = 0;
    Record *last = nullptr;
  };

  // An operation of this PE's, and where its data goes. Replies come in the order of the requests.
  struct Awaited {
    FabricTransfer *transfer;
    std::span<char> dest;
    bool isOnGpu;
  };

  struct Peer {
    Buffer *open = nullptr;
    uint64_t key = 0;
    std::deque<Awaited> awaited;
  };

  // A reply that waits for a buffer. A read's data is fetched only then, so that taking in a
  // message never waits for one to be sent.
  struct Owed {
    int pe;
    const char *data;
    uint32_t bytes;
    uint64_t result;
  };

  static char *dataOf(Record &record) { return reinterpret_cast<char *>(&record + 1); }
  static size_t sizeOf(const Record &record);

  Record *append(int pe, const Record &record);
  Record *appendWrite(Remote remote, std::span<const char> source, bool isOnGpu);
  void copy(void *dest, const void *source, size_t bytes, bool usesGpu);
  void finishCopies();

  void takeIn(Header &header);
  void carryOut(int sender, Record &record);
  void accept(Peer &peer, Record &reply);
  void payReplies();
  bool sendAndReclaim();

  Accelerator &gpu;
  std::span<char> heap;
  bool nicReachesGpu;
  Region own;
  uint32_t self;
  FabricTraits features;

  std::unique_ptr<char, void (*)(void *)> pages;
  std::shared_ptr<char> pinned;
  void *descriptor;
  std::vector<FabricTransfer> transfers;
  std::vector<Buffer> buffers;
  // Buffers for receiving, in the order in which the endpoint has them, and those it has yet to
  // get.
  std::deque<Buffer *> posted, unposted;
  std::vector<Buffer *> spare, unsent, sending;

  std::vector<Peer> peers;
  std::deque<Owed> owed;
  // These are done once the queued copies are.
  std::vector<FabricTransfer *> answered;
  bool hasQueuedCopies = false;
  // It closes while the buffers that it may still name exist.
  std::unique_ptr<Endpoint> endpoint;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_STAGED_FABRIC_H
