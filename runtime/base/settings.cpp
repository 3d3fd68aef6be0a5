#include "runtime/base/settings.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <strings.h>

namespace tilewire {
namespace {

const char *variable(const char *name) {
  const char *text = std::getenv(name);
  return text != nullptr && *text != '\0' ? text : nullptr;
}

[[noreturn]] void refuse(const char *name, const char *expected) {
  throw std::invalid_argument(std::string(name) + " must be " + expected + ", not '" +
                              variable(name) + "'");
}

// A positive number, times `unit`. If `scaled`, K, M, G or T may follow, and then B or iB.
std::optional<uint64_t> quantity(const char *name, double unit, bool scaled, const char *expected) {
  const char *text = variable(name);
  if (text == nullptr)
    return std::nullopt;
  char *end = nullptr;
  double value = std::strtod(text, &end) * unit;
  std::string_view rest = end;
  if (scaled && !rest.empty()) {
    const size_t power = std::string_view("KMGT").find(static_cast<char>(std::toupper(rest[0])));
    if (power != std::string_view::npos) {
      value = std::ldexp(value, 10 * static_cast<int>(power + 1));
      rest.remove_prefix(1);
    }
    if (rest == "B" || rest == "iB")
      rest = {};
  }
  if (!rest.empty() || !(value >= 1))
    refuse(name, expected);
  return static_cast<uint64_t>(std::min(value, 0x1p62));
}

// The position of the variable's value among `choices`, or 0 if it is not set.
template <class Choice>
Choice choice(const char *name, std::initializer_list<std::string_view> choices,
              const char *expected) {
  if (variable(name) == nullptr)
    return {};
  const auto *found = std::ranges::find(choices, variable(name));
  if (found == choices.end())
    refuse(name, expected);
  return static_cast<Choice>(found - choices.begin());
}

NetworkSettings networkFromEnvironment() {
  NetworkSettings network;
  network.transport =
      choice<Transport>("TILEWIRE_TRANSPORT", {"auto", "p2p", "network"}, "auto, p2p or network");
  if (const char *off = variable("MORI_DISABLE_P2P");
      off != nullptr && strcasecmp(off, "ON") == 0 && network.transport == Transport::Auto)
    network.transport = Transport::NetworkBesideMappings;
  network.path =
      choice<NetworkPath>("TILEWIRE_NETWORK_PATH", {"auto", "proxy", "direct", "cautious"},
                          "auto, proxy, direct or cautious");
  if (const char *interface = variable("TILEWIRE_NETWORK_INTERFACE"))
    network.interface = interface;
  for (const char *name : {"MORI_NUM_QP_PER_PE", "TILEWIRE_NETWORK_QUEUES"}) {
    constexpr const char *kExpected = "a number from 1 to 64";
    const uint64_t queues = quantity(name, 1, false, kExpected).value_or(network.queuesPerPe);
    if (queues > 64)
      refuse(name, kExpected);
    network.queuesPerPe = queues;
  }
  constexpr const char *kDepth = "TILEWIRE_NETWORK_DEPTH";
  constexpr const char *kDepths = "a power of two from 4 to 8192";
  const uint64_t depth = quantity(kDepth, 1, false, kDepths).value_or(network.depth);
  if (depth < 4 || depth > 8192 || !std::has_single_bit(depth))
    refuse(kDepth, kDepths);
  network.depth = depth;
  return network;
}

} // namespace

Settings Settings::fromEnvironment(size_t heapBytes) {
  Settings settings;
  settings.network = networkFromEnvironment();
  settings.multicast = choice<bool>("TILEWIRE_MULTICAST", {"off", "on"}, "off or on");
  settings.heapBytes = std::min(heapBytes, size_t{1} << 62);
  for (const char *name : {"TILEWIRE_HEAP_SIZE", "SHMEM_SYMMETRIC_SIZE", "MORI_SHMEM_HEAP_SIZE",
                           "NVSHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE"}) {
    if (settings.heapBytes == 0)
      settings.heapBytes = quantity(name, 1, true, "a size such as 512M or 2G").value_or(0);
  }
  settings.timeout = quantity("TILEWIRE_TIMEOUT", kSecond, false, "a positive number of seconds")
                         .value_or(settings.timeout);
  settings.deadline =
      quantity("TILEWIRE_RUN_DEADLINE", 1, false, "a time").value_or(settings.deadline);
  settings.supervisor =
      static_cast<int>(quantity("TILEWIRE_RUN_SUPERVISOR", 1, false, "a process").value_or(0));
  return settings;
}

} // namespace tilewire
