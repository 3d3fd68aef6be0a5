#include "runtime/transport/progress.h"

#include "runtime/base/backoff.h"

#include <algorithm>
#include <csignal>
#include <poll.h>
#include <sys/eventfd.h>

namespace tilewire {
namespace {

// While another thread polls, the progress thread sleeps this long at a time, and ignores traffic.
constexpr uint64_t kStandbySleep = 500 * kMicrosecond;
// Where no descriptor signals new work, as for a GPU's queues, the thread spins this long after its
// last work. Then it polls between sleeps, which grow the longer it is idle.
constexpr uint64_t kSpin = 200 * kMicrosecond;
constexpr uint64_t kShortestSleep = 20 * kMicrosecond, kLongestPollSleep = 2 * kMillisecond;
constexpr uint64_t kLongSleep = 50 * kMillisecond;
constexpr uint64_t kPollsBeforeSleeping = 20'000;

Progress &ownerOf(TilewireNetwork *network) { return *static_cast<Progress *>(network->owner); }

} // namespace

Progress::Progress(Fabric &fabric, Liveness &liveness, uint64_t peerTimeout)
    : fabric(fabric), liveness(liveness), peerTimeout(peerTimeout),
      wakeEvent(checkCall(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an event")) {}

void Progress::serve(QueueSet &set, const std::vector<Windows> &windows, int pe,
                     Proxy::Producers producers) {
  const std::scoped_lock lock(mutex);
  proxies.push_back(std::make_unique<Proxy>(fabric, set, windows, pe, producers));
  if (producers == Proxy::Producers::Call)
    hostProxy = proxies.back().get();
  else
    watches = true;
  wake();
}

void Progress::installCallbacks(QueueSet &set) {
  TilewireNetwork &network = set.network();
  network.owner = this;
  network.ring = [](TilewireNetwork *network, TilewireQueue *queue, int awaited) {
    Progress &self = ownerOf(network);
    if (self.hostProxy != nullptr)
      self.exclusively([&] { self.hostProxy->ring(*queue, awaited != 0); });
  };
  network.poll = [](TilewireNetwork *network) { ownerOf(network).poll(); };
  network.pause = [](TilewireNetwork *network, uint64_t polls) {
    return ownerOf(network).pause(polls);
  };
}

void Progress::start() {
  if (thread.joinable())
    return;
  // The thread inherits this mask, and so leaves signals to the program's own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread = std::thread([this] { run(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_setname_np(thread.native_handle(), "tilewire-proxy");
}

void Progress::stop() {
  isStopped = true;
  wake();
  if (thread.joinable())
    thread.join();
  const std::scoped_lock lock(mutex);
  fail("this PE has left the job");
}

void Progress::poll() {
  if (!wasPolled.load(std::memory_order_relaxed))
    wasPolled.store(true, std::memory_order_relaxed);
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock || isStopped)
    return;
  step();
  if (isCheckDue.load(std::memory_order_relaxed) || liveness.isStalled())
    checkPeers();
  wakeIfStalled();
}

const char *Progress::pause(uint64_t polls) {
  thread_local Backoff backoff(Backoff::Scope::ManyWaits);
  if (polls > kPollsBeforeSleeping)
    std::this_thread::sleep_for(std::chrono::nanoseconds(kShortestSleep));
  else if (polls > 0)
    backoff.pause();
  poll();
  return failure();
}

void Progress::run() {
  uint64_t lastWork = 0;
  while (!isStopped) {
    std::unique_lock lock(mutex, std::defer_lock);
    // A held lock also means that another thread is polling: one poll can outlast a standby sleep.
    if (watches) {
      lock.lock();
    } else if (wasPolled.exchange(false) || !lock.try_lock()) {
      isCheckDue = true;
      sleep(-1, kStandbySleep);
      continue;
    }
    const bool moved = step();
    checkPeers();
    const uint64_t now = monotonicNanoseconds();
    if (moved)
      lastWork = now;
    const bool hasFailed = failure() != nullptr;
    const int descriptor = moved || hasFailed ? -1 : fabric.prepareToSleep();
    const bool isLong = sleepsLong = hasFailed || (descriptor >= 0 && !isStalled() && !watches);
    lock.unlock();
    if (moved || (watches && now - lastWork < kSpin)) {
      std::this_thread::yield();
      continue;
    }
    sleep(descriptor, isLong
                          ? kLongSleep
                          : std::clamp((now - lastWork) / 16, kShortestSleep, kLongestPollSleep));
    if (isLong)
      lastWork = monotonicNanoseconds();
  }
}

bool Progress::step() {
  // After a failure the fabric would still write to buffers that their owners have given up.
  if (failure() != nullptr) {
    for (const auto &proxy : proxies)
      proxy->advance();
    return false;
  }
  bool moved = fabric.progress();
  for (const auto &proxy : proxies)
    moved |= proxy->advance();
  return moved;
}

void Progress::checkPeers() {
  isCheckDue.store(false, std::memory_order_relaxed);
  if (failure() != nullptr)
    return;
  const uint64_t now = monotonicNanoseconds();
  for (const auto &proxy : proxies) {
    if (const std::optional<Proxy::Loss> loss = proxy->findLoss(now, peerTimeout))
      liveness.suspect(loss->pe, loss->isBroken, now);
  }
  liveness.advance(now);
  if (const std::optional<Notice> notice = liveness.failureNotice())
    fail(notice->describe(peerTimeout));
}

void Progress::fail(std::string text) {
  if (failure() != nullptr)
    return;
  reason = std::move(text);
  failureText.store(reason.c_str(), std::memory_order_release);
  for (const auto &proxy : proxies)
    proxy->stop();
}

bool Progress::isStalled() const {
  return failure() == nullptr &&
         (liveness.isStalled() ||
          std::ranges::any_of(proxies, [](const auto &proxy) { return proxy->isStalled(); }));
}

void Progress::wakeIfStalled() {
  if (sleepsLong && isStalled()) {
    sleepsLong = false;
    wake();
  }
}

void Progress::wake() const { eventfd_write(wakeEvent.get(), 1); }

void Progress::sleep(int descriptor, uint64_t nanoseconds) const {
  std::array<pollfd, 2> sources{{{wakeEvent.get(), POLLIN, 0}, {descriptor, POLLIN, 0}}};
  const timespec limit{.tv_sec = 0, .tv_nsec = static_cast<long>(nanoseconds)};
  eventfd_t count = 0;
  if (ppoll(sources.data(), sources.size(), &limit, nullptr) > 0 && sources[0].revents != 0)
    eventfd_read(wakeEvent.get(), &count);
}

} // namespace tilewire
