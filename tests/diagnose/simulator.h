// Runs small communication programs by the matching rules of MPI. It shares no code with the
// analysis, and knows what no recorder can: which request has met which message.
#pragma once

#include <cstdint>
#include <deque>
#include <random>
#include <string>
#include <vector>

namespace uctrace::test::sim {

using Ranks = uint32_t;  // One bit for each.

inline constexpr int kAny = -1;  // Source or tag.

enum class Call : uint8_t {
  kSend,
  kSsend,
  kIsend,
  kRecv,
  kIrecv,
  kProbe,
  kBarrier,
  kBcast,
  kIallreduce,
  kWaitall,  // These two are given all requests that the rank has not collected.
  kWaitany,
};

struct Step {
  Call call = Call::kWaitall;
  int comm = 0;
  int peer = 0;  // Or the root.
  int tag = 0;
  bool large = false;  // A send that is not buffered.
};

struct Program {
  std::vector<Ranks> comms;              // The first has all ranks.
  std::vector<std::vector<Step>> steps;  // By rank.
};

// A sound order of messages and collectives for 2 to 6 ranks, with up to two mistakes put in.
// Each communicator has one kind of collective, so that members never disagree on one.
Program Generate(std::mt19937& random, bool wildcards);

const char* Name(Call call);  // "MPI_Send"
std::string Text(const Program& program);

bool Sends(Call call);
bool Receives(Call call);
bool IsCollective(Call call);

// What a step other than a wait has begun.
struct Request {
  int rank = 0;
  size_t step = 0;
  bool done = false;
  bool collected = false;  // The application has been told that it is done.
  int source = 0;          // Of a receive that is done: whose message it took.
  int tag = 0;
  uint64_t number = 0;  // Of a collective, on its communicator.
};

class Simulator {
 public:
  explicit Simulator(const Program& program);

  // Lets one rank, chosen at random, enter or leave one call. False if none can.
  bool Advance(std::mt19937& random);

  struct RankState {
    size_t step = 0;
    bool inside = false;
    std::deque<Request> requests;
    std::vector<uint64_t> collectives;  // Entered, by communicator.
  };

  const Program& program() const { return program_; }
  const RankState& state(int rank) const { return ranks_[rank]; }
  const Step& StepOf(const Request& request) const;
  bool HasFinished(int rank) const;
  bool IsDone(const Request& request) const;

  // Once no rank can advance. The ranks on cycles that no rank outside could release, found by
  // trying every set of ranks; and the finished ranks that some rank still waits for.
  Ranks Deadlocked() const;
  Ranks Absent() const;

  // Whether these ranks would stay blocked, whatever the others did.
  bool BlockEachOther(Ranks set) const;

 private:
  bool Fits(const Request& send, const Request& receive) const;
  std::vector<const Request*> Awaited(int rank) const;
  Ranks Laggards(const Request& collective) const;
  Ranks Blockers(const Request& request, Ranks set) const;
  Ranks Blockers(int rank, Ranks set) const;
  bool IsOneCycle(Ranks set) const;
  bool CanAdvance(int rank) const;
  void Enter(int rank);
  void Leave(int rank, std::mt19937& random);
  void Match(Request& fresh);

  const Program& program_;
  std::vector<RankState> ranks_;
  std::vector<Request*> unmatched_;  // Sends and receives, oldest first.
};

}  // namespace uctrace::test::sim
