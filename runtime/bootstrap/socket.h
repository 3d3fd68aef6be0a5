// Message sockets between processes of one user on one machine.

#ifndef TILEWIRE_RUNTIME_BOOTSTRAP_SOCKET_H
#define TILEWIRE_RUNTIME_BOOTSTRAP_SOCKET_H

#include "runtime/base/file.h"

#include <optional>
#include <string>

namespace tilewire {

// Empty if the name is taken.
File listenAt(const std::string &name);

// Empty if nothing of this user listens there, or its queue is full.
File connectTo(const std::string &name);

// Empty if the caller was another user's.
File acceptFrom(const File &listener);

// Whether there is something to read or accept, or the other end has closed.
bool isReadable(const File &socket, int milliseconds);

// False if the other end has closed.
bool sendMessage(const File &socket, const std::string &message, const File &attachment = File());

// Nothing if the other end has closed.
std::optional<std::string> receiveMessage(const File &socket, File *attachment = nullptr);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BOOTSTRAP_SOCKET_H
