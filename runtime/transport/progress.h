// Drives a fabric, its proxies and the liveness checks. A thread that posts or waits
// does that work itself, which saves a switch of threads on each operation. A thread of this object
// takes over when none does, and sleeps while there is nothing to do.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_PROGRESS_H
#define TILEWIRE_RUNTIME_TRANSPORT_PROGRESS_H

#include "runtime/base/file.h"
#include "runtime/transport/liveness.h"
#include "runtime/transport/proxy.h"

#include <atomic>
#include <mutex>
#include <thread>

namespace tilewire {

class Progress {
public:
  Progress(Fabric &fabric, Liveness &liveness, uint64_t peerTimeout);
  ~Progress() { stop(); }

  // Has a proxy consume the set's queues.
  void serve(QueueSet &set, const std::vector<Windows> &windows, int pe,
             Proxy::Producers producers);
  // Lets the threads that post to the set, or wait for it, drive progress. Its consumer may be a
  // NIC.
  void installCallbacks(QueueSet &set);

  // Starts the thread, unless it is running.
  void start();
  // Afterwards the fabric is no longer used, and every wait on it fails.
  void stop();

  // Runs `action` while nothing else uses the fabric or the liveness.
  template <class Action>
  auto exclusively(const Action &action) {
    const Lock lock(*this);
    return action();
  }

  // One round of the work, unless another thread is at it.
  void poll();

  // Why the job cannot go on, or null.
  [[nodiscard]] const char *failure() const { return failureText.load(std::memory_order_acquire); }

private:
  // Holds the mutex. On release it wakes the thread if work is stalled, since the fabric's
  // descriptor signals only completions and incoming traffic.
  struct Lock {
    explicit Lock(Progress &progress) : progress(progress), lock(progress.mutex) {}
    ~Lock() { progress.wakeIfStalled(); }

    Progress &progress;
    std::scoped_lock<std::mutex> lock;
  };

  void run();
  bool step();
  void checkPeers();
  void fail(std::string reason);
  [[nodiscard]] bool isStalled() const;
  void wakeIfStalled();
  void wake() const;
  void sleep(int descriptor, uint64_t nanoseconds) const;
  const char *pause(uint64_t polls);

  Fabric &fabric;
  Liveness &liveness;
  uint64_t peerTimeout;

  std::mutex mutex;
  std::vector<std::unique_ptr<Proxy>> proxies;
  // The proxy whose producers are this process's threads, or null.
  Proxy *hostProxy = nullptr;
  bool sleepsLong = false;
  std::string reason;

  std::atomic<const char *> failureText = nullptr;
  std::atomic<bool> watches = false, wasPolled = false, isCheckDue = false, isStopped = false;
  File wakeEvent;
  std::thread thread;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_PROGRESS_H
