// What the page holds of a process. web/src/data/vocabulary.ts has the same numbers.
//
// A series is everything about an event that a filter or a view can ask for. A row is one event of
// a series, or the sum of those in a step of time. Every event that is read is in exactly one row,
// so any view is a sum over rows. Lifetime totals are series without rows.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/link/protocols.h"
#include "analysis/totals/gpu_traffic.h"

namespace uctrace::exports::report {

enum class Kind : uint8_t {
  kRegion,
  kCall,
  kPart,  // A message of a call with several, a completion, or a pair's lifetime total.
  kUcp,
  kUct,
  kOther,  // A call of another layer.
  kPoint,
  kRecord,
};

// What a call's time counts as.
enum class Category : uint8_t {
  kComputation,
  kPointToPoint,
  kCollective,
  kIo,
  kWaiting,
  kOther,
  kStartOrEnd,
  kStuck,  // It has not returned.
};

Category CategoryOf(const model::Op& op);

enum SeriesFlag : uint16_t {
  kLifetime = 1 << 0,
  kSends = 1 << 1,         // Each event is a point-to-point message to `peer`.
  kTransmits = 1 << 2,     // Each is a message with a protocol and a class of size.
  kFetches = 1 << 3,       // Its data move from `peer` to the process.
  kCompletion = 1 << 4,    // Held only as single events.
  kCauseUnknown = 1 << 5,  // `call` is only what the thread was inside.
  kFarKnown = 1 << 6,      // `far` is proven.
  kPolls = 1 << 7,         // Each event is a run of fruitless polls.
  kPlaceUnknown = 1 << 8,
};

// A lane of the page: a process, by its index, or after those a rank without a dump.
using Actor = int32_t;
inline constexpr Actor kNobody = -1;

using RouteId = uint32_t;  // A set of paths; 0 is the empty one.

inline constexpr uint8_t kUnknownSize = 65;  // Other classes are the bit widths of their sizes.

struct Series {
  Kind kind = Kind::kCall;
  Category category = Category::kComputation;
  uint16_t flags = 0;
  uint16_t thread = 0;
  model::OpId op = 0;
  model::OpId call = 0;  // The application's, which it is or belongs to.
  analysis::Protocol protocol = analysis::Protocol::kUnknown;
  uint8_t size_class = 0;
  analysis::GpuRoute gpu_route = analysis::GpuRoute::kUnknown;
  model::SiteId site = 0;
  int32_t key = -1;  // A label, or an active-message id.
  Actor peer = kNobody;
  // A call: the operations that its thread issued meanwhile, and those that carried its data.
  // Else the one that carried the data.
  RouteId route = 0;
  const model::Interface* far_interface = nullptr;  // The peer's, if that is on another host.
  analysis::MemoryLocation place;
  analysis::MemoryLocation far;

  bool operator==(const Series&) const = default;
};

struct SeriesSums {
  uint64_t count = 0;  // These three of a lifetime total.
  uint64_t bytes = 0;
  model::DurationNs time = 0;
  uint64_t smallest = kUnknownBytes;  // These two with kTransmits.
  uint64_t largest = 0;
  uint64_t staged = 0;  // Of a lifetime total between GPUs: the least that went through the host.
};

class SeriesTable {
 public:
  std::optional<uint32_t> Find(const Series& series) const;
  uint32_t Intern(const Series& series);
  RouteId Extend(RouteId route, analysis::Path path);
  SeriesSums& AddLifetime(Series series, uint64_t count, uint64_t bytes,
                          model::DurationNs time = 0);
  void Seal();  // Frees what only these need.

  size_t size() const { return series_.size(); }
  const Series& operator[](uint32_t id) const { return series_[id]; }
  SeriesSums& sums(uint32_t id) { return sums_[id]; }
  const SeriesSums& sums(uint32_t id) const { return sums_[id]; }
  const std::vector<std::vector<analysis::Path>>& routes() const { return routes_; }

 private:
  struct Hash {
    size_t operator()(const Series& series) const;
  };

  std::vector<Series> series_;
  std::vector<SeriesSums> sums_;
  std::unordered_map<Series, uint32_t, Hash> ids_;
  std::vector<std::vector<analysis::Path>> routes_{1};
  std::vector<std::vector<std::pair<analysis::Path, RouteId>>> extensions_{1};  // By route.
};

enum RowFlag : uint8_t {
  kSummary = 1 << 0,
  kUnfinished = 1 << 1,
  kFailed = 1 << 2,
  kUntimed = 1 << 3,
  kUnsized = 1 << 4,
  kReceives = 1 << 5,  // A message has arrived at its end.
};

struct Row {
  int64_t start = 0;  // Since the job's start.
  int64_t span = 0;
  int64_t time = 0;  // The part of `span` that was spent inside.
  uint64_t count = 1;
  uint64_t bytes = 0;
  // The rest is of single events. A collective's number, a wait's requests, what a UCX operation
  // shares with its completion, a point's value, or the index of a record's text.
  uint64_t number = 0;
  uint64_t message = 0;  // Equal at both of its ends; 0 if unknown.
  uint32_t series = 0;
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;
  uint32_t comm = kNoComm;
  uint8_t flags = 0;

  int64_t end() const { return start + span; }
};

struct Gap {
  model::Gap gap;
  model::TimeNs calls_end = 0;  // A long call is written late, and may reach back into the gap.
};

struct ProcessData {
  SeriesTable series;
  std::vector<Row> rows;  // By start, a call before its parts.
  std::vector<Gap> gaps;
  std::vector<std::string> texts{1};
  std::map<uint16_t, int32_t> tids;  // Of the threads that have rows.
  uint64_t events = 0;
  uint64_t summarised = 0;    // Of those.
  bool merged_peers = false;  // It had too many series, so some lack their peer.
};

}  // namespace uctrace::exports::report
