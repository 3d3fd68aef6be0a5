// A star of TCP connections round PE 0, for a job whose launcher offers no meeting place.

#include "runtime/base/backoff.h"
#include "runtime/base/error.h"
#include "runtime/bootstrap/rendezvous.h"
#include "runtime/bootstrap/socket.h"

#include <algorithm>
#include <sstream>
#include <sys/socket.h>

namespace tilewire {
namespace {

// A caller that has not named the job by then is dropped, so that it holds up no PE.
constexpr uint64_t kHandshakeTimeout = 5 * kSecond;

class Hub final : public Rendezvous {
public:
  Hub(Identity identity, Bootstrap::Check check)
      : identity(std::move(identity)), check(std::move(check)) {
    if (this->identity.pe == 0)
      acceptPeers();
    else
      join();
  }

  [[nodiscard]] std::string ownAddress() const override {
    return identity.nPes > 1 ? localAddress(streams.back().file()).host : "";
  }

  std::vector<std::string> allGather(const std::string &message) override {
    std::string all = framed(message);
    if (identity.pe != 0) {
      send(0, message);
      all = receive(0);
    } else {
      for (int pe = 1; pe < identity.nPes; ++pe)
        all += framed(receive(pe));
      for (int pe = 1; pe < identity.nPes; ++pe)
        send(pe, all);
    }
    std::vector<std::string> messages(identity.nPes);
    std::string_view rest = all;
    std::ranges::generate(messages, [&] { return unframe(rest); });
    return messages;
  }

private:
  [[nodiscard]] TcpStream::Wait waitFor(int pe) const {
    return [=, this, start = monotonicNanoseconds()] { check(pe, monotonicNanoseconds() - start); };
  }

  static void require(bool isOpen, int pe) {
    if (!isOpen)
      throw peerHasLeft(pe);
  }

  void send(int pe, const std::string &text) const {
    require(streams[pe].send(framed(text), waitFor(pe)), pe);
  }

  [[nodiscard]] std::string receive(int pe) const {
    std::string text;
    require(streams[pe].receiveFramed(text, waitFor(pe)), pe);
    return text;
  }

  void join() {
    streams.push_back(TcpStream::connect(identity.address, waitFor(0)));
    send(0, concat(identity.pe, " ", identity.nPes, " ", identity.job));
    if (const std::string error = receive(0); !error.empty())
      throw Error(error);
  }

  void acceptPeers() {
    streams.resize(identity.nPes);
    std::string error;
    try {
      const File listener = listenOn(identity.address);
      const uint64_t start = monotonicNanoseconds();
      for (int missing = 1; missing < identity.nPes;) {
        if (streams[missing].file())
          ++missing;
        else if (isReadable(listener, 20))
          admit(accept(listener));
        else
          check(missing, monotonicNanoseconds() - start);
      }
    } catch (const std::runtime_error &failure) {
      error = failure.what();
    }
    for (int pe = 1; pe < identity.nPes; ++pe) {
      if (streams[pe].file())
        send(pe, error);
    }
    if (!error.empty())
      throw Error(error);
  }

  // A caller may have gone by now, but a lack of descriptors would last for ever.
  static TcpStream accept(const File &listener) {
    const int socket = accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (errno == EMFILE || errno == ENFILE)
      checkCall(socket, "accept a PE (see `ulimit -n`)");
    return TcpStream(File(socket));
  }

  static std::string readHandshake(const TcpStream &stream) {
    struct TimedOut {};
    const uint64_t start = monotonicNanoseconds();
    auto wait = [&] {
      if (monotonicNanoseconds() - start > kHandshakeTimeout)
        throw TimedOut();
    };
    try {
      std::string handshake;
      return stream.file() && stream.receiveFramed(handshake, wait) ? handshake : "";
    } catch (const TimedOut &) {
      return "";
    }
  }

  void admit(TcpStream stream) {
    std::istringstream handshake(readHandshake(stream));
    int pe = 0;
    int count = 0;
    std::string job;
    if (!(handshake >> pe >> count).ignore() || !std::getline(handshake, job, '\0'))
      return;
    const bool isOurs = job == identity.job;
    const std::string error =
        isOurs ? checkClaim(pe, count, identity.nPes, [&] { return bool(streams[pe].file()); })
               : concat("another job is meeting at ", identity.address.host, " port ",
                        identity.address.port);
    if (error.empty()) {
      streams[pe] = std::move(stream);
      return;
    }
    static_cast<void>(stream.send(framed(error), waitFor(pe)));
    if (isOurs)
      throw Error(error);
  }

  Identity identity;
  Bootstrap::Check check;
  // PE 0 has one for each other PE, and the others have one for PE 0.
  std::vector<TcpStream> streams;
};

} // namespace

std::unique_ptr<Rendezvous> meetAtHub(const Identity &identity, Bootstrap::Check check) {
  return std::make_unique<Hub>(identity, std::move(check));
}

} // namespace tilewire
