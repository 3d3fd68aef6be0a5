#include "runtime/collective/matcher.h"

#include <algorithm>
#include <cstdio>

namespace tilewire {
namespace {

using Kind = Frame::Kind;

std::string nameOf(int pe) {
  return pe == Transfer::kAnyPe ? "any PE" : "PE " + std::to_string(pe);
}

// Why a transfer cannot end once its peer has closed the channel.
std::string unanswered(const Transfer &transfer) {
  const int peer = transfer.peer;
  return (peer == Transfer::kAnyPe ? "every other PE" : nameOf(peer)) +
         " has left the group without " + (transfer.isSend ? "receiving" : "sending") + " it";
}

Error mismatchOf(const Transfer &transfer, const Frame &theirs) {
  return Error(Error::Mismatch, transfer.describe(), " meets a ",
               transfer.isSend ? "receive" : "send", " of ", theirs.contents.data());
}

// The oldest entry under `tag` that `fits`, or else the end.
auto findByTag(auto &entries, int64_t tag, auto fits) {
  const auto [begin, end] = entries.equal_range(tag);
  const auto found =
      std::find_if(begin, end, [&](const auto &entry) { return fits(entry.second); });
  return found == end ? entries.end() : found;
}

bool admits(const Transfer &receive, int sender) {
  return receive.peer == sender || receive.peer == Transfer::kAnyPe;
}

} // namespace

Transfer::~Transfer() {
  if (error && needsReport)
    std::fprintf(stderr, "tilewire: %s. Nothing waited for it.\n", error->what());
}

std::string Transfer::describe() const {
  return std::string(isSend ? "a send of " : "a receive of ") + contents.data() +
         (isSend ? " to " : " from ") + nameOf(peer) +
         (tag >= 0 ? " with tag " + std::to_string(tag) : "");
}

void Matcher::open(uint64_t channel, const std::vector<int> &members) {
  channels[channel].members = members;
}

void Matcher::close(uint64_t channel) {
  const auto found = channels.find(channel);
  if (found == channels.end() || found->second.closed.contains(self))
    return;
  // A message that has been offered by now still finds its receive.
  while (advance()) {
  }
  ChannelState &state = found->second;
  while (!state.receives.empty()) {
    const TransferPtr receive = state.receives.begin()->second;
    receive->needsReport = false;
    fail(receive, "this PE has left the group");
  }
  for (const int pe : state.members) {
    if (pe != self)
      outboxes[pe].push_back({{.kind = Kind::Close, .channel = channel}, nullptr});
  }
  takeClose(self, channel);
}

void Matcher::closeAll() {
  std::vector<uint64_t> opened;
  for (const auto &[channel, state] : channels) {
    if (!state.members.empty())
      opened.push_back(channel);
  }
  for (const uint64_t channel : opened)
    close(channel);
}

void Matcher::post(const TransferPtr &transfer) {
  const auto found = channels.find(transfer->channel);
  if (found == channels.end() || found->second.closed.contains(self))
    throw Error(transfer->describe() + " comes after this PE has left the group");
  ChannelState &state = found->second;
  ++unended;
  if (transfer->isSend) {
    sends[transfer->id = ++lastId] = transfer;
    queue(Kind::Offer, transfer);
  } else {
    const auto offer = findByTag(state.offers, transfer->tag,
                                 [&](const Offer &each) { return admits(*transfer, each.sender); });
    if (offer != state.offers.end()) {
      match(transfer, offer->second.sender, offer->second.frame, offer->second.payload.data());
      state.offers.erase(offer);
      return;
    }
    state.receives.emplace(transfer->tag, transfer);
  }
  if (isHopeless(*transfer))
    fail(transfer, unanswered(*transfer));
}

void Matcher::cancel(const TransferPtr &transfer, const std::string &reason) {
  if (transfer->hasEnded)
    return;
  if (transfer->isSend || transfer->isMatched)
    queue(transfer->isSend ? Kind::Withdraw : Kind::Abandon, transfer);
  fail(transfer, reason);
}

std::vector<Matcher::TransferPtr> Matcher::pending() const {
  std::vector<TransferPtr> all;
  const auto add = [&](const auto &entries) {
    for (const auto &[key, transfer] : entries)
      all.push_back(transfer);
  };
  add(sends);
  add(arriving);
  for (const auto &[channel, state] : channels)
    add(state.receives);
  return all;
}

std::vector<int> Matcher::unansweredPes() const {
  std::vector<int> pes;
  for (const auto &[pe, outbox] : outboxes) {
    if (std::ranges::any_of(outbox, [](auto &each) { return each.frame.kind == Kind::Accept; }))
      pes.push_back(pe);
  }
  return pes;
}

bool Matcher::advance() {
  bool hasMoved = mailboxes.drain(std::bind_front(&Matcher::take, this));
  for (auto entry = outboxes.begin(); entry != outboxes.end();) {
    hasMoved |= flush(entry->first, entry->second);
    entry = entry->second.empty() ? outboxes.erase(entry) : std::next(entry);
  }
  return hasMoved;
}

void Matcher::take(int pe, const Frame &frame, const char *payload) {
  switch (frame.kind) {
  case Kind::Offer:
    return takeOffer(pe, frame, payload);
  case Kind::Accept:
  case Kind::Mismatch:
  case Kind::Abandon:
    return takeAnswer(frame);
  case Kind::Data:
    if (const auto found = arriving.find({pe, frame.id}); found != arriving.end())
      fill(found->second, frame, payload);
    return;
  case Kind::Withdraw:
    return takeWithdrawal(pe, frame);
  case Kind::Close:
    return takeClose(pe, frame.channel);
  }
}

void Matcher::takeOffer(int pe, const Frame &frame, const char *payload) {
  ChannelState &state = channels[frame.channel];
  const auto found = findByTag(state.receives, frame.tag,
                               [&](const TransferPtr &receive) { return admits(*receive, pe); });
  if (found != state.receives.end())
    match(state.receives.extract(found).mapped(), pe, frame, payload);
  else
    state.offers.emplace(frame.tag, Offer{pe, frame, {payload, payload + frame.payload}});
}

void Matcher::takeAnswer(const Frame &frame) {
  const auto found = sends.find(frame.id);
  if (found == sends.end())
    return;
  const TransferPtr send = found->second;
  send->isMatched = true;
  if (frame.kind == Kind::Mismatch)
    end(send, mismatchOf(*send, frame));
  else if (frame.kind == Kind::Abandon)
    fail(send, "its receive was given up");
  else if (send->moved == send->data.size())
    end(send);
  else
    queue(Kind::Data, send);
}

void Matcher::takeWithdrawal(int pe, const Frame &frame) {
  if (const auto found = arriving.find({pe, frame.id}); found != arriving.end())
    return fail(found->second, "its send was given up");
  if (!exists(frame.channel))
    return;
  auto &offers = channels[frame.channel].offers;
  const auto offer = findByTag(offers, frame.tag, [&](const Offer &each) {
    return each.sender == pe && each.frame.id == frame.id;
  });
  if (offer != offers.end())
    offers.erase(offer);
}

// The PE's offers and answers came before this frame, so what has no match with it will get none.
void Matcher::takeClose(int pe, uint64_t channel) {
  ChannelState &state = channels[channel];
  state.closed.insert(pe);
  for (const TransferPtr &transfer : pending()) {
    if (transfer->channel == channel && !transfer->isMatched && isHopeless(*transfer))
      fail(transfer, unanswered(*transfer));
  }
  if (state.closed.size() == state.members.size())
    channels.erase(channel);
}

void Matcher::match(const TransferPtr &receive, int sender, const Frame &offer,
                    const char *payload) {
  receive->peer = sender;
  receive->id = offer.id;
  receive->isMatched = true;
  if (offer.bytes != receive->data.size() || offer.contents != receive->contents) {
    queue(Kind::Mismatch, receive);
    return end(receive, mismatchOf(*receive, offer));
  }
  queue(Kind::Accept, receive);
  arriving[{sender, offer.id}] = receive;
  fill(receive, offer, payload);
}

void Matcher::fill(const TransferPtr &receive, const Frame &frame, const char *payload) {
  std::copy_n(payload, frame.payload, receive->data.data() + receive->moved);
  receive->moved += frame.payload;
  if (receive->moved == receive->data.size())
    end(receive);
}

bool Matcher::flush(int pe, std::deque<Outgoing> &outbox) {
  for (bool hasMoved = false;; hasMoved = true) {
    while (!outbox.empty() && outbox.front().send != nullptr && outbox.front().send->hasEnded)
      outbox.pop_front();
    if (outbox.empty())
      return hasMoved;
    auto &[frame, send] = outbox.front();
    const std::span rest = send != nullptr ? send->data.subspan(send->moved) : std::span<char>();
    frame.payload = std::min(rest.size(), mailboxes.largestPayload());
    if (!mailboxes.tryPost(pe, frame, rest.data()))
      return hasMoved;
    if (send != nullptr)
      send->moved += frame.payload;
    if (frame.kind != Kind::Data)
      outbox.pop_front();
    else if (frame.payload == rest.size())
      end(send);
  }
}

void Matcher::queue(Kind kind, const TransferPtr &transfer) {
  const Transfer &each = *transfer;
  outboxes[each.peer].push_back(
      {{kind, 0, each.channel, each.id, each.tag, each.data.size(), each.contents},
       kind == Kind::Offer || kind == Kind::Data ? transfer : nullptr});
}

bool Matcher::isHopeless(const Transfer &transfer) const {
  const ChannelState &state = channels.at(transfer.channel);
  if (transfer.peer != Transfer::kAnyPe)
    return state.closed.contains(transfer.peer);
  return !state.closed.empty() && state.closed.size() + 1 >= state.members.size();
}

// The argument is a copy, since the caller's may be the entry that this erases.
void Matcher::end(TransferPtr transfer, std::optional<Error> error) {
  if (transfer->isSend) {
    sends.erase(transfer->id);
  } else if (transfer->isMatched) {
    arriving.erase({transfer->peer, transfer->id});
  } else {
    auto &receives = channels.at(transfer->channel).receives;
    receives.erase(findByTag(receives, transfer->tag,
                             [&](const TransferPtr &each) { return each == transfer; }));
  }
  --unended;
  const TransferPtr ended = std::move(transfer);
  ended->error = std::move(error);
  ended->hasEnded = true;
}

void Matcher::fail(const TransferPtr &transfer, const std::string &reason) {
  end(transfer, Error(transfer->describe(), " failed: ", reason));
}

} // namespace tilewire
