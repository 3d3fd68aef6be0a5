// All-reduce and reduce-scatter.
//
// Every algorithm but the ring combines an element's terms in one order: those of each machine by
// rank, and then the machines' as the tree joins them. So a result's bits depend neither on the
// size of the message nor on the element's place in it.

#include "runtime/collective/run.h"

#include <cstring>

namespace tilewire::collective {
namespace {

class Reducer {
public:
  Reducer(Run &run, const Arithmetic &arithmetic)
      : run(run), topology(run.topology), arithmetic(arithmetic), width(arithmetic.width()),
        capacity(run.pieceBytes / arithmetic.width(topology.spansMachines()) / Range::kGranule *
                 Range::kGranule),
        near(topology.machines[topology.machine]), terms(run.lane.terms) {}

  // On one machine, each member sends all to all.
  void oneShot(Range range) {
    run.inPieces(range, capacity, [&](Range piece) {
      for (const int rank : topology.neighbours)
        run.send(rank, sourceAt(piece), piece.count * width);
      if (run.meet(topology.neighbours))
        foldMachine(sourceAt(piece), piece.count, outAt(piece));
    });
  }

  // Each of a machine's first `rails` members reduces a part for it, joins that with the other
  // machines', and gives the result to its neighbours. `join` is `climb` or `exchangeParts`.
  void onRails(Range range, int rails, void (Reducer::*join)(Term, Range)) {
    // With one member on each machine, only a part of a piece has to fit in a slot.
    const bool isAllFar = topology.widest == 1 && join == &Reducer::exchangeParts;
    run.inPieces(range, capacity * (isAllFar ? topology.size : rails), [&](Range piece) {
      forOtherRails(piece, rails, [&](int rank, Range part) {
        run.send(rank, sourceAt(part), part.count * width);
      });
      if (!run.meet(topology.neighbours) && !topology.spansMachines())
        return;
      if (!topology.spansMachines()) {
        foldAndAnswer(piece.part(rails, topology.place));
      } else if (topology.place < rails) {
        const Range own = piece.part(rails, topology.place);
        (this->*join)(foldMachine(sourceAt(own), own.count, outAt(own)), own);
        for (const int rank : topology.neighbours)
          run.send(rank, outAt(own), run.isAgreed() ? own.count * width : 0);
      }
      if (run.meet(topology.neighbours))
        forOtherRails(piece, rails, [&](int rank, Range part) {
          run.receive(rank, outAt(part), part.count * width);
        });
    });
  }

  // Takes a round for each level of the tree.
  void climb(Term partial, Range range) {
    for (const Topology::Level &level : topology.levels) {
      for (const int rank : level.listeners)
        run.send(rank, partial.data, range.count * arithmetic.width(partial.isWide));
      if (!run.meet(level.peers))
        continue;
      terms.clear();
      for (int child = 0; const int speaker : level.speakers) {
        const Branch branch = level.branch.child(child++);
        terms.push_back(speaker == topology.rank ? partial : arrived(speaker, branch, range.count));
      }
      partial = foldTerms(range.count, &level == &topology.levels.back() ? outAt(range) : nullptr);
    }
  }

  // Takes two rounds, and sends the least: each machine finishes one part.
  void exchangeParts(Term partial, Range range) {
    const int machines = topology.machineCount();
    const auto forOtherMachines = [&](auto action) {
      for (int machine = topology.machine; const int rank : topology.railPeers)
        action(rank, range.part(machines, ++machine % machines));
    };
    const auto partOf = [&](Range part) {
      return partial.data + (part.at - range.at) * arithmetic.width(partial.isWide);
    };
    forOtherMachines([&](int rank, Range part) {
      run.send(rank, partOf(part), part.count * arithmetic.width(partial.isWide));
    });
    run.meet(topology.railPeers);
    const Range own = range.part(machines, topology.machine);
    foldMachines(topology.place, {partOf(own), partial.isWide}, own);
    for (const int rank : topology.railPeers)
      run.send(rank, outAt(own), own.count * width);
    run.meet(topology.railPeers);
    forOtherMachines(
        [&](int rank, Range part) { run.receive(rank, outAt(part), part.count * width); });
  }

  // A machine's terms for a member are combined on the rail of that member's place, and go straight
  // to it. Where a machine has more members than there are rails, the rails serve them in turns.
  void scatter(Range range) {
    run.inPieces(range, capacity, [&](Range piece) {
      for (int first = 0; first < topology.widest; first += topology.rails)
        scatterTo(first, piece);
    });
  }

  // On one machine, where every member's memory is symmetric and so is read where it lies.
  void pull(Range range, const std::vector<Places> &places) {
    const bool isWhole = run.call.pattern == Pattern::AllReduce;
    const Range own = isWhole ? range.part(topology.size, topology.rank) : range;
    const size_t skipped = isWhole ? 0 : topology.rank * run.call.count;
    run.inPieces(own, kPulledBytes / width, [&](Range piece) {
      const size_t bytes = piece.count * width;
      terms.clear();
      for (int rank = 0; rank < topology.size; ++rank) {
        const char *theirs = run.find(rank, places[rank].source) + (skipped + piece.at) * width;
        terms.push_back({run.reading(theirs, bytes), false});
      }
      foldTerms(piece.count, outAt(piece));
      for (size_t index = 0; isWhole && index < topology.others.size(); ++index) {
        const int rank = topology.others[index];
        run.copy(run.find(rank, places[rank].out) + piece.at * width, outAt(piece), bytes);
      }
    });
    run.meet(topology.others);
  }

  // Each part goes round once to collect its terms, and once more as the result.
  void ring(Range range) {
    const int size = topology.size, after = topology.others.front();
    const int before = topology.others.back();
    const std::array both{after, before};
    const std::span<const int> peers(both.data(), after == before ? 1 : 2);
    const size_t most = run.pieceBytes / arithmetic.width(true) / Range::kGranule * Range::kGranule;
    run.inPieces(range, most * size, [&](Range piece) {
      const auto partFrom = [&](int hops) {
        return piece.part(size, (topology.rank + 2 * size - hops) % size);
      };
      Term onward{sourceAt(partFrom(0)), false};
      for (int hop = 1; hop < size; ++hop) {
        run.send(after, onward.data, partFrom(hop - 1).count * arithmetic.width(onward.isWide));
        run.meet(peers);
        const Range part = partFrom(hop);
        terms = {{run.inbox(before, part.count * arithmetic.width(hop > 1)), hop > 1},
                 {run.reading(sourceAt(part), part.count * width), false}};
        onward = foldTerms(part.count, hop + 1 == size ? outAt(part) : nullptr);
      }
      for (int hop = size; hop < 2 * size - 1; ++hop) {
        run.send(after, outAt(partFrom(hop - 1)), partFrom(hop - 1).count * width);
        run.meet(peers);
        run.receive(before, outAt(partFrom(hop)), partFrom(hop).count * width);
      }
    });
  }

private:
  // A result that is pulled stays in the first-level cache until it has gone to every member.
  static constexpr size_t kPulledBytes = 16 << 10;

  [[nodiscard]] const char *sourceAt(Range range) const { return run.source + range.at * width; }
  [[nodiscard]] char *outAt(Range range) const { return run.out + range.at * width; }

  template <class Action>
  void forOtherRails(Range piece, int rails, Action action) const {
    for (int step = 1; step <= rails; ++step) {
      if (const int rail = (topology.place + step) % rails; rail != topology.place)
        action(near[rail], piece.part(rails, rail));
    }
  }

  // What a member has sent for the machines of a branch.
  [[nodiscard]] Term arrived(int rank, Branch branch, size_t count) const {
    const bool isWide = !topology.isOneMember(branch);
    return {run.inbox(rank, count * arithmetic.width(isWide)), isWide};
  }

  // Leaves a final result in `out`, or if that is null a partial one in the lane's own memory.
  Term foldTerms(size_t count, char *out) {
    if (out != nullptr) {
      arithmetic.fold(run.writing(out, count * width), Arithmetic::Result::Final, terms, count);
      return {out, false};
    }
    char *partial = run.scratch(count * arithmetic.width(true));
    arithmetic.fold(partial, Arithmetic::Result::Partial, terms, count);
    return {partial, true};
  }

  // Combines `own` with what the neighbours have sent. That is final if there is no other machine.
  Term foldMachine(const char *own, size_t count, char *out) {
    const size_t bytes = count * width;
    if (topology.spansMachines() && (near.size() == 1 || !run.isAgreed()))
      return {run.reading(own, bytes), false};
    takeTerms(own, bytes);
    return foldTerms(count, topology.spansMachines() ? nullptr : out);
  }

  void takeTerms(const char *own, size_t bytes) {
    terms.clear();
    for (const int rank : near)
      terms.push_back(
          {rank == topology.rank ? run.reading(own, bytes) : run.inbox(rank, bytes), false});
  }

  // On one machine, finishes a part and sends it to the neighbours. Each block goes back into the
  // lines from which its terms came, while those are still in the first-level cache.
  void foldAndAnswer(Range part) {
    takeTerms(sourceAt(part), part.count * width);
    char *out = run.writing(outAt(part), part.count * width);
    std::vector<char *> &outboxes = run.lane.outboxes;
    outboxes.clear();
    for (const int rank : topology.neighbours)
      outboxes.push_back(run.outbox(rank, part.count * width));
    for (size_t done = 0; done < part.count; done += arithmetic.blockCount()) {
      const size_t count = std::min(arithmetic.blockCount(), part.count - done);
      arithmetic.fold(out + done * width, Arithmetic::Result::Final, terms, count, done);
      for (char *outbox : outboxes)
        std::memcpy(outbox + done * width, out + done * width, count * width);
    }
  }

  // Finishes a range from what each machine's member of a rail has sent, or this one has as `own`.
  void foldMachines(int rail, Term own, Range range) {
    terms.clear();
    for (int machine = 0; machine < topology.machineCount(); ++machine) {
      const int rank = topology.machines[machine][rail];
      terms.push_back(rank == topology.rank ? own
                                            : arrived(rank, {machine, machine + 1}, range.count));
    }
    char *out = run.writing(outAt(range), range.count * width);
    for (size_t done = 0; done < range.count; done += arithmetic.blockCount())
      foldBranch(out + done * width, Arithmetic::Result::Final, {0, topology.machineCount()},
                 {done, std::min(arithmetic.blockCount(), range.count - done)});
  }

  // Does in one place what `climb` does in many.
  void foldBranch(char *out, Arithmetic::Result result, Branch branch, Range block) const {
    alignas(64) std::array<std::array<char, Arithmetic::kBlockBytes>, Branch::kRadix> partials;
    std::array<Term, Branch::kRadix> children{};
    for (int index = 0; index < branch.children(); ++index) {
      const Branch child = branch.child(index);
      if (const Term &leaf = terms[child.begin]; child.size() == 1) {
        children[index] = {leaf.data + block.at * arithmetic.width(leaf.isWide), leaf.isWide};
      } else {
        foldBranch(partials[index].data(), Arithmetic::Result::Partial, child, block);
        children[index] = {partials[index].data(), true};
      }
    }
    arithmetic.fold(out, result, std::span(children).first(branch.children()), block.count);
  }

  // Serves the members whose places are `first` and the next `rails - 1`.
  void scatterTo(int first, Range piece) {
    const int rails = topology.rails, place = topology.place;
    std::vector<int> peers;
    Term partial{};
    // This machine comes last, since a send to a neighbour must follow the neighbours' last round.
    for (int step = 1; step <= topology.machineCount(); ++step) {
      const std::vector<int> &targets =
          topology.machines[(topology.machine + step) % topology.machineCount()];
      const int served = std::min(rails, static_cast<int>(targets.size()) - first);
      const auto termFor = [&](int rail) {
        return sourceAt(piece) + targets[first + rail] * run.call.count * width;
      };
      for (int rail = 0; rail < served; ++rail) {
        if (rail != place)
          run.send(near[rail], termFor(rail), piece.count * width);
      }
      if (near.size() > 1 && !run.meet(topology.neighbours))
        return;
      if (place >= served)
        continue;
      partial = foldMachine(termFor(place), piece.count, outAt(piece));
      if (const int target = targets[first + place]; target != topology.rank) {
        run.send(target, partial.data, piece.count * arithmetic.width(partial.isWide));
        peers.push_back(target);
      }
    }
    if (!topology.spansMachines())
      return;
    const int rail = place - first;
    const bool isServed = 0 <= rail && rail < rails;
    for (int machine = 0; isServed && first != 0 && machine < topology.machineCount(); ++machine)
      peers.push_back(topology.machines[machine][rail]);
    run.meet(peers);
    if (isServed)
      foldMachines(rail, partial, piece);
  }

  Run &run;
  const Topology &topology;
  const Arithmetic &arithmetic;
  // The bytes of an element, and how many go in one message.
  const size_t width, capacity;
  const std::vector<int> &near;
  std::vector<Term> &terms;
};

} // namespace

bool reduce(Run &run) {
  const Topology &topology = run.topology;
  const Call &call = run.call;
  const Arithmetic arithmetic(call.element, call.reduction, topology.size);
  const bool isWhole = call.pattern == Pattern::AllReduce;
  const size_t outBytes = call.count * arithmetic.width();
  const size_t bytes = outBytes * (isWhole ? 1 : topology.size);
  const auto with = [&](auto method, auto... arguments) {
    return run.onLanes(call.count, bytes, [&](Run &lane, Range range) {
      (Reducer(lane, arithmetic).*method)(range, arguments...);
    });
  };

  const size_t fanOut =
      topology.spansMachines() ? std::min(topology.size, Branch::kRadix) : topology.size;
  const bool isSmall = call.algorithm == Algorithm::Fastest ? outBytes * (fanOut - 1) < kSmallBytes
                                                            : call.algorithm == Algorithm::OneShot;
  if (call.algorithm == Algorithm::Ring && topology.size > 1)
    return run.agree() && with(&Reducer::ring);
  if (topology.spansMachines()) {
    if (isWhole && isSmall)
      return with(&Reducer::onRails, 1, &Reducer::climb);
    return run.agree() &&
           (isWhole ? with(&Reducer::onRails, topology.rails, &Reducer::exchangeParts)
                    : with(&Reducer::scatter));
  }
  if (isSmall)
    return isWhole ? with(&Reducer::oneShot) : with(&Reducer::scatter);
  const auto throughSlots = [&] {
    return isWhole ? with(&Reducer::onRails, topology.rails, &Reducer::exchangeParts)
                   : with(&Reducer::scatter);
  };
  // A member whose memory is private spends no round on asking about the others'.
  const Places own{run.nameOf(run.source, bytes), isWhole ? run.nameOf(run.out, outBytes) : 0};
  if (own.source == Rounds::kPrivate || own.out == Rounds::kPrivate)
    return throughSlots() || (run.mayStartAgain() && throughSlots());
  run.vote();
  const std::vector<Places> places = run.tellPlaces([&](int) { return own; });
  return run.isAgreed() ? with(&Reducer::pull, std::cref(places))
                        : run.mayStartAgain() && throughSlots();
}

} // namespace tilewire::collective
