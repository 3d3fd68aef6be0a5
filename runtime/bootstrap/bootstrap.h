// The channel over which a machine's PEs meet and hand each other memory. It is a star of Unix
// sockets round PE 0, in the abstract namespace, so it leaves no file and opens no port.

#ifndef TILEWIRE_RUNTIME_BOOTSTRAP_BOOTSTRAP_H
#define TILEWIRE_RUNTIME_BOOTSTRAP_BOOTSTRAP_H

#include "runtime/base/error.h"
#include "runtime/base/file.h"
#include "runtime/bootstrap/identity.h"

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tilewire {

// Every function is collective, and throws, naming the PE, if one has left.
class Bootstrap {
public:
  // `check` is called while waiting, with the PE waited for and the nanoseconds that have passed.
  // It throws to give up.
  using Check = std::function<void(int pe, uint64_t waited)>;

  // If these are only one machine's PEs, errors call them by their `numbers` in the job.
  Bootstrap(Identity identity, Check check, std::vector<int> numbers = {});

  [[nodiscard]] int pe() const { return identity.pe; }
  [[nodiscard]] int nPes() const { return identity.nPes; }

  // Every PE's message, in order. A message has at most a few kilobytes.
  std::vector<std::string> allGather(const std::string &message);

  // Runs `step`, and throws on every PE if it threw on some, with `context` before its message. It
  // is also a barrier.
  void together(const std::function<void()> &step, const std::string &context = "");

  // Gives every PE a descriptor of the root's file. Only the root passes one.
  File broadcastFile(int root, File file);

private:
  [[nodiscard]] int numberOf(int pe) const { return numbers.empty() ? pe : numbers[pe]; }
  void acceptPeers();
  void joinHub();
  std::string receive(int pe, File *file = nullptr);

  Identity identity;
  Check check;
  std::vector<int> numbers;
  // PE 0 has a socket for each other PE, and the others have one for PE 0.
  std::vector<File> sockets;
};

inline Error peerHasLeft(int pe) { return Error("PE ", pe, " has left the job"); }

// Why PE 0 must refuse a caller that says it is PE `pe` of `claimedPes`, or empty if it need not.
std::string checkClaim(int pe, int claimedPes, int nPes, const std::function<bool()> &hasJoined);

// While the result is open, PEs that wait for `identity` to join are told that it never will.
File announceExit(const Identity &identity);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BOOTSTRAP_BOOTSTRAP_H
