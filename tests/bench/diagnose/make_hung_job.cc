// Usage: make_hung_job WORK_PATH RANKS deadlock|collective-mismatch
// Writes what a daemon would leave of a job that stalled and was then killed: two dumps for each
// rank, the first with stacks. The tables are about as full as those of a real application.
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>

#include "model/facts.h"
#include "store/parallel.h"
#include "tests/support/segment_builder.h"

namespace uctrace::test {
namespace {

using abi::Table;

constexpr int kModules = 80;
constexpr int kSettings = 20;
constexpr int kOtherSites = 80;
constexpr int kTags = 4;
constexpr int kStackDepth = 12;
constexpr int32_t kRowLength = 8;  // Ranks in each of the many small communicators.
constexpr uint64_t kSteps = 100'000;
constexpr uint64_t kBytes = 64 << 10;
constexpr uint64_t kHangTicks = 200'000'000'000;
constexpr uint64_t kStepTicks = 100'000'000;
constexpr uint64_t kLongestTicks = 50'000;  // Of a collective.

class Rank {
 public:
  Rank(int32_t rank, int32_t size, bool deadlock) : rank_(rank), size_(size), segment_(rank, size) {
    AddSurroundings();
    // Each host's clock is ahead by another amount.
    const uint64_t ahead = uint64_t{1'000'000} * (rank / 64 * 37 % 101);
    segment_.header().start.realtime_ns += ahead;
    segment_.snapshot().taken.realtime_ns += ahead;
    end_ = static_cast<model::TimeNs>(segment_.snapshot().taken.realtime_ns);
    const uint32_t send = segment_.Site("MPI_Isend", "/src/halo.c", 17, kSteps);
    for (const int32_t offset : {1, -1, kRowLength, -kRowLength, 256, -256}) {
      AddNeighbour(Peer(offset), send);
    }
    abi::ThreadRow thread{.sequence = abi::kThreadInside, .wait_mark = 1};
    // Half of the ranks form one long cycle. Else one rank of each row calls another collective.
    const bool in_cycle = deadlock && rank % 2 == 0;
    const abi::Record on_row = AddComm(kSelfComm + 1, rank / kRowLength * kRowLength, kRowLength,
                                       !deadlock && rank % kRowLength == 3, kSteps);
    const abi::Record on_world =
        AddComm(kWorldComm, 0, size, false, kSteps + (deadlock && !in_cycle ? 1 : 0));
    thread.call = in_cycle ? AwaitMessage() : (deadlock ? on_world : on_row);
    segment_.AddThread(thread);
  }

  void Publish(const std::filesystem::path& work) const {
    model::Stack stack{.tid = 1000 + rank_, .thread_name = "app"};
    for (uint32_t depth = 1; depth <= kStackDepth; ++depth) {
      const std::string name = "a_function_of_the_application_" + std::to_string(depth);
      stack.frames.push_back({depth, true, 0, {{name, "/src/solver/" + name + ".c", depth}}});
    }
    segment_.Publish(
        work,
        {.reason = model::DumpReason::kStall, .time = end_ - 1'000'000'000, .stacks = {stack}});
    segment_.Publish(work, {.kind = model::DumpKind::kStackcore,
                            .reason = model::DumpReason::kEnded,
                            .death = model::Death{.signal = SIGKILL, .time = end_}});
  }

 private:
  int32_t Peer(int32_t offset) const { return ((rank_ + offset) % size_ + size_) % size_; }

  void AddSurroundings() {
    for (uint64_t i = 0; i < kModules; ++i) {
      const uint64_t start = 0x7f00'0000'0000 + (i << 24);
      const std::string path = "/usr/lib/x86_64-linux-gnu/libmodule" + std::to_string(i) + ".so.1";
      segment_.Add(Table::kModules,
                   abi::ModuleRow{start, start, start + (1 << 20), segment_.String(path), 20});
    }
    for (int i = 0; i < kSettings; ++i) {
      segment_.SetFact(fact::kEnvironmentPrefix + ("UCX_SETTING_" + std::to_string(i)), "value");
    }
    for (int i = 0; i < kOtherSites; ++i) {
      segment_.Site("MPI_Bcast", "/home/user/src/application/read_input.c", 100 + i);
    }
    segment_.Add(Table::kInterfaces,
                 abi::InterfaceRow{segment_.String("rc_mlx5"), segment_.String("mlx5_0:1"),
                                   segment_.String("mlx5_0"), 0, uint64_t{1} + rank_});
  }

  void AddNeighbour(int32_t peer, uint32_t site) {
    for (int32_t tag = 0; tag < kTags; ++tag) {
      segment_.Add(Table::kChannels,
                   abi::ChannelRow{kWorldComm, peer, tag, 0, kSteps, kSteps * kBytes, kSteps,
                                   kSteps, kSteps * kBytes, kBytes, kBytes, site, site},
                   1);
    }
    const uint32_t endpoint =
        segment_.Add(Table::kUctEndpoints, abi::UctEndpointRow{1, 0, 0, uint64_t{1} + peer});
    segment_.Add(Table::kTraffic, abi::TrafficRow{endpoint, SegmentBuilder::Op("uct_ep_am_bcopy"),
                                                  MemoryKind::kHost, 0, kSteps, kSteps * kBytes});
  }

  // Returns the call of its last collective.
  abi::Record AddComm(uint32_t comm, int32_t first, uint32_t members, bool odd, uint64_t count) {
    const uint32_t site = segment_.Site("MPI_Allreduce", "/src/main.c", 80 + comm, count);
    const abi::CollectiveSignature sum{SegmentBuilder::Op("MPI_Allreduce"), Reduction::kSum, 0,
                                       kNoPeer, 8};
    abi::CommRow row{.comm = comm,
                     .identity = uint64_t{comm} << 32 | static_cast<uint32_t>(first),
                     .members = segment_.Add(Table::kRanges, abi::RangeRow{first, 1, members}),
                     .member_ranges = 1,
                     .collectives = count};
    for (uint64_t number = count - abi::kRecentCollectives + 1; number <= count; ++number) {
      abi::CollectiveEntry& entry = row.recent[(number - 1) % abi::kRecentCollectives];
      entry = {sum, kHangTicks - (kSteps + 1 - number) * kStepTicks, site,
               static_cast<uint32_t>(number)};
      if (odd && number == count)
        entry = {{sum.op, sum.reduction, 0, kNoPeer, 16}, kHangTicks, site};
    }
    segment_.Add(Table::kComms, row);
    const uint64_t sums = count - (odd ? 1 : 0);
    segment_.Add(Table::kCollectiveSites,
                 abi::CollectiveSiteRow{sum, comm, site, 1, sums, sums, 0, kLongestTicks}, 1);
    abi::Record call = segment_.Call(site, kHangTicks, kNoPeer, kNoTag, odd ? 16 : 8);
    call.mpi.comm = comm;
    call.mpi.extra = count;
    return call;
  }

  abi::Record AwaitMessage() {
    const int32_t source = Peer(2);
    const abi::Record receive =
        segment_.Call(segment_.Site("MPI_Irecv", "/src/halo.c", 18), kHangTicks, source, 0, kBytes);
    segment_.Add(Table::kChannels, abi::ChannelRow{kWorldComm, source, 0, 0, 0, 0, 1}, 1);
    segment_.Add(Table::kRequests,
                 abi::RequestRow{0, receive.op, abi::RequestState::kActive, 0,
                                 uint64_t{1} << 32 | 1, kHangTicks, kBytes, receive.site,
                                 receive.call, kWorldComm, source, 0, 0, 1},
                 1);
    return segment_.Call(segment_.Site("MPI_Waitall", "/src/halo.c", 19), kHangTicks);
  }

  int32_t rank_;
  int32_t size_;
  SegmentBuilder segment_;
  model::TimeNs end_ = 0;
};

}  // namespace
}  // namespace uctrace::test

int main(int argc, char** argv) {
  const int64_t ranks = argc == 4 ? std::strtol(argv[2], nullptr, 10) : 0;
  if (ranks <= 0 || ranks > 1 << 20 || ranks % uctrace::test::kRowLength != 0) {
    std::cerr << "usage: make_hung_job WORK_PATH RANKS deadlock|collective-mismatch\n"
                 "RANKS is a multiple of 8.\n";
    return 2;
  }
  uctrace::store::ForEachInParallel(ranks, [&](size_t rank) {
    uctrace::test::Rank(rank, ranks, std::string(argv[3]) == "deadlock").Publish(argv[1]);
  });
}
