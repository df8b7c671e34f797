// An event as named values: the columns of CSV, and the arguments of the other formats.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "export/feed.h"

namespace uctrace::exports {

// In the order of CSV's columns, which scripts rely on: only append.
// clang-format off
enum class Field : uint8_t {
  kTime, kDuration, kRank, kHost, kPid, kTid, kLayer, kName, kOf,
  kMessage, kMessageId, kPeerRank, kBytes, kTag, kComm, kRoot, kReduction, kCollectiveNumber,
  kCall, kCallThread, kCallNumber, kSite, kUcp, kTransport, kDevice, kHandler, kMemory, kGpu,
  kLabel, kValue, kText, kCount, kStatus, kFlags,
};
inline constexpr auto kFieldNames = std::to_array<std::string_view>({
  "time_ns", "duration_ns", "rank", "host", "pid", "tid", "layer", "name", "of",
  "message", "message_id", "peer_rank", "bytes", "tag", "comm", "root", "reduction", "collective_number",
  "call", "call_thread", "call_number", "site", "ucp", "transport", "device", "handler", "memory", "gpu",
  "label", "value", "text", "count", "status", "flags",
});
// clang-format on
static_assert(kFieldNames.size() == static_cast<size_t>(Field::kFlags) + 1);

inline std::string_view Name(Field field) { return kFieldNames[static_cast<size_t>(field)]; }

// Text is printable, and never empty.
using Value = std::variant<std::monostate, int64_t, double, std::string_view>;

struct Fields {
  std::array<Value, kFieldNames.size()> values;

  const Value& operator[](Field field) const { return values[static_cast<size_t>(field)]; }
};

// For the events of one process. What Describe returns holds until it is called again.
class Describer {
 public:
  Describer(const model::Job& job, const analysis::Links& links, ProcessIndex index)
      : links_(links), index_(index), process_(job.processes[index]) {}

  const Fields& Describe(const Item& item);
  const Fields& Describe(const model::Gap& gap);

  // What a timeline calls it: "MPI_Irecv", "end of MPI_Irecv", or the application's label.
  std::string_view Title(const Item& item);

 private:
  void Start(model::TimeNs time, int32_t tid);
  void DescribeCause(const analysis::LinkedEvent& linked);
  void DescribeMpi(const Item& item);
  void DescribeUcx(const analysis::LinkedEvent& linked);
  void DescribeApplication(const Item& item);
  void SetNumber(Field field, int64_t number);
  void SetText(Field field, std::string_view printable);
  std::string_view Printable(const std::string& lasting);

  const analysis::Links& links_;
  const ProcessIndex index_;
  const model::Process& process_;
  Fields fields_;
  std::string message_id_;
  std::string text_;
  std::string handler_;
  // These grow with the process's tables, not with its events.
  std::string host_;
  std::unordered_map<const std::string*, std::string> printable_;
  std::unordered_map<model::SiteId, std::string> sites_;
  std::unordered_map<uint16_t, std::string> flags_;
  std::unordered_map<uint32_t, std::string> titles_;
  std::pair<uint32_t, std::string> last_comm_;
};

// "rank 3", or "app on node7:4711" if it is none.
std::string ProcessTitle(const model::Process& process);

int32_t TidOfSlot(const model::Process& process, uint16_t slot);  // 0 if unknown.

// The shortest text that reads back as the same number. A double never looks like an integer.
void AppendNumber(int64_t number, std::string& text);
void AppendNumber(double number, std::string& text);

}  // namespace uctrace::exports
