// The findings about GPUs and adapters, each beside jobs that differ in one thing and get none.
#include <gmock/gmock.h>

#include <csignal>

#include "analysis/diagnosis.h"
#include "analysis/findings/rules.h"
#include "model/facts.h"
#include "model/gpu_match.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using analysis::Finding;
using model::Job;
using model::Process;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr model::DurationNs kLength = 600 * kSecond;
constexpr model::TimeNs kEnd = kJobStart + kLength;
constexpr uint64_t kMiB = 1 << 20;

// A host with two NUMA nodes of four CPUs and one GPU each. Each rank uses the GPU given for it.
Job OnGpus(const std::vector<int>& gpu_of_rank, model::DurationNs length = kLength) {
  Job job = FinishedJob(gpu_of_rank.size(), length);
  for (Process& process : job.processes) {
    AddSite(process, "MPI_Barrier", 1, 1, 0);  // Without a call it has no run.
    model::Hardware& hardware = process.dump.hardware;
    hardware.numa_nodes = {{0, "0-3"}, {1, "4-7"}};
    hardware.gpus = {{"GPU-a", "0000:1a:00.0", "", 0, 0}, {"GPU-b", "0000:8c:00.0", "", 1, 1}};
    for (model::GpuState& gpu : hardware.gpus) gpu.processes.emplace();
    process.facts[fact::kVisibleGpus] = "GPU-a GPU-b";
    process.facts[fact::kCpus] = "0-7";
    if (const int own = gpu_of_rank[process.rank]; own >= 0) {
      process.gpus.push_back({hardware.gpus[own].uuid, hardware.gpus[own].pci});
    }
  }
  return job;
}

void OnEveryDump(Job& job, int gpu, const std::function<void(model::GpuState&)>& change) {
  for (Process& process : job.processes) change(process.dump.hardware.gpus[gpu]);
}

// ---- gpu-error ----

// Rank 1 aborts at kEnd, and the launcher kills the rest two seconds later.
Job Crashed(const std::vector<int>& gpu_of_rank, const std::vector<model::GpuError>& errors) {
  Job job = OnGpus(gpu_of_rank);
  for (Process& process : job.processes) {
    process.dump.time += process.rank == 1 ? 0 : 2 * kSecond;
    Kill(process);
  }
  job.processes[1].dump.death->signal = SIGABRT;
  OnEveryDump(job, 1, [&](model::GpuState& gpu) { gpu.errors = errors; });
  return job;
}

Finding GpuError(const Job& job) { return Apply(analysis::FindGpuErrors, job); }

TEST(GpuError, FollowsTheVerdictAndSaysWhatTheXidMeans) {
  const analysis::Diagnosis diagnosis = analysis::Diagnose(Crashed({0, 1}, {{31, kEnd - kSecond}}));
  EXPECT_EQ(diagnosis.verdict.kind, analysis::FindingKind::kCrash);
  ASSERT_FALSE(diagnosis.others.empty());
  EXPECT_THAT(diagnosis.others[0].culprits, ElementsAre(1));
  EXPECT_THAT(
      diagnosis.others[0].summary,
      testing::MatchesRegex("GPU 1 .0000:8c:00.0. of .* reported Xid 31 1.0 s before rank 1 "
                            "ended: .* illegal address. That points at the application."));
}

TEST(GpuError, BlamesTheHardwareForAllItsUsersAndTheApplicationForOne) {
  const Finding hardware = GpuError(Crashed({1, 1}, {{13, kEnd - 2 * kMs}, {48, kEnd - kMs}}));
  EXPECT_THAT(hardware.summary, HasSubstr("Xid 48"));
  EXPECT_THAT(hardware.summary, HasSubstr("points at the hardware"));
  EXPECT_THAT(hardware.culprits, ElementsAre(0, 1));
  EXPECT_THAT(GpuError(Crashed({1, 1}, {{13, kEnd - kMs}})).culprits, ElementsAre(1));
}

TEST(GpuError, NeedsAnErrorThatCanBeTheCause) {
  EXPECT_THAT(GpuError(Crashed({0, 1}, {})).culprits, IsEmpty());
  EXPECT_THAT(GpuError(Crashed({0, 1}, {{31, kEnd - 61 * kSecond}})).culprits, IsEmpty());
  EXPECT_THAT(GpuError(Crashed({0, 1}, {{45, kEnd - kMs}})).culprits, IsEmpty());
  EXPECT_THAT(GpuError(Crashed({0, 0}, {{79, kEnd - kMs}})).culprits, IsEmpty());  // Not its GPU.
}

TEST(GpuError, AfterTheFirstDeathCountsOnlyOnThatRanksGpu) {
  EXPECT_THAT(GpuError(Crashed({1, 0}, {{31, kEnd + 100 * kMs}})).culprits, IsEmpty());
  const Finding late = GpuError(Crashed({0, 1}, {{31, kEnd + 100 * kMs}}));
  EXPECT_THAT(late.culprits, ElementsAre(1));
  EXPECT_THAT(late.notes, ElementsAre(HasSubstr("may be an effect")));
}

TEST(GpuError, IsNoneInAJobThatCameThroughOrGoesOn) {
  Job job = OnGpus({0, 1});
  OnEveryDump(job, 1, [](model::GpuState& gpu) { gpu.errors = {{31, kEnd - kSecond}}; });
  EXPECT_THAT(GpuError(job).culprits, IsEmpty());
  for (Process& process : job.processes) {
    process.mpi_phase = MpiPhase::kRunning;
    process.dump.death.reset();
    process.dump.reason = model::DumpReason::kRequested;
  }
  EXPECT_THAT(GpuError(job).culprits, IsEmpty());
  for (Process& process : job.processes) process.dump.reason = model::DumpReason::kStall;
  EXPECT_THAT(GpuError(job).culprits, ElementsAre(1));
}

TEST(GpuError, IsAlsoALossWithoutAnXid) {
  Job job = Crashed({0, 1}, {});
  OnEveryDump(job, 1, [](model::GpuState& gpu) { gpu.lost = true; });
  EXPECT_THAT(GpuError(job).summary, HasSubstr("out of reach"));
}

TEST(GpuError, MayBeThatOfAStranger) {
  Job job = Crashed({0, 1}, {{31, kEnd - kMs}});
  OnEveryDump(job, 1, [](model::GpuState& gpu) { gpu.processes.emplace().push_back({1001}); });
  EXPECT_THAT(GpuError(job).notes, IsEmpty());
  OnEveryDump(job, 1, [](model::GpuState& gpu) { gpu.processes.emplace().push_back({77}); });
  EXPECT_THAT(GpuError(job).notes, ElementsAre(HasSubstr("outside the job")));
  EXPECT_THAT(GpuError(Crashed({0, 1}, {{31, kEnd - 30 * kSecond}})).notes,
              ElementsAre(HasSubstr("another job's")));
}

// ---- idle-gpu ----

std::vector<size_t> Crowded(const Job& job) { return Apply(analysis::FindIdleGpus, job).culprits; }

TEST(IdleGpu, NamesTheRanksAndBothGpus) {
  const Finding finding = Apply(analysis::FindIdleGpus, OnGpus({0, 0}));
  EXPECT_THAT(finding.summary, testing::MatchesRegex("ranks 0-1 shared GPU 0 .0000:1a:00.0. of .* "
                                                     "while GPU 1 .0000:8c:00.0. was idle."));
}

TEST(IdleGpu, IsNoneIfTheJobUsedItOrMayYet) {
  EXPECT_THAT(Crowded(OnGpus({0})), IsEmpty());
  EXPECT_THAT(Crowded(OnGpus({0, 0, 1})), IsEmpty());
  EXPECT_THAT(Crowded(OnGpus({0, 0, -1})), IsEmpty());
  EXPECT_THAT(Crowded(OnGpus({0, 0}, 500 * kMs)), IsEmpty());
  Job partial = OnGpus({0, 0, 1});
  partial.processes.pop_back();
  EXPECT_THAT(Crowded(partial), IsEmpty());
}

TEST(IdleGpu, IsNoneIfItIsAnothersOrUnknown) {
  Job occupied = OnGpus({0, 0});
  occupied.processes[1].dump.hardware.gpus[1].processes.emplace().push_back({77});
  EXPECT_THAT(Crowded(occupied), IsEmpty());
  Job unknown = OnGpus({0, 0});
  OnEveryDump(unknown, 1, [](model::GpuState& gpu) { gpu.processes.reset(); });
  EXPECT_THAT(Crowded(unknown), IsEmpty());
  Job hidden = OnGpus({0, 0});
  for (Process& process : hidden.processes) process.facts[fact::kVisibleGpus] = "GPU-a";
  EXPECT_THAT(Crowded(hidden), IsEmpty());
}

// ---- distant-adapter ----

// Opens mlx5_N, which lies on NUMA node N, and sends over it to the last rank.
void Send(Job& job, int rank, int adapter, uint64_t bytes, MemoryKind memory = MemoryKind::kHost) {
  Process& process = job.processes[rank];
  const std::string name = "mlx5_" + std::to_string(adapter);
  process.dump.hardware.adapters.push_back({name, "", adapter});
  process.traffic.push_back(
      {.endpoint = Connect(process, job.processes.back(), "rc_mlx5", name + ":1"),
       .op = OpNamed("uct_ep_am_short"),
       .count = 1,
       .bytes = bytes,
       .memory = memory,
       .gpu = memory == MemoryKind::kHost ? uint8_t{0} : uint8_t{1}});
}

// Ranks bound to these CPUs, all on GPU 0, and a last one on another host.
Job Bound(const std::vector<std::string>& cpus) {
  Job job = OnGpus(std::vector<int>(cpus.size() + 1, 0));
  for (size_t rank = 0; rank < cpus.size(); ++rank) {
    job.processes[rank].facts[fact::kCpus] = cpus[rank];
  }
  job.processes.back().facts[fact::kHost] = "elsewhere";
  return job;
}

Finding Distant(const Job& job) { return Apply(analysis::FindDistantAdapters, job); }

Finding DistantAfter(Job job, int adapter, uint64_t bytes, MemoryKind memory = MemoryKind::kHost) {
  Send(job, 0, adapter, bytes, memory);
  return Distant(job);
}

TEST(DistantAdapter, IsFarFromTheRanksCpus) {
  const Finding finding = DistantAfter(Bound({"0-1"}), 1, 64 * kMiB);
  ASSERT_THAT(finding.culprits, ElementsAre(0));
  EXPECT_EQ(finding.evidence[0].detail, "64.0 MiB over mlx5_1 on NUMA node 1");
  EXPECT_EQ(finding.evidence[0].note, "the rank is on node 0");
  EXPECT_THAT(DistantAfter(Bound({"0-1"}), 0, 64 * kMiB).culprits, IsEmpty());
  EXPECT_THAT(DistantAfter(Bound({"3-4"}), 1, 64 * kMiB).culprits, IsEmpty());
  EXPECT_THAT(DistantAfter(Bound({"0-1"}), 1, kMiB).culprits, IsEmpty());
}

TEST(DistantAdapter, IsFarFromTheGpuWhereverTheRankIs) {
  const Finding finding = DistantAfter(Bound({"4"}), 1, 64 * kMiB, MemoryKind::kDevice);
  ASSERT_THAT(finding.culprits, ElementsAre(0));
  EXPECT_EQ(finding.evidence[0].note, "GPU 0 (0000:1a:00.0) is on node 0");
  EXPECT_THAT(finding.advice, HasSubstr("GPU 1 (0000:8c:00.0) lies beside the adapter"));
  EXPECT_THAT(DistantAfter(Bound({"4"}), 0, 64 * kMiB, MemoryKind::kDevice).culprits, IsEmpty());
}

TEST(DistantAdapter, OnAFullHostNeedsAnotherAdapter) {
  Job job = Bound({"0", "4"});
  Send(job, 0, 1, 64 * kMiB);
  EXPECT_THAT(Distant(job).culprits, IsEmpty());
  Job restricted = job;
  restricted.processes[0].facts["env.UCX_NET_DEVICES"] = "mlx5_1:1";
  std::vector<model::Adapter>& adapters = restricted.processes[0].dump.hardware.adapters;
  adapters.push_back({"mlx5_2", "", 1});  // The second port of the same card.
  adapters.push_back({"eno1", "", 0});
  EXPECT_THAT(Distant(restricted).culprits, IsEmpty());
  adapters.push_back({"mlx5_0", "", 0});
  EXPECT_THAT(Distant(restricted).advice, HasSubstr("'mlx5_1:1', without the nearer mlx5_0"));
  Send(job, 1, 0, 0);
  EXPECT_EQ(Distant(job).advice, "mlx5_0 is nearer: give rank 0 UCX_NET_DEVICES=mlx5_0:1.");
}

TEST(DistantAdapter, IsNoneIfItsNodeHasNoCpus) {
  Job job = Bound({"0"});
  job.processes[0].dump.hardware.numa_nodes[1].cpus = "";
  EXPECT_THAT(DistantAfter(job, 1, 64 * kMiB).culprits, IsEmpty());
}

TEST(DistantAdapter, IsNotTheSecondOfTwoRails) {
  Job job = Bound({"0"});
  Send(job, 0, 0, 64 * kMiB);
  EXPECT_THAT(DistantAfter(job, 1, 64 * kMiB).culprits, IsEmpty());
}

}  // namespace
}  // namespace uctrace::test
