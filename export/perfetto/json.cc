// Chrome's Trace Event Format, which Perfetto and many other viewers read.
#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "export/formats.h"
#include "export/perfetto/tracks.h"

namespace uctrace::exports {
namespace perfetto {
namespace {

class JsonEncoder : public Encoder {
 public:
  explicit JsonEncoder(os::OutputFile& file) : file_(file) {
    file_.Write(R"({"displayTimeUnit":"ns","traceEvents":[)");
  }

  void Add(const Track& track) override {
    if (track.kind == Track::Kind::kCounter) return;
    const bool is_process = track.kind == Track::Kind::kProcess;
    AddMetadata(track, is_process ? "process_name" : "thread_name", {"name", track.name});
    AddMetadata(track, is_process ? "process_sort_index" : "thread_sort_index",
                {"sort_index", int64_t{track.order}});
    if (is_process) AddMetadata(track, "process_labels", {"labels", track.label});
  }

  void Add(const Track& track, const Mark& mark) override {
    if (mark.type == Mark::Type::kEnd) return AddEnd(track, mark.time);
    if (mark.type == Mark::Type::kCounter) {
      const Argument value = {"value", mark.value};
      Open('C', track, mark.time, track.name);
      return Close({&value, 1});
    }
    // An arrow binds to the slice around it, so an instant that has one is a slice of no length.
    const uint64_t flow = mark.flow_out | mark.flow_in;
    const bool is_slice = mark.type == Mark::Type::kBegin || flow != 0;
    Open(is_slice ? 'B' : 'i', track, mark.time, mark.name);
    Member("cat", mark.category);
    if (!is_slice) Member("s", track.kind == Track::Kind::kProcess ? "p" : "t");
    Close(mark.arguments);
    if (flow == 0) return;
    Open(mark.flow_out != 0 ? 's' : 'f', track, mark.time, "message");
    Member("cat", "mpi");
    Member("id", fmt::format("{:#x}", flow));
    if (mark.flow_in != 0) Member("bp", "e");
    Close({});
    if (mark.type == Mark::Type::kInstant) AddEnd(track, mark.time);
  }

  bool failed() const override { return file_.failed(); }

  void Finish() { file_.Write("\n]}\n"); }

 private:
  void AddMetadata(const Track& track, std::string_view name, const Argument& argument) {
    Open('M', track, 0, name);
    Close({&argument, 1});
  }

  void AddEnd(const Track& track, uint64_t time) {
    Open('E', track, time, "");
    Close({});
  }

  void Open(char phase, const Track& track, uint64_t time, std::string_view name) {
    line_ = std::exchange(first_, false) ? "\n{" : ",\n{";
    Member("ph", std::string_view(&phase, 1));
    Member("pid", int64_t{track.pid});
    Member("tid", int64_t{track.kind == Track::Kind::kThread ? track.tid : track.pid});
    Member("ts", static_cast<int64_t>(time / 1000));  // In microseconds.
    line_ += '.';
    for (const uint64_t unit : {100, 10, 1}) line_ += static_cast<char>('0' + time / unit % 10);
    if (!name.empty()) Member("name", name);
  }

  void Close(std::span<const Argument> arguments) {
    if (!arguments.empty()) {
      line_ += R"(,"args":{)";
      for (const Argument& argument : arguments) Member(argument.name, argument.value);
      line_ += '}';
    }
    file_.Write(line_ += '}');
  }

  void Member(std::string_view key, const Value& value) {
    if (line_.back() != '{') line_ += ',';
    Quote(key);
    line_ += ':';
    if (const auto* whole = std::get_if<int64_t>(&value)) return AppendNumber(*whole, line_);
    if (const auto* text = std::get_if<std::string_view>(&value)) return Quote(*text);
    const double real = std::get<double>(value);
    std::string number;
    AppendNumber(real, number);
    std::isfinite(real) ? void(line_ += number) : Quote(number);
  }

  // Printable text has no control characters.
  void Quote(std::string_view text) {
    line_ += '"';
    for (const char c : text) {
      if (c == '"' || c == '\\') line_ += '\\';
      line_ += c;
    }
    line_ += '"';
  }

  os::OutputFile& file_;
  std::string line_;
  bool first_ = true;
};

}  // namespace
}  // namespace perfetto

Tally WriteChromeJson(const Input& input, os::OutputFile& file) {
  perfetto::JsonEncoder encoder(file);
  Tally tally = perfetto::Encode(input, encoder);
  encoder.Finish();
  return tally;
}

}  // namespace uctrace::exports
