#include "runtime/transport/network.h"

#include "runtime/base/backoff.h"
#include "runtime/base/error.h"

#include <algorithm>

namespace tilewire {
namespace {

// A lost PE must be named before the waits for it time out.
uint64_t peerTimeoutFor(uint64_t timeout) { return std::clamp(timeout / 2, kSecond, 60 * kSecond); }

FabricOptions fabricOptions(const NetworkSettings &settings, bool oneMachine) {
  FabricOptions options;
  options.oneMachine = oneMachine;
  options.interface = settings.interface;
  options.cautious = settings.path == NetworkPath::CautiousProxy;
  return options;
}

std::vector<int64_t> spread(const Placement &placement, const TilewireSegment &local,
                            bool includesNeighbours) {
  std::vector<int64_t> offsets(placement.nPes(), TILEWIRE_UNMAPPED);
  for (const int pe : placement.neighbours()) {
    if (includesNeighbours || pe == placement.pe())
      offsets[pe] = local.offsets[placement.localRank(pe)];
  }
  return offsets;
}

} // namespace

std::unique_ptr<Network> Network::openIfNeeded(Placement &placement,
                                               const NetworkSettings &settings, uint64_t timeout) {
  if (!settings.isForced() && !placement.spansMachines())
    return nullptr;
  FabricOptions options = fabricOptions(settings, !placement.spansMachines());
  options.address = placement.address();
  options.localRank = placement.localRank(placement.pe());
  std::unique_ptr<Network> network;
  const std::vector<std::string> choices = placement.gather([&] {
    if (settings.transport == Transport::P2p)
      throw Error("TILEWIRE_TRANSPORT=p2p, but this job spans machines");
    try {
      network.reset(new Network(placement, settings, peerTimeoutFor(timeout), openFabric(options)));
    } catch (const std::runtime_error &error) {
      throw Error("the job needs the network transport: ", error.what());
    }
    const std::string &name = network->fabric->traits().name;
    return concat("provider ", name.substr(0, name.find(' ')), ", transport ",
                  static_cast<int>(settings.transport), ", path ", static_cast<int>(settings.path),
                  " and ", settings.queuesPerPe, " queues");
  });
  for (int pe = 1; pe < placement.nPes(); ++pe) {
    if (choices[pe] != choices[0])
      throw Error("the PEs' networks differ: PE 0 has ", choices[0], ", and PE ", pe, " has ",
                  choices[pe]);
  }
  network->chooseDirectPath(options);
  network->exchangeAddresses();
  return network;
}

Network::Network(Placement &placement, const NetworkSettings &settings, uint64_t peerTimeout,
                 std::unique_ptr<Fabric> opened)
    : placement(placement), settings(settings), fabric(std::move(opened)),
      liveness(*fabric, placement.pe(), placement.nPes(), peerTimeout),
      progress(*fabric, liveness, peerTimeout) {}

// The fabric closes while the transfers that it may still name exist.
Network::~Network() {
  progress.stop();
  fabric.reset();
}

bool Network::pins() const { return direct || fabric->traits().pins; }

std::vector<int64_t> Network::routesFor(const TilewireSegment &local) const {
  return spread(placement, local, !settings.isForced());
}

// A job on one machine has no use for a NIC unless it asks for one.
void Network::chooseDirectPath(const FabricOptions &options) {
  const bool isDemanded = settings.path == NetworkPath::Direct;
  if (!isDemanded && (settings.path != NetworkPath::Auto || options.oneMachine))
    return;
  const std::vector<std::string> names = placement.gather([&] {
    try {
      direct = openDirectPath(options);
      return direct->name();
    } catch (const std::runtime_error &error) {
      if (isDemanded)
        throw Error("TILEWIRE_NETWORK_PATH=direct, but ", error.what());
      return std::string();
    }
  });
  if (std::ranges::count(names, "") != 0)
    direct.reset();
}

void Network::exchangeAddresses() {
  fabric->setPeers(placement.gather([&] { return fabric->address(); }));
  liveness.setPeers(exchange([&] { return liveness.statusBlock(); }));
}

void Network::connectGlobals(std::span<char> pages) {
  openWindow(*ports.front(), TILEWIRE_WINDOW_GLOBALS, pages);
}

TilewireNetwork *Network::connect(std::shared_ptr<HeapMemory> memory, const Pin &pin) {
  const TilewireSegment heap = memory->segment();
  Port &port = *ports.emplace_back(
      new Port{std::move(memory),
               QueueSet({placement.nPes(), settings.queuesPerPe, settings.depth},
                        spread(placement, heap, settings.transport != Transport::Network)),
               std::vector<Windows>(placement.nPes())});
  TilewireNetwork &network = port.set.network();
  network.neighbours = placement.neighbours().data();
  network.n_neighbours = placement.neighbours().size();
  network.first_heap = heap.base + heap.offsets[0];
  network.heap_stride = network.n_neighbours > 1 ? heap.offsets[1] - heap.offsets[0] : heap.bytes;
  const std::vector<std::string> endpoints = placement.gather([&] {
    if (pin)
      pin(port.set.memory(), false);
    return direct ? direct->create(port.set, pin) : "";
  });
  // The exchange that follows keeps every PE from sending before its peers are connected.
  if (direct)
    direct->connect(placement.pe(), endpoints);
  openWindow(port, TILEWIRE_WINDOW_HEAP, {heap.base, heap.bytes});
  if (!direct)
    progress.serve(port.set, port.windows, placement.pe(),
                   pin ? Proxy::Producers::AreWatched : Proxy::Producers::Call);
  if (!pin)
    progress.installCallbacks(port.set);
  progress.start();
  return &network;
}

std::vector<Region> Network::exchange(const std::function<Region()> &registerMemory) {
  Region own;
  const std::vector<std::string> endpoints = placement.gather([&] {
    own = progress.exclusively(registerMemory);
    return bytesOfValue(Region{own.base, own.key});
  });
  std::vector<Region> regions(endpoints.size());
  for (size_t pe = 0; pe < endpoints.size(); ++pe)
    endpoints[pe].copy(reinterpret_cast<char *>(&regions[pe]), sizeof(Region));
  regions[placement.pe()] = own;
  return regions;
}

void Network::openWindow(Port &port, int window, std::span<char> memory) {
  const std::vector<Region> regions = exchange([&] {
    return direct ? direct->registerMemory(memory,
                                           window == TILEWIRE_WINDOW_HEAP ? &port.set : nullptr)
                  : fabric->registerMemory(memory, Fabric::Access::Remote);
  });
  progress.exclusively([&] {
    for (TilewireQueue &queue : port.set.queues()) {
      const Region &region = port.windows[queue.pe][window] = regions[queue.pe];
      if (direct)
        queue.windows[window] = {region.base, static_cast<uint32_t>(region.key)};
    }
  });
}

bool Network::hasLeft(int pe) {
  return progress.exclusively([&] { return liveness.hasLeft(pe, monotonicNanoseconds()); });
}

bool Network::isStuck(int pe, uint64_t now) {
  return progress.exclusively([&] { return liveness.isStuck(pe, now); });
}

void Network::markStuckUntil(uint64_t time) {
  progress.exclusively([&] { liveness.markStuckUntil(time); });
}

std::optional<Notice> Network::notice() {
  if (failure() == nullptr)
    return std::nullopt;
  return progress.exclusively([&] { return liveness.failureNotice(); });
}

void Network::leave() {
  progress.exclusively([&] { liveness.leave(); });
}

bool Network::isOver() {
  progress.poll();
  return failure() != nullptr ||
         progress.exclusively([&] { return liveness.allHaveLeft(monotonicNanoseconds()); });
}

void Network::quit(Notice::Kind kind, int status) {
  progress.exclusively([&] {
    liveness.announce(Notice{kind, static_cast<uint32_t>(placement.pe()), status},
                      monotonicNanoseconds());
  });
  for (Backoff backoff; failure() == nullptr; backoff.pause())
    progress.poll();
  stop();
}

std::vector<std::pair<std::string, std::string>> describeNetwork(const NetworkSettings &settings) {
  std::vector<std::pair<std::string, std::string>> rows;
  auto add = [&](const char *name, auto describe) {
    try {
      rows.emplace_back(name, describe());
    } catch (const std::runtime_error &error) {
      rows.emplace_back(name, std::string("missing: ") + error.what());
    }
  };
  add("loopback", [&] { return "libfabric, " + describeFabric(fabricOptions(settings, true)); });
  add("proxy", [&] { return "libfabric, " + describeFabric(fabricOptions(settings, false)); });
  add("direct", [&] { return openDirectPath(fabricOptions(settings, false))->name(); });
  add("pmix", describePmix);
  return rows;
}

} // namespace tilewire
