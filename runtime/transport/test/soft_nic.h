// Two ConnectX NICs in software, behind the functions that the runtime takes from rdma-core. They
// read entries through that library's own structures, and share no code with the proxy. Whatever a
// NIC or its driver would refuse fails the test.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_TEST_SOFT_NIC_H
#define TILEWIRE_RUNTIME_TRANSPORT_TEST_SOFT_NIC_H

#include "runtime/transport/verbs_port.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <mutex>
#include <thread>

namespace tilewire {

// One may exist at a time.
class SoftNic {
public:
  explicit SoftNic(bool isEthernet) : isEthernet(isEthernet) {
    self = this;
    for (size_t index = 0; index < devices.size(); ++index) {
      std::snprintf(devices[index].name, sizeof(devices[index].name), "mlx5_%zu", index);
      list[index] = &devices[index];
    }
    offerDevices(verbs());
    offerObjects(verbs());
    thread = std::jthread([this](const std::stop_token &ended) {
      for (; !ended.stop_requested(); std::this_thread::yield()) {
        for (const std::scoped_lock lock(mutex); Pair &pair : pairs)
          answerDoorbell(pair);
      }
    });
  }

  ~SoftNic() {
    verbs() = real;
    EXPECT_EQ(objects, 0) << "not everything was destroyed";
  }

  std::atomic<uint64_t> entries = 0;
  std::atomic<bool> isCutOff = false;

private:
  // As rdma-core's, each starts a page.
  template <class T>
  struct alignas(4096) Paged : T {};

  struct Ring {
    ibv_cq_ex verbs;
    uint32_t written;
    Paged<std::array<mlx5_cqe64, 2>> entries;
  };

  struct Pair {
    ibv_qp verbs;
    ibv_qp_attr state;
    std::array<__be32, 2> record;
    uint64_t doorbell;
    uint16_t next;
    uint32_t depth;
    Paged<std::array<char, 64 * MLX5_SEND_WQE_BB>> blocks;
  };

  struct Registration {
    ibv_mr verbs;
    int access;
  };

  static int numberOf(const ibv_context *context) {
    return static_cast<int>(context->device - self->devices.data());
  }

  template <class T>
  static T &make(std::deque<T> &all) {
    ++self->objects;
    return all.emplace_back();
  }

  static int destroy(auto *) {
    --self->objects;
    return 0;
  }

  static void offerDevices(Verbs &table) {
    table.listDevices = [](int *count) { return *count = 2, self->list.data(); };
    table.freeDevices = [](ibv_device **) {};
    table.isMlx5 = [](ibv_device *) { return true; };
    table.close = destroy;
    table.open = [](ibv_device *device) {
      const std::scoped_lock lock(self->mutex);
      verbs_context &opened = make(self->contexts);
      opened.sz = sizeof(opened);
      opened.create_cq_ex = createRing;
      opened.context.device = device;
      opened.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
      return &opened.context;
    };
    table.queryDevice = [](ibv_context *, ibv_device_attr *device) {
      device->atomic_cap = IBV_ATOMIC_HCA;
      device->max_qp_rd_atom = device->max_qp_init_rd_atom = 16;
      device->phys_port_cnt = 2;
      return 0;
    };
    table.queryPort = [](ibv_context *context, uint8_t number, _compat_ibv_port_attr *older) {
      auto &port = *reinterpret_cast<ibv_port_attr *>(older);
      port.state = number == 2 ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
      port.active_mtu = numberOf(context) == 0 ? IBV_MTU_4096 : IBV_MTU_1024;
      port.lid = self->isEthernet ? 0 : 7 + numberOf(context);
      port.max_msg_sz = 100'000;
      port.gid_tbl_len = 4;
      return 0;
    };
    // On Ethernet, a link-local address and then an IPv4 one, each with both versions of RoCE.
    table.queryGid = [](ibv_context *context, uint32_t, uint32_t index, ibv_gid_entry *entry,
                        uint32_t, size_t) {
      entry->gid_index = index;
      entry->gid.global = {index < 2 ? htobe64(0xfe80ULL << 48) : 0,
                           htobe64(7 + numberOf(context))};
      entry->gid_type = !self->isEthernet ? IBV_GID_TYPE_IB
                        : index % 2 == 0  ? IBV_GID_TYPE_ROCE_V1
                                          : IBV_GID_TYPE_ROCE_V2;
      return 0;
    };
  }

  static void offerObjects(Verbs &table) {
    table.destroyDomain = destroy;
    table.destroyRegion = destroy;
    table.destroyCompletions = destroy;
    table.destroyPair = destroy;
    table.createPair = createPair;
    table.modifyPair = modifyPair;
    table.createDomain = [](ibv_context *context) {
      const std::scoped_lock lock(self->mutex);
      return &(make(self->domains) = {context, 0});
    };
    table.createRegion = [](ibv_pd *domain, void *address, size_t bytes, int access) {
      const std::scoped_lock lock(self->mutex);
      const auto key = static_cast<uint32_t>(2 * self->regions.size() + 100);
      make(self->regions) = {{domain->context, domain, address, bytes, 0, key, key + 1}, access};
      return &self->regions.back().verbs;
    };
    table.exportQueues = [](mlx5dv_obj *objects, uint64_t) {
      auto &pair = *reinterpret_cast<Pair *>(objects->qp.in);
      objects->qp.out->dbrec = pair.record.data();
      objects->qp.out->sq = {pair.blocks.data(), pair.depth, MLX5_SEND_WQE_BB};
      objects->qp.out->bf.reg = &pair.doorbell;
      objects->cq.out->buf = reinterpret_cast<Ring *>(objects->cq.in)->entries.data();
      objects->cq.out->cqe_cnt = 2;
      objects->cq.out->cqe_size = sizeof(mlx5_cqe64);
      return 0;
    };
  }

  static ibv_cq_ex *createRing(ibv_context *, ibv_cq_init_attr_ex *options) {
    EXPECT_EQ(options->flags, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);
    const std::scoped_lock lock(self->mutex);
    Ring &ring = make(self->rings);
    for (mlx5_cqe64 &entry : ring.entries)
      entry.op_own = MLX5_CQE_INVALID << 4;
    return &ring.verbs;
  }

  static ibv_qp *createPair(ibv_context *context, ibv_qp_init_attr_ex *options,
                            mlx5dv_qp_init_attr *) {
    const std::scoped_lock lock(self->mutex);
    Pair &pair = make(self->pairs);
    pair.depth = 4 * options->cap.max_send_wr;
    EXPECT_LE(pair.depth * MLX5_SEND_WQE_BB, pair.blocks.size());
    pair.verbs.context = context;
    pair.verbs.pd = options->pd;
    pair.verbs.send_cq = options->send_cq;
    pair.verbs.qp_num = kFirstNumber + self->pairs.size() - 1;
    return &pair.verbs;
  }

  // Each step needs the attributes that the manual of ibv_modify_qp lists.
  static int modifyPair(ibv_qp *verbs, ibv_qp_attr *state, int fields) {
    constexpr std::array kNeeded{IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                                 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                                 IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                                     IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT};
    const std::scoped_lock lock(self->mutex);
    ibv_qp_attr &own = reinterpret_cast<Pair *>(verbs)->state;
    if (state->qp_state != own.qp_state + 1 || state->port_num != 2 ||
        fields != (IBV_QP_STATE | kNeeded.at(own.qp_state)))
      return EINVAL;
    own = *state;
    return 0;
  }

  [[nodiscard]] bool leadsTo(const Pair &from, const Pair &to) const {
    const ibv_ah_attr &path = from.state.ah_attr;
    const unsigned address = 7 + numberOf(to.verbs.context);
    return from.state.qp_state == IBV_QPS_RTS && from.state.dest_qp_num == to.verbs.qp_num &&
           from.state.sq_psn == to.state.rq_psn && from.state.path_mtu == to.state.path_mtu &&
           (isEthernet ? path.is_global != 0 && path.grh.sgid_index == 3 &&
                             be64toh(path.grh.dgid.global.interface_id) == address
                       : path.dlid == address);
  }

  void answerDoorbell(Pair &pair) {
    const uint64_t rung = __atomic_exchange_n(&pair.doorbell, 0, __ATOMIC_ACQUIRE);
    if (rung == 0)
      return;
    EXPECT_EQ(be64toh(rung) >> 8 & 0xffffff, pair.verbs.qp_num);
    const Pair &peer = pairs.at(pair.state.dest_qp_num - kFirstNumber);
    EXPECT_TRUE(leadsTo(pair, peer) && leadsTo(peer, pair));
    const uint32_t end = be32toh(__atomic_load_n(&pair.record[MLX5_SND_DBR], __ATOMIC_ACQUIRE));
    while (pair.next != end) {
      std::array<char, 2 * MLX5_SEND_WQE_BB> entry{};
      auto fetchBlock = [&](size_t i) {
        std::memcpy(&entry[i * MLX5_SEND_WQE_BB],
                    &pair.blocks[(pair.next + i) % pair.depth * MLX5_SEND_WQE_BB],
                    MLX5_SEND_WQE_BB);
      };
      fetchBlock(0);
      const auto control = read<mlx5_wqe_ctrl_seg>(entry.data());
      const uint32_t segments = be32toh(control.qpn_ds) & 0x3f;
      if (segments > 4)
        fetchBlock(1);
      EXPECT_EQ(be32toh(control.opmod_idx_opcode) >> 8 & 0xffff, pair.next);
      if (!isCutOff)
        execute(pair, peer, be32toh(control.opmod_idx_opcode), entry.data() + 16, segments);
      complete(pair);
      pair.next += (segments + 3) / 4;
      ++entries;
    }
  }

  void complete(Pair &pair) const {
    auto &ring = *reinterpret_cast<Ring *>(pair.verbs.send_cq);
    mlx5_err_cqe answer{};
    answer.syndrome = isCutOff ? MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR : 0;
    answer.s_wqe_opcode_qpn = htobe32(pair.verbs.qp_num);
    answer.wqe_counter = htobe16(pair.next);
    answer.op_own = (isCutOff ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ) << 4 | (ring.written / 2 % 2);
    auto *words = reinterpret_cast<uint64_t *>(&ring.entries[ring.written++ % 2]);
    for (size_t i = 0; i < 8; ++i)
      __atomic_store_n(words + i, read<uint64_t>(reinterpret_cast<char *>(&answer) + 8 * i),
                       __ATOMIC_RELEASE);
  }

  template <class T>
  static T read(const char *bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof(T));
    return value;
  }

  // `access` is 0 for a local key.
  char *translate(const Pair &pair, __be32 key, __be64 address, size_t bytes, int access) const {
    const Registration &region = regions.at((be32toh(key) - 100) / 2);
    const uint64_t offset = be64toh(address) - reinterpret_cast<uintptr_t>(region.verbs.addr);
    EXPECT_EQ(be32toh(key), access != 0 ? region.verbs.rkey : region.verbs.lkey);
    EXPECT_EQ(region.verbs.pd, pair.verbs.pd);
    EXPECT_EQ(region.access & pair.state.qp_access_flags & access, access);
    EXPECT_TRUE(offset < region.verbs.length && bytes <= region.verbs.length - offset);
    EXPECT_LE(bytes, 100'000U);
    return static_cast<char *>(region.verbs.addr) + offset;
  }

  void execute(const Pair &pair, const Pair &peer, uint32_t head, const char *rest,
               uint32_t segments) const {
    const uint8_t opcode = head;
    if (opcode == MLX5_OPCODE_NOP)
      return;
    const auto target = read<mlx5_wqe_raddr_seg>(rest);
    auto remote = [&](size_t bytes, int access) {
      return translate(peer, target.rkey, target.raddr, bytes, access);
    };
    if (const uint32_t length = be32toh(read<mlx5_wqe_inl_data_seg>(rest + 16).byte_count);
        opcode == MLX5_OPCODE_RDMA_WRITE && (length & MLX5_INLINE_SEG) != 0) {
      const uint32_t bytes = length & ~MLX5_INLINE_SEG;
      std::memcpy(remote(bytes, IBV_ACCESS_REMOTE_WRITE), rest + 20, bytes);
      return;
    }
    const auto data = read<mlx5_wqe_data_seg>(rest + 16 * (segments - 2));
    const uint32_t bytes = be32toh(data.byte_count);
    char *local = translate(pair, data.lkey, data.addr, bytes, 0);
    if (opcode == MLX5_OPCODE_RDMA_WRITE)
      std::memcpy(remote(bytes, IBV_ACCESS_REMOTE_WRITE), local, bytes);
    else if (opcode == MLX5_OPCODE_RDMA_READ)
      std::memcpy(local, remote(bytes, IBV_ACCESS_REMOTE_READ), bytes);
    else
      update(opcode, rest + 16, remote(bytes, IBV_ACCESS_REMOTE_ATOMIC), local, bytes);
  }

  // Not atomic against a processor, as a NIC's are not.
  static void update(uint8_t opcode, const char *operands, char *word, char *result, size_t bytes) {
    auto operand = [&](size_t i) -> uint64_t {
      return bytes == 8 ? be64toh(read<__be64>(operands + 8 * i))
                        : be32toh(read<__be32>(operands + 4 * i));
    };
    uint64_t old = 0;
    std::memcpy(&old, word, bytes);
    uint64_t next = 0;
    if (opcode == MLX5_OPCODE_ATOMIC_FA) {
      next = old + operand(0);
    } else if (opcode == MLX5_OPCODE_ATOMIC_CS) {
      next = old == operand(1) ? operand(0) : old;
    } else if (opcode == MLX5_OPCODE_ATOMIC_MASKED_FA) {
      // Nothing carries out of a bit that ends a field.
      next = ((old & ~operand(1)) + (operand(0) & ~operand(1))) ^ ((old ^ operand(0)) & operand(1));
    } else {
      EXPECT_EQ(opcode, MLX5_OPCODE_ATOMIC_MASKED_CS);
      const uint64_t mask = ((old ^ operand(1)) & operand(3)) == 0 ? operand(2) : 0;
      next = (old & ~mask) | (operand(0) & mask);
    }
    // Release: a PE that polls the word then sees the NIC's earlier writes.
    if (bytes == 8)
      __atomic_store_n(reinterpret_cast<uint64_t *>(word), next, __ATOMIC_RELEASE);
    else
      __atomic_store_n(reinterpret_cast<uint32_t *>(word), next, __ATOMIC_RELEASE);
    old = bytes == 8 ? old : htobe32(old);
    std::memcpy(result, &old, bytes);
  }

  static constexpr uint32_t kFirstNumber = 0x123450;
  static inline SoftNic *self = nullptr;

  bool isEthernet;
  Verbs real = verbs();
  std::array<ibv_device, 2> devices{}; // NOLINT(bugprone-invalid-enum-*): a C structure.
  std::array<ibv_device *, 3> list{};
  std::atomic<int> objects = 0;
  std::mutex mutex;
  std::deque<verbs_context> contexts;
  std::deque<ibv_pd> domains;
  std::deque<Registration> regions;
  std::deque<Ring> rings;
  std::deque<Pair> pairs;
  std::jthread thread;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_TEST_SOFT_NIC_H
