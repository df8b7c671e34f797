#include "recorder/reader/decoder.h"

#include <algorithm>

#include "recorder/abi_gpu.h"

namespace uctrace::recorder {
namespace {

using Wide = unsigned __int128;

// Good to a nanosecond over months, for any counter above 4 MHz.
constexpr int kRateShift = 56;

uint64_t NsPerTick(const Snapshot& snapshot) {
  const abi::ClockSample& start = snapshot.header.start;
  const abi::ClockSample& end = snapshot.taken;
  if (snapshot.header.clock != abi::Clock::kCycles || end.ticks <= start.ticks ||
      end.monotonic_ns <= start.monotonic_ns) {
    return uint64_t{1} << kRateShift;
  }
  const uint64_t ticks = end.ticks - start.ticks;
  const Wide scaled = Wide{end.monotonic_ns - start.monotonic_ns} << kRateShift;
  // Rounded up, so that a whole number of nanoseconds is not cut down to the one below.
  return static_cast<uint64_t>(std::min<Wide>((scaled + ticks - 1) / ticks, UINT64_MAX));
}

uint64_t Allowance(const Snapshot& snapshot) {
  uint64_t bytes = uint64_t{16} << 20;
  for (const Chunk& chunk : snapshot.chunks) {
    if (chunk.header.table != abi::Table::kRing) bytes += 8 * chunk.rows.size();
  }
  return bytes;
}

}  // namespace

Decoder::Decoder(const Snapshot& snapshot, model::Process& process)
    : snapshot_(snapshot),
      process_(process),
      ops_(View<abi::OpRow>(abi::Table::kOps)),
      strings_(View<char>(abi::Table::kStrings)),
      sites_(View<abi::SiteRow>(abi::Table::kSites)),
      uct_endpoints_(View<abi::UctEndpointRow>(abi::Table::kUctEndpoints)),
      ucp_endpoints_(View<abi::UcpEndpointRow>(abi::Table::kUcpEndpoints)),
      gpus_(View<abi::GpuRow>(abi::Table::kGpus)),
      tag_masks_(View<uint64_t>(abi::Table::kTagMasks)),
      signatures_(View<abi::SignatureRow>(abi::Table::kSignatures)),
      ns_per_tick_(NsPerTick(snapshot)),
      allowance_(Allowance(snapshot)) {
  process.ops = SharedOpTable(ops_, OtherLayersIn(snapshot));
  const abi::Header& header = snapshot.header;
  const auto number = [this](int32_t claimed) {
    return static_cast<int32_t>(Checked<uint32_t>(static_cast<uint32_t>(claimed), kMaxRanks));
  };
  own_world_size_ = number(header.world_size);
  process.alone = own_world_size_ == 1 && header.launched_rank >= 0 &&
                  header.launched_rank < number(header.launched_size);
  process.first_rank = process.alone ? header.launched_rank : snapshot.first_rank;
  process.world_size = process.alone ? header.launched_size : process.first_rank + own_world_size_;
}

model::DurationNs Decoder::Duration(uint64_t ticks) const {
  if (ticks > -(uint64_t{1} << 32)) return 0;  // Two cores' counters differ a little.
  const Wide ns = (Wide{ticks} * ns_per_tick_) >> kRateShift;
  return BoundedNs(static_cast<uint64_t>(std::min<Wide>(ns, UINT64_MAX)));
}

// Anchored at the snapshot, so that the newest records, which matter most, agree best with the
// system's clock however that was set since the process started.
model::TimeNs Decoder::Time(uint64_t ticks) const {
  if (ticks == 0) return 0;
  const uint64_t anchor = snapshot_.taken.ticks;
  if (ticks > anchor) return BoundedNs(now() + Duration(ticks - anchor));
  return std::max<model::TimeNs>(now() - Duration(anchor - ticks), 1);
}

uint32_t Decoder::Index(const TableView& table, uint32_t id) {
  if (id == 0) return 0;
  const uint32_t index = table.IndexOf(id);
  if (index == 0) CountMalformed();
  return index;
}

uint8_t Decoder::Gpu(uint8_t id) {
  return static_cast<uint8_t>(Checked<uint32_t>(Index(gpus_, id), UINT8_MAX));
}

int32_t Decoder::Peer(int32_t peer) {
  const int32_t limit = own_world_size_ > 0 ? own_world_size_ : kMaxRanks;
  if (peer >= kUnknownPeer && peer < limit) return peer < 0 ? peer : peer + process_.first_rank;
  CountMalformed();
  return kUnknownPeer;
}

uint16_t Decoder::Slot(uint32_t thread) {
  return static_cast<uint16_t>(Checked<uint32_t>(thread, UINT16_MAX));
}

std::string Decoder::String(uint32_t id) {
  if (id == 0) return {};
  const std::optional<TableView::RowPosition> place = strings_.Find(id);
  if (!place) {
    CountMalformed();
    return {};
  }
  const char* text = reinterpret_cast<const char*>(place->chunk->rows.data()) + place->index;
  const size_t room = place->chunk->rows.size() - place->index;
  const size_t length = strnlen(text, std::min(room, allowance_ + 1));
  if (!TrySpend(length)) return {};
  if (length == room) CountMalformed();
  return {text, length};
}

bool Decoder::IsSteady(uint32_t sequence) {
  process_.losses.unsettled += sequence & 1;
  return (sequence & 1) == 0;
}

bool Decoder::TrySpend(uint64_t bytes) {
  const bool granted = bytes <= allowance_;
  allowance_ = granted ? allowance_ - bytes : 0;
  if (!granted) CountMalformed();
  return granted;
}

std::optional<model::Event> Decoder::ToEvent(const abi::Record& record) {
  model::Event event;
  event.op = Op(record.op);
  if (event.op == 0) return std::nullopt;
  event.layer = process_.op(event.op).layer;
  if (event.layer == Layer::kApplication) {  // Those have rings of their own.
    CountMalformed();
    return std::nullopt;
  }
  event.time = Time(record.time);
  event.flags = record.flags;
  event.status = record.status;
  event.site = Site(record.site);
  event.call = record.call;
  event.bytes = record.bytes;
  if (model::IsUcx(event.layer)) {
    const abi::UcxFields& fields = record.ucx;
    event.ucp = fields.ucp;
    event.ucp_op = Op(fields.ucp_op);
    event.endpoint =
        Index(event.layer == Layer::kUcp ? ucp_endpoints_ : uct_endpoints_, fields.endpoint);
    event.key = fields.key;
    event.address = fields.address;
    event.extra = fields.extra;
    if (const auto mask =
            event.layer == Layer::kUcp ? tag_masks_.Find(fields.extra) : std::nullopt) {
      event.extra = RowAt<uint64_t>(*mask->chunk, mask->index);
    }
    event.memory = Checked(fields.memory, MemoryKind::kPinnedHost);
    event.gpu = Gpu(fields.gpu);
    return event;
  }
  const abi::MpiFields& fields = record.mpi;
  event.extra = fields.extra;
  if (event.layer == Layer::kNone) return event;
  event.duration = Duration(fields.duration);
  event.peer = Peer(fields.peer);
  event.memory = Checked(fields.memory, MemoryKind::kPinnedHost);
  event.gpu = Gpu(fields.gpu);
  if (event.layer != Layer::kMpi) return event;
  event.comm = fields.comm;
  event.tag = fields.tag;
  event.reduction = Checked(fields.reduction);
  return event;
}

}  // namespace uctrace::recorder
