// The network's side of a call of the device library: from symmetric addresses to queue entries.

#ifndef TILEWIRE_DEVICE_NETWORK_CARRY_H
#define TILEWIRE_DEVICE_NETWORK_CARRY_H

#include "device/core/address.h"
#include "device/network/queues.h"

namespace tilewire::device {

// A `Set` is a `PutValue` that follows all that is before it in its queue.
enum class Operation : uint8_t {
  Put,
  PutValue,
  Set,
  Get,
  GetValue,
  Update,
  Post,
  Quiet,
  Fence,
  Order
};

// Small enough for one register.
struct Request {
  Operation operation;
  Completion completion;
  AtomicOp op;
  // Of a value or an atomic.
  uint8_t width;
};

// Whether the queues' consumer can use a local buffer where it is.
template <class Platform>
TILEWIRE_INLINE bool consumerReaches(Platform platform, const void *local, uint64_t bytes) {
  return platform.state().network->reaches_all != 0 ||
         contains(platform.state().heap, local, bytes);
}

template <class Platform>
class Carrier {
public:
  TILEWIRE_INLINE explicit Carrier(Platform platform)
      : platform(platform), network(*platform.state().network), nic(platform, network),
        queues(platform) {}

  // `first` and `second` are a local address and a size, or a value and the one expected.
  TILEWIRE_INLINE uint64_t run(Request request, Route route, const void *remote, uint64_t first,
                               uint64_t second) const {
    if (request.operation == Operation::Quiet) {
      queues.drain(route);
      return 0;
    }
    if (request.operation == Operation::Fence) {
      fence(route);
      return 0;
    }
    TilewireQueue &queue = queues.find(route);
    const bool onlyOrders = request.operation == Operation::Order;
    queues.awaitSiblings(queue, onlyOrders ? &TilewireQueue::published : &TilewireQueue::fenced);
    return onlyOrders ? 0 : sendAnyWidth(request, queue, remote, first, second);
  }

private:
  // An atomic that the NIC lacks fetches the word round its own, and compares and swaps that. One
  // that only stores is a write instead, which neither waits nor touches the neighbouring bytes.
  TILEWIRE_INLINE uint64_t sendAnyWidth(Request request, TilewireQueue &queue, const void *remote,
                                        uint64_t first, uint64_t second) const {
    if (request.operation == Operation::Post && request.op == AtomicOp::Swap &&
        !nic.hasAtomic(AtomicOp::Swap))
      request.operation = Operation::Set;
    const uint8_t word = nic.narrowestAtomic();
    const bool loops = verbOf(request.operation, 0) == Verb::Atomic &&
                       (request.width < word || !nic.hasAtomic(request.op));
    const int64_t skew = loops ? toInteger(remote) & (word - 1) : 0;
    Request step = loops ? Request{Operation::Update, {}, AtomicOp::Fetch, word} : request;
    for (uint64_t value = first, expected = second;; step.op = AtomicOp::CompareSwap) {
      const uint64_t seen = send(step, queue, advance(remote, -skew), value, expected);
      if (!loops)
        return seen;
      const uint64_t mask = ~uint64_t{0} >> (64 - 8 * request.width);
      const uint64_t old = seen >> 8 * skew & mask;
      const uint64_t change = (old ^ apply(request.op, old, first, second & mask)) & mask;
      if (change == 0 || (step.op == AtomicOp::CompareSwap && seen == expected))
        return old;
      expected = seen;
      value = seen ^ change << 8 * skew;
    }
  }

  static TILEWIRE_INLINE uint64_t apply(AtomicOp op, uint64_t old, uint64_t value,
                                        uint64_t expected) {
    switch (op) {
    case AtomicOp::Swap:
      return value;
    case AtomicOp::Add:
      return old + value;
    case AtomicOp::And:
      return old & value;
    case AtomicOp::Or:
      return old | value;
    case AtomicOp::Xor:
      return old ^ value;
    case AtomicOp::CompareSwap:
      return old == expected ? value : old;
    case AtomicOp::Fetch:
      break;
    }
    return old;
  }

  TILEWIRE_INLINE void fence(Route route) const {
    queues.forEach(route, [&](TilewireQueue &queue) TILEWIRE_INLINED {
      // A mapped PE's queue holds only atomics, which a later store would pass.
      if (platform.state().heap.offsets[queue.pe] != TILEWIRE_UNMAPPED)
        queues.await(queue, Platform::template load<Order::Acquire>(&queue.published));
      else
        queues.markFence(queue);
    });
  }

  [[nodiscard]] TILEWIRE_INLINE Work addressedTo(const TilewireQueue &queue,
                                                 const void *remote) const {
    const TilewireState &state = platform.state();
    const bool inHeap = !Platform::kHasGlobals || contains(state.heap, remote, 0);
    const TilewireWindow &window =
        queue.windows[inHeap ? TILEWIRE_WINDOW_HEAP : TILEWIRE_WINDOW_GLOBALS];
    Work work{};
    work.remote =
        window.base + toInteger(remote) - toInteger(inHeap ? state.heap.base : state.globals.base);
    work.remoteKey = window.key;
    return work;
  }

  // Every operation shares this loop, so that the code that posts an entry exists once.
  TILEWIRE_INLINE uint64_t send(Request request, TilewireQueue &queue, const void *remote,
                                uint64_t first, uint64_t second) const {
    const Operation operation = request.operation;
    const bool copies = operation == Operation::Put || operation == Operation::Get;
    const bool fetches = operation == Operation::GetValue || operation == Operation::Update;
    char *local = copies ? reinterpret_cast<char *>(first) : nullptr;
    uint64_t left = copies ? second : request.width;

    Work work = addressedTo(queue, remote);
    work.verb = verbOf(operation, left);
    work.op = request.op;
    work.fenced = operation == Operation::Set;
    work.value = copies ? 0 : first;
    work.expected = second;
    TilewireStage *stage = stageFor(request, work.verb, local, left);
    const uint32_t piece =
        stage != nullptr && stage->bytes < network.largest ? stage->bytes : network.largest;
    const bool usesLocal = stage == nullptr && work.verb != Verb::WriteInline && copies;

    uint64_t result = 0;
    while (left != 0) {
      work.bytes = left < piece ? left : piece;
      left -= work.bytes;
      typename Queues<Platform>::StagingBuffer staging{};
      if (stage != nullptr)
        staging = queues.acquireBuffer(*stage, queue);
      if (stage != nullptr && operation == Operation::Put)
        Platform::template copy<Scope::Thread>(staging.buffer, local, work.bytes);
      work.local = stage != nullptr               ? staging.buffer
                   : operation == Operation::Post ? reinterpret_cast<char *>(network.sink)
                                                  : local;
      work.localKey = usesLocal ? network.heap_key : network.stage_key;

      const uint64_t end = queues.post(queue, work);
      const bool copiesBack = stage != nullptr && operation != Operation::Put;
      if (copiesBack || (usesLocal && left == 0 && request.completion == Completion::OnReturn))
        queues.await(queue, end);
      if (fetches)
        result = valueIn(staging.buffer, work);
      else if (copiesBack)
        Platform::template copy<Scope::Thread>(local, staging.buffer, work.bytes);
      if (stage != nullptr)
        queues.releaseBuffer(staging, queue, end);
      work.remote += work.bytes;
      local = advance(local, work.bytes);
    }
    return result;
  }

  [[nodiscard]] TILEWIRE_INLINE Verb verbOf(Operation operation, uint64_t bytes) const {
    if (operation == Operation::Update || operation == Operation::Post)
      return Verb::Atomic;
    if (operation == Operation::Get || operation == Operation::GetValue)
      return Verb::Read;
    return bytes <= nic.inlineBytes() ? Verb::WriteInline : Verb::Write;
  }

  // Null if the entry needs no buffer but the caller's.
  TILEWIRE_INLINE TilewireStage *stageFor(Request request, Verb verb, const char *local,
                                          uint64_t bytes) const {
    if (verb == Verb::WriteInline || request.operation == Operation::Post)
      return nullptr;
    const bool isSmall = bytes <= network.small.bytes;
    // A small copy frees the source sooner than a round trip does.
    const bool isQuicker =
        isSmall && verb == Verb::Write && request.completion == Completion::OnReturn;
    if (local != nullptr && !isQuicker && consumerReaches(platform, local, bytes))
      return nullptr;
    return isSmall ? &network.small : &network.large;
  }

  // Bytes beyond a value's width are left for the caller to drop.
  static TILEWIRE_INLINE uint64_t valueIn(const char *buffer, const Work &work) {
    return work.verb == Verb::Atomic ? Nic<Platform>::result(buffer, work.bytes)
                                     : *reinterpret_cast<const uint64_t *>(buffer);
  }

  Platform platform;
  TilewireNetwork &network;
  Nic<Platform> nic;
  Queues<Platform> queues;
};

// The one function of the library that stays a call, so that its registers are not the kernel's.
template <class Platform, class Packed>
__attribute__((noinline)) uint64_t carryPacked(Packed platform, uint32_t request, uint64_t route,
                                               const void *remote, uint64_t first,
                                               uint64_t second) {
  uint64_t result = 0;
  auto run = [&]() TILEWIRE_INLINED {
    result = Carrier<Platform>(__builtin_bit_cast(Platform, platform))
                 .run(__builtin_bit_cast(Request, request), __builtin_bit_cast(Route, route),
                      remote, first, second);
  };
  // Lanes that run in lockstep could not wait for each other's staging buffers. A value needs none.
  if constexpr (requires { Platform::eachLane(run, false); })
    Platform::eachLane(run, __builtin_bit_cast(Request, request).operation == Operation::PutValue);
  else
    run();
  return result;
}

// A GPU would pass a structure through the caller's stack, and passes an integer in registers.
template <class Platform>
TILEWIRE_INLINE uint64_t carry(Platform platform, Request request, Route route, const void *remote,
                               uint64_t first, uint64_t second) {
  auto call = [&](auto packed) TILEWIRE_INLINED {
    return carryPacked<Platform>(packed, __builtin_bit_cast(uint32_t, request),
                                 __builtin_bit_cast(uint64_t, route), remote, first, second);
  };
  if constexpr (sizeof(Platform) == sizeof(uint64_t))
    return call(__builtin_bit_cast(uint64_t, platform));
  else
    return call(platform);
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_NETWORK_CARRY_H
