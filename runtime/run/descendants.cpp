#include "runtime/run/descendants.h"

#include "runtime/base/file.h"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <vector>

namespace tilewire::run {
namespace {

// Not every kernel has /proc/self/task/*/children.
std::vector<pid_t> children() {
  std::vector<pid_t> found;
  std::error_code error;
  for (const auto &entry : std::filesystem::directory_iterator("/proc", error)) {
    const pid_t process = std::strtol(entry.path().filename().c_str(), nullptr, 10);
    std::ostringstream text;
    if (process == 0 || !(text << std::ifstream(entry.path() / "stat").rdbuf()))
      continue;
    // The state and the parent follow the name, which may hold any character.
    const std::string line = text.str();
    char state = 0;
    pid_t parent = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
    if (parent == getpid())
      found.push_back(process);
  }
  return found;
}

} // namespace

void adoptOrphans() { checkCall(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphaned processes"); }

// A child's number cannot be reused until it is reaped here, so no stranger is ever signalled.
void killDescendants() {
  for (bool killed = true; killed;) {
    std::vector<pid_t> victims = children();
    std::erase_if(victims, [](pid_t child) { return kill(child, SIGKILL) != 0; });
    for (const pid_t child : victims)
      waitpid(child, nullptr, 0);
    killed = !victims.empty();
  }
}

} // namespace tilewire::run
