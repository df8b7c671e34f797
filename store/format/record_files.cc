#include "store/format/record_files.h"

#include <strings.h>

#include <algorithm>

#include "model/text.h"
#include "recorder/abi_application.h"
#include "recorder/reader/decode_application.h"
#include "recorder/reader/layers.h"
#include "store/format/layout.h"

namespace uctrace::store {
namespace {

constexpr std::string_view kPrefix = "schedule_tracer_";
constexpr std::string_view kDevicePrefix = "ts_";

bool IsSafe(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '-';
}

// Dumps are copied to file systems that ignore case.
std::string FreeName(std::string name, const std::vector<RecordFile>& taken) {
  std::ranges::replace_if(name, std::not_fn(IsSafe), '_');
  if (name.empty() || strncasecmp(name.c_str(), kDevicePrefix.data(), kDevicePrefix.size()) == 0) {
    name.insert(0, "_");
  }
  std::string free = name;
  const auto clashes = [&](const RecordFile& file) {
    return strcasecmp(file.object.c_str(), free.c_str()) == 0;
  };
  for (int number = 2; std::ranges::any_of(taken, clashes); ++number) {
    free = name + "-" + std::to_string(number);
  }
  return free;
}

}  // namespace

std::string RecordFile::BinaryName() const { return std::string(kPrefix) + object + ".bin"; }
std::string RecordFile::TextName() const { return std::string(kPrefix) + object + ".txt"; }

bool RecordFile::Holds(const model::Process& process, const model::Event& event) const {
  if (event.layer != layer || layer != Layer::kApplication) return event.layer == layer;
  return process.op(event.op).kind == OpKind::kObjectRecord ? event.address == ring : ring == 0;
}

std::vector<RecordFile> RecordFilesOf(const recorder::Snapshot& snapshot) {
  std::vector<RecordFile> files;
  for (const Layer layer : {Layer::kMpi, Layer::kUcp, Layer::kUct, Layer::kApplication}) {
    files.push_back({std::string(model::Name(layer)), layer});
  }
  for (const auto& [layer, name] : recorder::OtherLayersIn(snapshot)) {
    files.push_back({FreeName(name, files), layer});
  }
  for (const recorder::ObjectName& object : recorder::ObjectNamesIn(snapshot)) {
    if (object.ring == 0 || std::ranges::count(files, object.ring, &RecordFile::ring) != 0)
      continue;
    files.push_back({FreeName(object.name, files), Layer::kApplication, object.ring});
  }
  const auto has_marks = [](const recorder::Chunk& chunk) {
    return chunk.header.table == abi::Table::kLabelTotals;
  };
  if (std::ranges::none_of(snapshot.chunks, has_marks)) {
    files.erase(files.begin() + kStoredLayers.size());
  }
  return files;
}

bool IsRecordFileName(std::string_view name) {
  if (!name.starts_with(kPrefix) || !(name.ends_with(".bin") || name.ends_with(".txt"))) {
    return false;
  }
  const std::string_view object = name.substr(kPrefix.size(), name.rfind('.') - kPrefix.size());
  return !object.empty() && !object.starts_with(kDevicePrefix) &&
         std::ranges::all_of(object, IsSafe);
}

}  // namespace uctrace::store
