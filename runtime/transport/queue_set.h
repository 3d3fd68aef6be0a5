// The memory of one set of queues: a single mapping, whose pages are committed as they are used.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_QUEUE_SET_H
#define TILEWIRE_RUNTIME_TRANSPORT_QUEUE_SET_H

#include "abi/network_state.h"

#include <cstddef>
#include <span>

namespace tilewire {

struct QueueShape {
  int nPes = 1;
  uint32_t queuesPerPe = 2;
  uint32_t depth = 256;
};

// It lays out everything, and leaves the keys, windows and traits to the queues' consumer.
class QueueSet {
public:
  // `mapped` has an offset for each PE.
  QueueSet(QueueShape shape, std::span<const int64_t> mapped);
  ~QueueSet();
  QueueSet(const QueueSet &) = delete;
  QueueSet &operator=(const QueueSet &) = delete;

  [[nodiscard]] TilewireNetwork &network() const { return *block; }
  [[nodiscard]] std::span<TilewireQueue> queues() const { return {block->queues, count}; }
  [[nodiscard]] std::span<char> memory() const { return {reinterpret_cast<char *>(block), bytes}; }

private:
  size_t count;
  size_t bytes = 0;
  TilewireNetwork *block = nullptr;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_QUEUE_SET_H
