// Usage: make_busy_job WORK_PATH RANKS STEPS
// Writes what a daemon would leave of a halo exchange in three dimensions, with a sum after each
// step and one rank that is late for it. Each step is 53 events of a rank, at all three layers. No
// two times or sizes are alike, so the report of it compresses no better than that of a real job.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <map>

#include "model/facts.h"
#include "recorder/digest.h"
#include "store/parallel.h"
#include "tests/support/segment_builder.h"

namespace uctrace::test {
namespace {

using abi::Table;

constexpr uint64_t kStepTicks = 10'000'000;
constexpr int32_t kLateRank = 37;
constexpr int32_t kRanksPerHost = 64;
constexpr std::array<int32_t, 6> kOffsets = {1, -1, 8, -8, 64, -64};
enum Handler : uint32_t { kEager = 2, kReadyToSend = 9, kDone = 10 };

uint64_t Noise(uint64_t a, uint64_t b, uint64_t c, uint64_t below) {
  const uint64_t words[] = {a, b, c};
  return recorder::DigestBytes(words, sizeof words, 1) % below;
}

uint64_t SendTime(int32_t rank, uint64_t step) {
  return step * kStepTicks + 2'000'000 + Noise(rank, step, 0, 300'000);
}

// The first two of a rank's messages are large enough for a rendezvous.
uint64_t SizeOf(int32_t rank, uint64_t step, size_t tag) {
  return (tag < 2 ? 200'000 : 1000) + 8 * Noise(rank, step, tag + 1, 512);
}

class Rank {
 public:
  Rank(int32_t rank, int32_t size) : rank_(rank), size_(size), segment_(rank, size) {
    segment_.SetFact(fact::kCpus, std::to_string(rank % kRanksPerHost));
    segment_.Add(Table::kInterfaces,
                 abi::InterfaceRow{segment_.String("sysv"), segment_.String("memory"), 0, 0,
                                   Address(rank, 1)});
    segment_.Add(Table::kInterfaces,
                 abi::InterfaceRow{segment_.String("rc_mlx5"), segment_.String("mlx5_0:1"), 0, 0,
                                   Address(rank, 2)});
    segment_.Add(Table::kHandlers,
                 abi::HandlerRow{kEager, segment_.String("ucp_eager_only_handler")});
    segment_.Add(Table::kHandlers,
                 abi::HandlerRow{kReadyToSend, segment_.String("ucp_rndv_rts_handler")});
    segment_.Add(Table::kHandlers, abi::HandlerRow{kDone, segment_.String("ucp_rndv_ats_handler")});
    for (const int32_t offset : kOffsets) {
      const int32_t peer = Peer(offset);
      const uint32_t interface = peer / kRanksPerHost == rank / kRanksPerHost ? 1 : 2;
      const uint32_t endpoint = segment_.Add(
          Table::kUctEndpoints, abi::UctEndpointRow{interface, 0, 0, Address(peer, interface)});
      segment_.Add(Table::kUcpEndpoints, abi::UcpEndpointRow{endpoint});
    }
  }

  void Step(uint64_t step) {
    now_ = SendTime(rank_, step) - 9000;
    std::array<abi::Record, kOffsets.size()> posted;
    std::array<abi::Record, kOffsets.size()> posted_to_ucp;
    for (size_t tag = 0; tag < kOffsets.size(); ++tag) {
      posted[tag] = Begin(receive_, Peer(-kOffsets[tag]), tag, 1 << 18);
      posted_to_ucp[tag] = Ucp(posted[tag], "ucp_tag_recv_nbx", 0, kFlagInProgress);
      posted[tag].flags = kFlagInProgress;
      End(posted[tag], now_ + 300 + Noise(now_, 0, 0, 400));
    }
    for (size_t tag = 0; tag < kOffsets.size(); ++tag) Send(tag, SizeOf(rank_, step, tag));
    Wait(step, posted, posted_to_ucp);

    now_ = step * kStepTicks + (rank_ == kLateRank ? 9'500'000 : 5'000'000) +
           Noise(rank_, step, 9, 300'000);
    abi::Record sum = Begin(sum_, kNoPeer, kNoTag, 8);
    sum.mpi.extra = step + 1;
    for (uint32_t endpoint = 1; endpoint <= kOffsets.size(); endpoint += 2) {
      Uct(Ucp(sum, "ucp_tag_send_nbx", endpoint, 0), "uct_ep_am_short", endpoint, kEager, 16);
      now_ += 2000 + Noise(now_, 0, 0, 2000);
    }
    End(sum, (step + 1) * kStepTicks - Noise(rank_, step, 10, 20'000));
  }

  void Publish(const std::filesystem::path& work, uint64_t steps) {
    AddTables(steps);
    recorder::Chunk& ring = segment_.snapshot().chunks.back();
    const auto bytes = std::as_bytes(std::span(records_));
    ring.rows.assign(bytes.begin(), bytes.end());
    ring.header.used = records_.size();
    ring.header.capacity = std::bit_ceil(records_.size() + 4);
    segment_.header().mpi_phase = MpiPhase::kFinalized;
    const auto end = static_cast<model::TimeNs>(SegmentBuilder::kStartTime + steps * kStepTicks);
    model::Dump dump = {.kind = model::DumpKind::kExit,
                        .reason = model::DumpReason::kEnded,
                        .death = model::Death{.exit_code = 0, .time = end}};
    dump.hardware = {{{0, "0-31"}, {1, "32-63"}}, {{"mlx5_0", "0000:3b:00.0", 0}}};
    segment_.Publish(work, dump);
  }

 private:
  using Posted = std::array<abi::Record, kOffsets.size()>;

  static uint64_t Address(int32_t rank, uint32_t interface) { return 2ULL * rank + interface; }
  int32_t Peer(int32_t offset) const { return ((rank_ + offset) % size_ + size_) % size_; }

  abi::Record Begin(uint32_t site, int32_t peer, size_t tag, uint64_t bytes) {
    return segment_.Call(site, now_, peer, static_cast<int32_t>(tag), bytes);
  }

  void End(abi::Record call, uint64_t end) {
    call.mpi.duration = end - call.time;
    abi::SiteRow& totals = sites_[call.site];
    ++totals.count;
    totals.ticks += call.mpi.duration;
    totals.bytes += call.bytes;
    records_.push_back(call);
    now_ = end + 50 + Noise(end, 0, 0, 100);
  }

  abi::Record Ucp(const abi::Record& call, const char* name, uint32_t endpoint, uint16_t flags) {
    abi::Record record = {now_, Op(name), flags, 0, call.site, call.call, call.bytes};
    record.ucx = {.ucp = ++ucp_calls_, .ucp_op = record.op, .endpoint = endpoint};
    return records_.emplace_back(record);
  }

  void Uct(abi::Record record, const char* name, uint32_t endpoint, uint32_t id, uint64_t bytes) {
    record.time = now_;
    record.op = Op(name);
    record.flags = 0;
    record.bytes = bytes;
    record.ucx.endpoint = endpoint;
    record.ucx.key = id;
    records_.push_back(record);
    abi::TrafficRow& totals = traffic_[{endpoint, record.op}];
    totals = {.endpoint = endpoint,
              .op = record.op,
              .count = totals.count + 1,
              .bytes = totals.bytes + bytes};
  }

  void Send(size_t tag, uint64_t bytes) {
    const abi::Record send = Begin(send_, Peer(kOffsets[tag]), tag, bytes);
    Uct(Ucp(send, "ucp_tag_send_nbx", tag + 1, 0), "uct_ep_am_bcopy", tag + 1,
        tag < 2 ? kReadyToSend : kEager, tag < 2 ? 70 : bytes + 8);
    End(send, now_ + 500 + Noise(now_, 0, 0, 900));
    abi::ChannelRow& channel = channels_[{send.mpi.peer, send.mpi.tag}];
    ++channel.sends;
    channel.sent_bytes += bytes;
  }

  void Wait(uint64_t step, Posted& posted, Posted& posted_to_ucp) {
    abi::Record wait = Begin(wait_, kNoPeer, kNoTag, 0);
    wait.mpi.comm = kNoComm;
    wait.mpi.extra = 2 * kOffsets.size();
    for (size_t tag = 0; tag < kOffsets.size(); ++tag) {
      const int32_t peer = posted[tag].mpi.peer;
      const uint64_t bytes = posted[tag].bytes = posted_to_ucp[tag].bytes = SizeOf(peer, step, tag);
      now_ = std::max(now_, SendTime(peer, step) + 20'000) + Noise(now_, 0, 0, 1000);
      if (tag < 2) {
        Uct(posted_to_ucp[tag], "uct_ep_get_zcopy", (tag ^ 1) + 1, 0, bytes);
        now_ += bytes / 8;
        Uct(posted_to_ucp[tag], "uct_ep_am_bcopy", (tag ^ 1) + 1, kDone, 16);
      }
      Complete(posted_to_ucp[tag]);
      abi::ChannelRow& channel = channels_[{peer, posted[tag].mpi.tag}];
      channel.posted = ++channel.received;
      channel.received_bytes += bytes;
    }
    for (const abi::Record& receive : posted) Complete(receive);
    End(wait, now_);
  }

  void Complete(abi::Record record) {
    record.time = now_;
    record.flags = kFlagCompletion;
    records_.push_back(record);
  }

  void AddTables(uint64_t steps) {
    for (recorder::Chunk& chunk : segment_.snapshot().chunks) {
      if (chunk.header.table != Table::kSites) continue;
      auto* rows = reinterpret_cast<abi::SiteRow*>(chunk.rows.data());
      for (size_t i = 0; i < chunk.size(); ++i) {
        const abi::SiteRow& totals = sites_[chunk.header.first_id + i];
        rows[i] = {rows[i].return_address, rows[i].op,   0,           0,
                   totals.count,           totals.ticks, totals.bytes};
      }
    }
    for (auto [key, row] : channels_) {
      row.comm = kWorldComm;
      std::tie(row.peer, row.tag) = key;
      segment_.Add(Table::kChannels, row, 1);
    }
    for (const auto& [key, row] : traffic_) segment_.Add(Table::kTraffic, row);
    const abi::CollectiveSignature sum = {Op("MPI_Allreduce"), Reduction::kSum, 0, kNoPeer, 8};
    const uint64_t ticks = sites_[sum_].ticks;
    segment_.Add(
        Table::kCollectiveSites,
        abi::CollectiveSiteRow{sum, kWorldComm, sum_, 1, steps, steps, ticks, ticks / steps}, 1);
    segment_.AddWorld({.collectives = steps});
    segment_.AddThread({.left_time = now_});
  }

  uint16_t Op(const char* name) {
    const auto [entry, fresh] = ops_.try_emplace(name);
    return fresh ? entry->second = SegmentBuilder::Op(name) : entry->second;
  }

  const int32_t rank_;
  const int32_t size_;
  SegmentBuilder segment_;
  const uint32_t receive_ = segment_.Site("MPI_Irecv", "/src/halo.c", 17);
  const uint32_t send_ = segment_.Site("MPI_Isend", "/src/halo.c", 21);
  const uint32_t wait_ = segment_.Site("MPI_Waitall", "/src/halo.c", 24);
  const uint32_t sum_ = segment_.Site("MPI_Allreduce", "/src/main.c", 88);
  uint64_t now_ = 0;
  uint32_t ucp_calls_ = 0;
  std::vector<abi::Record> records_;
  std::map<const char*, uint16_t> ops_;
  std::map<uint32_t, abi::SiteRow> sites_;
  std::map<std::pair<int32_t, int32_t>, abi::ChannelRow> channels_;
  std::map<std::pair<uint32_t, uint16_t>, abi::TrafficRow> traffic_;
};

}  // namespace
}  // namespace uctrace::test

int main(int argc, char** argv) {
  const int64_t ranks = argc == 4 ? std::strtol(argv[2], nullptr, 10) : 0;
  const int64_t steps = argc == 4 ? std::strtol(argv[3], nullptr, 10) : 0;
  if (ranks <= 0 || ranks > 1 << 16 || steps <= 0 || steps > 50'000) {
    std::cerr << "usage: make_busy_job WORK_PATH RANKS STEPS\n";
    return 2;
  }
  uctrace::store::ForEachInParallel(ranks, [&](size_t number) {
    uctrace::test::Rank rank(number, ranks);
    for (int64_t step = 0; step < steps; ++step) rank.Step(step);
    rank.Publish(argv[1], steps);
  });
}
