// Verdicts and findings where rows were dropped or retired.
#include <gmock/gmock.h>

#include "analysis/diagnosis.h"
#include "analysis/findings/rules.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using analysis::Finding;
using analysis::FindingKind;
using model::Process;
using testing::HasSubstr;
using testing::Not;

constexpr model::DurationNs kLength = 1000 * kSecond;
constexpr model::TimeNs kEnd = kJobStart + kLength;
constexpr uint32_t kUntrackedComm = 9;

Finding VerdictOf(const model::Job& job) { return analysis::Diagnose(job).verdict; }

void Lose(Process& process, Drop cause) { process.losses.dropped[static_cast<size_t>(cause)] = 3; }

// Its past has longer waits, so that the length of this one shows nothing.
model::Event& Block(Process& process, std::string_view op, model::DurationNs length) {
  model::Thread& thread = process.threads.at(0);
  thread.inside = true;
  thread.left_time = kEnd - length;
  thread.longest_wait = 60 * kSecond;
  return *(thread.call = {.time = kEnd - length,
                          .site = AddSite(process, op, 17),
                          .op = OpNamed(op),
                          .layer = Layer::kMpi});
}

// Two ranks that each receive from the other, until SIGKILL ends both.
model::Job Deadlock(model::DurationNs length = 1500 * kMs) {
  model::Job job = FinishedJob(2, kLength);
  for (Process& process : job.processes) {
    Kill(process);
    model::Event& call = Block(process, "MPI_Recv", length);
    call.comm = kWorldComm;
    call.peer = 1 - process.rank;
    call.tag = 0;
    process.channels = {{.comm = kWorldComm, .peer = call.peer, .tag = 0, .posted = 1}};
  }
  return job;
}

model::Job StillAlive(model::Job job) {
  for (Process& process : job.processes) {
    process.dump.kind = model::DumpKind::kSchedule;
    process.dump.death.reset();
  }
  return job;
}

// One message of each tag was sent to `peer`, and its row was retired.
void RetireSends(Process& process, int32_t peer, const std::vector<int32_t>& tags) {
  process.channels.insert(
      process.channels.begin(),
      {.comm = kWorldComm, .peer = peer, .tag = kMergedTags, .sends = tags.size()});
  model::RetiredTags& retired =
      process.retired_tags.emplace_back(model::RetiredTags{kWorldComm, peer});
  for (const int32_t tag : tags) retired.sent += {static_cast<uint64_t>(tag), DigestTag(tag)};
}

void ExpectInconclusive(const model::Job& killed, const std::string& reason) {
  for (const model::Job& job : {killed, StillAlive(killed)}) {
    const Finding verdict = VerdictOf(job);
    EXPECT_EQ(verdict.kind, FindingKind::kInconclusive) << verdict.summary;
    EXPECT_THAT(verdict.summary, testing::AllOf(HasSubstr("may hang"), HasSubstr(reason)));
  }
}

TEST(LostEvidence, WouldHaveProvedTheDeadlock) {
  EXPECT_EQ(VerdictOf(Deadlock()).kind, FindingKind::kDeadlock);
  EXPECT_EQ(VerdictOf(StillAlive(Deadlock())).kind, FindingKind::kDeadlock);
}

TEST(LostEvidence, OfMessagesOrThreadsLeavesAHangInDoubt) {
  for (const auto& [cause, reason] : {std::pair(Drop::kChannels, "3 messages not counted"),
                                      {Drop::kThreads, "3 threads not recorded"}}) {
    model::Job job = Deadlock();
    Lose(job.processes[1], cause);
    ExpectInconclusive(job, reason);
  }
}

TEST(LostEvidence, OfRequestsLeavesAHangInDoubt) {
  model::Job job = Deadlock();
  Block(job.processes[0], "MPI_Waitall", 1500 * kMs);
  job.processes[0].threads[0].untracked_requests = 1;
  Lose(job.processes[0], Drop::kRequests);
  ExpectInconclusive(job, "3 requests not tracked");
}

TEST(LostEvidence, OfCommunicatorsLeavesAHangInDoubt) {
  for (const char* op : {"MPI_Barrier", "MPI_Ssend"}) {
    model::Job job = Deadlock();
    model::Event& call = Block(job.processes[0], op, 1500 * kMs);
    call.comm = kUntrackedComm;
    call.peer = kUnknownPeer;
    Lose(job.processes[0], Drop::kCommunicators);
    ExpectInconclusive(job, "3 communicators, or calls on them, not tracked");
  }
}

TEST(LostEvidence, OfTagsLeavesAHangInDoubtOnlyIfTheirSumsDoNotTellThem) {
  model::Job job = Deadlock();
  RetireSends(job.processes[0], 1, {5, 80, 900});
  ExpectInconclusive(job, "messages whose tags are no longer kept");
  job = Deadlock();
  RetireSends(job.processes[0], 1, {5, 6, 7});
  const Finding verdict = VerdictOf(job);
  EXPECT_EQ(verdict.kind, FindingKind::kDeadlock);
  EXPECT_THAT(verdict.summary, HasSubstr("Rank 1 expects tag 0, but rank 0 sent tag 5."));
}

TEST(LostEvidence, IsNoDoubtWhileTheJobMoves) {
  model::Job brief = Deadlock(kMs);
  Lose(brief.processes[0], Drop::kChannels);
  EXPECT_EQ(VerdictOf(StillAlive(brief)).kind, FindingKind::kHealthy);
  EXPECT_THAT(VerdictOf(brief).summary, HasSubstr("No rank is to blame."));

  model::Job one_works = Deadlock();
  Lose(one_works.processes[0], Drop::kChannels);
  one_works.processes[1].threads[0].inside = false;
  EXPECT_EQ(VerdictOf(StillAlive(one_works)).kind, FindingKind::kHealthy);
}

TEST(LostEvidence, OfThreadsAcquitsNobody) {
  model::Job job = Deadlock(kMs);
  Lose(job.processes[0], Drop::kThreads);
  const Finding verdict = VerdictOf(job);
  EXPECT_EQ(verdict.kind, FindingKind::kKilled);
  EXPECT_THAT(verdict.summary, Not(HasSubstr("No rank is to blame")));
}

TEST(RetiredRows, StillNameTheTagOfAMessageThatWasNeverReceived) {
  model::Job job = FinishedJob(2);
  RetireSends(job.processes[0], 1, {5, 80, 900});
  RetireSends(job.processes[1], 0, {5, 900});
  model::Channel& taken = job.processes[1].channels[0];
  taken.posted = taken.received = std::exchange(taken.sends, 0);
  std::swap(job.processes[1].retired_tags[0].sent, job.processes[1].retired_tags[0].received);
  const Finding finding = Apply(analysis::FindUnmatchedMessages, job);
  ASSERT_EQ(finding.evidence.size(), 1);
  EXPECT_EQ(finding.evidence[0].detail, "1 message to rank 1, tag 80, on MPI_COMM_WORLD");
}

TEST(RetiredRows, OfFreedCommunicatorsCountAgainstRowsThatTheOtherEndStillHas) {
  model::Job job = FinishedJob(2);
  job.processes[0].comms.push_back({.comm = kUntrackedComm, .identity = 77, .freed = true});
  job.processes[0].channels = {{.comm = kUntrackedComm, .peer = 1, .tag = 4, .sends = 2},
                               {.comm = kFreedComms, .peer = 1, .tag = kMergedTags, .sends = 5}};
  job.processes[1].channels = {
      {.comm = kFreedComms, .peer = 0, .tag = kMergedTags, .posted = 7, .received = 7}};
  EXPECT_THAT(Apply(analysis::FindUnmatchedMessages, job).evidence, testing::IsEmpty());
  ++job.processes[0].channels[1].sends;
  const Finding finding = Apply(analysis::FindUnmatchedMessages, job);
  ASSERT_EQ(finding.evidence.size(), 1);
  EXPECT_EQ(finding.evidence[0].detail, "1 of 8 messages to rank 1");
}

}  // namespace
}  // namespace uctrace::test
