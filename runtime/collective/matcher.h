// Matches sends with receives by channel, sender and tag, in the order in which they were posted.
//
// A send starts with an Offer, which holds as much of the message as one frame can. The receive
// that matches it answers Accept, and the rest follows as Data. So a PE keeps at most one frame of
// a message that it has not asked for, and a message that waits never holds up another.

#ifndef TILEWIRE_RUNTIME_COLLECTIVE_MATCHER_H
#define TILEWIRE_RUNTIME_COLLECTIVE_MATCHER_H

#include "runtime/base/error.h"
#include "runtime/collective/mailboxes.h"

#include <atomic>
#include <deque>
#include <map>
#include <set>

namespace tilewire {

// A send or a receive. Its data must stay where it is until it has ended.
struct Transfer {
  static constexpr int kAnyPe = -1;

  // Prints a failure that nobody was told of.
  ~Transfer();

  // "a send of float32[3] to PE 1 with tag 0"
  [[nodiscard]] std::string describe() const;

  bool isSend;
  uint64_t channel;
  // A receive from any PE has its sender here once it is matched.
  std::atomic<int> peer;
  int64_t tag;
  std::span<char> data;
  Contents contents;

  // The sender's number for the message, and the bytes that have been sent or received.
  uint64_t id = 0;
  size_t moved = 0;
  std::atomic<bool> isMatched = false;
  // Set before `hasEnded`, and empty after a success.
  std::optional<Error> error = std::nullopt;
  std::atomic<bool> hasEnded = false;
  std::atomic<bool> needsReport = true;
};

// One thread at a time may use it, and nothing moves except in `advance`.
class Matcher {
public:
  using TransferPtr = std::shared_ptr<Transfer>;

  explicit Matcher(Pe &pe) : mailboxes(pe), self(pe.myPe()) {}

  void open(uint64_t channel, const std::vector<int> &members);
  // This PE will post no more. Its sends go on, and its receives that have no match fail.
  void close(uint64_t channel);
  void closeAll();
  // False once every member has closed it.
  [[nodiscard]] bool exists(uint64_t channel) const { return channels.contains(channel); }

  void post(const TransferPtr &transfer);
  // Fails a transfer that has not ended, and its peer's if they are matched.
  void cancel(const TransferPtr &transfer, const std::string &reason);
  // All that have not ended.
  [[nodiscard]] std::vector<TransferPtr> pending() const;
  // The PEs for which an Accept is still waiting to go out.
  [[nodiscard]] std::vector<int> unansweredPes() const;

  // Takes in and sends out what it can, and returns whether that was anything.
  bool advance();
  [[nodiscard]] bool isIdle() const { return unended == 0 && outboxes.empty(); }

private:
  struct Offer {
    int sender;
    Frame frame;
    std::vector<char> payload;
  };

  // A peer may use a channel before this PE has opened it.
  struct ChannelState {
    std::vector<int> members;
    std::set<int> closed;
    // By tag. At most one of the two has an entry that would match one of the other's.
    std::multimap<int64_t, TransferPtr> receives;
    std::multimap<int64_t, Offer> offers;
  };

  struct Outgoing {
    Frame frame;
    // For an Offer or Data, the send whose next bytes it takes.
    TransferPtr send;
  };

  void take(int pe, const Frame &frame, const char *payload);
  void takeOffer(int pe, const Frame &frame, const char *payload);
  void takeAnswer(const Frame &frame);
  void takeWithdrawal(int pe, const Frame &frame);
  void takeClose(int pe, uint64_t channel);
  void match(const TransferPtr &receive, int sender, const Frame &offer, const char *payload);
  void fill(const TransferPtr &receive, const Frame &frame, const char *payload);
  bool flush(int pe, std::deque<Outgoing> &outbox);
  void queue(Frame::Kind kind, const TransferPtr &transfer);
  // Whether no PE that could match the transfer will post any more.
  [[nodiscard]] bool isHopeless(const Transfer &transfer) const;
  void end(TransferPtr transfer, std::optional<Error> error = std::nullopt);
  void fail(const TransferPtr &transfer, const std::string &reason);

  Mailboxes mailboxes;
  int self;
  uint64_t lastId = 0;
  size_t unended = 0;
  std::map<uint64_t, ChannelState> channels;
  std::map<uint64_t, TransferPtr> sends;
  // The receives that are matched, by sender and number.
  std::map<std::pair<int, uint64_t>, TransferPtr> arriving;
  // The frames that wait for room in each PE's ring. None of these is empty.
  std::map<int, std::deque<Outgoing>> outboxes;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_COLLECTIVE_MATCHER_H
