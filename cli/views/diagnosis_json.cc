#include "cli/caveat_report.h"
#include "cli/json_writer.h"
#include "cli/views/clocks.h"
#include "cli/views/diagnosis.h"

namespace uctrace::cli {
namespace {

using analysis::Evidence;
using analysis::Finding;

std::optional<std::string_view> OrNull(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

void WriteFinding(const model::Job& job, const Finding& finding, JsonWriter& json) {
  json.Member("kind", Name(finding.kind));
  json.Key("ranks").Array([&] {
    for (const analysis::ProcessIndex index : finding.culprits) {
      if (job.processes[index].rank >= 0) json.Value(job.processes[index].rank);
    }
  });
  json.Member("summary", finding.summary);
  json.Member("advice", finding.advice);
  json.Key("notes").Values(finding.notes);
  json.Key("evidence").Objects(finding.evidence, [&](const Evidence& evidence) {
    WriteProcess(job.processes[evidence.process], json);
    json.Member("call", OrNull(evidence.call));
    json.Member("site", OrNull(evidence.site));
    json.Member("detail", OrNull(evidence.detail));
    json.Member("note", OrNull(evidence.note));
    if (evidence.callers.empty()) return;
    json.Key("callers").Objects(evidence.callers, [&](const analysis::Caller& caller) {
      json.Member("function", OrNull(caller.function));
      json.Member("site", OrNull(caller.site));
    });
  });
}

}  // namespace

void WriteDiagnosis(const model::Job& job, const analysis::Diagnosis& diagnosis, Output& out) {
  JsonWriter json(out);
  const auto write = [&](const Finding& finding) {
    json.Object([&] { WriteFinding(job, finding, json); });
  };
  json.Object([&] {
    json.Member("verdict", Name(diagnosis.verdict.kind));
    json.Member("summary", diagnosis.verdict.summary);
    json.Key("notes").Values(diagnosis.verdict.notes);
    json.Key("findings").Array([&] {
      if (diagnosis.verdict.kind != analysis::FindingKind::kHealthy) write(diagnosis.verdict);
      for (const Finding& finding : diagnosis.others) write(finding);
    });
    WriteClocks(diagnosis.clocks, json);
    WriteJobAndCaveats(job, json);
  });
}

}  // namespace uctrace::cli
