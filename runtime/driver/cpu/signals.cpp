#include "runtime/driver/cpu/signals.h"

#include "runtime/driver/cpu/program_runner.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <limits>
#include <tuple>
#include <ucontext.h>
#include <unistd.h>

namespace tilewire {
namespace {

constexpr long kTickNanoseconds = 100'000'000;
// After a tick that came at a point where the program could not be stopped.
constexpr long kRetryNanoseconds = 1'000'000;

// Handlers find their thread's state by this key, since a use of `thread_local` may allocate.
pthread_key_t signalStateKey;
int tickSignal = 0;
struct sigaction earlierSegv, earlierBus;

class SignalState {
public:
  SignalState() {
    // After a stack overflow, the handler needs a stack of its own.
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0) {
      stack = {.ss_sp = faultStack.data(), .ss_flags = 0, .ss_size = faultStack.size()};
      sigaltstack(&stack, nullptr);
    }
    pthread_setspecific(signalStateKey, this);
  }
  SignalState(const SignalState &) = delete;
  SignalState &operator=(const SignalState &) = delete;

  ~SignalState() {
    if (hasTimer)
      timer_delete(timer);
    if (stack_t stack{}; sigaltstack(nullptr, &stack) == 0 && stack.ss_sp == faultStack.data()) {
      stack.ss_flags = SS_DISABLE;
      sigaltstack(&stack, nullptr);
    }
  }

  static SignalState *find() {
    return static_cast<SignalState *>(pthread_getspecific(signalStateKey));
  }

  // The clock stands still while the thread sleeps, so a tick does not end a sleep with EINTR.
  void tickAfter(long nanoseconds) {
    if (!hasTimer) {
      sigevent event{};
      event.sigev_notify = SIGEV_THREAD_ID;
      event.sigev_signo = tickSignal;
      event._sigev_un._tid = gettid();
      hasTimer = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0;
    }
    expectsTick = true;
    const itimerspec delay{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = nanoseconds}};
    if (hasTimer)
      timer_settime(timer, 0, &delay, nullptr);
  }

  ProgramRunner *volatile runner = nullptr;
  volatile bool expectsTick = false;
  bool hasTimer = false;

private:
  timer_t timer{};
  std::array<std::byte, size_t{64} << 10> faultStack;
};

void reportFault(const ProgramRunner &runner, int signal, const siginfo_t &info) {
  const TilewireProgram *program = runner.program;
  // A handler that was installed after this one passes a fault on by raising it again.
  const bool isRaised = info.si_code <= 0;
  if (program == nullptr || (isRaised && info.si_pid != getpid()))
    return;
  std::array<char, 32> address{};
  // The processor reports no address if it is outside the address space.
  if (!isRaised && info.si_code != SI_KERNEL)
    std::snprintf(address.data(), address.size(), " at %#jx",
                  static_cast<uintmax_t>(reinterpret_cast<uintptr_t>(info.si_addr)));
  std::array<char, 512> text{};
  const int length =
      std::snprintf(text.data(), text.size(),
                    "tilewire: memory fault (%s%s)\n  in kernel `%.200s`, program (%d, %d, %d)\n"
                    "  Run it with `tilewire run --check` to find the line.\n",
                    signal == SIGBUS ? "SIGBUS" : "SIGSEGV", address.data(),
                    runner.launch.kernelName(), program->id[0], program->id[1], program->id[2]);
  std::ignore = write(STDERR_FILENO, text.data(), static_cast<size_t>(length));
}

// The process does not go on, since the kernel may already have overwritten any of its memory.
void onFault(int signal, siginfo_t *info, void *context) {
  if (const SignalState *state = SignalState::find(); state != nullptr && state->runner != nullptr)
    reportFault(*state->runner, signal, *info);

  const struct sigaction &earlier = signal == SIGBUS ? earlierBus : earlierSegv;
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN ||
      (earlier.sa_flags & SA_RESETHAND) != 0) {
    // The instruction faults again when this handler returns.
    sigaction(signal, &earlier, nullptr);
    if (info->si_code <= 0)
      raise(signal);
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

uintptr_t programCounter(const void *context) {
  const mcontext_t &registers = static_cast<const ucontext_t *>(context)->uc_mcontext;
#ifdef __x86_64__
  return registers.gregs[REG_RIP];
#elif defined(__aarch64__)
  return registers.pc;
#else
  return registers.__gregs[REG_PC];
#endif
}

void onTick(int /*signal*/, siginfo_t * /*info*/, void *context) {
  SignalState *state = SignalState::find();
  if (state == nullptr)
    return;
  state->expectsTick = false;
  ProgramRunner *runner = state->runner;
  if (runner == nullptr || runner->launch.request.interrupted == nullptr)
    return;
  const int savedErrno = errno;
  state->tickAfter(kTickNanoseconds);
  if (!runner->tick(programCounter(context)))
    state->tickAfter(kRetryNanoseconds);
  errno = savedErrno;
}

void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags,
            struct sigaction *earlier = nullptr) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  sigaction(signal, &action, earlier);
}

bool isUnused(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL;
}

SignalState *createSignalState() {
  [[maybe_unused]] static const bool isInstalled = [] {
    pthread_key_create(&signalStateKey,
                       [](void *state) { delete static_cast<SignalState *>(state); });
    // A child process inherits no timer.
    pthread_atfork(nullptr, nullptr, [] {
      if (SignalState *state = SignalState::find()) {
        state->hasTimer = false;
        state->expectsTick = false;
      }
    });
    handle(SIGSEGV, onFault, SA_ONSTACK, &earlierSegv);
    handle(SIGBUS, onFault, SA_ONSTACK, &earlierBus);
    // Debuggers let SIGURG pass.
    tickSignal = isUnused(SIGURG) ? SIGURG : SIGRTMAX;
    while (!isUnused(tickSignal) && tickSignal > SIGRTMIN)
      --tickSignal;
    // The handler may leave by a jump, which would not unblock the signal.
    handle(tickSignal, onTick, SA_RESTART | SA_NODEFER);
    return true;
  }();
  return new (std::nothrow) SignalState;
}

} // namespace

void directSignalsTo(ProgramRunner *runner) noexcept {
  thread_local SignalState *state = nullptr;
  if (state == nullptr)
    state = createSignalState();
  if (state == nullptr)
    return;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  state->runner = runner;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (runner != nullptr && runner->launch.request.interrupted != nullptr && !state->expectsTick)
    state->tickAfter(kTickNanoseconds);
}

void sendTick(pthread_t thread) { pthread_kill(thread, tickSignal); }

std::span<const std::byte> mappingOf(const void *function) {
  const auto address = reinterpret_cast<uintptr_t>(function);
  std::ifstream maps("/proc/self/maps");
  char dash = 0;
  for (uintptr_t begin = 0, end = 0; maps >> std::hex >> begin >> dash >> end;) {
    if (begin <= address && address < end)
      return {reinterpret_cast<const std::byte *>(begin), end - begin};
    maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return {};
}

} // namespace tilewire
