#include "cli/top/frame.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "cli/print/table.h"
#include "cli/views/caveat_report.h"
#include "cli/views/processes.h"
#include "jobs/processes.h"
#include "model/bounds.h"
#include "model/text.h"
#include "recorder/clock.h"

namespace uctrace::cli {
namespace {

constexpr size_t kMostCalls = 4;

model::TimeNs Now() { return static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME)); }

std::string RateText(double rate) {
  if (rate >= 999'500) return fmt::format("{:.1f}M", rate / 1e6);
  if (rate >= 9'999.5) return fmt::format("{:.0f}k", rate / 1e3);
  return rate > 0 && rate < 10 ? fmt::format("{:.1f}", rate) : fmt::format("{:.0f}", rate);
}

std::string BytesText(double rate) {
  return model::SizeText(static_cast<uint64_t>(std::min<double>(std::round(rate), kMaxNs)));
}

// Over all devices.
std::map<std::string, double> BytesByTransport(const Rates& rates) {
  std::map<std::string, double> bytes;
  for (const auto& [key, transport] : rates.transports) bytes[key.first] += transport.bytes;
  return bytes;
}

double AllBytes(const MeteredProcess& process) {
  if (!process.rates) return -1;
  double bytes = 0;
  for (const auto& [key, transport] : process.rates->transports) bytes += transport.bytes;
  return std::max(bytes, process.rates->bytes);
}

std::string Joined(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

// "511 in MPI_Barrier, 1 outside MPI"
std::string DoingsText(const std::vector<MeteredProcess>& processes) {
  std::map<std::string, size_t> counts;
  for (const MeteredProcess& process : processes) {
    const model::ProcessSummary& described = process.live.report.process;
    const bool waits =
        described.call && described.call->state != model::CallSummary::State::kReturned;
    ++counts[waits ? CallText(described) : "outside MPI"];
  }
  std::vector<std::pair<std::string, size_t>> doings(counts.begin(), counts.end());
  std::ranges::stable_sort(doings, std::greater(), [](const auto& doing) { return doing.second; });
  std::vector<std::string> parts;
  size_t others = processes.size();
  for (const auto& [doing, count] : std::span(doings).first(std::min(doings.size(), kMostCalls))) {
    parts.push_back(fmt::format("{} {}", count, doing));
    others -= count;
  }
  if (others > 0) parts.push_back(fmt::format("{} elsewhere", others));
  return Joined(parts);
}

std::string RatesText(const Rates& sum) {
  std::vector<std::string> parts = {RateText(sum.calls) + " calls",
                                    RateText(sum.messages) + " messages",
                                    BytesText(sum.bytes) + " sent"};
  for (const auto& [name, bytes] : BytesByTransport(sum)) {
    parts.push_back(fmt::format("{} over {}", BytesText(bytes), name));
  }
  return "Per second: " + Joined(parts);
}

// What all processes share is said once, above the table.
struct Variety {
  std::set<std::string> jobs;
  std::set<std::string> nodes;
  std::set<std::string_view> states;
  std::optional<Rates> sum;
};

std::vector<std::string> TableOf(const std::vector<MeteredProcess>& processes,
                                 const Variety& variety) {
  std::vector<Column> columns = {{"JOB"},           {"RANK", kRight},    {"NODE"},
                                 {"PID", kRight},   {"STATE"},           {"CALL"},
                                 {"FOR", kRight},   {"CALLS/s", kRight}, {"MSGS/s", kRight},
                                 {"SENT/s", kRight}};
  const std::map<std::string, double> transports = BytesByTransport(variety.sum.value_or(Rates{}));
  for (const auto& [name, bytes] : transports) {
    columns.push_back({model::Printable(name) + "/s", kRight});
  }
  const bool all_run = variety.states == std::set<std::string_view>{"running"};
  Table table(std::move(columns));
  for (const auto& [live, rates] : processes) {
    const model::ProcessSummary& process = live.report.process;
    Table::Row row = {variety.jobs.size() > 1 ? live.job_id : "",
                      process.rank >= 0 ? std::to_string(process.rank) : "",
                      variety.nodes.size() > 1 ? jobs::NodeOf(live) : "",
                      std::to_string(live.report.pid),
                      all_run ? "" : std::string(StateOf(live)),
                      CallText(process),
                      AgeText(live.report)};
    if (rates) {
      row.insert(row.end(),
                 {RateText(rates->calls), RateText(rates->messages), BytesText(rates->bytes)});
      const std::map<std::string, double> own = BytesByTransport(*rates);
      for (const auto& [name, all] : transports) {
        row.push_back(own.contains(name) ? BytesText(own.at(name)) : "-");
      }
    }
    table.Add(std::move(row));
  }
  return table.TakeLines();
}

}  // namespace

// They come in the order of job and rank.
void Sort(std::vector<MeteredProcess>& processes, TopOrder order) {
  if (order == TopOrder::kRate) std::ranges::stable_sort(processes, std::greater(), AllBytes);
  if (order != TopOrder::kAge) return;
  std::ranges::stable_sort(processes, std::greater(), [](const MeteredProcess& process) {
    return process.live.report.process.call.value_or(model::CallSummary{}).age;
  });
}

TopFrame FrameOf(const std::vector<MeteredProcess>& processes) {
  const std::string time = model::TimeText(Now());
  if (processes.empty()) return {{time + "  No recorded process is running."}};
  Variety variety;
  for (const auto& [live, rates] : processes) {
    variety.jobs.insert(live.job_id);
    variety.nodes.insert(jobs::NodeOf(live));
    variety.states.insert(StateOf(live));
    if (rates) (variety.sum ? *variety.sum : variety.sum.emplace()) += *rates;
  }
  const jobs::LiveProcess& first = processes.front().live;
  const std::string jobs = variety.jobs.size() > 1 ? model::CountText(variety.jobs.size(), "job")
                                                   : fmt::format("Job {} ({})", first.job_id,
                                                                 ProgramOf(first.report.process));
  TopFrame frame{
      {fmt::format("{}  {}: {} on {}", time, jobs, model::CountText(processes.size(), "process"),
                   variety.nodes.size() > 1 ? model::CountText(variety.nodes.size(), "node")
                                            : jobs::NodeOf(first)),
       DoingsText(processes), variety.sum ? RatesText(*variety.sum) : "No rates yet"},
      TableOf(processes, variety)};
  for (std::string& line : frame.summary) line = model::Printable(line);
  return frame;
}

void WriteFrame(const std::vector<MeteredProcess>& processes,
                const std::vector<model::Problem>& problems, Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    json.Member("time_ns", Now());
    json.Key("processes").Objects(processes, [&](const MeteredProcess& process) {
      WriteLiveProcess(process.live, json);
      if (!process.rates) return json.Member("per_second", nullptr);
      json.Key("per_second").Object([&] {
        json.Member("calls", process.rates->calls);
        json.Member("messages", process.rates->messages);
        json.Member("bytes", process.rates->bytes);
        json.Key("transports").Objects(process.rates->transports, [&](const auto& entry) {
          json.Member("transport", entry.first.first);
          json.Member("device", entry.first.second);
          json.Member("operations", entry.second.operations);
          json.Member("bytes", entry.second.bytes);
        });
      });
    });
    WriteProblems(problems, json);
  });
}

}  // namespace uctrace::cli
