#include "tests/analysis/skewed_job.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "model/facts.h"
#include "recorder/abi.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {

using model::DurationNs;
using model::Event;

model::TimeNs Skew::At(DurationNs time) const {
  return kJobStart + offset + time + std::llround(drift * static_cast<double>(time));
}

SkewedJob::SkewedJob(int32_t ranks, std::vector<Skew> skews, uint32_t seed)
    : skews_(std::move(skews)), random_(seed), job_(FinishedJob(ranks)), now_(ranks, kMs) {
  for (model::Process& process : job_.processes) {
    process.facts[fact::kHost] = "node" + std::to_string(process.rank % skews_.size());
    process.start_time = SkewOf(process.rank).At(0);
    process.threads[0].left_time = 0;
  }
}

int64_t SkewedJob::Pick(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random_() % static_cast<uint64_t>(most - least + 1));
}

DurationNs SkewedJob::end() const { return std::ranges::max(now_) + kMs; }

model::Channel& SkewedJob::ChannelOf(int32_t rank, int32_t peer, int32_t tag) {
  std::vector<model::Channel>& rows = job_.processes[rank].channels;
  const auto key_of = [](const model::Channel& row) { return std::pair(row.peer, row.tag); };
  const auto found = std::ranges::lower_bound(rows, std::pair(peer, tag), {}, key_of);
  if (found != rows.end() && key_of(*found) == std::pair(peer, tag)) return *found;
  return *rows.insert(found, {.comm = kWorldComm, .peer = peer, .tag = tag});
}

Event SkewedJob::Begin(int32_t rank, const char* op, int32_t peer, int32_t tag) {
  model::Process& process = job_.processes[rank];
  const model::OpId id = OpNamed(op);
  auto site = static_cast<model::SiteId>(std::ranges::find(process.sites, id, &model::Site::op) -
                                         process.sites.begin());
  if (site == process.sites.size()) site = AddSite(process, op, site);
  now_[rank] += Pick(20, 200);
  const std::optional<Event>& last = process.threads[0].call;
  return {.time = SkewOf(rank).At(now_[rank]),
          .site = site,
          .call = last ? last->call + 1 : UINT32_MAX - 20,  // The numbers wrap.
          .comm = kWorldComm,
          .peer = peer,
          .tag = tag,
          .op = id,
          .thread = 1,
          .layer = Layer::kMpi};
}

void SkewedJob::End(int32_t rank, Event call, DurationNs earliest) {
  model::Process& process = job_.processes[rank];
  now_[rank] = std::max(now_[rank] + 50, earliest);
  process.threads[0].left_time = SkewOf(rank).At(now_[rank]);
  process.threads[0].call = call;
  call.duration = process.threads[0].left_time - call.time;
  process.events.push_back(call);
}

DurationNs SkewedJob::Send(int32_t sender, int32_t receiver, int32_t tag) {
  const Event call = Begin(sender, "MPI_Send", receiver, tag);
  const DurationNs sent = now_[sender];
  ++ChannelOf(sender, receiver, tag).sends;
  End(sender, call, 0);
  return sent;
}

void SkewedJob::Message(int32_t sender, int32_t receiver, int32_t tag, bool wildcard) {
  const DurationNs sent = Send(sender, receiver, tag);
  End(receiver, Begin(receiver, "MPI_Recv", sender, tag), sent + Latency());
  ++ChannelOf(receiver, wildcard ? kAnyPeer : sender, tag).posted;
  ++ChannelOf(receiver, sender, tag).received;
  deliveries_.push_back({sender, receiver, sent, now_[receiver]});
}

void SkewedJob::StrayMessage(int32_t sender, int32_t receiver, int32_t tag) {
  Send(sender, receiver, tag);
}

void SkewedJob::CrossedMessages(int32_t sender, int32_t receiver, int32_t tag) {
  std::vector<std::pair<Event, DurationNs>> posted;
  for (int i = 0; i < 2; ++i) {
    const Event call = Begin(receiver, "MPI_Irecv", sender, tag);
    End(receiver, call, 0);
    ++ChannelOf(receiver, sender, tag).posted;
    Compute(sender, Pick(0, 100'000));
    posted.emplace_back(call, Send(sender, receiver, tag));
  }
  std::ranges::reverse(posted);
  for (auto [completion, sent] : posted) {
    End(receiver, Begin(receiver, "MPI_Wait", kNoPeer, kNoTag), sent + Latency());
    completion.time = SkewOf(receiver).At(now_[receiver]);
    completion.flags = kFlagCompletion;
    job_.processes[receiver].events.push_back(completion);
    ++ChannelOf(receiver, sender, tag).received;
    deliveries_.push_back({sender, receiver, sent, now_[receiver]});
    Compute(receiver, Pick(0, 100'000));
  }
}

void SkewedJob::Collective(const char* op, uint64_t bytes, bool synchronises) {
  std::vector<Event> calls;
  calls.reserve(job_.processes.size());
  for (const model::Process& process : job_.processes) {
    calls.push_back(Begin(process.rank, op, kNoPeer, kNoTag));
  }
  const DurationNs complete = std::ranges::max(now_);
  for (model::Process& process : job_.processes) {
    Event& call = calls[process.rank];
    model::Comm& world = process.comms[0];
    call.bytes = bytes;
    call.extra = ++world.collectives;
    End(process.rank, call, synchronises ? complete + Latency() : 0);
    world.recent.push_back({call.extra, {.op = call.op, .bytes = bytes}, call.time, call.site});
    if (world.recent.size() > abi::kRecentCollectives) world.recent.erase(world.recent.begin());
    std::vector<model::CollectiveSite>& sites = process.collective_sites;
    auto site = std::ranges::find(sites, call.site, &model::CollectiveSite::site);
    if (site == sites.end()) site = sites.insert(site, {.comm = kWorldComm, .site = call.site});
    site->last = call.extra;
    site->longest = std::max(site->longest, process.events.back().duration);
  }
}

void SkewedJob::RandomStep() {
  const auto ranks = std::ssize(job_.processes);
  const auto one = static_cast<int32_t>(Pick(0, ranks - 1));
  const auto other = static_cast<int32_t>((one + Pick(1, ranks - 1)) % ranks);
  const auto tag = static_cast<int32_t>(Pick(0, 1));
  switch (Pick(0, 15)) {
    case 0:
      return Collective("MPI_Barrier", 0, true);
    case 1:
      return Collective("MPI_Allreduce", 8, true);
    case 2:
      return Collective("MPI_Allreduce", 0, false);
    case 3:
      return Collective("MPI_Reduce", 8, false);
    case 4:
    case 5:
      return Compute(one, Pick(0, DurationNs{1} << Pick(10, 33)));
    case 6:
    case 7:
      return CrossedMessages(one, other, tag);
    default:
      return Message(one, other, tag, Pick(0, 3) == 0);
  }
}

model::Job SkewedJob::Finish(size_t capacity) {
  model::Job job = job_;
  for (model::Process& process : job.processes) {
    process.dump.time = SkewOf(process.rank).At(end());
    Kill(process);
    std::vector<Event>& events = process.events;
    for (size_t i = 0; i < events.size(); ++i) events[i].position = i;
    process.losses.overwritten = events.size() - std::min(capacity, events.size());
    events.erase(events.begin(),
                 events.begin() + static_cast<ptrdiff_t>(process.losses.overwritten));
  }
  return job;
}

analysis::Clocks ClocksByRings(const model::Job& job) {
  return analysis::Clocks(job, [&](size_t index) { return job.processes[index]; });
}

}  // namespace uctrace::test
