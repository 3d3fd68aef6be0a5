#include "runtime/shmem/trees.h"

#include "device/core/rma.h"

#include <algorithm>
#include <numeric>

namespace tilewire::shmem {
namespace {

using device::advance;
using device::Completion;

// Parts of an array are whole cache lines, and so whole elements.
constexpr size_t kLine = 64;
constexpr size_t kMostFetched = size_t{4} << 20;
// A tree's root handles the whole array several times. From this much for each member, it is
// quicker if each combines one slice.
constexpr size_t kSmallestSlice = 4096;

struct Operand {
  const void *address;
  int pe;
};

// Combines a range of the operands, in order, into `dest` on each of `targets`. The operands are
// all fetched at once, so that their round trips overlap.
void fold(Call call, std::span<const Operand> operands, void *dest, std::span<const int> targets,
          size_t start, size_t end, Combine step) {
  const size_t block = std::min(end - start, (kMostFetched / kLine / operands.size() + 1) * kLine);
  std::vector<std::byte> fetched(operands.size() * block);
  for (size_t offset = start; offset < end; offset += block) {
    const size_t bytes = std::min(block, end - offset);
    const auto skip = static_cast<int64_t>(offset);
    for (size_t index = 0; index < operands.size(); ++index)
      device::get(call, &fetched[index * block], advance(operands[index].address, skip), bytes,
                  {operands[index].pe}, Completion::AtQuiet);
    device::drain(call);
    for (size_t index = 1; index < operands.size(); ++index)
      step(fetched.data(), &fetched[index * block], bytes);
    for (const int pe : targets)
      device::put(call, advance(dest, skip), fetched.data(), bytes, {pe}, Completion::AtQuiet);
    device::drain(call);
  }
}

// Leaves the result in the last member's `dest`. A member that has heard from others in a round
// fetches what they have combined so far, before it speaks in the next.
void reduceToLast(const Group &group, void *dest, const void *source, size_t bytes, Combine step) {
  const int rank = group.rank();
  const int self = group.pe(rank);
  int span = 1;
  auto catchUp = [&](int limit) {
    for (; span < limit; span *= group.radix()) {
      if ((group.size() - 1 - rank) % (span * group.radix()) != 0)
        continue;
      std::vector<Operand> operands;
      for (int i = std::min(group.radix() - 1, rank / span); i >= 0; --i) {
        const int member = rank - i * span;
        operands.push_back({span > 1 && member > 0 ? dest : source, group.pe(member)});
      }
      if (operands.size() > 1 || group.size() == 1)
        fold(group.call, operands, dest, {&self, 1}, 0, bytes, step);
    }
  };
  group.sync([&](const Group::Message &message) { catchUp(message.span); });
  catchUp(std::max(group.size(), 2));
}

void reduceInSlices(const Group &group, void *dest, const void *source, size_t bytes,
                    Combine step) {
  std::vector<Operand> operands;
  std::vector<int> everyone;
  for (int member = 0; member < group.size(); ++member) {
    operands.push_back({source, group.pe(member)});
    everyone.push_back(group.pe((group.rank() + member) % group.size()));
  }
  const size_t slice = (bytes / kLine / group.size() + 1) * kLine;
  const size_t start = std::min(bytes, slice * group.rank());
  group.sync();
  fold(group.call, operands, dest, everyone, start, std::min(bytes, start + slice), step);
  group.sync();
}

} // namespace

void spread(const Group &group, void *dest, const void *source, size_t bytes, int root) {
  const int place = (group.rank() + group.size() - root) % group.size();
  group.sync([&](const Group::Message &message) {
    if (place < message.span && place + message.distance < group.size())
      device::put(group.call, dest, place == 0 ? source : dest, bytes, {message.pe},
                  Completion::AtQuiet);
  });
  device::drain(group.call);
}

void concatenate(const Group &group, void *dest, const void *source,
                 std::span<const size_t> sizes) {
  std::vector<int64_t> starts(sizes.size() + 1);
  std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
  const int next = group.rank() + 1;
  device::put(group.call, advance(dest, starts[next - 1]), source, sizes[next - 1],
              {group.pe(group.rank())});
  group.sync([&](const Group::Message &message) {
    auto send = [&](int first, int end) {
      void *part = advance(dest, starts[first]);
      device::put(group.call, part, part, starts[end] - starts[first], {message.pe},
                  Completion::AtQuiet);
    };
    const int first = next - std::min(message.span, group.size() - message.distance);
    send(std::max(first, 0), next);
    if (first < 0)
      send(group.size() + first, group.size());
  });
  device::drain(group.call);
}

void reduceOverNetwork(const Group &group, void *dest, const void *source, size_t bytes,
                       Combine step) {
  device::drain(group.call);
  if (bytes >= kSmallestSlice * group.size())
    return reduceInSlices(group, dest, source, bytes, step);
  reduceToLast(group, dest, source, bytes, step);
  spread(group, dest, dest, bytes, group.size() - 1);
}

} // namespace tilewire::shmem
