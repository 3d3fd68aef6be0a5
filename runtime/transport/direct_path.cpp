// rdma-core makes and connects the queue pairs, and is never asked to post or poll: the producers
// write to its buffers themselves.

#include "runtime/transport/direct_path.h"

#include "device/network/mlx5.h"
#include "runtime/base/error.h"
#include "runtime/bootstrap/tcp.h"
#include "runtime/memory/shared_memory.h"
#include "runtime/transport/verbs_port.h"

#include <algorithm>
#include <map>

namespace tilewire {
namespace {

using device::Mlx5;

constexpr int kRemoteAccess =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
// Each try waits 4.096 microseconds times two to this power, which is about a second.
constexpr uint8_t kAckTimeout = 18, kRetries = 7;
// Twice the queue must fit in half the range of a completion's counter.
constexpr uint32_t kDeepest = 8192;

// What a peer needs to connect to this port. `create` sends it, and then the queue pairs' numbers.
struct PortAddress {
  ibv_gid gid;
  uint32_t lid, mtu, mostFetches, firstSequence;
};

// A device may pin a page only once, and rdma-core packs many small objects into one.
class PinnedPages {
public:
  explicit PinnedPages(const Pin &pin) : pin(pin) {}

  template <class T>
  T *add(T *object, size_t bytes, bool isRegister = false) {
    if (!pin)
      return object;
    char *start = reinterpret_cast<char *>(object);
    const size_t skew = reinterpret_cast<uintptr_t>(start) % pageSize();
    char *&onDevice = pinned[start - skew];
    if (onDevice == nullptr)
      onDevice = pin({start - skew, (skew + bytes + pageSize() - 1) / pageSize() * pageSize()},
                     isRegister);
    return reinterpret_cast<T *>(onDevice + skew);
  }

private:
  const Pin &pin;
  std::map<char *, char *> pinned;
};

class Mlx5Path final : public DirectPath {
public:
  explicit Mlx5Path(const FabricOptions &options)
      : port(choosePort(options)),
        domain(ownVerbs(verbs().createDomain(port.context.get()), verbs().destroyDomain,
                        "make a protection domain")),
        own{port.gid.gid, port.attributes.lid, port.attributes.active_mtu,
            static_cast<uint32_t>(
                std::min(port.device.max_qp_rd_atom, port.device.max_qp_init_rd_atom)),
            static_cast<uint32_t>(std::stoul(makeUniqueId().substr(0, 6), nullptr, 16))} {}

  [[nodiscard]] std::string name() const override {
    return port.context->device->name + (" port " + std::to_string(port.number));
  }

  Region registerMemory(std::span<char> memory, QueueSet *set) override {
    const ibv_mr &region = registerRegion(memory, kRemoteAccess);
    if (set != nullptr)
      set->network().heap_key = region.lkey;
    return {reinterpret_cast<uintptr_t>(memory.data()), region.rkey};
  }

  std::string create(QueueSet &set, const Pin &pin) override {
    TilewireNetwork &network = set.network();
    network.stage_key = registerRegion(set.memory(), 0).lkey;
    network.largest = std::min(port.attributes.max_msg_sz, 1U << 30);
    network.owns_atomics = 1;
    const uint32_t wanted = network.depth;
    std::string endpoint = bytesOfValue(own);
    PinnedPages pages(pin);
    latest = pairs.size();
    for (TilewireQueue &queue : set.queues()) {
      ibv_qp *pair = createPair(wanted);
      mlx5dv_qp sends{};
      mlx5dv_cq answers{};
      mlx5dv_obj objects{};
      objects.qp = {pair, &sends};
      objects.cq = {pair->send_cq, &answers};
      checkVerbs(verbs().exportQueues(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ),
                 "export a queue pair");
      // rdma-core rounds the sizes up, and by the same amount for every queue.
      network.depth = sends.sq.wqe_cnt;
      network.completion_depth = answers.cqe_cnt;
      if (sends.sq.stride != Mlx5::kBlockBytes || answers.cqe_size != Mlx5::kCompletionBytes ||
          network.depth > kDeepest)
        throw Error("the NIC's queues have an unknown shape, or are too deep");
      queue.blocks = pages.add(static_cast<char *>(sends.sq.buf), network.depth * sends.sq.stride);
      queue.completions =
          pages.add(static_cast<char *>(answers.buf), answers.cqe_cnt * answers.cqe_size);
      queue.record = pages.add(sends.dbrec + MLX5_SND_DBR, sizeof(uint32_t));
      queue.doorbell = pages.add(static_cast<uint64_t *>(sends.bf.reg), sizeof(uint64_t), true);
      queue.number = pair->qp_num;
      endpoint += bytesOfValue(pair->qp_num);
    }
    return endpoint;
  }

  // Queue `i` to a PE is paired with that PE's queue `i` to this one.
  void connect(int pe, const std::vector<std::string> &endpoints) override {
    const size_t each = (pairs.size() - latest) / endpoints.size();
    for (size_t index = 0; latest + index < pairs.size(); ++index) {
      const std::string &endpoint = endpoints[index / each];
      PortAddress theirs{};
      uint32_t number = 0;
      endpoint.copy(reinterpret_cast<char *>(&theirs), sizeof(theirs));
      endpoint.copy(reinterpret_cast<char *>(&number), sizeof(number),
                    sizeof(theirs) + (pe * each + index % each) * sizeof(number));
      connectPair(pairs[latest + index].get(), theirs, number);
    }
  }

private:
  const ibv_mr &registerRegion(std::span<char> memory, int access) {
    return *regions.emplace_back(ownVerbs(
        (verbs().createRegion)(domain.get(), memory.data(), memory.size(),
                               IBV_ACCESS_LOCAL_WRITE | access),
        verbs().destroyRegion, "register memory (see `ulimit -l` and TILEWIRE_HEAP_SIZE)"));
  }

  ibv_qp *createPair(uint32_t depth) {
    // Nobody consumes completions: the NIC writes over the old ones.
    ibv_cq_init_attr_ex ring{};
    ring.cqe = 1;
    ring.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
    ring.flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
    completions.push_back(ownVerbs(ibv_cq_ex_to_cq(ibv_create_cq_ex(port.context.get(), &ring)),
                                   verbs().destroyCompletions, "make a completion queue"));

    ibv_qp_init_attr_ex pair{}; // NOLINT(bugprone-invalid-enum-*): unused fields are zero.
    pair.qp_type = IBV_QPT_RC;
    pair.send_cq = pair.recv_cq = completions.back().get();
    // rdma-core leaves room for entries of about four blocks.
    pair.cap = {depth / 4, 0, 1, 0, Mlx5::kInlineBytes};
    pair.comp_mask = IBV_QP_INIT_ATTR_PD;
    pair.pd = domain.get();
    // Otherwise a short read's data could be left in its completion.
    mlx5dv_qp_init_attr direct{}; // NOLINT(bugprone-invalid-enum-*): unused fields are zero.
    direct.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
    direct.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE;
    pairs.push_back(ownVerbs(verbs().createPair(port.context.get(), &pair, &direct),
                             verbs().destroyPair, "make a queue pair"));
    return pairs.back().get();
  }

  void connectPair(ibv_qp *pair, const PortAddress &theirs, uint32_t number) const {
    ibv_qp_attr state{}; // NOLINT(bugprone-invalid-enum-*): unused fields are zero.
    auto enter = [&](ibv_qp_state next, int fields) {
      state.qp_state = next;
      checkVerbs(verbs().modifyPair(pair, &state, IBV_QP_STATE | fields), "connect a queue pair");
    };
    state.port_num = port.number;
    state.qp_access_flags = kRemoteAccess;
    enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

    state.path_mtu = static_cast<ibv_mtu>(std::min(own.mtu, theirs.mtu));
    state.dest_qp_num = number;
    state.rq_psn = theirs.firstSequence;
    state.max_rd_atomic = state.max_dest_rd_atomic = std::min(own.mostFetches, theirs.mostFetches);
    state.ah_attr.dlid = theirs.lid;
    state.ah_attr.port_num = port.number;
    state.ah_attr.is_global = port.gid.gid_type != IBV_GID_TYPE_IB;
    state.ah_attr.grh = {theirs.gid, 0, static_cast<uint8_t>(port.gid.gid_index), UINT8_MAX, 0};
    enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

    state.sq_psn = own.firstSequence;
    state.timeout = kAckTimeout;
    state.retry_cnt = state.rnr_retry = kRetries;
    enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_MAX_QP_RD_ATOMIC);
  }

  VerbsPort port;
  VerbsObject<ibv_pd> domain;
  PortAddress own;
  std::vector<VerbsObject<ibv_mr>> regions;
  std::vector<VerbsObject<ibv_cq>> completions;
  std::vector<VerbsObject<ibv_qp>> pairs;
  // Where the pairs of the last set start.
  size_t latest = 0;
};

} // namespace

std::unique_ptr<DirectPath> openDirectPath(const FabricOptions &options) {
  return std::make_unique<Mlx5Path>(options);
}

} // namespace tilewire
