// The tables of recorder/abi_time.h.
#include <algorithm>

#include "recorder/abi_time.h"
#include "recorder/reader/decoder.h"

namespace uctrace::recorder {
namespace {

using abi::Table;

void DecodeWindows(Decoder& decoder) {
  std::vector<model::Thread>& threads = decoder.process().threads;
  decoder.View<abi::WindowRow>(Table::kWindows)
      .ForEach<abi::WindowRow>([&](const abi::WindowRow& row, uint32_t slot) {
        const auto thread = std::ranges::lower_bound(threads, slot, {}, &model::Thread::slot);
        // Without a row that was changing, its neighbours still mean the same.
        if (thread == threads.end() || thread->slot != slot || row.sequence % 2 != 0 ||
            thread->windows.size() == abi::kMostWindows) {
          return;
        }
        thread->windows.push_back({decoder.Time(row.time), decoder.Duration(row.outside_ticks),
                                   row.calls, row.bytes, row.mix});
      });
  for (model::Thread& thread : threads) {
    std::ranges::sort(thread.windows, {}, &model::Window::time);
    const auto repeats = std::ranges::unique(thread.windows, {}, &model::Window::time);
    thread.windows.erase(repeats.begin(), repeats.end());
  }
}

void DecodeScheduling(Decoder& decoder) {
  std::vector<abi::SchedulingRow> rows;
  decoder.View<abi::SchedulingRow>(Table::kScheduling)
      .ForEach<abi::SchedulingRow>([&](const abi::SchedulingRow& row, uint32_t /*thread*/) {
        if (rows.size() < 2) rows.push_back(row);
      });
  if (rows.size() < 2 || rows[1].monotonic_ns <= rows[0].monotonic_ns) return;
  using Row = abi::SchedulingRow;
  const auto rise = [&](uint64_t Row::*counter) {
    return rows[1].*counter - std::min(rows[0].*counter, rows[1].*counter);
  };
  decoder.process().scheduling.Edit() = {.span = BoundedNs(rise(&Row::monotonic_ns)),
                                         .cpu = BoundedNs(rise(&Row::cpu)),
                                         .delay = BoundedNs(rise(&Row::delay)),
                                         .all_cpu = BoundedNs(rise(&Row::all_cpu)),
                                         .all_system = BoundedNs(rise(&Row::all_system)),
                                         .all_delay = BoundedNs(rise(&Row::all_delay)),
                                         .minor_faults = rise(&Row::minor_faults),
                                         .major_faults = rise(&Row::major_faults),
                                         .io_bytes = rise(&Row::io_bytes),
                                         .busy_threads = rows[1].busy_threads,
                                         .busy_cpus = rows[1].busy_cpus};
}

void DecodeRingSummaries(Decoder& decoder) {
  model::Process& process = decoder.process();
  decoder.View<abi::PredecessorRow>(Table::kPredecessors)
      .ForEach<abi::PredecessorRow>([&](const abi::PredecessorRow& row, uint32_t /*thread*/) {
        process.predecessors.push_back({decoder.Site(row.site), decoder.Site(row.previous),
                                        row.count, decoder.Duration(row.ticks)});
      });
  std::ranges::sort(process.predecessors, {}, &model::Predecessor::site);
  decoder.View<abi::ExchangeRow>(Table::kExchanges)
      .ForEach<abi::ExchangeRow>([&](const abi::ExchangeRow& row, uint32_t /*thread*/) {
        process.exchanges.push_back(
            {.role = decoder.Checked(row.role, ExchangeRole::kCollective),
             .buffered = row.buffered != 0,
             .begin = row.begin,
             .end = row.end,
             .signature = static_cast<uint16_t>(decoder.Index(decoder.signatures(), row.signature)),
             .comm = row.comm,
             .peer = decoder.Peer(row.peer),
             .tag = row.tag,
             .number = row.number,
             .site = decoder.Site(row.site),
             .bytes = row.bytes});
      });
  std::ranges::sort(process.exchanges, {}, &model::Exchange::Key);
}

}  // namespace

void DecodeTimeTables(Decoder& decoder) {
  DecodeWindows(decoder);
  DecodeScheduling(decoder);
  DecodeRingSummaries(decoder);
}

}  // namespace uctrace::recorder
