#include "runtime/run/output_relay.h"

#include "runtime/base/backoff.h"

#include <array>
#include <fcntl.h>
#include <poll.h>

namespace tilewire::run {
namespace {

// A prompt has no end of line, so it goes out once its PE has been silent for this long.
constexpr int kPromptMilliseconds = 500;
constexpr size_t kLongestLine = 1 << 20;

} // namespace

File OutputRelay::open(int destination) {
  std::array<int, 2> ends{};
  checkCall(pipe2(ends.data(), O_CLOEXEC), "create a pipe for a PE's output");
  streams.push_back({File(ends[0]), destination, ""});
  return File(ends[1]);
}

void OutputRelay::start() { thread = std::thread(&OutputRelay::run, this); }

void OutputRelay::finish() {
  if (thread.joinable())
    thread.join();
}

void OutputRelay::Stream::read() {
  std::array<char, 1 << 16> buffer;
  const ssize_t length = TEMP_FAILURE_RETRY(::read(pipe.get(), buffer.data(), buffer.size()));
  if (length <= 0) {
    flush(pending.size());
    pipe = File();
    return;
  }
  pending.append(buffer.data(), length);
  lastRead = monotonicNanoseconds();
  flush(pending.size() > kLongestLine ? pending.size() : pending.find_last_of("\r\n") + 1);
}

void OutputRelay::Stream::flush(size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t written = write(destination, pending.data() + done, bytes - done);
    if (written >= 0) {
      done += written;
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd room{.fd = destination, .events = POLLOUT, .revents = 0};
      poll(&room, 1, -1);
    } else {
      // The PE then finds out as it would have with no relay.
      pipe = File();
      break;
    }
  }
  pending.erase(0, bytes);
}

void OutputRelay::run() {
  std::vector<pollfd> requests;
  while (!streams.empty()) {
    requests.clear();
    for (const Stream &stream : streams)
      requests.push_back({.fd = stream.pipe.get(), .events = POLLIN, .revents = 0});
    poll(requests.data(), requests.size(), kPromptMilliseconds);
    const uint64_t now = monotonicNanoseconds();
    for (size_t index = 0; index < streams.size(); ++index) {
      Stream &stream = streams[index];
      if (requests[index].revents != 0)
        stream.read();
      else if (now - stream.lastRead >= kPromptMilliseconds * uint64_t{1'000'000})
        stream.flush(stream.pending.size());
    }
    std::erase_if(streams, [](const Stream &stream) { return !stream.pipe; });
  }
}

} // namespace tilewire::run
