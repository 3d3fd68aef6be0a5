// What a thread can learn of its place, and from the other lanes of its warp.

#include "runtime/driver/reference/step.h"

#include <algorithm>

namespace tilewire::mosaic {
namespace {

using Query = Coordinates (*)(const Step &, int thread);

Coordinates inClusters(const Step &step, Coordinates blocks) {
  for (int axis = 0; axis < 3; ++axis)
    blocks[axis] /= step.cluster.launch.program.cluster[axis];
  return blocks;
}

// Each of `gpu` takes the dimension as an attribute, and each of `nvvm` has it in its name.
void answer(Step &step, Query query) {
  const std::string &dimension = step.op.text("dimension");
  const int axis = (dimension.empty() ? step.op.name : dimension).back() - 'x';
  for (const int thread : step.threads())
    *step.out(thread) = query(step, thread)[axis];
}

#define QUERY(expression)                                                                          \
  [](Step &asked) {                                                                                \
    answer(asked, [](const Step &step, int thread) -> Coordinates { return expression; });         \
  }
// A rule that computes each thread's one result.
#define RESULT(expression)                                                                         \
  [](Step &step) {                                                                                 \
    for (const int thread : step.threads())                                                        \
      *step.out(thread) = expression;                                                              \
  }
#define REGISTER(name)                                                                             \
  " nvvm.read.ptx.sreg." name ".x nvvm.read.ptx.sreg." name ".y nvvm.read.ptx.sreg." name ".z"

// The last operand has the highest lane to read in its low byte, and above it the bits that stay.
void shuffleLanes(Step &step) {
  const std::string &kind = step.op.text("kind");
  const char letter = kind[0];
  for (const int thread : step.threads()) {
    const int lane = thread % kLanes;
    const auto operand = static_cast<int>(*step.in(2, thread) % kLanes);
    const auto fixed = static_cast<int>(*step.in(3, thread) >> 8) % kLanes;
    const int limit = (lane & fixed) | (static_cast<int>(*step.in(3, thread) % kLanes) & ~fixed);
    const int source = letter == 'u'   ? lane - operand
                       : letter == 'd' ? lane + operand
                       : letter == 'b' ? lane ^ operand
                                       : (lane & fixed) | (operand & ~fixed);
    const bool isValid = letter == 'u' ? source >= limit : source <= limit;
    Word *out = step.out(thread);
    out[0] = *step.in(1, isValid ? thread - lane + source : thread);
    if (step.resultType().words == 2)
      out[1] = isValid ? 1 : 0;
  }
}

void vote(Step &step) {
  const std::string &kind = step.op.text("kind");
  for (const int thread : step.threads()) {
    const Word members = *step.in(0, thread);
    Word ballot = 0;
    for (int lane = 0; lane < kLanes; ++lane)
      ballot |= *step.in(1, thread / kLanes * kLanes + lane) << lane & members;
    const bool holds = (kind != "any" && ballot == members) || (kind == "any" && ballot != 0) ||
                       (kind == "uni" && ballot == 0);
    *step.out(thread) = kind == "ballot" ? ballot : holds ? 1 : 0;
  }
}

void mapToBlock(Step &step) {
  for (const int thread : step.threads())
    *step.out(thread) = pointerInBlock(
        *step.in(0, thread), step.cluster.blockOfRank(step.integer(step.op.operands[1], thread)));
}

// The calls of NVSHMEM through which JAX finds a kernel's peers.
struct PeerCall {
  std::string_view name;
  size_t operands;
  Word (*run)(const Step &, int thread);
};

constexpr auto kPeerCalls = std::to_array<PeerCall>({
    {"nvshmem_my_pe", 0, [](const Step &step, int) -> Word { return ownPe(step.cluster.launch); }},
    {"nvshmem_n_pes", 0,
     [](const Step &step, int) -> Word { return peCount(step.cluster.launch); }},
    {"nvshmem_ptr", 2,
     [](const Step &step, int thread) {
       return pointerOnPe(*step.in(0, thread), step.integer(step.op.operands[1], thread));
     }},
    {"nvshmemx_mc_ptr", 2,
     [](const Step &step, int thread) {
       if (*step.in(0, thread) != 0)
         refuse("multicast to any team but the world");
       return pointerOnPe(*step.in(1, thread), Pointer::kEveryPe);
     }},
});

void prepareCall(Op &op, Program &) {
  const auto *call = std::ranges::find(kPeerCalls, op.text("callee"), &PeerCall::name);
  if (call == kPeerCalls.end() || op.operands.size() != call->operands || op.results.size() != 1 ||
      op.hasTiles || op.results[0].type->words != 1)
    refuse("a call of `" + op.text("callee") + "` with these types");
  op.keep(*call);
}

} // namespace

std::vector<Rule> threadRules() {
  return {
      {"gpu.thread_id" REGISTER("tid"),
       QUERY(unravel(step.threadInBlock(thread), step.cluster.launch.program.block))},
      {"gpu.block_dim" REGISTER("ntid"), QUERY(step.cluster.launch.program.block)},
      {"gpu.block_id" REGISTER("ctaid"), QUERY(step.block.inGrid)},
      {"gpu.grid_dim" REGISTER("nctaid"), QUERY(step.cluster.launch.program.grid)},
      {"gpu.cluster_block_id" REGISTER("cluster.ctaid"), QUERY(step.block.inCluster)},
      {"gpu.cluster_dim_blocks" REGISTER("cluster.nctaid"),
       QUERY(step.cluster.launch.program.cluster)},
      {"gpu.cluster_id" REGISTER("clusterid"), QUERY(inClusters(step, step.block.inGrid))},
      {"gpu.cluster_dim" REGISTER("nclusterid"),
       QUERY(inClusters(step, step.cluster.launch.program.grid))},
      {"gpu.lane_id nvvm.read.ptx.sreg.laneid", RESULT(thread % kLanes)},
      {"nvvm.elect.sync", RESULT(thread % kLanes == 0 ? 1 : 0), Scope::Warp},
      {"nvvm.shfl.sync", shuffleLanes, Scope::Warp},
      {"nvvm.vote.sync", vote, Scope::Warp},
      {"nvvm.mapa", mapToBlock},
      {"llvm.call func.call", RESULT(step.op.prepared<PeerCall>().run(step, thread)), Scope::Thread,
       prepareCall},
  };
}

#undef QUERY
#undef RESULT
#undef REGISTER

} // namespace tilewire::mosaic
