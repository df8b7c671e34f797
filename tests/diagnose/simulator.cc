#include "tests/diagnose/simulator.h"

#include <algorithm>
#include <array>
#include <sstream>

namespace uctrace::test::sim {
namespace {

constexpr std::array kCollectiveOfComm = {Call::kBarrier, Call::kIallreduce, Call::kBcast};

Ranks Bit(int rank) { return Ranks{1} << rank; }

std::vector<int> List(Ranks ranks) {
  std::vector<int> list;
  for (int rank = 0; Bit(rank) <= ranks; ++rank) {
    if ((ranks & Bit(rank)) != 0) list.push_back(rank);
  }
  return list;
}

// The distributions of <random> differ between libraries, and a seed must not.
template <typename Range>
auto Pick(std::mt19937& random, const Range& choices) {
  return choices[random() % choices.size()];
}

void AddMessage(std::mt19937& random, int comm, bool wildcards, Program& program) {
  const std::vector<int> members = List(program.comms[comm]);
  const size_t first = random() % members.size();
  const int from = members[first];
  const int to = members[(first + 1 + random() % (members.size() - 1)) % members.size()];
  const int tag = random() % 3;
  const std::array sends = {Call::kSend, Call::kSsend, Call::kIsend, Call::kIsend};
  program.steps[from].push_back({Pick(random, sends), comm, to, tag, random() % 2 == 0});
  Step receive{Call::kProbe, comm, from, tag};
  if (wildcards && random() % 3 == 0) receive.peer = kAny;
  if (wildcards && random() % 4 == 0) receive.tag = kAny;
  if (random() % 8 == 0) program.steps[to].push_back(receive);
  receive.call = random() % 2 == 0 ? Call::kRecv : Call::kIrecv;
  program.steps[to].push_back(receive);
}

void AddMistake(std::mt19937& random, std::vector<Step>& steps) {
  if (steps.empty()) return;
  const size_t at = random() % steps.size();
  switch (random() % 4) {
    case 0:
      steps.erase(steps.begin() + at);
      break;
    case 1:
      steps[at].tag = random() % 3;
      break;
    default:
      std::swap(steps[at], steps[random() % steps.size()]);
  }
}

bool IsWait(Call call) { return call == Call::kWaitall || call == Call::kWaitany; }

bool IsNonblocking(Call call) {
  return call == Call::kIsend || call == Call::kIrecv || call == Call::kIallreduce;
}

}  // namespace

Program Generate(std::mt19937& random, bool wildcards) {
  const int ranks = 2 + random() % 5;
  const Ranks all = Bit(ranks) - 1;
  Program program{
      {all, all, all & (static_cast<Ranks>(random()) | Bit(ranks - 1) | Bit(ranks - 2))},
      std::vector<std::vector<Step>>(ranks)};
  for (int events = 2 + random() % 20; events > 0; --events) {
    const int comm = random() % program.comms.size();
    const uint32_t choice = random() % 10;
    if (choice == 0) {
      for (const int rank : List(program.comms[comm])) {
        program.steps[rank].push_back({kCollectiveOfComm[comm], comm, ranks - 1});
      }
    } else if (choice <= 2) {
      program.steps[random() % ranks].push_back({choice == 1 ? Call::kWaitall : Call::kWaitany});
    } else {
      AddMessage(random, comm, wildcards, program);
    }
  }
  for (int mistakes = random() % 3; mistakes > 0; --mistakes) {
    AddMistake(random, program.steps[random() % ranks]);
  }
  const bool ends_together = random() % 2 == 0;
  for (std::vector<Step>& steps : program.steps) {
    steps.push_back({Call::kWaitall});
    if (ends_together) steps.push_back({Call::kBarrier});
  }
  return program;
}

const char* Name(Call call) {
  constexpr std::array kNames = {"MPI_Send",       "MPI_Ssend",   "MPI_Isend",   "MPI_Recv",
                                 "MPI_Irecv",      "MPI_Probe",   "MPI_Barrier", "MPI_Bcast",
                                 "MPI_Iallreduce", "MPI_Waitall", "MPI_Waitany"};
  return kNames.at(static_cast<size_t>(call));
}

std::string Text(const Program& program) {
  std::ostringstream text;
  for (size_t rank = 0; rank < program.steps.size(); ++rank) {
    text << "rank " << rank << ":\n";
    int line = 0;
    for (const Step& step : program.steps[rank]) {
      text << "  " << ++line << " " << Name(step.call) << " comm " << step.comm << " peer "
           << step.peer << " tag " << step.tag << (step.large ? " large\n" : "\n");
    }
  }
  return text.str();
}

bool Sends(Call call) { return call <= Call::kIsend; }
bool Receives(Call call) { return call == Call::kRecv || call == Call::kIrecv; }
bool IsCollective(Call call) { return call >= Call::kBarrier && call <= Call::kIallreduce; }

Simulator::Simulator(const Program& program)
    : program_(program),
      ranks_(program.steps.size(), {.collectives = std::vector<uint64_t>(program.comms.size())}) {}

const Step& Simulator::StepOf(const Request& request) const {
  return program_.steps[request.rank][request.step];
}

bool Simulator::HasFinished(int rank) const {
  return ranks_[rank].step == program_.steps[rank].size();
}

bool Simulator::Fits(const Request& send, const Request& receive) const {
  const Step& sent = StepOf(send);
  const Step& wanted = StepOf(receive);
  return Sends(sent.call) && !Sends(wanted.call) && sent.peer == receive.rank &&
         sent.comm == wanted.comm && (wanted.peer == kAny || wanted.peer == send.rank) &&
         (wanted.tag == kAny || wanted.tag == sent.tag);
}

Ranks Simulator::Laggards(const Request& collective) const {
  const Step& step = StepOf(collective);
  Ranks laggards = 0;
  for (const int rank : List(program_.comms[step.comm])) {
    if (ranks_[rank].collectives[step.comm] < collective.number) laggards |= Bit(rank);
  }
  return step.call == Call::kBcast ? laggards & Bit(step.peer) : laggards;
}

bool Simulator::IsDone(const Request& request) const {
  const Call call = StepOf(request).call;
  if (IsCollective(call)) return Laggards(request) == 0;
  if (call != Call::kProbe) return request.done;
  return std::ranges::any_of(unmatched_, [&](const Request* send) { return Fits(*send, request); });
}

std::vector<const Request*> Simulator::Awaited(int rank) const {
  const RankState& state = ranks_[rank];
  const Call call = program_.steps[rank][state.step].call;
  if (IsNonblocking(call)) return {};
  if (!IsWait(call)) return {&state.requests.back()};
  std::vector<const Request*> awaited;
  for (const Request& request : state.requests) {
    if (!request.collected) awaited.push_back(&request);
  }
  return awaited;
}

bool Simulator::CanAdvance(int rank) const {
  if (HasFinished(rank)) return false;
  if (!ranks_[rank].inside) return true;
  const std::vector<const Request*> awaited = Awaited(rank);
  const size_t done = std::ranges::count_if(awaited, [&](auto* one) { return IsDone(*one); });
  const bool any_of = program_.steps[rank][ranks_[rank].step].call == Call::kWaitany;
  return done == awaited.size() || (any_of && done > 0);
}

void Simulator::Match(Request& fresh) {
  const auto other = std::ranges::find_if(
      unmatched_, [&](const Request* old) { return Fits(fresh, *old) || Fits(*old, fresh); });
  if (other == unmatched_.end()) return unmatched_.push_back(&fresh);
  const bool sends = Sends(StepOf(fresh).call);
  Request& send = sends ? fresh : **other;
  Request& receive = sends ? **other : fresh;
  send.done = receive.done = true;
  receive.source = send.rank;
  receive.tag = StepOf(send).tag;
  unmatched_.erase(other);
}

void Simulator::Enter(int rank) {
  RankState& state = ranks_[rank];
  const Step& step = program_.steps[rank][state.step];
  state.inside = true;
  if (IsWait(step.call)) return;
  Request& request = state.requests.emplace_back(Request{rank, state.step});
  if (IsCollective(step.call)) request.number = ++state.collectives[step.comm];
  if (Sends(step.call)) request.done = !step.large && step.call != Call::kSsend;
  if (Sends(step.call) || Receives(step.call)) Match(request);
}

void Simulator::Leave(int rank, std::mt19937& random) {
  RankState& state = ranks_[rank];
  std::vector<const Request*> done = Awaited(rank);
  std::erase_if(done, [&](const Request* one) { return !IsDone(*one); });
  if (program_.steps[rank][state.step].call == Call::kWaitany && !done.empty()) {
    done = {Pick(random, done)};
  }
  for (Request& request : state.requests)
    request.collected |= std::ranges::count(done, &request) > 0;
  state.inside = false;
  ++state.step;
}

bool Simulator::Advance(std::mt19937& random) {
  std::vector<int> ready = List(program_.comms[0]);
  std::erase_if(ready, [&](int rank) { return !CanAdvance(rank); });
  if (ready.empty()) return false;
  const int rank = Pick(random, ready);
  ranks_[rank].inside ? Leave(rank, random) : Enter(rank);
  return true;
}

// The ranks of `set` that hold the request up; none if the other ranks could finish it.
Ranks Simulator::Blockers(const Request& request, Ranks set) const {
  if (IsDone(request)) return 0;
  const Step& step = StepOf(request);
  if (IsCollective(step.call)) return Laggards(request) & set;
  const Ranks helpers = step.peer == kAny ? program_.comms[step.comm] : Bit(step.peer);
  return (helpers & ~set) == 0 ? helpers : 0;
}

Ranks Simulator::Blockers(int rank, Ranks set) const {
  if (HasFinished(rank)) return 0;
  const bool any_of = program_.steps[rank][ranks_[rank].step].call == Call::kWaitany;
  Ranks all = 0;
  for (const Request* request : Awaited(rank)) {
    const Ranks blockers = Blockers(*request, set);
    if (any_of && blockers == 0) return 0;
    all |= blockers;
  }
  return all;
}

bool Simulator::BlockEachOther(Ranks set) const {
  return std::ranges::all_of(List(set), [&](int rank) { return Blockers(rank, set) != 0; });
}

bool Simulator::IsOneCycle(Ranks set) const {
  return std::ranges::all_of(List(set), [&](int start) {
    Ranks reached = Blockers(start, set);
    for (Ranks before = 0; before != reached;) {
      before = reached;
      for (const int rank : List(before)) reached |= Blockers(rank, set);
    }
    return reached == set;
  });
}

Ranks Simulator::Deadlocked() const {
  Ranks deadlocked = 0;
  for (Ranks set = 1; set <= program_.comms[0]; ++set) {
    if (IsOneCycle(set)) deadlocked |= set;
  }
  return deadlocked;
}

Ranks Simulator::Absent() const {
  Ranks needed = 0;
  Ranks finished = 0;
  for (const int rank : List(program_.comms[0])) {
    needed |= Blockers(rank, program_.comms[0]);
    if (HasFinished(rank)) finished |= Bit(rank);
  }
  return needed & finished;
}

}  // namespace uctrace::test::sim
