#include <algorithm>

#include "analysis/totals/label_totals.h"
#include "cli/views/annotations.h"
#include "cli/views/caveat_report.h"
#include "model/text.h"
#include "recorder/reader/record_fields.h"

namespace uctrace::cli {
namespace {

using analysis::LabelStatistics;

void WriteFields(std::string_view text, JsonWriter& json) {
  for (const recorder::FieldValue& field : recorder::ValuesIn(text)) {
    const auto write_elements = [&] {
      for (const auto& element : field.elements) {
        std::visit([&](const auto& value) { json.Value(value); }, element);
      }
    };
    json.Key(field.name);
    field.is_array ? json.Array(write_elements) : write_elements();
  }
}

void WriteRecord(const model::Process& process, const model::Event& event, JsonWriter& json) {
  const std::string& text = process.texts[event.extra];
  json.Member("text", text);
  const auto object = std::ranges::find(process.objects, event.key, &model::TraceObject::label);
  if (object == process.objects.end() || object->fields.empty()) return;
  json.Key("fields").Object([&] { WriteFields(text, json); });
}

// `unit` ends each key, and `scale` converts to it.
void WriteMoments(const LabelStatistics& row, const std::string& unit, double scale,
                  JsonWriter& json) {
  const auto write = [&](const std::string& key, double value) {
    json.Member(key, row.total.count != 0 ? std::optional(value) : std::nullopt);
  };
  write("mean" + unit, row.total.mean / scale);
  write(unit.empty() ? "variance" : "variance" + unit + "2", row.Variance() / (scale * scale));
  write("min" + unit, row.total.least / scale);
  write("max" + unit, row.total.most / scale);
}

void WriteLabel(const model::Job& job, const LabelStatistics& row, JsonWriter& json) {
  const model::LabelTotal& total = row.total;
  WriteProcess(job.processes[row.processes.front()], json);
  json.Member("label", row.label);
  json.Member("count", total.count);
  if (total.kind == OpKind::kPoint) return WriteMoments(row, "", 1, json);
  json.Member("seconds", row.Sum() / 1e9);
  WriteMoments(row, "_seconds", 1e9, json);
  json.Member("open", total.open);
  json.Member("open_since_ns", total.open != 0 ? std::optional(total.open_since) : std::nullopt);
  json.Member("unmatched_ends", total.unmatched);
}

void WriteObject(const model::Process& process, const model::TraceObject& object,
                 JsonWriter& json) {
  WriteProcess(process, json);
  json.Member("label", process.labels[object.label]);
  json.Member("fields", object.fields.empty() ? std::nullopt : std::optional(object.fields));
  json.Member("records", object.records);
  json.Member("capacity", object.capacity);
  json.Member("cut_short", object.cut_short);
}

}  // namespace

void WriteAnnotation(const analysis::LinkedEvent& linked, JsonWriter& json) {
  const model::Process& process = *linked.process;
  const model::Event& event = *linked.event;
  json.Member("label", process.labels[event.key]);
  if (linked.op->kind == OpKind::kPoint) json.Member("value", model::ValueOf(event));
  if (linked.op->kind == OpKind::kObjectRecord) WriteRecord(process, event, json);
  if (event.Has(kFlagCompletion)) {
    json.Member("duration_ns",
                event.Has(kFlagUntimed) ? std::nullopt : std::optional(event.duration));
  }
  const std::string site = model::SiteText(process, event.site);
  if (!site.empty()) json.Member("site", site);
}

void WriteAnnotationTotals(const model::Job& job,
                           const std::vector<analysis::ProcessIndex>& processes, JsonWriter& json) {
  const auto write = [&](const LabelStatistics& row) { WriteLabel(job, row, json); };
  json.Key("regions").Objects(analysis::CountLabels(job, processes, OpKind::kRegion), write);
  json.Key("points").Objects(analysis::CountLabels(job, processes, OpKind::kPoint), write);
  json.Key("objects").Array([&] {
    for (const analysis::ProcessIndex index : processes) {
      for (const model::TraceObject& object : job.processes[index].objects) {
        json.Object([&] { WriteObject(job.processes[index], object, json); });
      }
    }
  });
}

}  // namespace uctrace::cli
