// A snapshot to the model: the header and the tables that all layers share.
#include <algorithm>
#include <map>
#include <new>

#include "recorder/reader.h"
#include "recorder/reader/decode_application.h"
#include "recorder/reader/decoder.h"
#include "recorder/reader/segment_file.h"

namespace uctrace::recorder {
namespace {

using abi::Table;

void DecodeHeader(Decoder& decoder) {
  const abi::Header& header = decoder.snapshot().header;
  model::Process& process = decoder.process();
  process.own_pid = header.pid;
  process.loader_pid = header.loader_pid;
  process.loader_pgid = header.loader_pgid;
  process.loader_time = BoundedNs(header.loader_time_ns);
  // Not converted from ticks: it identifies the process, so it must be the same in all its dumps.
  process.start_time = BoundedNs(header.start.realtime_ns);
  process.world_size = static_cast<int32_t>(
      decoder.Checked<uint32_t>(static_cast<uint32_t>(header.world_size), kMaxRanks));
  process.rank = std::max(decoder.Peer(header.rank), -1);
  process.mpi_phase = decoder.Checked(header.mpi_phase, MpiPhase::kFinalized);
  process.thread_level = decoder.Checked(header.thread_level, ThreadLevel::kMultiple);
  process.failure_count = header.error_count;
  process.exit_time = decoder.Time(header.exit_time);
  process.noted_exit_code = header.exit_code;
  process.exit_site = decoder.Site(header.exit_site);
  process.application_threads = header.application_threads;
  if (header.abort_time != 0) {
    process.abort = {decoder.Time(header.abort_time), header.abort_code,
                     decoder.Site(header.abort_site)};
  }
  std::ranges::copy(header.drops, process.losses.dropped.begin());
  process.losses.malformed += decoder.snapshot().malformed_chunks;
}

void DecodeFacts(Decoder& decoder) {
  decoder.View<abi::FactRow>(Table::kFacts)
      .ForEach<abi::FactRow>([&](const abi::FactRow& row, uint32_t /*thread*/) {
        std::string key = decoder.String(row.key);
        if (!key.empty()) decoder.process().facts[std::move(key)] = decoder.String(row.value);
      });
}

std::string BuildIdOf(const abi::ModuleRow& row) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (size_t i = 0; i < std::min<size_t>(row.build_id_size, sizeof row.build_id); ++i) {
    text += kDigits[row.build_id[i] >> 4];
    text += kDigits[row.build_id[i] & 15];
  }
  return text;
}

void DecodeModules(Decoder& decoder) {
  decoder.View<abi::ModuleRow>(Table::kModules)
      .ForEach<abi::ModuleRow>([&](const abi::ModuleRow& row, uint32_t /*thread*/) {
        if (row.end < row.start) return decoder.CountMalformed();
        decoder.process().modules.push_back(
            {decoder.String(row.path), BuildIdOf(row), row.bias, row.start, row.end});
      });
}

// The newest module claims its addresses first.
void PlaceSitesInModules(model::Process& process) {
  if (process.modules.empty()) return;
  std::multimap<uint64_t, model::Frame*> unplaced;
  for (model::Site& site : process.sites) {
    if (site.frame.pc != 0) unplaced.emplace(site.frame.pc - 1, &site.frame);
    for (model::Frame& caller : site.callers) unplaced.emplace(caller.pc - 1, &caller);
  }
  for (auto index = static_cast<int32_t>(process.modules.size()) - 1; index >= 0; --index) {
    const model::Module& module = process.modules[index];
    auto next = unplaced.lower_bound(module.start);
    for (; next != unplaced.end() && next->first < module.end; next = unplaced.erase(next)) {
      next->second->module = index;
    }
  }
}

std::vector<model::Frame> CallersAt(Decoder& decoder, const TableView& table, uint32_t first) {
  std::vector<model::Frame> callers;
  for (uint32_t i = 0; first != 0 && i < abi::kMaxCallers; ++i) {
    const auto place = table.Find(first + i);
    const uint64_t pc = place ? RowAt<uint64_t>(*place->chunk, place->index) : 0;
    if (pc == 0 || !decoder.TrySpend(sizeof(model::Frame))) break;
    callers.push_back({.pc = pc});
  }
  return callers;
}

void DecodeScriptSites(Decoder& decoder) {
  decoder.View<abi::ScriptSiteRow>(Table::kScriptSites)
      .ForEach<abi::ScriptSiteRow>([&](const abi::ScriptSiteRow& row, uint32_t /*thread*/) {
        // It may be newer than the copy of the sites.
        if (const model::SiteId site = decoder.sites().IndexOf(row.site)) {
          decoder.process().sites[site].frame.locations = {
              {decoder.String(row.function), decoder.String(row.file), row.line}};
        }
      });
}

void DecodeSites(Decoder& decoder) {
  std::vector<model::Site>& sites = decoder.process().sites;
  const TableView callers = decoder.View<uint64_t>(Table::kCallers);
  sites.reserve(decoder.sites().size() + 1);
  decoder.sites().ForEach<abi::SiteRow>([&](const abi::SiteRow& row, uint32_t thread) {
    sites.push_back({.op = decoder.Op(row.op),
                     .thread = decoder.Slot(thread),
                     .frame = {.pc = row.return_address},
                     .count = row.count,
                     .fruitless = row.fruitless,
                     .bytes = row.bytes,
                     .time = decoder.Duration(row.ticks),
                     .callers = CallersAt(decoder, callers, row.callers)});
  });
  DecodeScriptSites(decoder);
  PlaceSitesInModules(decoder.process());
}

const Chunk* FirstChunk(const Snapshot& snapshot, Table table) {
  const auto found = std::ranges::find(snapshot.chunks, table,
                                       [](const Chunk& chunk) { return chunk.header.table; });
  return found != snapshot.chunks.end() && found->size() > 0 ? &*found : nullptr;
}

// All zeroes if there is none.
abi::CrashRow CrashOf(const Snapshot& snapshot) {
  const Chunk* chunk = FirstChunk(snapshot, Table::kCrash);
  return chunk != nullptr ? RowAt<abi::CrashRow>(*chunk, 0) : abi::CrashRow{};
}

void DecodeFault(Decoder& decoder) {
  const abi::CrashRow row = CrashOf(decoder.snapshot());
  if (row.sequence == 0 || !decoder.IsSettled(row.sequence)) return;
  decoder.process().fault = {.signal = row.signal,
                             .code = row.code,
                             .tid = row.tid,
                             .sender_pid = row.sender_pid,
                             .time = decoder.Time(row.time),
                             .address = row.fault_address,
                             .handler_returned = row.returned != 0};
}

std::span<const std::byte> BytesOf(const Snapshot& snapshot, Table table, size_t most) {
  const Chunk* chunk = FirstChunk(snapshot, table);
  if (chunk == nullptr) return {};
  return std::span(chunk->rows).first(std::min(most, chunk->rows.size()));
}

}  // namespace

Result<model::Process> Decode(const Snapshot& snapshot) try {
  if (const Status usable = CheckPreamble(snapshot.header.preamble); !usable) return usable.error();
  model::Process process;
  Decoder decoder(snapshot, process);
  DecodeHeader(decoder);
  DecodeFacts(decoder);
  DecodeModules(decoder);
  DecodeSites(decoder);
  DecodeFault(decoder);
  DecodeMpiTables(decoder);
  DecodeUcxTables(decoder);
  DecodeApplicationTables(decoder);
  DecodeGpuTables(decoder);
  DecodeThreads(decoder);
  return process;
} catch (const std::bad_alloc&) {
  return Error{"not enough memory to decode the record"};
}

std::optional<FaultContext> DecodeFaultContext(const Snapshot& snapshot) {
  const abi::CrashRow row = CrashOf(snapshot);
  if (row.sequence == 0 || (row.sequence & 1) != 0) return std::nullopt;
  FaultContext context;
  if (row.machine <= abi::Machine::kAarch64) context.machine = row.machine;
  std::ranges::copy(row.registers, context.registers.begin());
  context.stack_address = row.stack_address;
  const std::span<const std::byte> stack = BytesOf(snapshot, Table::kCrashStack, row.stack_bytes);
  context.stack.assign(stack.begin(), stack.end());
  const std::span<const std::byte> maps = BytesOf(snapshot, Table::kCrashMaps, row.maps_bytes);
  context.maps = std::string_view(reinterpret_cast<const char*>(maps.data()), maps.size());
  return context;
}

}  // namespace uctrace::recorder
