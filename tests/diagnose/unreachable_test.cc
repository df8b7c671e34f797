// Networks that fail, and what only looks like that. The errors are worded as UCX words them.
#include <gmock/gmock.h>

#include <csignal>

#include "analysis/diagnosis.h"
#include "model/facts.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using analysis::Finding;
using analysis::FindingKind;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Fabric : public testing::Test {
 protected:
  static constexpr model::TimeNs kNow = kJobStart + 1000 * kSecond;
  static constexpr int32_t kEndpointTimeout = -80;
  static constexpr int32_t kConnectionReset = -25;
  static constexpr char kRetries[] = "Transport retry count exceeded on mlx5_0:1/IB (synd 0x15)";

  // Rank N is on host nN. All are connected, and at work when SIGTERM ends them.
  void Start(int32_t ranks, const std::string& transport = "rc_verbs") {
    job_ = FinishedJob(ranks, kNow - kJobStart);
    for (model::Process& process : job_.processes) {
      Kill(process);
      process.dump.death->signal = SIGTERM;
      process.termination = {kNow, SIGTERM};
      process.facts[fact::kHost] = "n" + std::to_string(process.rank);
      process.facts[fact::kMpiAbi] = "openmpi";
      AddSite(process, "MPI_Init", 1, 1, kMs);
      for (model::Process& peer : job_.processes) {
        Connect(process, peer, transport, transport == "tcp" ? "eth0" : "mlx5_0:1");
      }
    }
  }

  model::Process& Rank(int32_t rank) { return job_.processes.at(rank); }

  void KeepAlive() {
    for (model::Process& process : job_.processes) {
      process.dump.death.reset();
      process.termination.reset();
    }
  }

  model::Event& Block(int32_t rank, const char* call) {
    model::Thread& thread = Rank(rank).threads.at(0);
    thread.inside = true;
    thread.left_time = kNow - 400 * kSecond;
    return thread.call.emplace(model::Event{.time = thread.left_time,
                                            .site = AddSite(Rank(rank), call, 17),
                                            .comm = kWorldComm,
                                            .op = OpNamed(call),
                                            .layer = Layer::kMpi});
  }

  model::Channel& Channel(int32_t rank, int32_t peer) {
    std::vector<model::Channel>& rows = Rank(rank).channels;
    const auto at = std::ranges::lower_bound(rows, peer, {}, &model::Channel::peer);
    if (at != rows.end() && at->peer == peer) return *at;
    return *rows.insert(at, {.comm = kWorldComm, .peer = peer, .tag = 0});
  }

  void Receive(int32_t rank, int32_t source, uint64_t bytes = 8) {
    model::Event& call = Block(rank, "MPI_Recv");
    call.peer = source;
    call.tag = 0;
    call.bytes = bytes;
    Channel(rank, source).posted = 1;
  }

  // Ranks 0 and 1 wait for each other, but rank 0 has sent its message.
  void LoseAMessage(uint64_t bytes = 8) {
    Receive(0, 1);
    Receive(1, 0, bytes);
    Channel(0, 1).sends = 1;
  }

  void FailEndpoint(int32_t rank, int32_t peer, int32_t status = kEndpointTimeout) {
    Rank(rank).uct_endpoints.at(peer + 1).error = status;
  }

  void Log(int32_t rank, const std::string& text, model::TimeNs time = kNow - kSecond) {
    Rank(rank).failures.push_back({.number = ++Rank(rank).failure_count,
                                   .layer = Layer::kUcp,
                                   .time = time,
                                   .name = "UCX error",
                                   .text = text});
  }

  void Die(int32_t rank, int32_t signal, model::TimeNs time) {
    model::Process& process = Rank(rank);
    process.termination.reset();
    process.dump.death = {.signal = signal, .time = time};
    process.threads.at(0).left_time = std::min(process.threads.at(0).left_time, time);
    if (signal == SIGKILL) return;
    process.fault = {.signal = signal,
                     .code = SI_TKILL,
                     .tid = process.threads.at(0).tid,
                     .sender_pid = process.own_pid,
                     .time = time};
  }

  void AbortOver(int32_t rank, int32_t peer, const std::string& error) {
    FailEndpoint(rank, peer);
    if (!error.empty()) Log(rank, error);
    Die(rank, SIGABRT, kNow - kSecond + kMs);
  }

  Finding Verdict() const { return analysis::Diagnose(job_).verdict; }
  std::string_view Kind() const { return Name(Verdict().kind); }

  model::Job job_;
};

TEST_F(Fabric, ExceededRetriesNameBothEndsAndTheDevice) {
  for (const char* error :
       {kRetries, "send completion with error: transport retry counter exceeded [qpn 0x15]"}) {
    Start(2);
    AbortOver(0, 1, error);
    const analysis::Diagnosis diagnosis = analysis::Diagnose(job_);
    EXPECT_EQ(diagnosis.verdict.kind, FindingKind::kUnreachable);
    EXPECT_EQ(diagnosis.verdict.summary,
              "rank 0 on n0 could not reach rank 1 on n1 over rc_verbs/mlx5_0:1 (retry count "
              "exceeded).");
    EXPECT_THAT(diagnosis.verdict.culprits, ElementsAre(0, 1));
    EXPECT_THAT(diagnosis.others, IsEmpty());
  }
}

TEST_F(Fabric, APeerThatAnsweredWasReached) {
  for (const char* error : {"Receive-no-ready retry count exceeded on mlx5_0:1/IB",
                            "send completion with error: RNR retry counter exceeded",
                            "Remote access error on mlx5_0:1/IB"}) {
    Start(2);
    AbortOver(0, 1, error);
    EXPECT_EQ(Kind(), "crash") << error;
  }
}

TEST_F(Fabric, APeerThatDiedFirstIsTheCause) {
  for (const auto& [signal, kind] : {std::pair(SIGSEGV, "crash"), {SIGKILL, "killed"}}) {
    Start(2);
    AbortOver(0, 1, kRetries);
    Die(1, signal, kNow - 8 * kSecond);
    EXPECT_EQ(Kind(), kind);
    EXPECT_THAT(Verdict().culprits, ElementsAre(1));
  }
}

TEST_F(Fabric, APeerWithoutARecordMayHaveDiedFirst) {
  Start(3);
  AbortOver(0, 2, kRetries);
  job_.processes.pop_back();
  EXPECT_NE(Kind(), "unreachable");
}

TEST_F(Fabric, AnErrorThatTheJobGotOverIsNoVerdict) {
  Start(2);
  FailEndpoint(0, 1);
  Log(0, kRetries, kNow - 10 * kSecond);
  EXPECT_EQ(Kind(), "killed");
  Die(0, SIGSEGV, kNow - kSecond);
  EXPECT_EQ(Kind(), "crash");
}

TEST_F(Fabric, AUdTimeoutCountsUnlessThePeerWasStopped) {
  Start(2, "ud_verbs");
  Receive(1, 0);
  AbortOver(0, 1, "");
  Rank(0).err.text =
      "ud_ep.c:276 Fatal: UD endpoint 0x5 to <no debug data>: unhandled timeout error\n";
  EXPECT_THAT(Verdict().summary, HasSubstr("over ud_verbs/mlx5_0:1 (UD timeout)"));
  Rank(1).dump.stopped = true;
  EXPECT_NE(Kind(), "unreachable");
  Rank(1).dump.stopped = false;
  Rank(1).dump.usage = {{kNow - 9 * kSecond, 0, kSecond}, {kNow - 2 * kSecond, 0, kSecond}};
  EXPECT_NE(Kind(), "unreachable") << "it did not run";
}

TEST_F(Fabric, AHostThatSeveralCannotReachIsNamed) {
  Start(4);
  AbortOver(0, 2, kRetries);
  AbortOver(3, 2, kRetries);
  EXPECT_THAT(Verdict().summary, HasSubstr("rank 2 on n2 was cut off from ranks 0 and 3"));
  EXPECT_THAT(Verdict().culprits, ElementsAre(2));
  AbortOver(1, 0, kRetries);
  EXPECT_THAT(Verdict().culprits, ElementsAre(0, 1, 2, 3));
}

TEST_F(Fabric, APortThatIsDownTellsWhichEndIsCutOff) {
  Start(2);
  LoseAMessage();
  Log(1, "IB Async event on mlx5_0: port error on port 1");
  EXPECT_THAT(Verdict().summary, HasSubstr("(port mlx5_0:1 on n1 went down)"));
  EXPECT_THAT(Verdict().culprits, ElementsAre(1));
  Rank(1).out.text = "UCX WARN IB Async event on mlx5_0: port active on port 1\n";
  EXPECT_THAT(Verdict().culprits, ElementsAre(0, 1));
}

TEST_F(Fabric, AnEndpointThatTimedOutInSilenceExplainsAHang) {
  Start(2);
  Receive(0, 1);
  Rank(1).threads.at(0).left_time = kNow - 400 * kSecond;
  EXPECT_EQ(Kind(), "absent-rank");
  FailEndpoint(0, 1, kConnectionReset);
  EXPECT_EQ(Kind(), "absent-rank") << "the peer answered";
  FailEndpoint(0, 1);
  EXPECT_THAT(Verdict().summary, HasSubstr("over rc_verbs/mlx5_0:1 (endpoint timeout)"));
}

TEST_F(Fabric, ACrashAfterAnEndpointTimedOutIsNotBlamedOnTheBuffers) {
  Start(2);
  Receive(0, 1);
  Die(0, SIGSEGV, kNow - kSecond);
  EXPECT_EQ(Kind(), "crash");
  FailEndpoint(0, 1, kConnectionReset);
  EXPECT_EQ(Kind(), "crash") << "the peer answered";
  FailEndpoint(0, 1);
  EXPECT_THAT(Verdict().summary, HasSubstr("over rc_verbs/mlx5_0:1 (endpoint timeout)"));
  EXPECT_THAT(Verdict().notes, Contains(HasSubstr("Then rank 0 ended: killed by SIGSEGV")));
}

TEST_F(Fabric, ATcpConnectionCountsOnlyIfItFailedWhileBothLived) {
  Start(2, "tcp");
  Receive(0, 1);
  Receive(1, 0);
  FailEndpoint(0, 1);
  EXPECT_EQ(Kind(), "deadlock") << "the kill may have closed it";
  FailEndpoint(1, 0);
  EXPECT_THAT(Verdict().summary, HasSubstr("over tcp/eth0 (connection lost)"));
  FailEndpoint(1, 0, 0);
  KeepAlive();
  EXPECT_EQ(Kind(), "unreachable");
}

TEST_F(Fabric, ACallThatFailsOverTcpAsItsPeerIsKilledIsNotTheNetwork) {
  Start(2, "tcp");
  AbortOver(0, 1, "Endpoint timeout");
  Die(1, SIGKILL, kNow + 10 * kSecond);
  EXPECT_EQ(Kind(), "unreachable");
  Die(1, SIGKILL, kNow - kSecond + 100 * kMs);
  EXPECT_NE(Kind(), "unreachable");
}

TEST_F(Fabric, ASocketThatRejectsALargeMessageAtOnceMayHaveABadBuffer) {
  Start(2, "tcp");
  LoseAMessage(1 << 20);
  FailEndpoint(0, 1);
  FailEndpoint(1, 0);
  Log(1, "tcp_ep 0x5 (state=CONNECTED): recv(27) failed: Input/output error", kNow - 400 * kSecond);
  EXPECT_EQ(Kind(), "inconclusive");
  Rank(1).failures[0].time += 100 * kSecond;
  EXPECT_EQ(Kind(), "unreachable");
}

TEST_F(Fabric, ASocketErrorBesideOneSidedCallsMayBeABadBuffer) {
  Start(2, "tcp");
  LoseAMessage();
  Log(1, "tcp_ep 0x5 (state=CONNECTED): send(27) failed: Input/output error", kNow - 400 * kSecond);
  EXPECT_EQ(Kind(), "unreachable");
  AddSite(Rank(1), "MPI_Put", 9);
  EXPECT_EQ(Kind(), "inconclusive");
}

TEST_F(Fabric, AMessageThatBothEndsPostedPointsAtThePath) {
  Start(2, "tcp");
  LoseAMessage();
  EXPECT_EQ(Verdict().summary,
            "rank 0 on n0 could not reach rank 1 on n1 over tcp/eth0 (a message that both ends had "
            "posted had not arrived after 6m 40s).");
  Channel(0, 1).sends = 0;
  EXPECT_EQ(Kind(), "deadlock");
}

TEST_F(Fabric, ALostMessageIsNoDeadlockThoughASmallSendHasNoReceiveYet) {
  Start(2, "tcp");
  LoseAMessage();
  model::Thread& thread = Rank(1).threads.at(0);
  thread.call->op = OpNamed("MPI_Sendrecv");
  thread.receive = thread.call;
  thread.receive->flags = kFlagPart;
  thread.call->tag = 5;
  Rank(1).channels.push_back({.comm = kWorldComm, .peer = 0, .tag = 5, .sends = 1});
  const analysis::Diagnosis diagnosis = analysis::Diagnose(job_);
  EXPECT_EQ(diagnosis.verdict.kind, FindingKind::kUnreachable);
  EXPECT_THAT(diagnosis.others,
              testing::Each(testing::Field(&Finding::kind, testing::Ne(FindingKind::kDeadlock))));
  thread.call->bytes = 1 << 20;
  EXPECT_EQ(Kind(), "deadlock") << "the receive may have ended long ago";
}

TEST_F(Fabric, ALostMessageIsNotBlamedOnThePathIfAnythingElseMayHoldIt) {
  const std::vector<std::pair<const char*, std::function<void()>>> causes = {
      {"one host", [&] { Rank(1).facts[fact::kHost] = "n0"; }},
      {"a long transfer", [&] { Rank(1).threads[0].call->bytes = uint64_t{8} << 30; }},
      {"a stopped sender", [&] { Rank(0).dump.stopped = true; }},
      {"a sender outside MPI", [&] { Rank(0).threads[0].inside = false; }},
      {"a sender that reads a file", [&] { Block(0, "MPI_File_read"); }},
      {"a GPU", [&] { Rank(0).gpu_traffic.emplace_back(); }},
      {"locked memory", [&] { Log(0, "ibv_reg_mr failed: Cannot allocate memory"); }},
  };
  for (const auto& [name, cause] : causes) {
    Start(2);
    LoseAMessage();
    cause();
    EXPECT_NE(Kind(), "unreachable") << name;
  }
}

TEST_F(Fabric, ABarrierThatAllHaveEnteredPointsAtThePath) {
  Start(2, "tcp");
  for (const int32_t rank : {0, 1}) {
    Block(rank, "MPI_Barrier").extra = 1;
    Rank(rank).comms.at(0).collectives = 1;
  }
  EXPECT_THAT(Verdict().summary, HasSubstr("all members had entered MPI_Barrier"));
  Rank(1).comms.at(0).collectives = 0;
  Receive(1, 0);
  EXPECT_EQ(Kind(), "deadlock");
}

TEST_F(Fabric, AHangQuotesTheErrorsOfUcxButNotThoseOfItsEnd) {
  Start(2);
  LoseAMessage();
  Log(0, "ibv_reg_mr failed. Please set max locked memory (ulimit -l) to 'unlimited'");
  Rank(0).failure_count = 36999;
  Log(0, "Failed to allocate memory pool chunk");
  Log(1, "Connection reset by remote peer", kNow + kSecond);
  const Finding verdict = Verdict();
  EXPECT_THAT(verdict.notes, Contains("UCX had reported up to 37000 errors in rank 0."));
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("ulimit -l")));
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("memory pool chunk")));
}

TEST_F(Fabric, AKillQuotesTheErrorsOfUcx) {
  Start(2);
  EXPECT_THAT(Verdict().notes, testing::Not(Contains(HasSubstr("UCX"))));
  Log(1, "ibv_reg_mr failed");
  EXPECT_EQ(Kind(), "killed");
  EXPECT_THAT(Verdict().notes, Contains("UCX had reported 1 error in rank 1."));
}

TEST_F(Fabric, AWaitLastsUntilItsSignalEvenIfNoDaemonWatched) {
  Start(2);
  LoseAMessage();
  for (model::Process& process : job_.processes) process.dump.death->time = 0;
  EXPECT_THAT(Verdict().summary, HasSubstr("had not arrived after 6m 40s"));
}

}  // namespace
}  // namespace uctrace::test
