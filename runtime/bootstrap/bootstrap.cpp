#include "runtime/bootstrap/bootstrap.h"

#include "runtime/base/backoff.h"
#include "runtime/base/error.h"
#include "runtime/bootstrap/socket.h"

#include <chrono>
#include <sstream>
#include <thread>

namespace tilewire {
namespace {

constexpr int kCheckMilliseconds = 20;

std::string exitName(const std::string &job, int pe) { return concat(job, "#", pe); }

void checkNotExited(const std::string &job, int pe) {
  if (connectTo(exitName(job, pe)))
    throw Error("PE ", pe, " exited without joining the job");
}

} // namespace

std::string checkClaim(int pe, int claimedPes, int nPes, const std::function<bool()> &hasJoined) {
  if (claimedPes != nPes || pe <= 0 || pe >= nPes)
    return concat("PE ", pe, " expects ", claimedPes, " PEs, but PE 0 expects ", nPes);
  return hasJoined() ? concat("two processes claim to be PE ", pe) : "";
}

File announceExit(const Identity &identity) {
  return listenAt(exitName(identity.job, identity.pe));
}

Bootstrap::Bootstrap(Identity identity, Check check, std::vector<int> numbers)
    : identity(std::move(identity)), check(std::move(check)), numbers(std::move(numbers)) {
  checkInRange(this->identity);
  if (pe() != 0) {
    joinHub();
    return;
  }
  sockets.resize(nPes());
  // Each peer is answered with an error, or with nothing once all have come.
  auto answer = [&](const std::string &error) {
    for (const File &socket : sockets) {
      if (socket)
        sendMessage(socket, error);
    }
  };
  try {
    if (nPes() > 1)
      acceptPeers();
  } catch (const std::exception &error) {
    answer(error.what());
    throw;
  }
  answer("");
}

// The listener closes before any peer is answered, so the same PEs can meet again under its name.
void Bootstrap::acceptPeers() {
  const File listener = listenAt(identity.job);
  if (!listener)
    throw Error("another process is already PE 0 of this job");
  const uint64_t start = monotonicNanoseconds();
  for (int missing = nPes() - 1; missing > 0;) {
    if (!isReadable(listener, kCheckMilliseconds)) {
      for (int peer = 1; peer < nPes(); ++peer) {
        if (!sockets[peer]) {
          checkNotExited(identity.job, peer);
          check(numberOf(peer), monotonicNanoseconds() - start);
        } else if (isReadable(sockets[peer], 0)) {
          throw peerHasLeft(numberOf(peer));
        }
      }
      continue;
    }
    File socket = acceptFrom(listener);
    int peer = 0;
    int count = 0;
    if (!socket || !(std::istringstream(receiveMessage(socket).value_or("")) >> peer >> count))
      continue;
    const std::string error = checkClaim(peer, count, nPes(), [&] { return bool(sockets[peer]); });
    if (!error.empty()) {
      sendMessage(socket, error);
      throw Error(error);
    }
    sockets[peer] = std::move(socket);
    --missing;
  }
}

void Bootstrap::joinHub() {
  const uint64_t start = monotonicNanoseconds();
  sockets.push_back(connectTo(identity.job));
  while (!sockets[0]) {
    checkNotExited(identity.job, 0);
    check(numberOf(0), monotonicNanoseconds() - start);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    sockets[0] = connectTo(identity.job);
  }
  sendMessage(sockets[0], concat(pe(), " ", nPes()));
  if (const std::string error = receive(0); !error.empty())
    throw Error(error);
}

std::string Bootstrap::receive(int pe, File *file) {
  const uint64_t start = monotonicNanoseconds();
  while (!isReadable(sockets[pe], kCheckMilliseconds))
    check(numberOf(pe), monotonicNanoseconds() - start);
  std::optional<std::string> message = receiveMessage(sockets[pe], file);
  if (!message)
    throw peerHasLeft(numberOf(pe));
  return std::move(*message);
}

std::vector<std::string> Bootstrap::allGather(const std::string &message) {
  std::vector<std::string> messages(nPes(), message);
  if (pe() != 0) {
    sendMessage(sockets[0], message);
    for (std::string &each : messages)
      each = receive(0);
    return messages;
  }
  for (int peer = 1; peer < nPes(); ++peer)
    messages[peer] = receive(peer);
  for (const std::string &each : messages) {
    for (int peer = 1; peer < nPes(); ++peer)
      sendMessage(sockets[peer], each);
  }
  return messages;
}

void Bootstrap::together(const std::function<void()> &step, const std::string &context) {
  std::string first;
  try {
    step();
  } catch (const std::exception &error) {
    first = concat("PE ", numberOf(pe()), ": ", context, error.what());
  }
  if (pe() != 0) {
    sendMessage(sockets[0], first);
    first = receive(0);
  } else {
    for (int peer = 1; peer < nPes(); ++peer) {
      if (std::string theirs = receive(peer); first.empty())
        first = std::move(theirs);
    }
    for (int peer = 1; peer < nPes(); ++peer)
      sendMessage(sockets[peer], first);
  }
  if (!first.empty())
    throw Error(first);
}

File Bootstrap::broadcastFile(int root, File file) {
  if (pe() != 0) {
    if (pe() == root)
      sendMessage(sockets[0], "", file);
    receive(0, &file);
    return file;
  }
  if (root != 0)
    receive(root, &file);
  for (int peer = 1; peer < nPes(); ++peer)
    sendMessage(sockets[peer], "", file);
  return file;
}

} // namespace tilewire
