// A snapshot to the model: the header and the tables that all layers share.
#include <algorithm>
#include <map>
#include <new>

#include "recorder/reader.h"
#include "recorder/reader/decode_application.h"
#include "recorder/reader/decoder.h"
#include "recorder/reader/format1.h"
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
  const TableView table = decoder.View<abi::FactRow>(Table::kFacts);
  std::vector<model::FactTable::Entry> facts;
  facts.reserve(table.size());
  table.ForEach<abi::FactRow>([&](const abi::FactRow& row, uint32_t /*thread*/) {
    std::string key = decoder.String(row.key);
    if (!key.empty()) facts.emplace_back(std::move(key), decoder.String(row.value));
  });
  decoder.process().facts = model::FactTable(std::move(facts));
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
    for (model::Frame& caller : site.callers.Edit()) unplaced.emplace(caller.pc - 1, &caller);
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
                     .callers = CallersAt(decoder, callers, row.callers),
                     .outside = decoder.Duration(row.outside_ticks)});
  });
  DecodeScriptSites(decoder);
  PlaceSitesInModules(decoder.process());
}

}  // namespace

Result<model::Process> Decode(const Snapshot& snapshot, size_t newest) try {
  if (const Status usable = CheckPreamble(snapshot.header.preamble); !usable) return usable.error();
  model::Process process;
  Decoder decoder(snapshot, process);
  DecodeHeader(decoder);
  DecodeFacts(decoder);
  DecodeModules(decoder);
  DecodeSites(decoder);
  DecodeProcessTables(decoder);
  DecodeMpiTables(decoder);
  DecodeUcxTables(decoder);
  DecodeApplicationTables(decoder);
  DecodeGpuTables(decoder);
  DecodeThreads(decoder, newest);
  DecodeTimeTables(decoder);
  if (format1::Has(snapshot.header.preamble)) format1::Complete(snapshot.header, process);
  return process;
} catch (const std::bad_alloc&) {
  return Error{"not enough memory to decode the record", ErrorCode::kNoMemory};
}

}  // namespace uctrace::recorder
