#include "tests/export/readers.h"

#include <sstream>
#include <stdexcept>
#include <utility>

#include "tests/support/command.h"

namespace uctrace::test {
namespace {

std::string ReadField(std::string_view& text) {
  if (!text.starts_with('"')) {
    const std::string_view field = text.substr(0, text.find_first_of(",\r\n\""));
    text.remove_prefix(field.size());
    return std::string(field);
  }
  std::string field;
  while (text.starts_with('"')) {
    const size_t end = text.find('"', 1);
    Require(end != std::string_view::npos, "a quote is closed");
    field += text.substr(1, end);
    text.remove_prefix(end + 1);
  }
  field.pop_back();
  return field;
}

std::vector<std::string> ReadRecord(std::string_view& text) {
  std::vector<std::string> fields = {ReadField(text)};
  while (text.starts_with(',')) {
    text.remove_prefix(1);
    fields.push_back(ReadField(text));
  }
  Require(text.starts_with("\r\n"), "a record ends in CRLF");
  text.remove_prefix(2);
  return fields;
}

int64_t NumberAfter(const std::string& text, const std::string& key) {
  const size_t at = text.find(key);
  Require(at != std::string::npos, text + " has " + key);
  return std::stoll(text.substr(at + key.size()));
}

class Otf2Location {
 public:
  void Take(int rank, const std::string& kind, int64_t time, const std::string& rest, Otf2& trace) {
    Require(time >= now_, "time does not go back");
    now_ = time;
    if (kind == "ENTER") regions_.push_back(rest);
    if (kind == "LEAVE") {
      Require(!regions_.empty() && regions_.back() == rest,
              "the innermost region is left: " + rest);
      Require(!in_collective_ || rest.find("\"MPI_") == std::string::npos, "a collective ends");
      regions_.pop_back();
    }
    if (kind.find("_COLLECTIVE_BEGIN") == 3 || kind.find("_COLLECTIVE_END") == 3) {
      Require(in_collective_ == kind.ends_with("END"), "collectives begin and end in turn");
      in_collective_ = !in_collective_;
    }
    if (kind == "MEASUREMENT_ON_OFF") {
      Require(off_ == rest.ends_with("ON"), "the measurement goes off and on in turn");
      off_ = !off_;
    }
    if (kind.starts_with("MPI_")) {
      Require(!off_, "nothing is measured in a gap");
      Require(Path().find("MPI_") != std::string::npos, kind + " is inside a call");
    }
    TakeRequest(kind, rest);
    const bool sends = kind == "MPI_SEND" || kind == "MPI_ISEND";
    if (!sends && kind != "MPI_RECV" && kind != "MPI_IRECV") return;
    const int peer = NumberAfter(rest, "\" <");
    (sends ? trace.sent : trace.received)
        .emplace(sends ? rank : peer, sends ? peer : rank, NumberAfter(rest, "Tag: "),
                 NumberAfter(rest, "Length: "));
  }

  std::string Path() const {
    std::string path;
    for (const std::string& region : regions_) {
      const size_t start = region.find('"') + 1;
      path += (path.empty() ? "" : "/") + region.substr(start, region.rfind('"') - start);
    }
    return path;
  }

  size_t Finish() const {
    Require(regions_.empty() && !off_, "all regions are left and all gaps end");
    return requests_.size();
  }

 private:
  void TakeRequest(const std::string& kind, const std::string& rest) {
    if (rest.find("Request: ") == std::string::npos || kind.starts_with("IO_")) return;
    const int64_t request = NumberAfter(rest, "Request: ");
    if (kind == "MPI_ISEND" || kind.ends_with("_REQUEST")) {
      Require(requests_.insert(request).second, "an open request's id is not used again");
    } else {
      Require(requests_.erase(request) == 1, "only an open request completes: " + kind);
    }
  }

  int64_t now_ = 0;
  std::vector<std::string> regions_;
  std::set<int64_t> requests_;
  bool in_collective_ = false;
  bool off_ = false;
};

// As src/pearl/base/Otf2EvtCallbacks.cpp of Scalasca 2.6 reads a record.
void RequireWhatScalascaNeeds(const std::string& kind, const std::string& rest,
                              const std::string& definitions) {
  const auto has_region = [&](const std::string& name, const std::string& paradigm) {
    const size_t at = definitions.find("(Aka. " + name);
    const std::string line =
        at == std::string::npos ? "" : definitions.substr(at, definitions.find('\n', at) - at);
    return line.find("Role: ARTIFICIAL, Paradigm: " + paradigm) != std::string::npos;
  };
  if (kind == "PROGRAM_BEGIN") {
    const size_t name = rest.find('"');
    Require(has_region(rest.substr(name, rest.find(" <") - name), "MEASUREMENT_SYSTEM"),
            "a program has a region");
  }
  if (kind == "MEASUREMENT_ON_OFF") {
    Require(has_region("\"MEASUREMENT OFF\"", "USER"), "gaps have a region");
  }
  if (kind == "MPI_COLLECTIVE_END") {
    Require(rest.find("_HANDLE") == std::string::npos, "a collective moves data or is a barrier");
  }
}

std::string Print(const Argv& arguments) {
  const Outcome outcome = RunCommand(Concat({{"otf2-print", "--warnings-as-errors"}, arguments}));
  Require(outcome.ok() && outcome.err.empty(), "otf2-print accepts it: " + outcome.err);
  Require(outcome.out.find("INVALID") == std::string::npos, "every reference leads somewhere");
  return outcome.out;
}

}  // namespace

void Require(bool holds, const std::string& rule) {
  if (!holds) throw std::runtime_error("broken rule: " + rule);
}

std::vector<Row> ReadCsv(const std::string& text) {
  std::string_view rest = text;
  const std::vector<std::string> header = ReadRecord(rest);
  std::vector<Row> rows;
  while (!rest.empty()) {
    const std::vector<std::string> fields = ReadRecord(rest);
    Require(fields.size() == header.size(), "each record has the header's number of fields");
    Row& row = rows.emplace_back();
    for (size_t i = 0; i < fields.size(); ++i) {
      if (!fields[i].empty()) row[header[i]] = fields[i];
    }
  }
  return rows;
}

Otf2 ReadOtf2(const std::filesystem::path& anchor) {
  Otf2 trace = {.definitions = Print({"--show-global-defs", anchor})};
  const int64_t first = NumberAfter(trace.definitions, "Global Offset: ");
  const int64_t last = first + NumberAfter(trace.definitions, "Length: ");
  std::istringstream lines(Print({anchor}));
  std::map<uint64_t, Otf2Location> locations;
  std::string* previous = nullptr;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string kind;
    std::string rest;
    uint64_t id = 0;
    int64_t time = 0;
    if (!(words >> kind >> id >> time)) {
      if (kind == "ADDITIONAL") *previous += line.substr(line.find(':') + 1);
      continue;
    }
    std::getline(words >> std::ws, rest);
    Require(first <= time && time <= last, "the clock's properties cover all events");
    RequireWhatScalascaNeeds(kind, rest, trace.definitions);
    Otf2Location& location = locations[id];
    location.Take(static_cast<int>(id), kind, time, rest, trace);
    previous = &trace.records[id].emplace_back(location.Path() + ": " + kind + " " + rest);
  }
  for (const auto& [id, location] : locations) trace.open_requests += location.Finish();
  return trace;
}

size_t Timeline::Begin(uint64_t track, Slice slice) {
  Require(slice.time >= std::exchange(now[track], slice.time), "time does not go back");
  std::vector<size_t>& around = open[track];
  if (!around.empty()) slice.path = slices[around.back()].path + "/" + slice.path;
  slices.push_back(std::move(slice));
  return around.emplace_back(slices.size() - 1);
}

void Timeline::End(uint64_t track, int64_t time) {
  Require(time >= std::exchange(now[track], time), "time does not go back");
  Require(!open[track].empty(), "an end has a beginning");
  Slice& slice = slices[open[track].back()];
  slice.duration = time - slice.time;
  open[track].pop_back();
}

void Timeline::AddFlowEnd(uint64_t flow, size_t slice, bool starts) {
  Require((starts ? flow_starts : flow_ends).emplace(flow, slice).second, "flow ids are unique");
}

void Timeline::Finish() const {
  for (const auto& [track, unended] : open) Require(unended.empty(), "every slice ends");
}

std::multiset<std::string> Timeline::Arrows() const {
  std::multiset<std::string> arrows;
  for (const auto& [flow, start] : flow_starts) {
    const auto end = flow_ends.find(flow);
    if (end == flow_ends.end()) continue;
    arrows.insert(slices[start].process + " > " + slices[end->second].process);
  }
  return arrows;
}

std::vector<std::string> Timeline::Paths(const std::string& process) const {
  std::vector<std::string> paths;
  for (const Slice& slice : slices) {
    if (slice.process == process) paths.push_back(slice.path);
  }
  return paths;
}

}  // namespace uctrace::test
