#include "runtime/base/backoff.h"
#include "runtime/base/error.h"
#include "runtime/base/shared_library.h"
#include "runtime/bootstrap/rendezvous.h"

#include <pmix.h>

#include <atomic>
#include <future>

namespace tilewire {
namespace {

struct Library {
  // PMIx loads plug-ins that expect to see its symbols.
  SharedLibrary library{"libpmix.so.2", RTLD_GLOBAL};
  decltype(&PMIx_Init) init = TILEWIRE_FIND(library, PMIx_Init);
  decltype(&PMIx_Finalize) finalize = TILEWIRE_FIND(library, PMIx_Finalize);
  decltype(&PMIx_Put) put = TILEWIRE_FIND(library, PMIx_Put);
  decltype(&PMIx_Commit) commit = TILEWIRE_FIND(library, PMIx_Commit);
  decltype(&PMIx_Fence_nb) fence = TILEWIRE_FIND(library, PMIx_Fence_nb);
  decltype(&PMIx_Get) get = TILEWIRE_FIND(library, PMIx_Get);
  decltype(&PMIx_Error_string) errorText = TILEWIRE_FIND(library, PMIx_Error_string);
  decltype(&PMIx_Get_version) version = TILEWIRE_FIND(library, PMIx_Get_version);
};

// A server takes a process that exits without a word for one that has crashed, and may not take it
// back once it has gone. So there is one session, which lasts as long as the process.
class Session : public Library {
public:
  Session() { check(init(&self, nullptr, 0), "reach the launcher"); }
  ~Session() {
    if (getpid() == process)
      finalize(nullptr, 0);
  }

  void check(pmix_status_t status, const char *action) const {
    if (status != PMIX_SUCCESS)
      throw Error("PMIx cannot ", action, ": ", errorText(status));
  }

  pmix_proc_t self{};
  std::atomic<int> gathers = 0;

private:
  pid_t process = getpid();
};

class Pmix final : public Rendezvous {
public:
  Pmix(Session &session, int nPes, Bootstrap::Check check)
      : session(session), nPes(nPes), check(std::move(check)) {}

  std::vector<std::string> allGather(const std::string &message) override {
    const std::string key = "tilewire." + std::to_string(session.gathers++);
    // PMIx does not keep an empty value.
    std::string text = framed(message);
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {text.data(), text.size()};
    session.check(session.put(PMIX_GLOBAL, key.c_str(), &value), "publish a value");
    session.check(session.commit(), "publish a value");
    fence();

    std::vector<std::string> messages;
    for (pmix_proc_t peer = session.self; std::ssize(messages) < nPes;) {
      peer.rank = messages.size();
      pmix_value_t *theirs = nullptr;
      session.check(session.get(&peer, key.c_str(), nullptr, 0, &theirs), "read a peer's value");
      std::string_view bytes(theirs->data.bo.bytes, theirs->data.bo.size);
      messages.push_back(unframe(bytes));
      std::free(theirs->data.bo.bytes);
      std::free(theirs);
    }
    return messages;
  }

private:
  void fence() {
    // The callback frees this, since the caller may have given up by then.
    struct Pending {
      pmix_info_t collect{};
      std::promise<pmix_status_t> outcome;
    };
    auto *pending = new Pending;
    std::string_view(PMIX_COLLECT_DATA).copy(pending->collect.key, PMIX_MAX_KEYLEN);
    pending->collect.value.type = PMIX_BOOL;
    pending->collect.value.data.flag = true;
    auto finish = [](pmix_status_t status, void *argument) {
      const std::unique_ptr<Pending> owned(static_cast<Pending *>(argument));
      owned->outcome.set_value(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status);
    };
    std::future<pmix_status_t> outcome = pending->outcome.get_future();
    if (const pmix_status_t status =
            session.fence(nullptr, 0, &pending->collect, 1, finish, pending))
      finish(status, pending);
    const uint64_t start = monotonicNanoseconds();
    while (outcome.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
      check(-1, monotonicNanoseconds() - start);
    session.check(outcome.get(), "wait for the other PEs");
  }

  Session &session;
  int nPes;
  Bootstrap::Check check;
};

} // namespace

std::unique_ptr<Rendezvous> meetThroughPmix(const Identity &identity, Bootstrap::Check check) {
  static Session session;
  return std::make_unique<Pmix>(session, identity.nPes, std::move(check));
}

std::string describePmix() {
  const std::string version = Library().version();
  return version.substr(0, version.find(" ("));
}

} // namespace tilewire
