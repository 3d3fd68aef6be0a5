// Carries frames between the hosts of a job. Each PE has a ring of cells in its symmetric heap for
// each sender, so the frames of one sender arrive in order, on any transport.

#ifndef TILEWIRE_RUNTIME_COLLECTIVE_MAILBOXES_H
#define TILEWIRE_RUNTIME_COLLECTIVE_MAILBOXES_H

#include "runtime/pe/pe.h"

#include <array>
#include <functional>

namespace tilewire {

// What a message holds, as text such as "float32[3]". A send and its receive must agree on it.
using Contents = std::array<char, 88>;

struct Frame {
  // The matcher says what each means.
  enum class Kind : uint32_t { Offer, Accept, Mismatch, Abandon, Data, Withdraw, Close };

  Kind kind;
  // How many bytes of the message follow the frame.
  uint32_t payload = 0;
  uint64_t channel = 0;
  // The sender's number for the message.
  uint64_t id = 0;
  int64_t tag = 0;
  uint64_t bytes = 0;
  Contents contents{};
};

// One thread at a time may use it.
class Mailboxes {
public:
  // Collective over all PEs.
  explicit Mailboxes(Pe &pe);

  [[nodiscard]] size_t largestPayload() const { return cellBytes - sizeof(Frame); }

  // Does nothing and returns false while the ring is full.
  bool tryPost(int pe, const Frame &frame, const char *payload);

  // Hands over each frame that has arrived, and returns whether there were any.
  bool drain(const std::function<void(int pe, const Frame &, const char *payload)> &take);

private:
  // Written by one peer: the frames that it has posted to this PE, and those that it has taken.
  struct alignas(64) Counters {
    uint64_t posted, taken;
  };

  [[nodiscard]] char *cell(int sender, uint64_t number) const;

  const TilewireState &state;
  size_t cellBytes;
  Counters *theirs;
  char *cells;
  // This PE's own counts, for each peer.
  std::vector<uint64_t> posted, taken;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_COLLECTIVE_MAILBOXES_H
