// A client of PyTorch's TCPStore, so that a PE under torchrun needs neither PyTorch nor Python. A
// request is a byte for its kind and then its arguments, in the machine's byte order.

#include "abi/kernel_abi.h"
#include "runtime/bootstrap/rendezvous.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <thread>

namespace tilewire {
namespace {

enum class Query : char { Validate = 0, Get = 3, Add = 4, Delete = 8, Append = 9 };
constexpr uint32_t kGreeting = 0x3c85f7ce;
constexpr uint64_t kSecond = 1'000'000'000;

// A process may join several jobs, one after another, through the same store.
std::atomic<int> gatherings = 0;

class TorchStore final : public Rendezvous {
public:
  TorchStore(Identity identity, Bootstrap::Check check)
      : identity(std::move(identity)), check(std::move(check)),
        stream(TcpStream::connect(this->identity.address, wait)) {
    ask(Query::Validate, bytesOfValue(kGreeting));
  }

  [[nodiscard]] std::string ownAddress() const override { return localAddress(stream.file()).host; }

  // Each PE appends to one value and counts itself, so it makes a few requests however large the
  // job.
  std::vector<std::string> allGather(const std::string &message) override {
    const std::string key = "/tilewire/" + identity.job + std::to_string(gatherings++);
    start = tilewire_program_clock();
    ask(Query::Append, framed(key) + framed(framed(std::to_string(identity.pe)) + framed(message)));
    uint64_t looked = start;
    for (int64_t count = add(key, 1); count < identity.nPes; count = add(key, 0)) {
      const uint64_t now = tilewire_program_clock();
      if (now - looked > kSecond) {
        looked = now;
        const auto messages = read(key);
        missing = std::ranges::find(messages, std::optional<std::string>()) - messages.begin();
      }
      wait();
      std::this_thread::sleep_for(
          std::chrono::nanoseconds(std::clamp((now - start) / 8, kSecond / 1000, kSecond / 10)));
    }
    std::vector<std::string> messages;
    for (std::optional<std::string> &each : read(key)) {
      if (!each)
        throw std::runtime_error("two processes claim to be the same PE, and none to be PE " +
                                 std::to_string(messages.size()));
      messages.push_back(std::move(*each));
    }
    // The store lasts as long as the job and answers anyone, so no memory key is left in it.
    if (add(key + "/read", 1) == identity.nPes) {
      ask(Query::Delete, framed(key));
      receiveNumber();
    }
    return messages;
  }

private:
  void require(bool isOpen) const {
    if (!isOpen)
      throw std::runtime_error("torchrun's store at " + identity.address.host + " has closed");
  }

  void ask(Query query, const std::string &arguments) {
    require(stream.send(static_cast<char>(query) + arguments, wait));
  }

  int64_t add(const std::string &key, int64_t amount) {
    ask(Query::Add, framed(key + "/count") + bytesOfValue(amount));
    return receiveNumber();
  }

  int64_t receiveNumber() {
    int64_t number = 0;
    require(stream.receive(&number, sizeof(number), wait));
    return number;
  }

  std::vector<std::optional<std::string>> read(const std::string &key) {
    ask(Query::Get, framed(key));
    std::string value;
    require(stream.receiveFramed(value, wait));
    std::vector<std::optional<std::string>> messages(identity.nPes);
    for (std::string_view rest = value; !rest.empty();) {
      const int pe = std::stoi(unframe(rest));
      if (pe >= identity.nPes)
        throw std::runtime_error("PE " + std::to_string(pe) + " expects a larger job than PE " +
                                 std::to_string(identity.pe) + " does");
      messages[pe] = unframe(rest);
    }
    return messages;
  }

  Identity identity;
  Bootstrap::Check check;
  uint64_t start = tilewire_program_clock();
  int missing = 0;
  TcpStream::Wait wait = [this] { check(missing, tilewire_program_clock() - start); };
  TcpStream stream;
};

} // namespace

std::unique_ptr<Rendezvous> meetAtTorchStore(const Identity &identity, Bootstrap::Check check) {
  return std::make_unique<TorchStore>(identity, std::move(check));
}

} // namespace tilewire
