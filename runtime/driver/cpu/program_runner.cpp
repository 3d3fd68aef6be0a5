// The functions of abi/kernel_abi.h.

#include "runtime/driver/cpu/program_runner.h"

#include "runtime/base/backoff.h"
#include "runtime/driver/cpu/job_hooks.h"

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <unistd.h>

namespace tilewire {
namespace {

thread_local ProgramRunner *threadRunner = nullptr;

class FormattedText {
public:
  FormattedText(const char *format, va_list arguments) : view(format) {
    if (const int length = vasprintf(&text, format, arguments); length >= 0)
      view = {text, static_cast<size_t>(length)};
    else
      text = nullptr;
  }
  FormattedText(const FormattedText &) = delete;
  FormattedText &operator=(const FormattedText &) = delete;
  ~FormattedText() { std::free(text); }

  // The bare format if memory has run out.
  std::string_view view;

private:
  char *text = nullptr;
};

// Outside a launch there is no caller to take an error.
[[noreturn]] void exitWith(std::string_view reason) {
  std::fprintf(stderr, "tilewire: %.*s\n", static_cast<int>(reason.size()), reason.data());
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

void yieldOutsideLaunch() {
  thread_local Backoff backoff(Backoff::Scope::ManyWaits);
  if (!backoff.pause())
    return;
  if (const std::string reason = jobFailure(currentJobState()); !reason.empty())
    exitWith(reason);
}

} // namespace

ProgramRunner::ProgramRunner(ActiveLaunch &launch) : launch(launch) { threadRunner = this; }

ProgramRunner::~ProgramRunner() { threadRunner = nullptr; }

ProgramRunner *ProgramRunner::ofThisThread() { return threadRunner; }

} // namespace tilewire

using tilewire::threadRunner;

const TilewireProgram *tilewire_current_program() {
  if (threadRunner != nullptr)
    return &threadRunner->program();
  thread_local TilewireProgram only{.id = {}, .count = {1, 1, 1}, .arena = nullptr, .state = {}};
  only.state = tilewire::currentJobState();
  return &only;
}

void tilewire_program_yield() {
  if (threadRunner != nullptr)
    threadRunner->yield();
  else
    tilewire::yieldOutsideLaunch();
}

void tilewire_program_fail(const char *format, ...) {
  tilewire::ProgramRunner *runner = threadRunner;
  {
    // Scoped, because abandoning the program runs no destructor.
    va_list arguments;
    va_start(arguments, format);
    const tilewire::FormattedText reason(format, arguments);
    va_end(arguments);
    if (runner == nullptr)
      tilewire::exitWith(reason.view);
    runner->launch.fail(TILEWIRE_LAUNCH_PROGRAM_FAILED, &runner->program(), reason.view);
  }
  runner->abandon();
  __builtin_unreachable();
}

void tilewire_program_print(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const tilewire::FormattedText text(format, arguments);
  va_end(arguments);

  // One write, so that other processes on the same pipe cannot split the text either.
  flockfile(stdout);
  std::fflush(stdout);
  for (std::string_view left = text.view; !left.empty();) {
    const ssize_t written = write(STDOUT_FILENO, left.data(), left.size());
    if (written >= 0)
      left.remove_prefix(static_cast<size_t>(written));
    else if (errno != EINTR)
      break;
  }
  funlockfile(stdout);
}

uint64_t tilewire_program_clock() { return tilewire::monotonicNanoseconds(); }
