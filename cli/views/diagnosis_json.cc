#include "cli/print/json_writer.h"
#include "cli/views/caveat_report.h"
#include "cli/views/clocks.h"
#include "cli/views/diagnosis.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::Evidence;
using analysis::Finding;

// In its own MPI_COMM_WORLD.
int32_t OwnRankOf(const model::Process& process) {
  return process.rank - (process.alone || process.rank < 0 ? 0 : process.first_rank);
}

void WriteProcessInItsWorld(const model::Process& process, JsonWriter& json) {
  WriteProcess(process, json, OwnRankOf(process));
  if (const uint32_t spawn = model::SpawnOf(process); spawn != 0) json.Member("spawn", spawn);
}

void WriteFrames(const char* key, const std::vector<analysis::Caller>& frames, JsonWriter& json) {
  if (frames.empty()) return;
  json.Key(key).Objects(frames, [&](const analysis::Caller& frame) {
    json.Member("function", TextOrNull(frame.function));
    json.Member("site", TextOrNull(frame.site));
  });
}

void WriteFinding(const model::Job& job, const Finding& finding, JsonWriter& json) {
  json.Member("kind", Name(finding.kind));
  json.Key("ranks").Array([&] {
    for (const analysis::ProcessIndex index : finding.culprits) {
      if (job.processes[index].rank >= 0) json.Value(OwnRankOf(job.processes[index]));
    }
    for (const model::RankRange& range : finding.unrecorded_culprits) {
      for (uint32_t i = 0; i < range.count; ++i) json.Value(range.first + static_cast<int32_t>(i));
    }
  });
  json.Member("summary", finding.summary);
  json.Member("advice", finding.advice);
  if (finding.moment != 0) json.Member("time_ns", finding.moment);
  json.Key("notes").Values(finding.notes);
  json.Key("evidence").Objects(finding.evidence, [&](const Evidence& evidence) {
    WriteProcessInItsWorld(job.processes[evidence.process], json);
    json.Member("call", TextOrNull(evidence.call));
    json.Member("site", TextOrNull(evidence.site));
    json.Member("detail", TextOrNull(evidence.detail));
    json.Member("note", TextOrNull(evidence.note));
    WriteFrames("callers", evidence.callers, json);
    WriteFrames("callees", evidence.callees, json);
  });
  if (finding.output.empty()) return;
  json.Key("output").Objects(finding.output, [&](const analysis::Quote& quote) {
    json.Key("processes").Objects(quote.processes, [&](analysis::ProcessIndex index) {
      WriteProcessInItsWorld(job.processes[index], json);
    });
    json.Key("lines").Values(quote.lines);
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
