// Posting to queues that many threads share, and waiting for them. A producer claims blocks with
// one atomic addition, fills them in beside other producers, and publishes them in its turn.
// The lanes of a warp that come to one queue together claim and publish as one producer.
//
// A thread that holds blocks or a staging buffer waits only for the consumer and for threads that
// came before it. So on a CPU these waits never switch to another program.

#ifndef TILEWIRE_DEVICE_NETWORK_QUEUES_H
#define TILEWIRE_DEVICE_NETWORK_QUEUES_H

#include "device/core/address.h"
#include "device/core/network.h"
#include "device/network/nic.h"

namespace tilewire::device {

// Threads that post together, where there are no warps.
struct OneLane {
  static constexpr uint32_t rank = 0, size = 1;

  static void sync() {}
  static uint64_t fromFirst(uint64_t value) { return value; }
};

template <class Platform>
class Queues {
public:
  TILEWIRE_INLINE explicit Queues(Platform platform)
      : platform(platform), network(*platform.state().network), nic(platform, network) {}

  [[nodiscard]] TILEWIRE_INLINE TilewireQueue &find(Route route) const {
    return first(route.pe)[static_cast<uint32_t>(route.queue) % network.queues_per_pe];
  }

  // Calls `visit` for each queue that the route names, and that may have been used.
  template <class Visit>
  TILEWIRE_INLINE void forEach(Route route, Visit visit) const {
    const bool everyPe = route.pe == Route::kEvery;
    const uint32_t count = everyPe                        ? acquire(&network.n_used)
                           : route.queue == Route::kEvery ? network.queues_per_pe
                                                          : 1;
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t used = everyPe ? acquire(network.used + i) : 1;
      if (used != 0)
        visit(everyPe ? network.queues[used - 1] : count == 1 ? find(route) : first(route.pe)[i]);
    }
  }

  // Returns the position after the entry.
  TILEWIRE_INLINE uint64_t post(TilewireQueue &queue, Work work) const {
    const uint32_t blocks = nic.blocksOf(work);
    if constexpr (RunsOnHost<Platform>) {
      // A thread that gave up its core while it held blocks would hold up all that came after it.
      for (uint64_t ahead = 0; (ahead = acquire(&queue.reserved) + blocks) > network.depth;) {
        await(queue, ahead - network.depth);
        if (acquire(&queue.reserved) + blocks == ahead)
          break;
      }
    }
    if constexpr (requires { typename Platform::Lanes; }) {
      uint64_t end = 0;
      // No entry has more than four blocks, so each group fits in the queue.
      Platform::inGroups(toInteger(&queue) + blocks, network.depth / 4,
                         [&](typename Platform::Lanes lanes)
                             TILEWIRE_INLINED { end = postWith(lanes, queue, work, blocks); });
      return end;
    } else {
      return postWith(OneLane(), queue, work, blocks);
    }
  }

  // Waits until all before `end` has completed. Acquires.
  TILEWIRE_INLINE void await(TilewireQueue &queue, uint64_t end) const {
    waitFor(queue, [&]() TILEWIRE_INLINED {
      if (hasCompleted(queue, end))
        return true;
      requestCompletions(queue);
      return false;
    });
  }

  // Completes what has been published on the route.
  TILEWIRE_INLINE void drain(Route route) const {
    if constexpr (RunsOnHost<Platform>) {
      // All the queues are asked first, so that their round trips overlap.
      forEach(route, [&](TilewireQueue &queue) TILEWIRE_INLINED {
        if (!hasCompleted(queue, acquire(&queue.published)))
          requestCompletions(queue);
      });
    }
    forEach(route, [&](TilewireQueue &queue)
                       TILEWIRE_INLINED { await(queue, acquire(&queue.published)); });
  }

  // Does not wait: the queue's next entry carries the fence, and its siblings' wait for it.
  TILEWIRE_INLINE void markFence(TilewireQueue &queue) const {
    const uint64_t end = acquire(&queue.published);
    for (uint64_t seen = acquire(&queue.fenced); seen < end;)
      seen = Platform::template update<Order::AcquireRelease>(AtomicOp::CompareSwap, &queue.fenced,
                                                              end, seen);
  }

  // Waits for the other queues to the same PE, as far as their `mark`.
  TILEWIRE_INLINE void awaitSiblings(TilewireQueue &queue, uint64_t TilewireQueue::*mark) const {
    forEach({queue.pe, Route::kEvery}, [&](TilewireQueue &sibling) TILEWIRE_INLINED {
      if (&sibling != &queue)
        await(sibling, acquire(&(sibling.*mark)));
    });
  }

  struct StagingBuffer {
    char *buffer;
    TilewireStageSlot *slot;
  };

  // Takes the next staging buffer, for use on `queue`, once its last user has finished with it.
  TILEWIRE_INLINE StagingBuffer acquireBuffer(TilewireStage &stage,
                                              const TilewireQueue &queue) const {
    const uint64_t ticket = add(&stage.next, uint64_t{1});
    const uint64_t index = ticket & (stage.count - 1);
    const uint64_t round = ticket >> __builtin_ctz(stage.count);
    TilewireStageSlot &slot = stage.slots[index];
    waitFor(queue, [&]() TILEWIRE_INLINED { return acquire(&slot.round) == round; });
    if (slot.queue != nullptr)
      await(*slot.queue, slot.end);
    return {stage.buffers + index * stage.bytes, &slot};
  }

  // The consumer may go on using the buffer until `queue` has completed all before `end`.
  TILEWIRE_INLINE void releaseBuffer(StagingBuffer staging, TilewireQueue &queue,
                                     uint64_t end) const {
    staging.slot->queue = &queue;
    staging.slot->end = end;
    release(&staging.slot->round, staging.slot->round + 1);
  }

private:
  // Only the first lane waits. If it fails, the others exit at their next sync.
  template <class Lanes>
  TILEWIRE_INLINE uint64_t postWith(Lanes lanes, TilewireQueue &queue, Work work,
                                    uint32_t blocks) const {
    const uint64_t total = blocks * lanes.size;
    uint64_t start = 0;
    if (lanes.rank == 0) {
      start = add(&queue.reserved, total);
      if (start == 0) {
        release(network.used + add(&network.n_used, uint32_t{1}),
                static_cast<uint32_t>(&queue - network.queues + 1));
      }
      if (start + total > network.depth)
        await(queue, start + total - network.depth);
    }
    start = lanes.fromFirst(start);
    work.fenced |= acquire(&queue.fenced) > acquire(&queue.ordered);
    nic.write(queue, start + blocks * lanes.rank, work);
    lanes.sync();

    if (lanes.rank == 0) {
      waitFor(queue, [&]() TILEWIRE_INLINED { return acquire(&queue.published) == start; });
      if (work.fenced)
        release(&queue.ordered, start);
      nic.ring(queue, start, start + total);
      release(&queue.published, start + total);
    }
    lanes.sync();
    if constexpr (RunsOnHost<Platform>)
      network.ring(&network, &queue, 0);
    return start + blocks * (lanes.rank + 1);
  }

  template <class T>
  static TILEWIRE_INLINE T acquire(const T *address) {
    return Platform::template load<Order::Acquire>(address);
  }

  template <class T>
  static TILEWIRE_INLINE void release(T *address, T value) {
    Platform::template store<Order::Release>(address, value);
  }

  template <class T>
  static TILEWIRE_INLINE T add(T *address, T value) {
    return Platform::template update<Order::Relaxed>(AtomicOp::Add, address, value, T{});
  }

  [[nodiscard]] TILEWIRE_INLINE TilewireQueue *first(int pe) const {
    return network.queues + static_cast<uint64_t>(pe) * network.queues_per_pe;
  }

  // A completion holds only the low bits of a position, so it is read only for one near
  // `published`.
  [[nodiscard]] TILEWIRE_INLINE bool hasCompleted(TilewireQueue &queue, uint64_t end) const {
    const uint64_t published = acquire(&queue.published);
    // A block is reused only once its last entry has completed.
    if (end == 0 || published >= end + network.depth)
      return true;
    if (published < end)
      return false;
    const Progress progress = nic.progress(queue, end);
    if (progress.error != 0) [[unlikely]] {
      if constexpr (RunsOnHost<Platform>)
        pause(0);
      platform.fail(Fault::NetworkFailed, queue.pe, progress.error);
    }
    return progress.reached;
  }

  TILEWIRE_INLINE void requestCompletions(TilewireQueue &queue) const {
    if constexpr (RunsOnHost<Platform>)
      network.ring(&network, &queue, 1);
  }

  TILEWIRE_INLINE void pause(uint64_t polls) const {
    if (const char *failure = network.pause(&network, polls)) [[unlikely]]
      platform.failBecause(failure);
  }

  template <class Condition>
  TILEWIRE_INLINE void waitFor(const TilewireQueue &queue, Condition holds) const {
    if constexpr (RunsOnHost<Platform>) {
      for (uint64_t polls = 0; !holds(); ++polls)
        pause(polls);
    } else if (!holds()) {
      TilewireWait wait{};
      wait.wanted = queue.pe;
      wait.sender = -1;
      typename Platform::Waiter waiter(platform);
      do
        waiter.pause(wait);
      while (!holds());
    }
  }

  Platform platform;
  TilewireNetwork &network;
  Nic<Platform> nic;
};

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_NETWORK_QUEUES_H
