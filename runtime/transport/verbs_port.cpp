#include "runtime/transport/verbs_port.h"

#include <optional>

#include "runtime/base/error.h"

namespace tilewire {
namespace {

// On Ethernet, the routable kind of RoCE, and an IPv4 address before any other.
std::optional<ibv_gid_entry> chooseGid(const VerbsPort &port) {
  std::optional<ibv_gid_entry> chosen;
  for (int index = 0; index < port.attributes.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    if (verbs().queryGid(port.context.get(), port.number, index, &entry, 0, sizeof(entry)) != 0 ||
        entry.gid_type == IBV_GID_TYPE_ROCE_V1)
      continue;
    if (entry.gid_type == IBV_GID_TYPE_IB || entry.gid.global.subnet_prefix == 0)
      return entry;
    chosen = entry;
  }
  return chosen;
}

// The NIC's first port that can carry a job.
std::optional<VerbsPort> openPort(ibv_device *device) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-*): the queries below fill it in.
  VerbsPort port{{verbs().open(device), verbs().close}, 1, {}, {}, {}};
  // A NIC reports atomics only if it does them in the host's byte order.
  if (!port.context || verbs().queryDevice(port.context.get(), &port.device) != 0 ||
      port.device.atomic_cap == IBV_ATOMIC_NONE)
    return std::nullopt;
  for (; port.number <= port.device.phys_port_cnt; ++port.number) {
    // The exported function fills in the start of the structure, under an older name.
    auto *older = reinterpret_cast<_compat_ibv_port_attr *>(&port.attributes);
    if (verbs().queryPort(port.context.get(), port.number, older) != 0 ||
        port.attributes.state != IBV_PORT_ACTIVE)
      continue;
    if (const std::optional<ibv_gid_entry> gid = chooseGid(port)) {
      port.gid = *gid;
      return port;
    }
  }
  return std::nullopt;
}

} // namespace

Verbs &verbs() {
  static Verbs functions;
  return functions;
}

VerbsPort choosePort(const FabricOptions &options) {
  int count = 0;
  const std::unique_ptr<ibv_device *, void (*)(ibv_device **)> devices(verbs().listDevices(&count),
                                                                       verbs().freeDevices);
  std::vector<VerbsPort> ports;
  for (ibv_device *device : std::span(devices.get(), devices ? count : 0)) {
    if (!verbs().isMlx5(device) ||
        (!options.interface.empty() && options.interface != device->name))
      continue;
    if (std::optional<VerbsPort> port = openPort(device))
      ports.push_back(std::move(*port));
  }
  if (ports.empty())
    throw Error("there is no mlx5 NIC ",
                options.interface.empty() ? "" : "named '" + options.interface + "' ",
                "with atomics and an active port");
  return std::move(ports[options.localRank % ports.size()]);
}

} // namespace tilewire
