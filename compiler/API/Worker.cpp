#include "compiler/API/Worker.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/Process.h"

#include <array>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace llvm;
using tilewire::api::Strings;

namespace tilewire {
namespace {

constexpr int kIdleMilliseconds = 10'000;

// `move` is `send` or `recv`.
bool transfer(auto move, int socket, void *data, size_t bytes) {
  for (char *at = static_cast<char *>(data), *end = at + bytes; at != end;) {
    const ssize_t moved = sys::RetryAfterSignal(-1, move, socket, at, end - at, MSG_NOSIGNAL);
    if (moved <= 0)
      return false;
    at += moved;
  }
  return true;
}

// Sends or receives a message: a count, and then each string after its size.
bool transfer(auto move, int socket, Strings &message) {
  auto transferSize = [&](auto &container) {
    size_t size = container.size();
    const bool moved = transfer(move, socket, &size, sizeof size);
    container.resize(moved ? size : container.size());
    return moved;
  };
  return transferSize(message) && all_of(message, [&](std::string &text) {
           return transferSize(text) && transfer(move, socket, text.data(), text.size());
         });
}

// Reads requests from a socket on its standard input, and prints to a file in memory.
class Worker {
public:
  ~Worker() { stop(); }

  // A forked child must not use its parent's worker.
  [[nodiscard]] bool isStarted() const { return owner == getpid(); }

  Error start() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return createStringError("error: cannot start the compiler: " + sys::StrError());
    socket = ends[0];
    log = memfd_create("tilewire-worker", MFD_CLOEXEC);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
    std::string path =
        (sys::path::parent_path(api::build().library) + "/../bin/tilewire-worker").str();
    const std::array<char *, 2> arguments = {path.data(), nullptr};
    const int problem = posix_spawn(&pid, path.c_str(), &files, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (problem != 0) {
      close(socket);
      close(log);
      return createStringError("error: cannot start " + path + ": " + sys::StrError(problem));
    }
    owner = getpid();
    return Error::success();
  }

  bool exchange(Strings &request, Strings &reply) const {
    return transfer(send, socket, request) && transfer(recv, socket, reply);
  }

  // Returns what the worker printed.
  std::string stop() {
    if (!isStarted())
      return "";
    owner = 0;
    // Closing is not enough while a forked child holds the socket too.
    shutdown(socket, SHUT_RDWR);
    close(socket);
    sys::RetryAfterSignal(-1, waitpid, pid, nullptr, 0);
    std::string printed(4096, '\0');
    printed.resize(std::max<ssize_t>(pread(log, printed.data(), printed.size(), 0), 0));
    close(log);
    return printed;
  }

private:
  pid_t owner = 0, pid = 0;
  int socket = -1, log = -1;
};

} // namespace

// A request ends with the caller's working directory, and a reply with its error or an empty
// string.
Expected<Strings> askWorker(Strings request, StringRef name) {
  thread_local Worker worker;
  SmallString<256> directory;
  std::ignore = sys::fs::current_path(directory);
  Strings reply;
  request.emplace_back(directory);
  // A worker that was started earlier may have left since, so only a new one's death is an error.
  if (!worker.isStarted() || !worker.exchange(request, reply)) {
    worker.stop();
    if (Error error = worker.start())
      return error;
    if (!worker.exchange(request, reply))
      return createStringError(name + ": error: LLVM cannot compile this input.\n" +
                               StringRef(worker.stop()).trim());
  }
  if (!reply.back().empty())
    return createStringError(StringRef(reply.back()).rtrim());
  reply.pop_back();
  return reply;
}

void serveRequests(Expected<Strings> (*answer)(ArrayRef<std::string>)) {
  // The signals of the user's terminal and the files of the user's process are not for the worker.
  setsid();
  for (int file = STDERR_FILENO + 1; file < FD_SETSIZE; ++file)
    close(file);
  sys::Process::PreventCoreFiles();
  // A crash prints the steps in progress, such as the library that was being read.
  EnablePrettyStackTrace();
  setBugReportMsg("");
  // The worker ends with its parent, even in the middle of a request.
  std::thread([] {
    pollfd hangUp{STDIN_FILENO, POLLRDHUP, 0};
    sys::RetryAfterSignal(-1, poll, &hangUp, 1, -1);
    _exit(0);
  }).detach();

  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (Strings request;
       poll(&input, 1, kIdleMilliseconds) > 0 && transfer(recv, STDIN_FILENO, request);) {
    std::ignore = sys::fs::set_current_path(request.back());
    Strings reply;
    Error error = answer(ArrayRef(request).drop_back()).moveInto(reply);
    reply.push_back(error ? toString(std::move(error)) + "\n" : "");
    transfer(send, STDIN_FILENO, reply);
  }
}

} // namespace tilewire
