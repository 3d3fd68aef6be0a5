#include "runtime/transport/staged_fabric.h"

#include "device/platform/cpu_memory.h"
#include "runtime/bootstrap/identity.h"
#include "runtime/memory/free_list.h"
#include "runtime/memory/shared_memory.h"

#include <algorithm>
#include <cstring>

namespace tilewire {
namespace {

// A message holds the largest piece of a copy, and a page of other records.
constexpr size_t kStagedPiece = 256 << 10, kMessageBytes = kStagedPiece + 4096;
// There are this many buffers for each direction.
constexpr size_t kMessages = 16;

} // namespace

StagedFabric::StagedFabric(std::unique_ptr<Endpoint> opened, Accelerator &gpu, std::span<char> heap,
                           std::optional<Region> window, int pe)
    : gpu(gpu), heap(heap), nicReachesGpu(window.has_value()),
      own(window.value_or(Region{0, std::stoull(makeUniqueId().substr(0, 16), nullptr, 16), this})),
      self(pe), features{.name = opened->traits().name, .largest = opened->traits().largest},
      pages(nullptr, std::free), transfers(2 * kMessages), endpoint(std::move(opened)) {
  if (!nicReachesGpu) {
    features.largest = features.injectBytes = kStagedPiece;
    features.ordered = true;
  }
  const size_t bytes = roundUp(transfers.size() * kMessageBytes, pageSize());
  pages.reset(static_cast<char *>(std::aligned_alloc(pageSize(), bytes)));
  if (!pages)
    throw std::bad_alloc();
  gpu.prepareCopies();
  pinned = gpu.map({pages.get(), bytes}, false);
  descriptor = endpoint->registerMemory({pages.get(), bytes}, Access::Local).descriptor;
  for (FabricTransfer &transfer : transfers)
    buffers.push_back(
        {&transfer, reinterpret_cast<Header *>(pages.get() + buffers.size() * kMessageBytes)});
  for (size_t index = 0; index < kMessages; ++index) {
    spare.push_back(&buffers[index]);
    unposted.push_back(&buffers[kMessages + index]);
  }
}

void StagedFabric::setWindows(const std::vector<Region> &windows) {
  for (const Region &window : windows)
    peers.emplace_back().key = window.key;
}

size_t StagedFabric::sizeOf(const Record &record) {
  const bool hasData = record.kind == Kind::Write || record.kind == Kind::Reply;
  return sizeof(Record) + (hasData ? roundUp(record.bytes, 8) : 0);
}

// Null if there is no buffer for it yet.
StagedFabric::Record *StagedFabric::append(int pe, const Record &record) {
  Buffer *&open = peers[pe].open;
  if (open == nullptr || open->header->bytes + sizeOf(record) > kMessageBytes) {
    if (spare.empty())
      return nullptr;
    unsent.push_back(open = spare.back());
    spare.pop_back();
    open->pe = pe;
    *open->header = {peers[pe].key, self, sizeof(Header)};
  }
  open->last = new (reinterpret_cast<char *>(open->header) + open->header->bytes) Record(record);
  open->header->bytes += sizeOf(record);
  return open->last;
}

// A tile's elements come one by one. Joining neighbours saves the target a copy for each.
StagedFabric::Record *StagedFabric::appendWrite(Remote remote, std::span<const char> source,
                                                bool isOnGpu) {
  const Buffer *open = peers[remote.pe].open;
  Record *record = open != nullptr ? open->last : nullptr;
  if (record != nullptr && record->kind == Kind::Write && !record->wantsReply &&
      record->address + record->bytes == remote.address &&
      open->header->bytes + roundUp(source.size(), 8) <= kMessageBytes) {
    open->header->bytes += roundUp(record->bytes + source.size(), 8) - roundUp(record->bytes, 8);
  } else {
    record = append(remote.pe, {.kind = Kind::Write,
                                .wantsReply = false,
                                .bytes = static_cast<uint32_t>(source.size()),
                                .address = remote.address});
    if (record == nullptr)
      return nullptr;
    record->bytes = 0;
  }
  copy(dataOf(*record) + record->bytes, source.data(), source.size(), isOnGpu);
  record->bytes += source.size();
  return record;
}

bool StagedFabric::inject(Remote remote, const void *source, size_t bytes) {
  return appendWrite(remote, {static_cast<const char *>(source), bytes}, false) != nullptr;
}

bool StagedFabric::write(FabricTransfer &transfer, Remote remote, std::span<char> source,
                         void *local, bool confirmed) {
  if (nicReachesGpu)
    return endpoint->write(transfer, remote, source, local, confirmed);
  Record *record = appendWrite(remote, source, local == this);
  if (record == nullptr)
    return false;
  transfer.state = FabricTransfer::State::InFlight;
  record->wantsReply = confirmed;
  if (confirmed)
    peers[remote.pe].awaited.push_back({&transfer, {}, false});
  else
    answered.push_back(&transfer);
  return true;
}

bool StagedFabric::read(FabricTransfer &transfer, Remote remote, std::span<char> dest,
                        void *local) {
  if (nicReachesGpu)
    return endpoint->read(transfer, remote, dest, local);
  const auto bytes = static_cast<uint32_t>(dest.size());
  if (append(remote.pe, {.kind = Kind::Read, .bytes = bytes, .address = remote.address}) == nullptr)
    return false;
  transfer.state = FabricTransfer::State::InFlight;
  peers[remote.pe].awaited.push_back({&transfer, dest, local == this});
  return true;
}

bool StagedFabric::update(FabricTransfer &transfer, Remote remote, device::AtomicOp op,
                          size_t bytes) {
  if (append(remote.pe, {Kind::Update, op, true, static_cast<uint32_t>(bytes), remote.address,
                         transfer.operand, transfer.expected}) == nullptr)
    return false;
  transfer.state = FabricTransfer::State::InFlight;
  peers[remote.pe].awaited.push_back({&transfer, {}, false});
  return true;
}

void StagedFabric::copy(void *dest, const void *source, size_t bytes, bool usesGpu) {
  if (bytes == 0)
    return;
  if (usesGpu)
    gpu.copy(dest, source, bytes);
  else
    std::memcpy(dest, source, bytes);
  hasQueuedCopies |= usesGpu;
}

void StagedFabric::finishCopies() {
  if (std::exchange(hasQueuedCopies, false))
    gpu.finishCopies();
}

// Nothing is sent, reused or reported done until the copies that it depends on have ended.
bool StagedFabric::progress() {
  bool moved = endpoint->progress() || !answered.empty();
  for (; !posted.empty() && posted.front()->transfer->state != FabricTransfer::State::InFlight;
       posted.pop_front()) {
    if (posted.front()->transfer->state == FabricTransfer::State::Done)
      takeIn(*posted.front()->header);
    unposted.push_back(posted.front());
    moved = true;
  }
  payReplies();
  finishCopies();
  for (FabricTransfer *transfer : answered)
    transfer->state = FabricTransfer::State::Done;
  answered.clear();
  for (; !unposted.empty(); unposted.pop_front()) {
    Buffer &buffer = *unposted.front();
    if (!endpoint->receive(*buffer.transfer,
                           {reinterpret_cast<char *>(buffer.header), kMessageBytes}, descriptor))
      break;
    posted.push_back(&buffer);
  }
  return sendAndReclaim() || moved;
}

// A message without this PE's key is not from the job.
void StagedFabric::takeIn(Header &header) {
  if (std::exchange(header.key, ~own.key) != own.key)
    return;
  if (header.sender >= peers.size() || header.bytes > kMessageBytes)
    throw Error("a message from another PE is damaged");
  for (size_t at = sizeof(Header); at + sizeof(Record) <= header.bytes;) {
    Record &record = *reinterpret_cast<Record *>(reinterpret_cast<char *>(&header) + at);
    at += sizeOf(record);
    if (at > header.bytes)
      throw Error("a message from PE ", header.sender, " is cut short");
    if (record.kind == Kind::Reply)
      accept(peers[header.sender], record);
    else
      carryOut(static_cast<int>(header.sender), record);
  }
}

// All of a GPU's atomics come here, its own too, so this thread's read and write are one step.
void StagedFabric::carryOut(int sender, Record &record) {
  const uint64_t offset = record.address - own.base;
  if (offset > heap.size() || record.bytes > heap.size() - offset ||
      (record.kind == Kind::Read && record.bytes > kStagedPiece) ||
      (record.kind == Kind::Update && record.bytes > sizeof(uint64_t)))
    throw Error("PE ", sender, " names memory outside this PE's heap");
  char *memory = heap.data() + offset;
  Owed reply{sender, memory, record.kind == Kind::Read ? record.bytes : 0, 0};
  if (record.kind == Kind::Write) {
    copy(memory, dataOf(record), record.bytes, true);
  } else if (record.kind == Kind::Update) {
    // The record is pinned memory, and its address has served its purpose.
    uint64_t &word = record.address = 0;
    copy(&word, memory, record.bytes, true);
    finishCopies();
    const uint64_t mask = record.bytes == 4 ? UINT32_MAX : UINT64_MAX;
    reply.result = device::CpuMemory::update<device::Order::Relaxed>(
        record.op, &word, record.operand, record.expected & mask);
    if ((word & mask) != reply.result)
      copy(memory, &word, record.bytes, true);
  }
  if (record.wantsReply)
    owed.push_back(reply);
}

void StagedFabric::accept(Peer &peer, Record &reply) {
  if (peer.awaited.empty() || peer.awaited.front().dest.size() != reply.bytes)
    throw Error("a reply from another PE matches no request");
  const Awaited request = peer.awaited.front();
  peer.awaited.pop_front();
  request.transfer->result = reply.operand;
  copy(request.dest.data(), dataOf(reply), reply.bytes, request.isOnGpu);
  answered.push_back(request.transfer);
}

void StagedFabric::payReplies() {
  for (; !owed.empty(); owed.pop_front()) {
    const Owed &next = owed.front();
    Record *reply =
        append(next.pe, {.kind = Kind::Reply, .bytes = next.bytes, .operand = next.result});
    if (reply == nullptr)
      return;
    copy(dataOf(*reply), next.data, next.bytes, true);
  }
}

bool StagedFabric::sendAndReclaim() {
  // A message that cannot start holds up those to the same PE.
  std::vector<int> refused;
  const size_t sent = std::erase_if(unsent, [&](Buffer *buffer) {
    if (std::ranges::count(refused, buffer->pe) != 0)
      return false;
    const std::span message(reinterpret_cast<char *>(buffer->header), buffer->header->bytes);
    if (!endpoint->send(*buffer->transfer, buffer->pe, message, descriptor))
      return refused.push_back(buffer->pe), false;
    if (peers[buffer->pe].open == buffer)
      peers[buffer->pe].open = nullptr;
    return sending.push_back(buffer), true;
  });
  const size_t ended = std::erase_if(sending, [&](Buffer *buffer) {
    if (buffer->transfer->state == FabricTransfer::State::InFlight)
      return false;
    if (buffer->transfer->state == FabricTransfer::State::Failed) {
      for (const Awaited &request : peers[buffer->pe].awaited)
        request.transfer->state = FabricTransfer::State::Failed;
    }
    return spare.push_back(buffer), true;
  });
  return sent + ended != 0;
}

int StagedFabric::prepareToSleep() {
  return unsent.empty() && unposted.empty() && owed.empty() ? endpoint->prepareToSleep() : -1;
}

} // namespace tilewire
