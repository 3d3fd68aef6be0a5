#include "runtime/bootstrap/socket.h"

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace tilewire {
namespace {

constexpr size_t kLongestMessage = 1 << 16;

// Any user can list the addresses, which are also short, so they hold only a hash of the name.
struct Address {
  explicit Address(const std::string &name) {
    uint64_t hash = 0xcbf29ce484222325; // FNV-1a
    for (const unsigned char byte : name)
      hash = (hash ^ byte) * 0x100000001b3;
    length = offsetof(sockaddr_un, sun_path) + 1 +
             std::snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "tilewire.%u.%llx",
                           geteuid(), static_cast<unsigned long long>(hash));
  }

  [[nodiscard]] const sockaddr *get() const { return reinterpret_cast<const sockaddr *>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t length;
};

File makeSocket() {
  return File(checkCall(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                        "create a socket"));
}

// An abstract address has no permissions of its own.
File ifSameUser(File socket) {
  ucred peer{};
  socklen_t length = sizeof(peer);
  checkCall(getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length), "identify a peer");
  return peer.uid == geteuid() ? std::move(socket) : File();
}

// A message header with room for one descriptor.
struct MessageHeader {
  explicit MessageHeader(std::string &text) : data{text.data(), text.size()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec data;
  msghdr header{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

} // namespace

File listenAt(const std::string &name) {
  File listener = makeSocket();
  const Address address(name);
  const int result = bind(listener.get(), address.get(), address.length);
  if (result < 0 && errno == EADDRINUSE)
    return {};
  checkCall(result, "bind a socket");
  checkCall(listen(listener.get(), SOMAXCONN), "listen on a socket");
  return listener;
}

File connectTo(const std::string &name) {
  File connection = makeSocket();
  const Address address(name);
  if (connect(connection.get(), address.get(), address.length) < 0)
    return {};
  checkCall(fcntl(connection.get(), F_SETFL, 0), "make a socket blocking");
  return ifSameUser(std::move(connection));
}

File acceptFrom(const File &listener) {
  return ifSameUser(
      File(checkCall(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept a peer")));
}

bool isReadable(const File &socket, int milliseconds) {
  pollfd request{.fd = socket.get(), .events = POLLIN, .revents = 0};
  return poll(&request, 1, milliseconds) > 0;
}

bool sendMessage(const File &socket, const std::string &message, const File &attachment) {
  // The first byte tells an empty message from a closed socket.
  std::string text = '\n' + message;
  MessageHeader packet(text);
  if (attachment) {
    cmsghdr *control = CMSG_FIRSTHDR(&packet.header);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof(int));
    const int descriptor = attachment.get();
    std::memcpy(CMSG_DATA(control), &descriptor, sizeof(int));
  } else {
    packet.header.msg_controllen = 0;
  }
  const ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket.get(), &packet.header, MSG_NOSIGNAL));
  if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
    return false;
  checkCall(sent, "send to a peer");
  return true;
}

std::optional<std::string> receiveMessage(const File &socket, File *attachment) {
  std::string text(kLongestMessage, '\0');
  MessageHeader packet(text);
  const ssize_t length =
      TEMP_FAILURE_RETRY(recvmsg(socket.get(), &packet.header, MSG_CMSG_CLOEXEC));
  if (length == 0 || (length < 0 && errno == ECONNRESET))
    return std::nullopt;
  checkCall(length, "receive from a peer");
  if (const cmsghdr *control = CMSG_FIRSTHDR(&packet.header)) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(control), sizeof(int));
    File received(descriptor);
    if (attachment != nullptr)
      *attachment = std::move(received);
  }
  return text.substr(1, length - 1);
}

} // namespace tilewire
