#include "runtime/driver/cpu/sleeping_pool.h"

#include <algorithm>
#include <system_error>

namespace tilewire {

SleepingPool::~SleepingPool() {
  {
    const std::scoped_lock lock(mutex);
    closing = true;
  }
  started.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void SleepingPool::grow(int threads) {
  try {
    for (int member = static_cast<int>(workers.size()) + 1; member < threads; ++member)
      workers.emplace_back([this, member, last = round.number] { serve(member, last); });
  } catch (const std::system_error &) {
    // A smaller team does the same work.
    return;
  }
}

void SleepingPool::run(int threads, TeamBody body, void *context) {
  grow(threads);
  const int members = std::min(threads, static_cast<int>(workers.size()) + 1);
  {
    const std::scoped_lock lock(mutex);
    round = {.number = round.number + 1, .members = members, .body = body, .context = context};
    running = members - 1;
  }
  started.notify_all();
  body(context, 0, members);
  std::unique_lock lock(mutex);
  finished.wait(lock, [this] { return running == 0; });
}

void SleepingPool::serve(int member, uint64_t lastRound) {
  std::unique_lock lock(mutex);
  while (true) {
    started.wait(lock, [&] { return closing || round.number != lastRound; });
    if (closing)
      return;
    const Round current = round;
    lastRound = current.number;
    if (member >= current.members)
      continue;
    lock.unlock();
    current.body(current.context, member, current.members);
    lock.lock();
    if (--running == 0)
      finished.notify_one();
  }
}

} // namespace tilewire
