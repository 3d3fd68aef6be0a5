// What the environment can change about the network.

#ifndef TILEWIRE_RUNTIME_BASE_NETWORK_SETTINGS_H
#define TILEWIRE_RUNTIME_BASE_NETWORK_SETTINGS_H

#include <cstdint>
#include <string>

namespace tilewire {

// Which peers the network carries traffic to.
enum class Transport : uint8_t {
  // Those on other machines.
  Auto,
  // None, so the job must be on one machine.
  P2p,
  // All.
  Network,
  // All, though those on this machine stay mapped.
  NetworkBesideMappings,
};

// What consumes the queues.
enum class NetworkPath : uint8_t { Auto, Proxy, Direct, CautiousProxy };

struct NetworkSettings {
  Transport transport = Transport::Auto;
  NetworkPath path = NetworkPath::Auto;
  std::string interface;
  uint32_t queuesPerPe = 2;
  uint32_t depth = 256;

  [[nodiscard]] bool isForced() const {
    return transport == Transport::Network || transport == Transport::NetworkBesideMappings;
  }
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_NETWORK_SETTINGS_H
