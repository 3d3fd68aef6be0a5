// A fixed number of transfers, in memory that the fabric can use.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_TRANSFER_POOL_H
#define TILEWIRE_RUNTIME_TRANSPORT_TRANSFER_POOL_H

#include "runtime/transport/fabric.h"

namespace tilewire {

class TransferPool {
public:
  TransferPool(Fabric &fabric, size_t count) : transfers(count) {
    const Region region = fabric.registerMemory(
        {reinterpret_cast<char *>(transfers.data()), count * sizeof(FabricTransfer)},
        Fabric::Access::Local);
    for (FabricTransfer &transfer : transfers) {
      transfer.descriptor = region.descriptor;
      spare.push_back(&transfer);
    }
  }

  [[nodiscard]] bool isEmpty() const { return spare.empty(); }

  // Returns a transfer that `start` has accepted, or null.
  template <class Start>
  FabricTransfer *launch(Start start) {
    if (spare.empty() || !start(*spare.back()))
      return nullptr;
    FabricTransfer *transfer = spare.back();
    spare.pop_back();
    return transfer;
  }

  void release(FabricTransfer *transfer) { spare.push_back(transfer); }

private:
  std::vector<FabricTransfer> transfers;
  std::vector<FabricTransfer *> spare;
};

// Where a read of one word goes.
inline std::span<char> resultOf(FabricTransfer &transfer) {
  return {reinterpret_cast<char *>(&transfer.result), sizeof(transfer.result)};
}

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_TRANSFER_POOL_H
