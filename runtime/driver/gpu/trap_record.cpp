#include "runtime/driver/gpu/trap_record.h"

#include "runtime/driver/gpu/pinned.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

namespace tilewire::gpu {
namespace {

struct Traps {
  std::mutex mutex;
  const uint64_t *record = nullptr;
  // The text of each trap, by its number. Number 0 means that no kernel has trapped.
  std::vector<std::string> texts{""};
  // A kernel that is loaded again keeps its numbers.
  std::map<std::vector<std::string>, int32_t> firsts;
  bool isExplained = false;
};

// Never destroyed, since a kernel may outlast the process's destructors.
Traps &traps() {
  static auto *instance = new Traps;
  return *instance;
}

void printUnexplainedTrap() {
  if (const std::string text = traps().isExplained ? "" : explainTrap(); !text.empty())
    std::fprintf(stderr, "tilewire: %s\n", text.c_str());
}

} // namespace

TrapNumbers registerTraps(const Driver &driver, const std::vector<std::string> &texts) {
  Traps &all = traps();
  // Outside the lock, since a failure asks for an explanation.
  static const Pinned<uint64_t> *record = new Pinned<uint64_t>(driver);
  const std::scoped_lock lock(all.mutex);
  if (std::exchange(all.record, &**record) == nullptr)
    std::atexit(printUnexplainedTrap);
  const auto [entry, isNew] = all.firsts.try_emplace(texts, all.texts.size());
  if (isNew)
    all.texts.insert(all.texts.end(), texts.begin(), texts.end());
  return {record->onGpu(), entry->second};
}

std::string explainTrap() {
  Traps &all = traps();
  const std::scoped_lock lock(all.mutex);
  const uint64_t word = all.record != nullptr ? __atomic_load_n(all.record, __ATOMIC_RELAXED) : 0;
  const uint64_t number = word >> 32;
  if (number == 0 || number >= all.texts.size())
    return "";
  std::string text = all.texts[number];
  if (const size_t place = text.rfind("{}"); place != std::string::npos)
    text.replace(place, 2, std::to_string(static_cast<int32_t>(word)));
  all.isExplained = true;
  return text;
}

} // namespace tilewire::gpu
