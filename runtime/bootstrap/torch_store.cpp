// A client of PyTorch's TCPStore, so that a PE under torchrun needs neither PyTorch nor Python. A
// request is a byte for its kind and then its arguments, in the machine's byte order.

#include "runtime/base/backoff.h"
#include "runtime/base/error.h"
#include "runtime/bootstrap/rendezvous.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <thread>

namespace tilewire {
namespace {

enum class Query : char { Validate = 0, Get = 3, Add = 4, Delete = 8, Append = 9 };
constexpr uint32_t kValidationMagic = 0x3c85f7ce;
// PE 0 adds this to an attempt's count of PEs, once all the others have joined it.
constexpr int64_t kStarted = int64_t{1} << 32;

// A process may join several jobs, one after another, through the same store.
std::atomic<int> jobsJoined = 0;

class TorchStore final : public Rendezvous {
public:
  TorchStore(Identity identity, Bootstrap::Check check)
      : identity(std::move(identity)), check(std::move(check)),
        stream(TcpStream::connect(this->identity.address, wait)) {
    ask(Query::Validate, bytesOfValue(kValidationMagic));
    joinAttempt("/tilewire/" + std::to_string(jobsJoined++));
  }

  [[nodiscard]] std::string ownAddress() const override { return localAddress(stream.file()).host; }

  // Each PE appends to one value and counts itself, so it makes a few requests however large the
  // job.
  std::vector<std::string> allGather(const std::string &message) override {
    const std::string key = concat(attempt, "/", gathers++);
    start = monotonicNanoseconds();
    append(key, message);
    for (int64_t count = add(key, 1); count < identity.nPes; count = add(key, 0))
      pause(key);
    std::vector<std::string> messages;
    for (std::optional<std::string> &each : read(key)) {
      if (!each)
        throw Error("two processes claim to be the same PE, and none to be PE ", messages.size());
      messages.push_back(std::move(*each));
    }
    // The store lasts as long as the job and answers anyone, so no memory key is left in it.
    if (add(key + "/read", 1) == identity.nPes) {
      for (const char *suffix : {"", "/count", "/read/count"}) {
        ask(Query::Delete, framed(key + suffix));
        receiveNumber();
      }
    }
    return messages;
  }

private:
  // The store outlives the workers that torchrun restarts, with all that they wrote to it. So PE 0
  // numbers each attempt, and the others join the latest until they see PE 0 start it. That proves
  // that PE 0 was alive after they joined, which the PE 0 of an earlier attempt was not.
  void joinAttempt(const std::string &job) {
    if (identity.pe == 0) {
      attempt = concat(job, "/", add(job, 1));
      append(attempt, "");
      while (add(attempt, 0) < identity.nPes - 1)
        pause(attempt);
      add(attempt, kStarted);
      return;
    }
    bool isInTime = false;
    for (int64_t joined = 0; !isInTime || add(attempt, 0) < kStarted; pause()) {
      if (const int64_t latest = add(job, 0); latest != joined) {
        joined = latest;
        attempt = concat(job, "/", latest);
        append(attempt, "");
        isInTime = add(attempt, 1) < kStarted;
      }
    }
  }

  void pause() {
    wait();
    const uint64_t waited = monotonicNanoseconds() - start;
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(std::clamp(waited / 8, kSecond / 1000, kSecond / 10)));
  }

  // Once a second it also finds which PE has not appended to `key`, and whether it ever will.
  void pause(const std::string &key) {
    if (const uint64_t now = monotonicNanoseconds(); now - std::max(start, looked) > kSecond) {
      looked = now;
      const bool hasExtraPe = add(attempt, 0) % kStarted >= identity.nPes;
      const auto messages = read(key);
      missing = std::ranges::find(messages, std::optional<std::string>()) - messages.begin();
      if (hasExtraPe && missing < identity.nPes)
        throw Error("a PE was restarted while the job was starting, or two processes "
                    "claim to be the same PE");
    }
    pause();
  }

  void require(bool isOpen) const {
    if (!isOpen)
      throw Error("torchrun's store at ", identity.address.host, " has closed");
  }

  void ask(Query query, const std::string &arguments) {
    require(stream.send(static_cast<char>(query) + arguments, wait));
  }

  void append(const std::string &key, const std::string &message) {
    ask(Query::Append, framed(key) + framed(framed(std::to_string(identity.pe)) + framed(message)));
  }

  // Adds to the counter that goes with `key`, and returns its new value.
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
        throw Error("PE ", pe, " expects a larger job than PE ", identity.pe, " does");
      messages[pe] = unframe(rest);
    }
    return messages;
  }

  Identity identity;
  Bootstrap::Check check;
  // The prefix of this attempt's keys, and how many gathers it has made.
  std::string attempt;
  int gathers = 0;
  // When the current wait began, and when it last looked for the PE that is `missing`.
  uint64_t start = monotonicNanoseconds(), looked = 0;
  int missing = 0;
  TcpStream::Wait wait = [this] { check(missing, monotonicNanoseconds() - start); };
  TcpStream stream;
};

} // namespace

std::unique_ptr<Rendezvous> meetAtTorchStore(const Identity &identity, Bootstrap::Check check) {
  return std::make_unique<TorchStore>(identity, std::move(check));
}

} // namespace tilewire
