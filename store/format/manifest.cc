#include "store/format/manifest.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "config/variables.h"
#include "model/bounds.h"
#include "model/facts.h"
#include "model/text.h"
#include "recorder/clock.h"
#include "store/file.h"
#include "store/format/layout.h"
#include "store/format/section_file.h"

namespace uctrace::store {
namespace {

using Json = nlohmann::json;
using model::Printable;

constexpr char kFormatName[] = "uctrace-dump";
constexpr uint64_t kLargestManifest = 1 << 20;
constexpr size_t kLongestText = 4096;
constexpr size_t kMostNotes = 32;
constexpr size_t kMostLayers = 12;

std::string Clipped(std::string_view untrusted) {
  return Printable(untrusted.substr(0, kLongestText));
}

Json DeathJson(const model::Death& death) {
  Json json = Json::object();
  if (death.exit_code) json["exit_code"] = *death.exit_code;
  if (death.signal) json["signal"] = *death.signal;
  json["time_ns"] = death.time;
  json["order"] = death.order;
  json["out_of_memory"] = death.out_of_memory;
  json["text"] = model::DeathText(death);
  return json;
}

Json TraceJson(const model::TraceSummary& trace) {
  return {{"bytes", BoundedNs(trace.bytes)},
          {"records", BoundedNs(trace.records)},
          {"missing", BoundedNs(trace.missing)},
          {"at_limit", trace.at_limit}};
}

Json LossesJson(const model::Losses& losses) {
  Json json = {{"overwritten", losses.overwritten},
               {"unsettled", losses.unsettled},
               {"malformed", losses.malformed},
               {"dropped", Json::object()}};
  for (uint32_t cause = 0; cause < kDropKinds; ++cause) {
    if (losses.dropped[cause] == 0) continue;
    json["dropped"][std::string(model::Name(static_cast<Drop>(cause)))] = losses.dropped[cause];
  }
  return json;
}

Json FactsJson(const model::Process& process,
               std::initializer_list<std::pair<const char*, const char*>> names_and_keys) {
  Json json = Json::object();
  for (const auto& [name, key] : names_and_keys) {
    if (!process.Fact(key).empty()) json[name] = Clipped(process.Fact(key));
  }
  return json;
}

// Remembers the first field that is missing or wrong, so that the caller checks once.
class Fields {
 public:
  Fields(const Json& object, std::string& bad_field) : object_(object), bad_field_(bad_field) {}

  bool Has(const char* key) const { return object_.contains(key); }

  Fields Object(const char* key) const { return {Get(key, &Json::is_object), bad_field_}; }
  bool Flag(const char* key) const { return Get(key, &Json::is_boolean) == true; }

  std::string Text(const char* key) const {
    const Json& value = Get(key, &Json::is_string);
    return value.is_string() ? Printable(value.get_ref<const std::string&>()) : "";
  }

  template <typename Integer>
  Integer Number(const char* key, int64_t least = std::numeric_limits<Integer>::min(),
                 int64_t most = std::numeric_limits<Integer>::max()) const {
    const Json& value = Get(key, &Json::is_number_integer);
    const int64_t number = value.is_null() ? 0 : value.get<int64_t>();
    if (number < least || number > most) Reject(key);
    return static_cast<Integer>(number);
  }

  model::TimeNs Time(const char* key) const { return Number<int64_t>(key, 0, kMaxNs); }

 private:
  const Json& Get(const char* key, bool (Json::*has_type)() const noexcept) const {
    static const Json null;
    const auto found = object_.find(key);
    if (found != object_.end() && ((*found).*has_type)()) return *found;
    Reject(key);
    return null;
  }

  void Reject(const char* key) const {
    if (bad_field_.empty()) bad_field_ = key;
  }

  const Json& object_;
  std::string& bad_field_;
};

model::Death ParseDeath(const Fields& fields) {
  model::Death death{.time = fields.Time("time_ns"),
                     .order = static_cast<uint64_t>(fields.Number<int64_t>("order")),
                     .out_of_memory = fields.Flag("out_of_memory")};
  if (fields.Has("exit_code")) death.exit_code = fields.Number<int32_t>("exit_code");
  if (fields.Has("signal")) death.signal = fields.Number<int32_t>("signal");
  return death;
}

model::TraceSummary ParseTrace(const Fields& fields) {
  const auto count = [&](const char* key) -> uint64_t { return fields.Number<int64_t>(key, 0); };
  return {count("bytes"), count("records"), count("missing"), fields.Flag("at_limit")};
}

// A newer uctrace may have names that this one lacks.
DumpEntry ParseEntry(const Fields& top) {
  using model::DumpKind;
  using model::DumpReason;
  using model::FromName;
  const Fields process = top.Object("process");
  const Fields job = top.Object("job");
  DumpEntry entry{
      .kind = FromName<DumpKind>(top.Text("kind")).value_or(DumpKind::kSchedule),
      .reason = FromName<DumpReason>(top.Text("reason")).value_or(DumpReason::kRequested),
      .time = top.Time("time_ns"),
      .start_time = process.Time("start_time_ns"),
      .host = process.Text("host"),
      .program = process.Text("program"),
      .pid = process.Number<int32_t>("pid"),
      .rank = process.Number<int32_t>("rank", -1, kMaxRanks - 1),
      .mpi_phase = FromName<MpiPhase>(process.Text("mpi_phase")).value_or(MpiPhase::kNotStarted),
      .has_stacks = top.Flag("has_stacks"),
      .job_key = job.Text("key"),
      .job_name = job.Text("name"),
      .launcher = job.Text("launcher"),
      .run_id = job.Text("run_id"),
      .world_size = job.Number<int32_t>("world_size", 0, kMaxRanks)};
  if (process.Has("uid")) entry.uid = process.Number<uint32_t>("uid");
  if (job.Has("work_path")) entry.work_path = job.Text("work_path");
  if (job.Has("spawn")) entry.spawn = job.Number<uint32_t>("spawn");
  if (top.Has("death")) entry.death = ParseDeath(top.Object("death"));
  if (top.Has("trace")) entry.trace = ParseTrace(top.Object("trace"));
  return entry;
}

Result<DumpEntry> ParseManifest(std::string_view untrusted) {
  Json json;
  try {
    json = Json::parse(untrusted);
  } catch (const Json::parse_error& error) {
    if (error.byte > untrusted.size()) return Error{"truncated: its JSON ends too early"};
    return Error{"corrupt: not JSON at byte " + std::to_string(error.byte)};
  } catch (const Json::exception&) {
    return Error{"corrupt: it has a number that is out of range"};
  }
  std::string bad_field;
  const Fields top(json, bad_field);
  if (top.Text("format") != kFormatName) return Error{"not a uctrace manifest"};
  const auto major = top.Object("version").Number<uint32_t>("major");
  if (bad_field.empty() && major > kDumpFormatMajor) return NewerFormatError(major);
  DumpEntry entry = ParseEntry(top);
  if (!bad_field.empty()) return Error{"corrupt: \"" + bad_field + "\" is missing or invalid"};
  return entry;
}

}  // namespace

DumpEntry EntryOf(const model::Process& process) {
  const model::Dump& dump = process.dump;
  return {.directory = dump.directory,
          .kind = dump.kind,
          .reason = dump.reason,
          .time = dump.time,
          .start_time = process.start_time,
          .host = Clipped(process.Fact(fact::kHost)),
          .program = Clipped(model::ProgramOf(process)),
          .pid = PidOf(process),
          .rank = process.rank,
          .mpi_phase = process.mpi_phase,
          .death = dump.death,
          .has_stacks = !dump.stacks.empty(),
          .job_key = Clipped(process.Fact(fact::kJobKey)),
          .job_name = Clipped(process.Fact(fact::kJobName)),
          .launcher = Clipped(process.Fact(fact::kLauncher)),
          .run_id = Clipped(config::VariableOf(process, config::kRunIdVariable)),
          .world_size = process.world_size,
          .trace = dump.trace,
          .spawn = model::SpawnOf(process),
          .first_rank = process.alone ? 0 : process.first_rank,
          .work_path = Clipped(config::VariableOf(process, config::kWorkPathVariable)),
          .uid = dump.uid};
}

DumpEntry EntryOf(const model::Report& report) {
  const model::ProcessSummary& process = report.process;
  return {.time = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME)),
          .start_time = process.start_time,
          .host = process.host,
          .program = process.program,
          .pid = report.pid,
          .rank = process.rank,
          .mpi_phase = process.mpi_phase,
          .death = report.death,
          .job_key = process.job_key,
          .job_name = process.job_name,
          .run_id = process.run_id,
          .world_size = process.world_size,
          .live = true,
          .spawn = process.spawn,
          .uid = report.uid,
          .verdict = report.verdict};
}

std::string ManifestText(const model::Process& process) {
  const DumpEntry entry = EntryOf(process);
  Json json = {{"format", kFormatName},
               {"version", {{"major", kDumpFormatMajor}, {"minor", kDumpFormatMinor}}},
               {"kind", model::Name(entry.kind)},
               {"reason", model::Name(entry.reason)},
               {"time", model::PreciseTimeText(entry.time)},
               {"time_ns", entry.time}};
  json["process"] = {{"host", entry.host},
                     {"program", entry.program},
                     {"pid", entry.pid},
                     {"uid", process.dump.uid},
                     {"rank", entry.rank},
                     {"start_time_ns", entry.start_time},
                     {"mpi_phase", model::Name(entry.mpi_phase)}};
  json["job"] = {{"key", entry.job_key},
                 {"name", entry.job_name},
                 {"launcher", entry.launcher},
                 {"run_id", entry.run_id},
                 {"world_size", entry.world_size}};
  if (!entry.work_path.empty()) json["job"]["work_path"] = entry.work_path;
  if (entry.spawn != 0) json["job"]["spawn"] = entry.spawn;
  if (entry.death) json["death"] = DeathJson(*entry.death);
  if (entry.trace) json["trace"] = TraceJson(*entry.trace);
  json["has_stacks"] = entry.has_stacks;
  json["versions"] = FactsJson(
      process,
      {{"agent", fact::kAgentVersion}, {"mpi", fact::kMpiVersion}, {"ucx", fact::kUcxVersion}});
  json["versions"]["uctrace"] = UCTRACE_VERSION;
  Json& layers = json["layers"] = Json::object();
  for (const auto& [key, state] : process.facts) {
    if (!key.starts_with(fact::kLayerPrefix) || layers.size() == kMostLayers) continue;
    layers[Clipped(key.substr(sizeof fact::kLayerPrefix - 1))] = Clipped(state);
  }
  json["losses"] = LossesJson(process.losses);
  Json& notes = json["notes"] = Json::array();
  for (const std::string& note : process.dump.notes) {
    if (notes.size() < kMostNotes) notes.push_back(Clipped(note));
  }
  return json.dump(2) + "\n";
}

Result<DumpEntry> ReadManifest(const std::filesystem::path& directory) {
  const Result<File> file = File::OpenToRead(directory / kManifestFile);
  if (!file) return file.error();
  if (file->size() > kLargestManifest) return Error{"not a uctrace manifest: it is too large"};
  const Result<std::string> text = file->Read(0, file->size());
  if (!text) return text.error();
  Result<DumpEntry> entry = ParseManifest(*text);
  if (entry) entry->directory = directory;
  return entry;
}

}  // namespace uctrace::store
