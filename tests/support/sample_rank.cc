#include "tests/support/sample_rank.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <stdexcept>

#include "model/bounds.h"
#include "model/gpu_text.h"
#include "model/text.h"
#include "recorder/abi_gpu.h"

namespace uctrace::test {
namespace {

using abi::Table;

void AddUcxTables(SegmentBuilder& rank) {
  rank.Add(Table::kInterfaces, abi::InterfaceRow{rank.String("sysv"), rank.String("memory"),
                                                 rank.String("sysv"), 0, 0xa0});
  rank.Add(Table::kUctEndpoints, abi::UctEndpointRow{1, 0, 0, 0xa1});
  rank.Add(Table::kUcpEndpoints, abi::UcpEndpointRow{1});
  rank.Add(Table::kHandlers, abi::HandlerRow{2, rank.String("ucp_eager_only_handler"), 0x7000});
  rank.Add(Table::kTraffic,
           abi::TrafficRow{1, rank.Op("uct_ep_am_short"), MemoryKind::kHost, 0, 3, 48, 1});
  rank.Add(Table::kGpus, abi::GpuRow{{0x8f, 0x6e}, "0000:3B:00.0", "Sample GPU"});
  rank.Add(Table::kGpuTraffic, abi::GpuTrafficRow{kWorldComm, 0, 7, abi::GpuWay::kSent,
                                                  MemoryKind::kDevice, 1, 0, 1, 8});
}

// In the order of writing: a call comes after what it caused, and shares its time.
void AppendSend(SegmentBuilder& rank, abi::Record call) {
  abi::Record inner = call;
  inner.flags = kFlagTimeReused;
  inner.ucx = {call.call, rank.Op("ucp_tag_send_nbx"), MemoryKind::kHost, 0, 1, 2};
  for (const char* op : {"uct_ep_am_short", "ucp_tag_send_nbx"}) {
    inner.op = rank.Op(op);
    rank.Append(inner);
  }
  call.mpi.duration = 120;
  rank.Append(call);
}

void AddCollectives(SegmentBuilder& rank) {
  const uint32_t site = rank.Site("MPI_Allreduce", "/src/main.c", 88);
  const abi::CollectiveSignature sum{rank.Op("MPI_Allreduce"), Reduction::kSum, 0, kNoPeer, 8};
  rank.AddWorld({.name = rank.String("world"), .collectives = 1, .recent = {{sum, 500, site, 7}}});
  rank.Add(Table::kCollectiveSites, abi::CollectiveSiteRow{sum, kWorldComm, site, 1, 1, 1, 90, 90},
           1);
  rank.Add(Table::kHandleSites, abi::HandleSiteRow{site, HandleKind::kDatatype, {}, 2, 1});
}

void AddFault(SegmentBuilder& rank) {
  constexpr std::string_view kMaps = "555500000000-555501000000 r-xp 0 0:0 1 /opt/app/bin/app\n";
  rank.Add(Table::kCrash, abi::CrashRow{.sequence = 2,
                                        .signal = SIGSEGV,
                                        .code = SEGV_MAPERR,
                                        .tid = rank.header().pid,
                                        .time = 9000,
                                        .fault_address = 0x10,
                                        .machine = abi::Machine::kX86_64,
                                        .stack_bytes = kSampleStackBytes.size(),
                                        .maps_bytes = kMaps.size()});
  for (const char c : kSampleStackBytes) rank.Add(Table::kCrashStack, c);
  for (const char c : kMaps) rank.Add(Table::kCrashMaps, c);
}

// Sizes, counts and ids are where a reader goes wrong, and they are seldom zero or text.
size_t ChooseWord(const std::string& bytes, std::mt19937_64& random) {
  size_t at = 0;
  for (int attempt = random() % 64; attempt >= 0; --attempt) {
    at = random() % bytes.size() / 4 * 4;
    const std::string_view word = std::string_view(bytes).substr(at, 4);
    if (std::ranges::any_of(word, [](char c) { return c != 0 && c < ' '; })) break;
  }
  return at;
}

void Require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

class Inspector {
 public:
  explicit Inspector(const model::Process& process) : process_(process) {}

  std::string Run() {
    Require(process_.rank >= -1 && process_.rank < kMaxRanks, "the rank is out of range");
    for (const model::Site& site : process_.sites) Say(OpName(site.op) + Frame(site.frame));
    for (const model::Stack& stack : process_.dump.stacks) {
      for (const model::Frame& frame : stack.frames) Say(Frame(frame));
    }
    for (const model::Event& event : process_.events) {
      Say(std::to_string(event.position));
      Event(event);
    }
    Require(std::ranges::is_sorted(process_.events, {}, &model::Event::time), "events in disorder");
    for (const model::Thread& thread : process_.threads) Thread(thread);
    MpiTables();
    UcxTables();
    ApplicationTables();
    for (const std::string& loss : model::LossTexts(process_.losses)) Say(loss);
    return std::move(text_);
  }

 private:
  void Say(const std::string& line) {
    Require(model::Printable(line) == line, "a text is not printable");
    text_ += line + "\n";
  }

  std::string OpName(model::OpId op) const {
    return model::Printable(process_.ops->at(op).name) + " ";
  }

  std::string Frame(const model::Frame& frame) const {
    Require(frame.module >= -1 && frame.module < std::ssize(process_.modules), "no such module");
    return model::FrameText(process_, frame);
  }

  std::string Site(model::SiteId site) const { return Frame(process_.sites.at(site).frame) + " "; }

  std::string Peer(int32_t peer) const {
    Require(peer >= kUnknownPeer && peer < (process_.world_size ? process_.world_size : kMaxRanks),
            "a peer is out of range");
    return model::PeerText(peer);
  }

  template <typename Row>
  std::string Memory(const Row& row) const {
    return " " + model::MemoryText(row.memory, &process_.gpus.at(row.gpu));
  }

  void Event(const model::Event& event) {
    const size_t endpoints =
        event.layer == Layer::kUcp ? process_.ucp_endpoints.size() : process_.uct_endpoints.size();
    Require(event.endpoint < endpoints, "no such endpoint");
    Require(event.gpu < process_.gpus.size(), "no such GPU");
    Say(std::to_string(event.time) + " " + OpName(event.op) + OpName(event.ucp_op) +
        Site(event.site) + Peer(event.peer));
    if (event.layer == Layer::kApplication) {
      Say(model::Printable(process_.labels.at(event.key)));
      if (process_.op(event.op).kind == OpKind::kObjectRecord)
        Say(model::Printable(process_.texts.at(event.extra)));
    }
    Say(model::ArgumentsText(process_, event));
  }

  void Thread(const model::Thread& thread) {
    if (thread.call) Event(*thread.call);
    if (thread.receive) Event(*thread.receive);
    for (const model::Event& poll : thread.polls) Event(poll);
    for (const uint32_t index : thread.awaited) Say(OpName(process_.requests.at(index).op));
  }

  void MpiTables() {
    for (const model::Channel& row : process_.channels) {
      Say(Site(row.last_send_site) + Site(row.largest_send_site) + Peer(row.peer));
    }
    for (const model::Request& row : process_.requests) {
      Say(OpName(row.op) + Site(row.site) + Peer(row.peer));
    }
    for (const model::Comm& row : process_.comms) {
      Say(Site(row.site) + model::CommName(process_, row.comm));
      for (const model::Collective& one : row.recent)
        Say(OpName(one.signature.op) + Site(one.site));
    }
    for (const model::CollectiveSite& row : process_.collective_sites) {
      Say(OpName(row.signature.op) + Site(row.site));
    }
    for (const model::HandleSite& row : process_.handle_sites) Say(Site(row.site));
    for (const model::Failure& row : process_.failures) {
      if (row.call) Event(*row.call);
    }
    if (process_.abort) Say(Site(process_.abort->site));
  }

  void ApplicationTables() {
    for (const auto& row : process_.label_totals)
      Say(model::Printable(process_.labels.at(row.label)));
    for (const auto& row : process_.objects) Say(model::Printable(process_.labels.at(row.label)));
  }

  void UcxTables() {
    const auto transport = [&](uint32_t endpoint) {
      const uint32_t interface = process_.uct_endpoints.at(endpoint).interface;
      return model::Printable(process_.interfaces.at(interface).transport);
    };
    for (uint32_t id = 0; id < process_.uct_endpoints.size(); ++id) Say(transport(id));
    for (const model::UcpEndpoint& row : process_.ucp_endpoints) Say(transport(row.uct_endpoint));
    for (const model::Traffic& row : process_.traffic)
      Say(OpName(row.op) + transport(row.endpoint) + Memory(row));
    for (const model::GpuTraffic& row : process_.gpu_traffic) Say(Peer(row.peer) + Memory(row));
  }

  const model::Process& process_;
  std::string text_;
};

}  // namespace

SegmentBuilder SampleRank(int32_t rank, int32_t world_size, std::string_view job_key) {
  SegmentBuilder sample(rank, world_size, job_key);
  const int32_t peer = (rank + 1) % world_size;
  const uint32_t send = sample.Site("MPI_Send", "/src/halo.c", 17, 3);
  const uint32_t receive = sample.Site("MPI_Irecv", "/src/halo.c", 18);
  const uint32_t wait = sample.Site("MPI_Wait", "/src/halo.c", 19);
  AddUcxTables(sample);
  AddCollectives(sample);
  AddFault(sample);

  abi::Record waiting = sample.Call(wait, 8000);
  waiting.mpi.extra = 1;
  sample.AddThread({.sequence = abi::kThreadInside, .wait_mark = 5, .call = waiting});
  for (int32_t tag = 1; tag <= 3; ++tag) {
    AppendSend(sample, sample.Call(send, 1000 * tag, peer, tag, 8));
    sample.Add(Table::kChannels,
               abi::ChannelRow{kWorldComm, peer, tag, 0, 1, 8, 0, 0, 0, 8, 8, send}, 1);
  }
  sample.Add(Table::kRequests,
             abi::RequestRow{0, sample.Op("MPI_Irecv"), abi::RequestState::kActive, 0,
                             uint64_t{1} << 32 | 5, 7000, 8, receive, 0, kWorldComm, peer, 4});
  sample.header().error_count = 1;
  sample.Add(Table::kErrors, abi::ErrorRow{2, Layer::kMpi, 1, 0, 6, sample.header().pid, 4000, 1,
                                           sample.Call(send, 4000, kUnknownPeer, 0), "MPI_ERR_RANK",
                                           "dest=99", "invalid rank"});
  return sample;
}

std::string Mutated(std::string bytes, std::mt19937_64& random) {
  constexpr std::array<uint64_t, 12> kEdges = {
      0, 1, 2, 16, 64, 0xffff, 0x10000, 1 << 24, INT32_MAX, 1U << 31, UINT32_MAX, UINT64_MAX};
  for (int changes = random() % 8; changes >= 0 && !bytes.empty(); --changes) {
    const size_t at = ChooseWord(bytes, random);
    const size_t width = std::min<size_t>(1 << random() % 4, bytes.size() - at);
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], width);
    const std::array<uint64_t, 4> choices = {kEdges[random() % kEdges.size()], random(),
                                             word ^ uint64_t{1} << random() % (8 * width),
                                             word + random() % 9 - 4};
    std::memcpy(&bytes[at], &choices[random() % choices.size()], width);
  }
  if (!bytes.empty() && random() % 16 == 0) bytes.resize(random() % bytes.size());
  return bytes;
}

std::string Inspect(const model::Process& process) { return Inspector(process).Run(); }

uint64_t PeakMemoryBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) << 10;
}

}  // namespace uctrace::test
