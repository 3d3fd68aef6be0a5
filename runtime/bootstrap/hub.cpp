// A star of TCP connections round PE 0, for a job whose launcher offers no meeting place.

#include "abi/kernel_abi.h"
#include "runtime/bootstrap/rendezvous.h"
#include "runtime/bootstrap/socket.h"

#include <algorithm>
#include <sstream>
#include <sys/socket.h>

namespace tilewire {
namespace {

// A caller that has not named the job by then is dropped, so that it holds up no PE.
constexpr uint64_t kGreetingTime = 5'000'000'000;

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
    return [=, this, start = tilewire_program_clock()] {
      check(pe, tilewire_program_clock() - start);
    };
  }

  static void require(bool isOpen, int pe) {
    if (!isOpen)
      throw std::runtime_error("PE " + std::to_string(pe) + " has left the job");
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
    send(0, std::to_string(identity.pe) + " " + std::to_string(identity.nPes) + " " + identity.job);
    if (const std::string error = receive(0); !error.empty())
      throw std::runtime_error(error);
  }

  void acceptPeers() {
    streams.resize(identity.nPes);
    std::string error;
    try {
      const File listener = listenOn(identity.address);
      const uint64_t start = tilewire_program_clock();
      for (int missing = 1; missing < identity.nPes;) {
        if (streams[missing].file())
          ++missing;
        else if (isReadable(listener, 20))
          admit(accept(listener));
        else
          check(missing, tilewire_program_clock() - start);
      }
    } catch (const std::runtime_error &failure) {
      error = failure.what();
    }
    for (int pe = 1; pe < identity.nPes; ++pe) {
      if (streams[pe].file())
        send(pe, error);
    }
    if (!error.empty())
      throw std::runtime_error(error);
  }

  // A caller may have gone by now, but a lack of descriptors would last for ever.
  static TcpStream accept(const File &listener) {
    const int socket = accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (errno == EMFILE || errno == ENFILE)
      checkCall(socket, "accept a PE (see `ulimit -n`)");
    return TcpStream(File(socket));
  }

  static std::string greetingOf(const TcpStream &stream) {
    struct Mute {};
    const uint64_t start = tilewire_program_clock();
    auto wait = [&] {
      if (tilewire_program_clock() - start > kGreetingTime)
        throw Mute();
    };
    try {
      std::string greeting;
      return stream.file() && stream.receiveFramed(greeting, wait) ? greeting : "";
    } catch (const Mute &) {
      return "";
    }
  }

  void admit(TcpStream stream) {
    std::istringstream greeting(greetingOf(stream));
    int pe = 0;
    int count = 0;
    std::string job;
    if (!(greeting >> pe >> count).ignore() || !std::getline(greeting, job, '\0'))
      return;
    const bool isOurs = job == identity.job;
    std::string error;
    if (!isOurs)
      error = "another job is meeting at " + identity.address.host + " port " +
              std::to_string(identity.address.port);
    else if (count != identity.nPes || pe <= 0 || pe >= count)
      error = "PE " + std::to_string(pe) + " expects " + std::to_string(count) +
              " PEs, but PE 0 expects " + std::to_string(identity.nPes);
    else if (streams[pe].file())
      error = "two processes claim to be PE " + std::to_string(pe);
    if (error.empty()) {
      streams[pe] = std::move(stream);
      return;
    }
    static_cast<void>(stream.send(framed(error), waitFor(pe)));
    if (isOurs)
      throw std::runtime_error(error);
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
