#include "export/report/description.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "analysis/caveats.h"
#include "analysis/names.h"
#include "analysis/state/operation.h"
#include "analysis/totals/pace.h"
#include "analysis/totals/statistics.h"
#include "analysis/totals/time_use.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::exports::report {
namespace {

using analysis::ProcessIndex;
using model::Printable;
using model::Process;
using nlohmann::json;

constexpr size_t kMostNotes = 50;
constexpr int kPaceSteps = 64;

json DescribeFrames(const std::vector<analysis::Caller>& frames) {
  json texts = json::array();
  for (const analysis::Caller& frame : frames) {
    const bool named = frame.function.empty() || frame.site.starts_with(frame.function + " (");
    texts.push_back(Printable(named ? frame.site : frame.function + " at " + frame.site));
  }
  return texts;
}

json DescribeFinding(const Setting& setting, const analysis::Finding& finding) {
  json evidence = json::array();
  for (const analysis::Evidence& fact : finding.evidence) {
    evidence.push_back({{"actor", fact.process},
                        {"call", fact.call},
                        {"detail", fact.detail},
                        {"site", fact.site},
                        {"note", fact.note},
                        {"callers", DescribeFrames(fact.callers)},
                        {"callees", DescribeFrames(fact.callees)}});
  }
  json output = json::array();
  for (const analysis::Quote& quote : finding.output) {
    output.push_back({{"actors", quote.processes}, {"lines", quote.lines}});
  }
  return {{"kind", Name(finding.kind)},
          {"title", Title(finding.kind)},
          {"summary", finding.summary},
          {"advice", finding.advice},
          {"culprits", finding.culprits},
          {"notes", finding.notes},
          {"evidence", evidence},
          {"output", output},
          {"moment", finding.moment != 0 ? json(setting.Relative(finding.moment)) : json()}};
}

// In equal steps of the job's time.
json DescribePace(const Setting& setting, const Process& process) {
  const analysis::PaceCurve curve(process);
  json steps = json::array();
  const double step = static_cast<double>(setting.Relative(setting.span.end)) / kPaceSteps;
  for (int number = 0; number < kPaceSteps && curve.size() > 0; ++number) {
    const double from = number * step - static_cast<double>(setting.Relative(curve.origin()));
    const analysis::SpanTotals pace = curve.Between(from, from + step);
    const bool is_known = pace.time > step / 4;
    steps.push_back(is_known
                        ? json{std::round(pace.Rate() * 1e11) / 100,
                               std::lround(std::clamp(100 * pace.outside / pace.time, 0.0, 100.0))}
                        : json());
  }
  return steps;
}

json DescribeAwaited(const model::Process& process) {
  constexpr size_t kMostAwaited = 8;
  json awaited = json::array();
  for (const model::Thread& thread : process.threads) {
    for (const uint32_t index : thread.awaited) {
      const model::Request& request = process.requests[index];
      if (!thread.inside || !request.active || request.send_progress == SendProgress::kDone ||
          awaited.size() == kMostAwaited)
        continue;
      const analysis::Operation operation = analysis::OperationOf(process, request);
      awaited.push_back({{"thread", thread.slot},
                         {"peer", operation.kind == OpKind::kCollective ? kNoPeer : operation.peer},
                         {"text", Printable(process.op(request.op).name) + " " +
                                      OperationText(process, operation)}});
    }
  }
  return awaited;
}

json DescribeCulprit(const Culprit& culprit) {
  json stack = json::array();
  for (const Culprit::Frame& frame : culprit.stack) {
    stack.push_back({{"function", frame.function}, {"site", frame.site}, {"own", frame.own}});
  }
  json calls = json::array();
  for (const Culprit::Call& call : culprit.calls) {
    calls.push_back({{"name", call.name}, {"arguments", call.arguments}, {"site", call.site}});
  }
  return {{"actor", culprit.process},
          {"stack", stack},
          {"noStack", culprit.no_stack},
          {"calls", calls}};
}

// What the record lacks, in sentences.
std::vector<std::string> Notes(const Setting& setting, const analysis::ClockReport& clocks) {
  const model::Job& job = setting.job;
  std::vector<std::string> notes;
  if (!setting.missing_ranks().empty()) {
    notes.push_back("There is no readable dump of " + model::RanksText(setting.missing_ranks()));
  }
  if (clocks.contradiction != 0) {
    notes.push_back("The hosts' times contradict each other: a message may seem to arrive up to " +
                    model::DurationText(clocks.contradiction) + " before it was sent");
  }
  for (const analysis::Caveat& caveat : analysis::FindCaveats(job)) {
    notes.push_back(analysis::GroupName(job, caveat.processes) + ": " + caveat.message);
  }
  for (const model::Problem& problem : job.problems) {
    const bool names_path = problem.message.find(problem.path) != std::string::npos;
    notes.push_back(names_path ? problem.message : problem.path + ": " + problem.message);
  }
  if (notes.size() > kMostNotes) {
    notes[kMostNotes - 1] = fmt::format("and {} more", notes.size() - kMostNotes + 1);
    notes.resize(kMostNotes);
  }
  for (std::string& note : notes) note = Printable(note);
  return notes;
}

class Describer {
 public:
  Describer(const Setting& setting, Tables& tables) : setting_(setting), tables_(tables) {}

  json DescribeActor(ProcessIndex index, const ProcessData& data) {
    const Process& process = setting_.job.processes[index];
    const std::optional<model::Death>& death = process.dump.death;
    json actor = {{"rank", analysis::IsMpiRank(process) ? process.rank : -1},
                  {"pid", process.dump.pid},
                  {"host", AddHost(process)},
                  {"cpus", Printable(process.Fact(fact::kCpus))},
                  {"start", setting_.Relative(process.start_time)},
                  {"end", setting_.Relative(EndOf(process))},
                  {"ending", death ? model::DeathText(*death) : "still running"},
                  {"failed", death && death->exit_code != 0},
                  {"series", data.series.size()},
                  {"rows", data.rows.size()},
                  {"events", data.events},
                  {"summarised", data.summarised},
                  {"mergedPeers", data.merged_peers},
                  {"gpus", AddGpus(process)},
                  {"threads", Threads(process, data)},
                  {"awaited", DescribeAwaited(process)},
                  {"pace", DescribePace(setting_, process)},
                  {"gaps", Gaps(data)},
                  {"labels", Labels(process)}};
    AddRun(index, actor);
    return actor;
  }

  json Hosts() const {
    json hosts = json::array();
    for (const std::string& name : hosts_.values()) {
      const HostParts& parts = parts_.at(name);
      json numa = json::array();
      for (const auto& [id, cpus] : parts.numa) numa.push_back({{"id", id}, {"cpus", cpus}});
      json adapters = json::array();
      for (const auto& [device, adapter] : parts.adapters) {
        adapters.push_back(
            {{"name", device}, {"pci", Printable(adapter->pci)}, {"numa", adapter->numa}});
      }
      hosts.push_back({{"name", name}, {"numa", numa}, {"adapters", adapters}});
    }
    return hosts;
  }

  json Gpus() {
    json gpus = json::array();
    for (const std::string& uuid : tables_.gpus.values()) {
      const GpuFacts& gpu = gpus_[uuid];
      gpus.push_back({{"uuid", Printable(uuid)},
                      {"pci", Printable(gpu.pci)},
                      {"name", Printable(gpu.name)},
                      {"host", gpu.host},
                      {"index", gpu.index},
                      {"numa", gpu.numa},
                      {"xids", gpu.xids},
                      {"lost", gpu.lost}});
    }
    return gpus;
  }

 private:
  struct HostParts {
    std::map<int32_t, std::string> numa;
    std::map<std::string, const model::Adapter*> adapters;
  };
  struct GpuFacts {
    std::string pci;
    std::string name;
    int64_t host = -1;
    int32_t index = -1;
    int32_t numa = -1;
    std::set<uint64_t> xids;
    bool lost = false;
  };

  uint32_t AddHost(const Process& process) {
    const std::string name = Printable(process.Fact(fact::kHost));
    const model::Hardware& hardware = process.dump.hardware;
    HostParts& parts = parts_[name];
    for (const auto& node : hardware.numa_nodes) parts.numa[node.id] = Printable(node.cpus);
    for (const auto& adapter : hardware.adapters)
      parts.adapters[Printable(adapter.name)] = &adapter;
    return hosts_(name);
  }

  // Returns those that the process used.
  std::vector<uint32_t> AddGpus(const Process& process) {
    const uint32_t host = hosts_(Printable(process.Fact(fact::kHost)));
    std::vector<uint32_t> used;
    for (const model::Gpu& gpu : std::span(process.gpus).subspan(1)) {
      if (gpu.uuid.empty()) continue;
      used.push_back(tables_.gpus(gpu.uuid));
      gpus_.try_emplace(gpu.uuid, GpuFacts{gpu.pci, gpu.name, host});
    }
    for (const model::GpuState& gpu : process.dump.hardware.gpus) {
      if (gpu.uuid.empty()) continue;
      tables_.gpus(gpu.uuid);
      GpuFacts& facts =
          gpus_.try_emplace(gpu.uuid, GpuFacts{gpu.pci, gpu.name, host}).first->second;
      facts.index = gpu.index;
      facts.numa = gpu.numa;
      facts.lost |= gpu.lost;
      for (const model::GpuError& error : gpu.errors) {
        if (error.time >= setting_.span.start) facts.xids.insert(error.xid);
      }
    }
    return used;
  }

  static json Threads(const Process& process, const ProcessData& data) {
    std::map<uint16_t, std::pair<int32_t, bool>> threads;
    for (const auto& [slot, tid] : data.tids) threads[slot] = {tid, false};
    for (const model::Thread& thread : process.threads) {
      threads[thread.slot] = {thread.tid, thread.helper};
    }
    json described = json::array();
    for (const auto& [slot, thread] : threads) {
      described.push_back({{"slot", slot}, {"tid", thread.first}, {"helper", thread.second}});
    }
    return described;
  }

  json Gaps(const ProcessData& data) const {
    json gaps = json::array();
    for (const auto& [gap, calls_end] : data.gaps) {
      gaps.push_back({{"cause", gap.cause},
                      {"thread", gap.thread},
                      {"records", gap.records},
                      {"start", setting_.Relative(gap.start)},
                      {"end", setting_.Relative(gap.end)},
                      {"callsEnd", setting_.Relative(calls_end)}});
    }
    return gaps;
  }

  // JSON has no infinity, and writes null for it.
  static json Labels(const Process& process) {
    json labels = json::array();
    for (const model::LabelTotal& total : process.label_totals) {
      labels.push_back({{"name", Printable(process.labels[total.label])},
                        {"region", total.kind == OpKind::kRegion},
                        {"count", total.count},
                        {"open", total.open},
                        {"mean", total.mean},
                        {"squares", total.squares},
                        {"least", total.least},
                        {"most", total.most}});
    }
    return labels;
  }

  // The run of `stats`: from the end of MPI_Init to MPI_Finalize, or to the dump.
  void AddRun(ProcessIndex index, json& actor) const {
    const Process& process = setting_.job.processes[index];
    const auto waits = analysis::CountTotals(setting_.job, setting_.links, {index}).waits;
    auto start = static_cast<double>(setting_.Relative(analysis::MpiStartOf(process)));
    for (const model::Site& site : process.sites) {
      if (process.op(site.op).kind == OpKind::kInit) start += static_cast<double>(site.time);
    }
    actor["mainThread"] = analysis::TimeUseOf(process).thread;
    actor["runStart"] = start;
    actor["run"] = waits.empty() ? 0 : waits[0].run;
  }

  const Setting& setting_;
  Tables& tables_;
  Numbering<std::string> hosts_;
  std::map<std::string, HostParts> parts_;
  std::map<std::string, GpuFacts> gpus_;  // By UUID.
};

// Its first line, of the first process that has it.
std::string FirstFact(const model::Job& job, std::string_view key) {
  for (const Process& process : job.processes) {
    const std::string_view value = process.Fact(key);
    if (!value.empty()) return Printable(value.substr(0, value.find_first_of(",\n")));
  }
  return "";
}

}  // namespace

std::string Describe(const Setting& setting, const analysis::Diagnosis& diagnosis,
                     const std::optional<Culprit>& culprit, const analysis::ClockReport& clocks,
                     const ReportOptions& options, const std::vector<ProcessData>& processes,
                     Tables& tables) {
  const model::Job& job = setting.job;
  Describer describer(setting, tables);
  json actors = json::array();
  for (ProcessIndex index = 0; index < processes.size(); ++index) {
    actors.push_back(describer.DescribeActor(index, processes[index]));
  }
  json findings = json::array({DescribeFinding(setting, diagnosis.verdict)});
  for (const auto& finding : diagnosis.others)
    findings.push_back(DescribeFinding(setting, finding));
  json columns = json::array();
  for (const Column& column : tables.columns) {
    columns.push_back({{"name", column.name()},
                       {"length", column.length()},
                       {"bytes", column.bytes().size()},
                       {"differences", column.coding() == Column::Coding::kDifferences}});
  }
  const int64_t length = setting.Relative(setting.span.end);
  const json detail = {{"from", setting.Relative(options.since)},
                       {"to", std::min(setting.Relative(options.until), length)}};
  const json description = {{"id", Printable(job.id)},
                            {"program", Printable(options.program)},
                            {"ending", Printable(options.ending)},
                            {"started", model::TimeText(setting.span.start)},
                            {"length", length},
                            {"detail", detail},
                            {"clockError", clocks.error},
                            {"mpi", FirstFact(job, fact::kMpiVersion)},
                            {"ucx", FirstFact(job, fact::kUcxVersion)},
                            {"version", UCTRACE_VERSION},
                            {"findings", findings},
                            {"culprit", culprit ? DescribeCulprit(*culprit) : json()},
                            {"notes", Notes(setting, clocks)},
                            {"processes", actors},
                            {"missingRanks", setting.missing_ranks()},
                            {"hosts", describer.Hosts()},
                            {"gpus", describer.Gpus()},
                            {"strings", tables.strings.values()},
                            {"paths", tables.paths.values()},
                            {"routes", tables.routes.values()},
                            {"columns", columns}};
  return description.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace uctrace::exports::report
