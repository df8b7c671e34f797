#include "cli/print/json_writer.h"
#include "cli/views/caveat_report.h"
#include "cli/views/diff.h"

namespace uctrace::cli {
namespace {

using analysis::TallyPairing;
using analysis::TextPairing;

void WriteRun(std::string_view side, const ComparedRun& run, JsonWriter& json) {
  json.Key(side).Object([&] {
    WriteJobAndCaveats(run.job, json);
    json.Member("processes", run.profile.processes);
    json.Member("hosts", run.profile.hosts);
    json.Member("run_seconds", run.profile.run / 1e9);
    json.Member("waited_share", run.profile.waited);
    json.Member("whole_history", run.profile.whole);
  });
}

void WriteTexts(std::string_view key, const std::vector<TextPairing>& rows, JsonWriter& json) {
  json.Key(key).Objects(rows, [&](const TextPairing& row) {
    json.Member("name", row.key);
    json.Member("a", row.a);
    json.Member("b", row.b);
  });
}

enum class Extra : uint8_t { kNone, kSeconds, kOnlySeconds, kSizes };

void WriteTallies(std::string_view key, const std::vector<TallyPairing>& rows,
                  const std::vector<std::string_view>& names, Extra extra, JsonWriter& json) {
  const auto write = [&](std::string_view side, const std::optional<analysis::Tally>& tally) {
    if (!tally) return json.Member(side, nullptr);
    json.Key(side).Object([&] {
      if (extra == Extra::kOnlySeconds) return json.Member("seconds", tally->ns / 1e9);
      json.Member("count", tally->count);
      json.Member("bytes", tally->bytes);
      if (extra == Extra::kSeconds) json.Member("seconds", tally->ns / 1e9);
      if (extra != Extra::kSizes || tally->smallest == kUnknownBytes) return;
      json.Member("smallest", tally->smallest);
      json.Member("largest", tally->largest);
    });
  };
  json.Key(key).Objects(rows, [&](const TallyPairing& row) {
    for (size_t i = 0; i < names.size(); ++i) json.Member(names[i], row.key.at(i));
    write("a", row.a);
    write("b", row.b);
  });
}

}  // namespace

void WriteComparison(const ComparedRun& a, const ComparedRun& b, Output& out) {
  const analysis::Comparison changes = analysis::Compare(a.profile, b.profile);
  JsonWriter json(out);
  json.Object([&] {
    WriteRun("a", a, json);
    WriteRun("b", b, json);
    WriteTexts("versions", changes.versions, json);
    WriteTexts("settings", changes.settings, json);
    WriteTallies("protocols", changes.protocols, {"call", "protocol", "transport"}, Extra::kSizes,
                 json);
    WriteTallies("transports", changes.transports, {"transport", "device", "op"}, Extra::kNone,
                 json);
    WriteTallies("calls", changes.calls, {"name"}, Extra::kSeconds, json);
    WriteTallies("sites", changes.sites, {"name", "site"}, Extra::kSeconds, json);
    WriteTallies("phases", changes.phases, {"from", "to"}, Extra::kOnlySeconds, json);
    WriteTallies("regions", changes.regions, {"label"}, Extra::kSeconds, json);
  });
}

}  // namespace uctrace::cli
