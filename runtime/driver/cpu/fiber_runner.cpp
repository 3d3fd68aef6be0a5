#include "runtime/base/backoff.h"
#include "runtime/base/text.h"
#include "runtime/driver/cpu/arena.h"
#include "runtime/driver/cpu/fiber_context.h"
#include "runtime/driver/cpu/fiber_stack.h"
#include "runtime/driver/cpu/program_runner.h"
#include "runtime/driver/cpu/thread_team.h"
#include "runtime/pe/kernel_thread.h"

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

namespace tilewire {
namespace {

// How often a new program polls before its thread turns to others. Most waits for a program that is
// running on another thread end within this.
constexpr int kSpinPolls = 32;
// What a thread keeps for its next launch.
constexpr size_t kKeptFibers = 256;
constexpr uint64_t kKeptArenaBytes = uint64_t{64} << 20;

// A grid whose programs start and end more often than this is busy, however much they poll.
constexpr std::chrono::milliseconds kSettlingTime{200};
constexpr std::chrono::seconds kStallLimitAlone{5};
constexpr std::chrono::seconds kStallLimitInJob{60};

struct Fiber {
  FiberStack stack;
  FiberContext context;
  Arena arena;
  TilewireProgram program{};
  int spinsLeft = 0;
  bool ended = false;
};

// A thread's fibers: first those of its live programs, oldest first, then spare ones.
using Fibers = std::vector<std::unique_ptr<Fiber>>;

// No counter here guards other data, so all accesses are relaxed.
struct GridProgress {
  ActiveLaunch &launch;
  alignas(128) std::atomic<uint64_t> next{0};
  alignas(128) std::atomic<uint64_t> liveFibers{0};

  [[nodiscard]] uint64_t started() const {
    return std::min(launch.programs, next.load(std::memory_order_relaxed));
  }
  [[nodiscard]] uint64_t unstarted() const { return launch.programs - started(); }
  [[nodiscard]] uint64_t live() const { return liveFibers.load(std::memory_order_relaxed); }
};

class FiberRunner final : public ProgramRunner {
public:
  FiberRunner(GridProgress &grid, Fibers &fibers, int member, int members)
      : ProgramRunner(grid.launch, member == 0), grid(grid), fibers(fibers),
        members(static_cast<uint64_t>(members)) {}

  void run() {
    while (!launch.failed() && hasWork()) {
      const bool progressed = resumeLivePrograms() || startPrograms();
      if (!progressed && backoff.pause(std::max<size_t>(1, live)))
        checkWhileWaiting();
    }
  }

  void yield() override {
    if (running->spinsLeft > 0) {
      --running->spinsLeft;
      relaxCore();
    } else {
      running->context.suspend();
    }
  }

  [[noreturn]] void abandon() override {
    running->ended = true;
    running->context.suspend();
    __builtin_unreachable();
  }

private:
  bool preempt() override {
    isPreempted = true;
    running->context.suspend();
    return true;
  }

  // The launching thread stays to the end, because it alone can notice an interrupt.
  [[nodiscard]] bool hasWork() const {
    return live != 0 || grid.unstarted() != 0 ||
           (isLaunchingThread && launch.request.interrupted != nullptr && grid.live() != 0);
  }

  // A fiber goes on to further programs while no older one on its thread is waiting.
  static void runPrograms(void *argument) {
    auto &self = *static_cast<FiberRunner *>(argument);
    Fiber &fiber = *self.running;
    ActiveLaunch &launch = self.launch;
    const auto body = launch.kernel.descriptor.run;
    const uint64_t *arguments = launch.request.arguments;
    do {
      const uint64_t position = self.grid.next.fetch_add(1, std::memory_order_relaxed);
      if (position >= launch.programs)
        break;
      fiber.program = launch.programAt(position, fiber.arena.data());
      fiber.spinsLeft = kSpinPolls;
      body(arguments, &fiber.program);
      // Release: whoever sees this also sees every barrier that the program passed as complete.
      if (!launch.hasEndedProgram.load(std::memory_order_relaxed))
        launch.hasEndedProgram.store(true, std::memory_order_release);
    } while (self.live == 1 && !launch.failed());
    self.abandon();
  }

  // Returns whether the fiber ended.
  bool resume(Fiber &fiber) {
    running = &fiber;
    program = &fiber.program;
    for (fiber.context.resume(); std::exchange(isPreempted, false); fiber.context.resume())
      launch.checkInterrupt(program);
    program = nullptr;
    if (!fiber.ended)
      return false;
    --live;
    grid.liveFibers.fetch_sub(1, std::memory_order_relaxed);
    return true;
  }

  // Lets each live program poll. Returns whether any ended.
  bool resumeLivePrograms() {
    const size_t before = live;
    size_t waiting = 0;
    for (size_t index = 0; index < before && !launch.failed(); ++index)
      if (!resume(*fibers[index]))
        std::swap(fibers[waiting++], fibers[index]);
    return live != before;
  }

  // A fiber cannot move, so a thread that gathered all the waiting programs would later run them
  // alone. The shares add up to every unfinished program, so some thread can always start one.
  [[nodiscard]] bool isBelowFairShare() const {
    const uint64_t unstarted = grid.unstarted();
    return unstarted != 0 && live * members < unstarted + grid.live();
  }

  // Returns whether any started. The batch grows with the number waiting, which keeps the cost of
  // a grid-wide barrier linear in the size of the grid.
  bool startPrograms() {
    bool startedAny = false;
    for (size_t batch = 1 + (live / 2); batch != 0 && isBelowFairShare(); --batch) {
      Fiber *fiber = launch.failed() ? nullptr : spareFiber();
      if (fiber == nullptr)
        break;
      fiber->ended = false;
      fiber->context.prepare(fiber->stack.memory(), runPrograms, this);
      ++live;
      grid.liveFibers.fetch_add(1, std::memory_order_relaxed);
      startedAny = true;
      resume(*fiber);
    }
    return startedAny;
  }

  // Null if there is no stack or arena for one. A live program may yet end and free its own.
  Fiber *spareFiber() {
    if (live == fibers.size()) {
      auto fiber = isExhausted ? nullptr : std::make_unique<Fiber>();
      isExhausted = fiber == nullptr || fiber->stack.memory().empty();
      if (isExhausted)
        return nullptr;
      fibers.push_back(std::move(fiber));
    }
    if (fibers[live]->arena.reserve(launch.kernel.descriptor.arena_bytes))
      return fibers[live].get();
    if (live == 0)
      launch.failForLackOfArena();
    fibers.erase(fibers.begin() + static_cast<std::ptrdiff_t>(live));
    isExhausted = true;
    return nullptr;
  }

  void checkWhileWaiting() {
    const uint64_t now = monotonicNanoseconds();
    const std::pair seen(grid.started(), grid.live());
    if (stallStart == 0 || seen != stalledAt) {
      stallStart = now;
      stalledAt = seen;
    }
    const std::chrono::nanoseconds stalled(now - stallStart);
    if (stalled > kSettlingTime)
      thread.notePolling();
    launch.checkWhileWaiting(live != 0 ? &fibers.front()->program : nullptr, isLaunchingThread);
    if (!std::exchange(isExhausted, false) || grid.unstarted() == 0)
      return;

    const std::chrono::nanoseconds limit = launch.request.stallLimit.value_or(
        launch.state != nullptr ? kStallLimitInJob : kStallLimitAlone);
    if (stalled > limit)
      launch.fail(Error::OutOfResources, nullptr,
                  concat(grid.live(),
                         " programs are waiting, and there is no room to "
                         "start the other ",
                         grid.unstarted(),
                         ". Each needs memory for its tensors and a stack, of which "
                         "vm.max_map_count allows ",
                         FiberStack::limit(), ". Use a smaller grid, or raise that setting."));
  }

  GridProgress &grid;
  Fibers &fibers;
  const uint64_t members;
  size_t live = 0;
  Fiber *running = nullptr;
  bool isPreempted = false;
  Backoff backoff{Backoff::Scope::ManyWaits};
  KernelThread thread{launch.hasEndedProgram};
  // Set when a new fiber was refused, and cleared once a millisecond to try again.
  bool isExhausted = false;
  uint64_t stallStart = 0;
  std::pair<uint64_t, uint64_t> stalledAt;
};

void releaseSurplus(Fibers &fibers) {
  size_t kept = 0;
  for (uint64_t bytes = 0; kept < std::min(fibers.size(), kKeptFibers) && bytes < kKeptArenaBytes;)
    bytes += fibers[kept++]->arena.capacity();
  fibers.resize(kept);
}

void runMember(void *context, int member, int members) noexcept {
  thread_local Fibers fibers;
  auto &grid = *static_cast<GridProgress *>(context);
  try {
    FiberRunner(grid, fibers, member, members).run();
    releaseSurplus(fibers);
  } catch (const std::exception &error) {
    fibers.clear();
    grid.launch.fail(Error::OutOfResources, nullptr, error.what());
  }
}

} // namespace

void runOnFibers(ActiveLaunch &launch) {
  GridProgress grid{.launch = launch};
  runOnThreadTeam(launch.request.threads, runMember, &grid);
}

} // namespace tilewire
