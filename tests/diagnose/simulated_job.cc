#include "tests/diagnose/simulated_job.h"

#include <algorithm>
#include <csignal>
#include <list>
#include <map>
#include <tuple>

#include "tests/support/segment_builder.h"

namespace uctrace::test {
namespace {

using abi::Table;
using sim::Call;

constexpr uint64_t kLastStep = 1'000'000;  // In ticks.
constexpr uint32_t kWaitMark = 1;

uint32_t CommNumber(int comm) { return comm == 0 ? kWorldComm : kSelfComm + comm; }

class Recorder {
 public:
  Recorder(const sim::Simulator& simulator, int rank, size_t tag_rows)
      : simulator_(simulator),
        tag_rows_(tag_rows),
        state_(simulator.state(rank)),
        steps_(simulator.program().steps[rank]),
        segment_(rank, simulator.program().steps.size()),
        comms_(simulator.program().comms.size()) {
    for (const sim::Step& step : steps_) {
      sites_.push_back(segment_.Site(sim::Name(step.call), "sim.c", sites_.size() + 1));
    }
    thread_ = {.sequence = state_.inside ? abi::kThreadInside : 0,
               .left_time = kLastStep,
               .wait_mark = kWaitMark};
    if (state_.inside) thread_.call = RecordOf(state_.step);
    if (simulator.HasFinished(rank)) {
      segment_.header().mpi_phase = MpiPhase::kFinalizing;
      thread_.sequence = abi::kThreadInside;
      thread_.call = segment_.Call(segment_.Site("MPI_Finalize", "sim.c", 999), kLastStep);
    }
    for (const sim::Request& request : state_.requests) Add(request);
    for (const abi::ChannelRow& row : channels_) segment_.Add(Table::kChannels, row, 1);
    for (const auto& [key, row] : peers_) segment_.Add(Table::kPeers, row, 1);
    for (size_t comm = 0; comm < comms_.size(); ++comm) {
      if ((simulator.program().comms[comm] >> rank & 1) != 0) AddComm(comm);
    }
    segment_.AddThread(thread_);
  }

  const SegmentBuilder& segment() const { return segment_; }

 private:
  abi::Record RecordOf(size_t index) {
    const sim::Step& step = steps_[index];
    abi::Record record = segment_.Call(sites_[index], kLastStep - steps_.size() + index);
    record.mpi.comm = step.call < Call::kWaitall ? CommNumber(step.comm) : kNoComm;
    if (step.call <= Call::kProbe) {
      record.bytes = step.large || sim::Receives(step.call) ? 1 << 20 : 8;
      record.mpi.peer = step.peer == sim::kAny ? kAnyPeer : step.peer;
      record.mpi.tag = step.tag == sim::kAny ? kAnyTag : step.tag;
    } else if (sim::IsCollective(step.call)) {
      record.bytes = step.call == Call::kBarrier ? kUnknownBytes : 8;
      if (step.call == Call::kBcast) record.mpi.peer = step.peer;
    }
    return record;
  }

  abi::PeerRow& Peer(uint32_t comm, int32_t peer) {
    return peers_.try_emplace({comm, peer}, abi::PeerRow{0, comm, peer}).first->second;
  }

  void Retire(const abi::ChannelRow& row) {
    abi::PeerRow& all = Peer(row.comm, row.peer);
    all.flags |= abi::kPeerHasRetired;
    const auto add = [&](abi::TagSums& sums, uint64_t messages) {
      sums.tags += messages * static_cast<uint32_t>(row.tag);
      sums.digests += messages * DigestTag(row.tag);
    };
    add(all.sent_tags, row.sends);
    add(all.received_tags, row.received);
  }

  abi::ChannelRow& Channel(uint32_t comm, int32_t peer, int32_t tag) {
    const auto known = std::ranges::find_if(channels_, [&](const abi::ChannelRow& row) {
      return std::tie(row.comm, row.peer, row.tag) == std::tie(comm, peer, tag);
    });
    if (known != channels_.end()) {
      channels_.splice(channels_.end(), channels_, known);
      return *known;
    }
    if (channels_.size() == tag_rows_) {
      Retire(channels_.front());
      channels_.pop_front();
    }
    return channels_.emplace_back(abi::ChannelRow{comm, peer, tag});
  }

  // Returns RequestRow::number.
  uint64_t Count(const sim::Request& request, const abi::Record& call) {
    const sim::Step& step = simulator_.StepOf(request);
    const abi::MpiFields& to = call.mpi;
    if (sim::Sends(step.call)) {
      abi::ChannelRow& channel = Channel(to.comm, to.peer, to.tag);
      channel.last_send_site = call.site;
      channel.last_send_call = call.call;
      ++Peer(to.comm, to.peer).sends;
      return ++channel.sends;
    }
    if (sim::Receives(step.call)) {
      ++Peer(to.comm, to.peer).posted;
      const uint64_t number = ++Channel(to.comm, to.peer, to.tag).posted;
      if (request.collected) {
        ++Peer(to.comm, request.source).received;
        ++Channel(to.comm, request.source, request.tag).received;
      }
      return number;
    }
    if (!sim::IsCollective(step.call)) return 0;
    abi::CommRow& row = comms_[step.comm];
    row.recent[row.collectives % abi::kRecentCollectives] = {
        {call.op, Reduction::kNone, 0, to.peer, call.bytes},
        call.time,
        call.site,
        static_cast<uint32_t>(request.number)};
    return ++row.collectives;
  }

  void Add(const sim::Request& request) {
    const Call kind = simulator_.StepOf(request).call;
    const abi::Record call = RecordOf(request.step);
    const uint64_t number = Count(request, call);
    if (request.collected) return;
    SendProgress progress = SendProgress::kUnknown;
    if (sim::Sends(kind)) progress = request.done ? SendProgress::kDone : SendProgress::kPending;
    if (request.step == state_.step) {
      thread_.send_state = static_cast<abi::SendState>(progress);
      if (sim::IsCollective(kind)) thread_.call.mpi.extra = number;
      return;
    }
    const bool awaited = state_.inside && steps_[state_.step].call >= Call::kWaitall;
    segment_.Add(Table::kRequests,
                 abi::RequestRow{0, call.op, abi::RequestState::kActive, 0,
                                 awaited ? uint64_t{1} << 32 | kWaitMark : 0, call.time, call.bytes,
                                 call.site, call.call, call.mpi.comm, call.mpi.peer, call.mpi.tag,
                                 static_cast<abi::SendState>(progress), number},
                 1);
  }

  void AddComm(size_t comm) {
    abi::CommRow& row = comms_[comm];
    row.identity = row.comm = CommNumber(comm);
    for (int32_t rank = 0; rank < segment_.header().world_size; ++rank) {
      if ((simulator_.program().comms[comm] >> rank & 1) == 0) continue;
      const uint32_t range = segment_.Add(Table::kRanges, abi::RangeRow{rank, 1, 1});
      if (row.member_ranges++ == 0) row.members = range;
    }
    segment_.Add(Table::kComms, row);
  }

  const sim::Simulator& simulator_;
  const size_t tag_rows_;
  const sim::Simulator::RankState& state_;
  const std::vector<sim::Step>& steps_;
  SegmentBuilder segment_;
  std::vector<uint32_t> sites_;
  abi::ThreadRow thread_{};
  std::list<abi::ChannelRow> channels_;  // The one that was used last comes last.
  std::map<std::pair<uint32_t, int32_t>, abi::PeerRow> peers_;
  std::vector<abi::CommRow> comms_;
};

}  // namespace

model::Job KilledJob(const sim::Simulator& simulator, model::DurationNs after, size_t tag_rows) {
  const auto ranks = static_cast<int32_t>(simulator.program().steps.size());
  const model::TimeNs end = SegmentBuilder::kStartTime + kLastStep + after;
  model::Job job{.id = "sim", .world_size = ranks};
  for (int32_t rank = 0; rank < ranks; ++rank) {
    job.processes.push_back(Recorder(simulator, rank, tag_rows)
                                .segment()
                                .Decode({.kind = model::DumpKind::kStackcore,
                                         .reason = model::DumpReason::kEnded,
                                         .time = end,
                                         .death = model::Death{.signal = SIGKILL, .time = end}}));
  }
  return job;
}

model::Job LivingJob(const sim::Simulator& simulator, model::DurationNs after, size_t tag_rows) {
  const auto ranks = static_cast<int32_t>(simulator.program().steps.size());
  const model::TimeNs now = SegmentBuilder::kStartTime + kLastStep + after;
  model::Job job{.id = "sim", .world_size = ranks};
  for (int32_t rank = 0; rank < ranks; ++rank) {
    job.processes.push_back(Recorder(simulator, rank, tag_rows).segment().Decode({.time = now}));
  }
  return job;
}

}  // namespace uctrace::test
