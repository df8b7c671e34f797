// The findings that count messages, handles and traffic, or compare facts, at their edges.
#include <gmock/gmock.h>

#include <csignal>

#include "analysis/findings/rules.h"
#include "model/facts.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using namespace analysis;  // NOLINT(google-build-using-namespace)
using model::Job;
using model::Process;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

std::vector<size_t> Culprits(Rule rule, const Job& job) { return Apply(rule, job).culprits; }

void Lose(Process& process, Drop cause) { process.losses.dropped[static_cast<size_t>(cause)] = 1; }

// Rank 0 sends to rank 1 with tag 7, each send taking a microsecond.
Job Stream(uint64_t sent, uint64_t received) {
  Job job = FinishedJob(2);
  const model::SiteId site = AddSite(job.processes[0], "MPI_Send", 12, sent, sent * 1000);
  job.processes[0].channels = {
      {.comm = kWorldComm, .peer = 1, .tag = 7, .sends = sent, .last_send_site = site}};
  job.processes[1].channels = {
      {.comm = kWorldComm, .peer = 0, .tag = 7, .posted = received, .received = received}};
  return job;
}

void Post(Process& process, int32_t peer, int32_t tag) {
  process.channels.push_back({.comm = kWorldComm, .peer = peer, .tag = tag, .posted = 1});
  process.requests.push_back(
      {.op = OpNamed("MPI_Irecv"), .active = true, .comm = kWorldComm, .peer = peer, .tag = tag});
}

TEST(UnmatchedMessage, CitesTheSend) {
  const Finding finding = Apply(FindUnmatchedMessages, Stream(5, 3));
  EXPECT_THAT(finding.culprits, ElementsAre(0));
  EXPECT_EQ(finding.evidence[0].site, "app.c:12");
  EXPECT_EQ(finding.evidence[0].detail, "2 of 5 messages to rank 1, tag 7, on MPI_COMM_WORLD");
  EXPECT_THAT(Culprits(FindUnmatchedMessages, Stream(5, 5)), IsEmpty());
}

TEST(UnmatchedMessage, NeedsAReceiverThatIsKnownToHaveFinished) {
  Job job = Stream(5, 3);
  Kill(job.processes[1]);
  EXPECT_THAT(Culprits(FindUnmatchedMessages, job), IsEmpty());
  job.processes.pop_back();
  EXPECT_THAT(Culprits(FindUnmatchedMessages, job), IsEmpty());
}

TEST(UnmatchedMessage, IsNotOneThatAPendingReceiveMayHaveTaken) {
  Job job = Stream(1, 0);
  Post(job.processes[1], 0, 8);
  EXPECT_THAT(Culprits(FindUnmatchedMessages, job), ElementsAre(0));
  Post(job.processes[1], kAnyPeer, kAnyTag);
  EXPECT_THAT(Culprits(FindUnmatchedMessages, job), IsEmpty());
  job.processes[1].requests.clear();  // As if they had found no room.
  EXPECT_THAT(Culprits(FindUnmatchedMessages, job), IsEmpty());
}

TEST(UnmatchedMessage, IsNotFoundWhereReceivesWentUncounted) {
  Job freed = Stream(5, 3);
  freed.processes[1].channels.push_back(
      {.comm = kWorldComm, .peer = kAnyPeer, .tag = 7, .uncertain = true});
  EXPECT_THAT(Culprits(FindUnmatchedMessages, freed), IsEmpty());
  Job full = Stream(5, 3);
  Lose(full.processes[1], Drop::kChannels);
  EXPECT_THAT(Culprits(FindUnmatchedMessages, full), IsEmpty());
}

TEST(UnmatchedMessage, IsCountedAcrossMergedTagsAndForgottenCommunicators) {
  for (const uint64_t received : {4, 5}) {
    Job job = Stream(5, received);
    job.processes[0].channels[0].comm = 40;
    job.processes[1].channels[0].comm = 57;
    job.processes[1].channels[0].tag = kMergedTags;
    EXPECT_THAT(Culprits(FindUnmatchedMessages, job), SizeIs(5 - received));
  }
}

TEST(UnmatchedMessage, MatchesCommunicatorsByIdentityNotByNumber) {
  Job job = Stream(5, 5);
  job.processes[0].comms.push_back({.comm = 3, .identity = 77});
  job.processes[0].channels[0].comm = 3;
  job.processes[1].comms.push_back({.comm = 3, .identity = 66});
  job.processes[1].comms.push_back({.comm = 4, .identity = 77});
  job.processes[1].channels[0].comm = 4;
  EXPECT_THAT(Culprits(FindUnmatchedMessages, job), IsEmpty());
}

TEST(UnmatchedMessage, IsNotTheSendThatFailed) {
  Job job = Stream(1, 0);
  Process& sender = job.processes[0];
  sender.threads[0].inside = true;
  sender.threads[0].call = {.comm = kWorldComm, .peer = 1, .tag = 7, .op = OpNamed("MPI_Send")};
  sender.failure_count = 1;
  EXPECT_THAT(Culprits(FindUnmatchedMessages, job), IsEmpty());
}

Job Killed(Job job) {
  for (Process& process : job.processes) Kill(process);
  return job;
}

TEST(Kill, BlamesNoRankForSeemingToWorkBetweenItsPolls) {
  Job job = Killed(FinishedJob(3));
  for (Process& process : job.processes) {
    process.facts[fact::kLauncher] = "hydra";
    process.dump.death->order = process.rank + 1;
    model::Thread& thread = process.threads[0];
    thread.left_time = process.dump.time - kSecond / 2;
    thread.poll_time = process.dump.time;
    thread.polls = {{.time = thread.left_time,
                     .duration = kSecond / 4,
                     .extra = 1000,
                     .site = AddSite(process, "MPI_Iprobe", 12),
                     .comm = kWorldComm,
                     .peer = kAnyPeer,
                     .tag = 9,
                     .op = OpNamed("MPI_Iprobe"),
                     .layer = Layer::kMpi}};
  }
  Process& first = job.processes[0];
  first.dump.stacks = {{.tid = first.threads[0].tid, .work_percent = 50}};
  const Finding finding = FindKill(Situation(job)).at(0);
  EXPECT_THAT(finding.culprits, IsEmpty());
  EXPECT_THAT(finding.notes, testing::Contains(HasSubstr("is not known")));
  first.threads[0].polls.clear();
  EXPECT_THAT(Culprits(FindKill, job), ElementsAre(0));
}

TEST(Deadlock, HoldsIfTheHandlerOfALaterSignalRunsOnAnotherThread) {
  Job job = Killed(FinishedJob(2));
  for (Process& process : job.processes) {
    const int32_t peer = 1 - process.rank;
    process.termination = {.time = process.dump.time - kSecond, .signal = SIGTERM};
    process.channels = {{.comm = kWorldComm, .peer = peer, .tag = 7, .posted = 1}};
    model::Thread& thread = process.threads[0];
    thread.left_time = kJobStart + kSecond;
    thread.inside = true;
    thread.call = {.time = thread.left_time,
                   .site = AddSite(process, "MPI_Recv", 12),
                   .comm = kWorldComm,
                   .peer = peer,
                   .tag = 7,
                   .op = OpNamed("MPI_Recv"),
                   .layer = Layer::kMpi};
  }
  Process& second = job.processes[1];
  second.threads.push_back({.slot = 2, .tid = 77, .left_time = second.dump.time - kSecond / 2});
  EXPECT_THAT(Culprits(FindDeadlock, job), ElementsAre(0, 1));
}

TEST(Backlog, IsAShareOfTheTrafficAndNotAWindowInFlight) {
  const Finding finding = Apply(FindBacklogs, Killed(Stream(50'000, 10'000)));
  EXPECT_THAT(finding.summary, HasSubstr("40000 messages from rank 0 had piled up"));
  EXPECT_THAT(Culprits(FindBacklogs, Killed(Stream(1'000'000, 998'000))), IsEmpty());
  EXPECT_THAT(Culprits(FindBacklogs, Killed(Stream(64, 0))), IsEmpty());
}

TEST(Backlog, LeavesOutWhatMayHaveBeenSentAfterTheReceiverWasSeen) {
  Job job = Killed(Stream(50'000, 10'000));
  job.processes[0].threads[0].left_time += 10 * kMs;
  EXPECT_THAT(Apply(FindBacklogs, job).summary, HasSubstr("at least 30000 messages"));
  job.processes[0].threads[0].left_time += kSecond;
  EXPECT_THAT(Culprits(FindBacklogs, job), IsEmpty());
}

TEST(Backlog, AllowsForTheClocksOfTwoHosts) {
  Job job = Killed(Stream(50'000, 10'000));
  job.processes[0].facts[fact::kHost] = "elsewhere";
  EXPECT_THAT(Culprits(FindBacklogs, job), IsEmpty());
}

TEST(Backlog, IsSummedOverTags) {
  Job job = Killed(Stream(1, 0));
  for (int32_t tag = 8; tag < 200; ++tag) {
    job.processes[0].channels.push_back({.comm = kWorldComm, .peer = 1, .tag = tag, .sends = 1});
  }
  EXPECT_THAT(Culprits(FindBacklogs, job), ElementsAre(0));
}

Job Holding(std::string_view op, HandleKind kind, uint64_t made, uint64_t freed, int ranks = 1) {
  Job job = FinishedJob(ranks);
  job.processes[0].handle_sites = {{AddSite(job.processes[0], op, 14, made), kind, made, freed}};
  return job;
}

TEST(HandleLeak, IsManyFromOneSite) {
  const Finding finding =
      Apply(FindHandleLeaks, Holding("MPI_Comm_dup", HandleKind::kCommunicator, 1000, 400));
  EXPECT_EQ(finding.summary,
            "rank 0 had not released 600 communicators from MPI_Comm_dup at app.c:14.");
  EXPECT_THAT(Culprits(FindHandleLeaks, Holding("MPI_Type_dup", HandleKind::kDatatype, 1000, 990)),
              IsEmpty());
}

TEST(HandleLeak, AddsUpTheThreadsOfASite) {
  Job job = Holding("MPI_Type_dup", HandleKind::kDatatype, 40, 0);
  EXPECT_THAT(Culprits(FindHandleLeaks, job), IsEmpty());
  job.processes[0].handle_sites.push_back(
      {AddSite(job.processes[0], "MPI_Type_dup", 14), HandleKind::kDatatype, 40, 0});
  EXPECT_EQ(Apply(FindHandleLeaks, job).evidence.at(0).detail, "80 datatypes");
}

TEST(HandleLeak, IsNotWhatAKilledJobMayHaveBeenUsing) {
  Job job = Killed(Holding("MPI_Type_dup", HandleKind::kDatatype, 1024, 0, 512));
  job.processes[0].requests.resize(5000, {.op = OpNamed("MPI_Irecv"), .active = true});
  EXPECT_THAT(Culprits(FindHandleLeaks, job), IsEmpty());
  job.processes[0].failures = {{.call = model::Event{.site = 1}}};
  EXPECT_THAT(Apply(FindHandleLeaks, job).evidence, SizeIs(1));
}

TEST(HandleLeak, IncludesSendsThatNoWaitCanHaveEnded) {
  Job job = FinishedJob(1);
  AddSite(job.processes[0], "MPI_Isend", 3, 500);
  AddSite(job.processes[0], "MPI_Wait", 4, 100);
  EXPECT_EQ(Apply(FindHandleLeaks, job).evidence.at(0).detail, "400 requests");
  AddSite(job.processes[0], "MPI_Waitall", 5, 1);
  EXPECT_THAT(Culprits(FindHandleLeaks, job), IsEmpty());
}

TEST(HandleLeak, IncludesSendsWhenTheWaitsWentToReceives) {
  const auto exchange = [](std::string_view receive) {
    Job job = FinishedJob(1);
    AddSite(job.processes[0], receive, 2, 500);
    AddSite(job.processes[0], "MPI_Isend", 3, 500);
    AddSite(job.processes[0], "MPI_Wait", 4, 500);
    job.processes[0].channels = {{.comm = kWorldComm, .peer = 0, .tag = 0, .received = 500}};
    return Apply(FindHandleLeaks, job).summary;
  };
  EXPECT_EQ(exchange("MPI_Irecv"),
            "rank 0 had not released 500 requests from MPI_Isend at app.c:3.");
  EXPECT_EQ(exchange("MPI_Recv"), "");
}

// An empty value leaves the fact out.
Job WithFact(const std::string& key, const std::vector<std::string>& values) {
  Job job = FinishedJob(values.size());
  for (size_t rank = 0; rank < values.size(); ++rank) {
    if (!values[rank].empty()) job.processes[rank].facts[key] = values[rank];
  }
  return job;
}

std::vector<size_t> Crowded(const std::vector<std::string>& cpus) {
  return Culprits(FindSharedCores, WithFact(fact::kCpus, cpus));
}

TEST(SharedCore, IsMoreRanksThanCpus) {
  EXPECT_THAT(Crowded({"0", "1", "1", "0-7"}), ElementsAre(1, 2));
  EXPECT_THAT(Crowded({"0-1", "0-1", "0-1"}), ElementsAre(0, 1, 2));
  EXPECT_THAT(Crowded({"0", "2", "0,2", "1"}), ElementsAre(0, 1, 2));
  EXPECT_THAT(Crowded({"0-1", "1-2", "0,2", "1"}), ElementsAre(0, 1, 2, 3));
}

TEST(SharedCore, IsNotAnOverlapWithRoomForAll) {
  EXPECT_THAT(Crowded({"0-1", "0-1"}), IsEmpty());
  EXPECT_THAT(Crowded({"0", "0-1", "0-2", "0-3"}), IsEmpty());
  EXPECT_THAT(Crowded({"0", "", "x", "3-1", "0,0", "0-99999999", "-1"}), IsEmpty());
}

TEST(SharedCore, IsNotSharedWithAHelperOrAnotherMachine) {
  Job job = WithFact(fact::kCpus, {"0", "0", "0", "0"});
  job.processes[1].facts[fact::kHost] = "other";
  job.processes[2].facts[fact::kBootId] = "other";
  job.processes[3].mpi_phase = MpiPhase::kNotStarted;
  EXPECT_THAT(Culprits(FindSharedCores, job), IsEmpty());
}

std::vector<size_t> Odd(const std::string& key, const std::vector<std::string>& values) {
  return Culprits(FindDifferentSettings, WithFact(key, values));
}

TEST(SettingsDiffer, BlamesTheMinorityOrAllOnATie) {
  EXPECT_THAT(Odd("env.UCX_TLS", {"sm", "tcp", "sm"}), ElementsAre(1));
  EXPECT_THAT(Odd("env.UCX_TLS", {"sm", "sm", ""}), ElementsAre(2));
  EXPECT_THAT(Odd("env.OMPI_MCA_pml", {"", "", "ob1"}), ElementsAre(2));
  EXPECT_THAT(Odd("env.MPIR_CVAR_NOLOCAL", {"1", ""}), ElementsAre(0, 1));
  EXPECT_THAT(Odd(fact::kUcxVersion, {"1.13.1", "1.22.0", "1.22.0", ""}), ElementsAre(0));
  EXPECT_THAT(Odd(fact::kMpiVersion, {"4.1.4", "4.1.5"}), ElementsAre(0, 1));
}

TEST(SettingsDiffer, IgnoresWhatDiffersByNature) {
  for (const char* key :
       {"env.OMPI_MCA_ess_base_vpid", "env.OMPI_MCA_orte_top_session_dir",
        "env.OMPI_MCA_initial_wdir", "env.MPIR_CVAR_CH3_INTERFACE_HOSTNAME", "env.UCX_LOG_FILE",
        "env.UCX_NET_DEVICES", "env.CUDA_VISIBLE_DEVICES", "env.UCTRACE_SOCKET", fact::kHost}) {
    EXPECT_THAT(Odd(key, {"a", "b"}), IsEmpty()) << key;
  }
  EXPECT_THAT(Odd("env.OMPI_MCA_unheard_of", {"0", "1", "2", "3"}), IsEmpty());
}

TEST(SettingsDiffer, IsNotAFactThatIsMissing) {
  EXPECT_THAT(Odd(fact::kUcxVersion, {"1.13.1", ""}), IsEmpty());
  Job job = WithFact("env.UCX_TLS", {"sm", "sm", ""});
  Lose(job.processes[2], Drop::kOtherRows);
  EXPECT_THAT(Culprits(FindDifferentSettings, job), IsEmpty());
}

void Carry(Job& job, const std::string& transport, const std::string& device, uint64_t count,
           uint64_t bytes) {
  const uint32_t endpoint = Connect(job.processes[0], job.processes[1], transport, device);
  job.processes[0].traffic.push_back({endpoint, OpNamed("uct_ep_am_bcopy"), count, bytes});
}

TEST(SlowTransport, IsTcpWithinAHostButNotItsHandshakes) {
  Job job = FinishedJob(2);
  Carry(job, "tcp", "eth0", 6, 900);
  EXPECT_THAT(Culprits(FindSlowTransports, job), IsEmpty());
  Carry(job, "tcp", "eth0", 500, 4000);
  EXPECT_THAT(Culprits(FindSlowTransports, job), ElementsAre(0, 1));
  Carry(job, "sysv", "memory", 500, 1 << 20);
  EXPECT_THAT(Culprits(FindSlowTransports, job), IsEmpty());
}

TEST(SlowTransport, BlamesTheRankThatLacksSharedMemory) {
  Job job = FinishedJob(2);
  Carry(job, "tcp", "lo", 500, 1 << 20);
  Connect(job.processes[0], job.processes[0], "posix");
  job.processes[1].facts["env.UCX_TLS"] = "tcp";
  const Finding finding = Apply(FindSlowTransports, job);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
  EXPECT_THAT(finding.advice, HasSubstr("In rank 1, UCX_TLS is 'tcp'"));
}

TEST(SlowTransport, IsAnAdapterWithinAHostOnlyWithoutSharedMemoryBesideIt) {
  Job job = FinishedJob(2);
  Carry(job, "rc_mlx5", "mlx5_0:1", 500, 1 << 30);
  EXPECT_THAT(Culprits(FindSlowTransports, job), ElementsAre(0, 1));
  Carry(job, "sysv", "memory", 500, 4000);
  EXPECT_THAT(Culprits(FindSlowTransports, job), IsEmpty());
}

TEST(SlowTransport, IsTcpBetweenHostsOnlyIfBothHaveRdma) {
  Job job = FinishedJob(2);
  job.processes[1].facts[fact::kHost] = "other";
  Carry(job, "tcp", "eth0", 500, 1 << 30);
  Connect(job.processes[0], job.processes[0], "rc_verbs", "mlx5_0:1");
  EXPECT_THAT(Culprits(FindSlowTransports, job), IsEmpty());
  Connect(job.processes[1], job.processes[1], "dc_mlx5", "mlx5_0:1");
  EXPECT_THAT(Apply(FindSlowTransports, job).summary, HasSubstr("between hosts that have RDMA"));
}

TEST(SlowTransport, CountsAnUnusedAdapterOnlyWhereASettingRuledItOut) {
  Job job = WithFact(fact::kUcxDomains, {"self tcp mlx5_0", "self tcp mlx5_0"});
  job.processes[1].facts[fact::kHost] = "other";
  Carry(job, "tcp", "eth0", 500, 1 << 30);
  EXPECT_THAT(Culprits(FindSlowTransports, job), IsEmpty());
  for (Process& process : job.processes) process.facts["env.UCX_NET_DEVICES"] = "eth0";
  EXPECT_THAT(Apply(FindSlowTransports, job).advice, HasSubstr("UCX_NET_DEVICES is 'eth0'"));
}

TEST(SlowTransport, PlacesAMissingPeerOnlyByTheLoopbackDevice) {
  for (const std::string device : {"lo", "eth0"}) {
    Job job = FinishedJob(2);
    Carry(job, "tcp", device, 500, 1 << 20);
    job.processes.pop_back();
    EXPECT_THAT(Culprits(FindSlowTransports, job), SizeIs(device == "lo" ? 1 : 0));
  }
}

Job WithUcxLoaded(Job job) {
  for (Process& process : job.processes) process.modules.push_back({"/usr/lib/libucp.so.0"});
  return job;
}

TEST(UcxUnused, NeedsUcxAndTraffic) {
  EXPECT_THAT(Culprits(FindUnusedUcx, WithUcxLoaded(Stream(5, 5))), ElementsAre(0, 1));
  EXPECT_THAT(Culprits(FindUnusedUcx, Stream(5, 5)), IsEmpty());
  EXPECT_THAT(Culprits(FindUnusedUcx, WithUcxLoaded(Stream(0, 0))), IsEmpty());
}

TEST(UcxUnused, IsNotFoundIfAnyRankUsedItOrItWasNotWatched) {
  Job job = WithUcxLoaded(Stream(5, 5));
  AddSite(job.processes[0], "ucp_tag_send_nbx", 1);
  EXPECT_THAT(Culprits(FindUnusedUcx, job), IsEmpty());
  job = WithUcxLoaded(Stream(5, 5));
  Carry(job, "rc_verbs", "mlx5_0:1", 5, 40);
  EXPECT_THAT(Culprits(FindUnusedUcx, job), IsEmpty());
  job = WithUcxLoaded(Stream(5, 5));
  job.processes[1].facts[fact::kUcpLayer] = "UCX 2.0.0 is not supported";
  EXPECT_THAT(Culprits(FindUnusedUcx, job), IsEmpty());
}

}  // namespace
}  // namespace uctrace::test
