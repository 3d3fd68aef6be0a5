// Who is still in a job that the network joins. Each PE has a small board that the others can read
// and write. It reads the next PE's at intervals, and any other's only while it is asked about that
// PE, so a healthy job keeps one connection for each PE. The first to miss a PE tells all the rest.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_LIVENESS_H
#define TILEWIRE_RUNTIME_TRANSPORT_LIVENESS_H

#include "runtime/transport/transfer_pool.h"

#include <list>
#include <optional>

namespace tilewire {

// Why the job cannot go on.
struct Notice {
  enum class Kind : uint32_t { None, Silent, Broken, Exited, Aborted };

  Kind kind : 4;
  uint32_t pe : 28;
  // The PE that noticed a loss, or else a status.
  int32_t detail;

  [[nodiscard]] std::string describe(uint64_t patience) const;
};

// One thread uses it at a time. Times are in nanoseconds.
class Liveness {
public:
  // A PE that does not answer for `patience` is lost.
  Liveness(Fabric &fabric, int pe, int nPes, uint64_t patience);

  [[nodiscard]] const Region &board() const { return ownBoard; }
  void meet(std::vector<Region> all) { boards = std::move(all); }

  void advance(uint64_t now);
  // Whether `advance` should be called again soon.
  [[nodiscard]] bool isHeldUp() const { return heldUp; }

  // Both say what is known so far, and send for news.
  bool hasLeft(int pe, uint64_t now);
  bool isStuck(int pe, uint64_t now);
  void markStuckUntil(uint64_t time) { stuckUntil = time; }

  void leave() { isLeaving = heldUp = true; }
  // Found in a logarithmic number of steps.
  [[nodiscard]] bool allHaveLeft(uint64_t now) const;

  // Tells the others, unless another notice comes first.
  void suspect(int pe, bool isBroken, uint64_t now);
  void announce(Notice notice, uint64_t now);
  // Set only once the others have been told, so that they do not blame this PE for leaving.
  [[nodiscard]] std::optional<Notice> verdict() const { return settled; }

private:
  enum class Standing : uint64_t { Running, Stuck, Left };

  struct Board {
    Standing standing;
    uint64_t notice;
    // Each is set by the PE at that power of two behind, once it and all as far again have left.
    std::array<uint64_t, 32> farewells;
  };

  // A read of a PE's standing, or a store to its board.
  struct Task {
    int pe;
    size_t offset;
    std::optional<uint64_t> value;
    uint64_t since;
    Transfer *transfer = nullptr;
  };

  struct News {
    Standing standing = Standing::Running;
    uint64_t heard = 0;
    bool isAsked = false;
  };

  const News &ask(int pe, uint64_t now, uint64_t freshness);
  bool finishes(Task &task, uint64_t now);
  void sayFarewell(uint64_t now);
  void settle(uint64_t now);

  Fabric &fabric;
  int self, nPes;
  uint64_t patience;
  TransferPool pool;
  std::unique_ptr<Board> own = std::make_unique<Board>();
  Region ownBoard;
  std::vector<Region> boards;
  std::vector<News> news;
  std::list<Task> tasks;
  bool heldUp = false, isLeaving = false;
  uint64_t stuckUntil = 0;
  int farewellsSent = 0;
  std::optional<Notice> suspicion, announced, settled;
  uint64_t allLeftAt = 0, announceAt = 0, settleAt = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_LIVENESS_H
