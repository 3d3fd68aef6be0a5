// The device library's entries against those that rdma-core's own header builds.

#include "device/network/mlx5.h"
#include "device/platform/cpu_memory.h"
#include "runtime/transport/mlx5_consumer.h"

#include <gtest/gtest.h>
#include <infiniband/mlx5dv.h>

#include <array>
#include <cstring>
#include <vector>

namespace tilewire {
namespace {

using device::AtomicOp;
using device::Mlx5;
using device::Verb;
using device::Work;
using Bytes = std::vector<uint8_t>;

constexpr uint32_t kDepth = 4, kNumber = 0xabcdef, kRemoteKey = 0x11223344, kLocalKey = 0x55667788;
constexpr uint64_t kRemote = 0x0102030405060708, kLocal = 0x1112131415161718;
constexpr uint64_t kValue = 0xa1a2a3a4a5a6a7a8, kExpected = 0xb1b2b3b4b5b6b7b8;
// In the queue's last block, and past the wrap of the 16-bit counter.
constexpr uint64_t kPosition = 0x1ffff;

template <class... Parts>
Bytes join(const Parts &...parts) {
  Bytes bytes;
  (bytes.insert(bytes.end(), reinterpret_cast<const uint8_t *>(&parts),
                reinterpret_cast<const uint8_t *>(&parts) + sizeof(parts)),
   ...);
  return bytes;
}

mlx5_wqe_ctrl_seg control(uint8_t opcode, uint8_t segments, uint8_t modifier = 0, uint8_t flags = 0,
                          uint64_t position = kPosition) {
  mlx5_wqe_ctrl_seg segment{};
  mlx5dv_set_ctrl_seg(&segment, position, opcode, modifier, kNumber,
                      MLX5_WQE_CTRL_CQ_UPDATE | flags, segments, 0, 0);
  return segment;
}

mlx5_wqe_raddr_seg remote() { return {htobe64(kRemote), htobe32(kRemoteKey), 0}; }

mlx5_wqe_data_seg local(uint32_t bytes) {
  mlx5_wqe_data_seg segment{};
  mlx5dv_set_data_seg(&segment, bytes, kLocalKey, kLocal);
  return segment;
}

Work work(Verb verb, uint32_t bytes, AtomicOp op = {}) {
  return {verb,       op,        false,   bytes,
          kRemoteKey, kLocalKey, kRemote, reinterpret_cast<void *>(kLocal),
          kValue,     kExpected};
}

class Mlx5Format : public testing::Test {
protected:
  Mlx5Format() {
    queue.blocks = blocks.data();
    queue.completions = reinterpret_cast<char *>(completions.data());
    queue.record = &record;
    queue.number = kNumber;
  }

  [[nodiscard]] Bytes at(uint64_t position, size_t count) const {
    Bytes bytes(count);
    for (size_t i = 0; i < count; ++i)
      bytes[i] = blocks[(position * MLX5_SEND_WQE_BB + i) % blocks.size()];
    return bytes;
  }

  void expectEntry(const Work &work, const Bytes &expected) {
    blocks.fill(0x5a);
    Mlx5::write(device::CpuMemory(), queue, kDepth, kPosition, work);
    EXPECT_EQ(at(kPosition, expected.size()), expected);
  }

  device::Progress progress(uint64_t end) {
    return Mlx5::progress(device::CpuMemory(), queue, completions.size(), end);
  }

  alignas(64) std::array<char, kDepth * MLX5_SEND_WQE_BB> blocks{};
  std::array<mlx5_cqe64, 2> completions{};
  uint32_t record = 0;
  TilewireQueue queue{};
};

TEST_F(Mlx5Format, WritesAndReads) {
  expectEntry(work(Verb::Write, 70000),
              join(control(MLX5_OPCODE_RDMA_WRITE, 3), remote(), local(70000)));
  Work fenced = work(Verb::Read, 5);
  fenced.fenced = true;
  expectEntry(fenced,
              join(control(MLX5_OPCODE_RDMA_READ, 3, 0, MLX5_WQE_CTRL_FENCE), remote(), local(5)));
}

TEST_F(Mlx5Format, InlineWritesOfEverySize) {
  std::array<char, 29> text{"twenty-eight bytes of inline"};
  for (uint32_t bytes = 1; bytes <= Mlx5::kInlineBytes; ++bytes) {
    const mlx5_wqe_inl_data_seg length{htobe32(bytes | MLX5_INLINE_SEG)};
    const uint8_t segments = 2 + (sizeof(length) + bytes + 15) / 16;
    auto expected = [&](const auto &data) {
      Bytes entry = join(control(MLX5_OPCODE_RDMA_WRITE, segments), remote(), length, data);
      entry.resize(entry.size() - sizeof(data) + bytes);
      return entry;
    };
    Work write = work(Verb::WriteInline, bytes);
    write.local = text.data();
    expectEntry(write, expected(text));
    write.local = nullptr;
    if (bytes <= sizeof(kValue))
      expectEntry(write, expected(kValue));
  }
}

TEST_F(Mlx5Format, StandardAtomics) {
  expectEntry(work(Verb::Atomic, 8, AtomicOp::Add),
              join(control(MLX5_OPCODE_ATOMIC_FA, 4), remote(),
                   mlx5_wqe_atomic_seg{htobe64(kValue), 0}, local(8)));
  expectEntry(work(Verb::Atomic, 8, AtomicOp::CompareSwap),
              join(control(MLX5_OPCODE_ATOMIC_CS, 4), remote(),
                   mlx5_wqe_atomic_seg{htobe64(kValue), htobe64(kExpected)}, local(8)));
}

// The header has the opcodes of these, but no segment for their operands: an addend and the bits
// that do not carry, or a new value, an expected one and a mask for each.
TEST_F(Mlx5Format, MaskedAtomics) {
  const uint32_t value = htobe32(static_cast<uint32_t>(kValue));
  const uint32_t all = UINT32_MAX;
  auto expectNarrow = [&](AtomicOp op, uint8_t opcode, std::array<uint32_t, 4> operands) {
    expectEntry(work(Verb::Atomic, 4, op),
                join(control(opcode, 4, 8), remote(), operands, local(4)));
  };
  expectNarrow(AtomicOp::Add, MLX5_OPCODE_ATOMIC_MASKED_FA, {value, 0, 0, 0});
  expectNarrow(AtomicOp::Xor, MLX5_OPCODE_ATOMIC_MASKED_FA, {value, all, 0, 0});
  expectNarrow(AtomicOp::Swap, MLX5_OPCODE_ATOMIC_MASKED_CS, {value, 0, all, 0});
  expectNarrow(AtomicOp::And, MLX5_OPCODE_ATOMIC_MASKED_CS, {0, 0, ~value, 0});
  expectNarrow(AtomicOp::Or, MLX5_OPCODE_ATOMIC_MASKED_CS, {all, 0, value, 0});
  expectNarrow(AtomicOp::CompareSwap, MLX5_OPCODE_ATOMIC_MASKED_CS,
               {value, htobe32(static_cast<uint32_t>(kExpected)), all, all});

  // This one goes round the end of the queue.
  expectEntry(work(Verb::Atomic, 8, AtomicOp::Swap),
              join(control(MLX5_OPCODE_ATOMIC_MASKED_CS, 5, 9), remote(),
                   std::array<uint64_t, 4>{htobe64(kValue), 0, UINT64_MAX, 0}, local(8)));
  EXPECT_EQ(at(kPosition + 2, 16), join(control(MLX5_OPCODE_NOP, 1, 0, 0, kPosition + 2)));
}

TEST_F(Mlx5Format, TheDoorbellTakesTheStartOfTheLastEntry) {
  uint64_t doorbell = 0;
  queue.doorbell = &doorbell;
  Mlx5::write(device::CpuMemory(), queue, kDepth, kPosition + 1, work(Verb::Write, 1));
  Mlx5::ring(device::CpuMemory(), queue, kDepth, kPosition + 2);
  EXPECT_EQ(record, htobe32(1));
  Bytes start = join(control(MLX5_OPCODE_RDMA_WRITE, 3, 0, 0, kPosition + 1));
  start.resize(8);
  EXPECT_EQ(join(doorbell), start);
}

TEST_F(Mlx5Format, ReadsANicsCompletions) {
  for (mlx5_cqe64 &entry : completions)
    entry.op_own = MLX5_CQE_INVALID << 4;
  EXPECT_FALSE(progress(1).reached);
  completions[1].sop_drop_qpn = htobe32(MLX5_OPCODE_RDMA_WRITE << 24 | kNumber);
  completions[1].wqe_counter = htobe16(0xffff);
  completions[1].op_own = MLX5_CQE_REQ << 4 | MLX5_CQE_OWNER_MASK;
  EXPECT_TRUE(progress(kPosition).reached);
  EXPECT_TRUE(progress(kPosition + 1).reached);
  EXPECT_FALSE(progress(kPosition + 2).reached);

  mlx5_err_cqe error{};
  error.syndrome = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
  error.op_own = MLX5_CQE_REQ_ERR << 4;
  std::memcpy(static_cast<void *>(completions.data()), &error, sizeof(error));
  EXPECT_EQ(progress(kPosition).error, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
}

TEST_F(Mlx5Format, TheProxyWritesANicsCompletions) {
  mlx5::complete(queue, kPosition + 1);
  EXPECT_EQ(mlx5dv_get_cqe_opcode(completions.data()), MLX5_CQE_REQ);
  EXPECT_EQ(be16toh(completions[0].wqe_counter), 0xffff);
  EXPECT_EQ(be32toh(completions[0].sop_drop_qpn), kNumber);
  mlx5::fail(queue);
  mlx5_err_cqe error{};
  std::memcpy(&error, completions.data(), sizeof(error));
  EXPECT_EQ(error.op_own >> 4, MLX5_CQE_REQ_ERR);
  EXPECT_EQ(error.syndrome, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR);
}

} // namespace
} // namespace tilewire
