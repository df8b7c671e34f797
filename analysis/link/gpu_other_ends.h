// The memory at the other end of an event: where a send's data landed, or a receive's came from.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "analysis/event_source.h"
#include "analysis/totals/gpu_traffic.h"

namespace uctrace::analysis {

class OtherEnds {
 public:
  // For events of the `chosen` processes. Where they use CUDA memory, it reads their histories and
  // their peers' once. In longer ones than kMostEvents it goes by the totals alone.
  OtherEnds(const model::Job& job, const Links& links, EventSource& source,
            const std::vector<ProcessIndex>& chosen);

  static constexpr uint64_t kMostEvents = 8'000'000;

  // Empty unless the records prove it, and one of the two ends is CUDA memory.
  std::optional<MemoryLocation> Of(const LinkedEvent& linked) const;

 private:
  struct Message {
    ProcessIndex process;
    model::SiteId site;
    uint32_t call;
    bool inbound;
    int32_t peer;
    int32_t tag;
    MemoryLocation own;
    uint64_t name;  // 0 if it has none.
    std::optional<MemoryLocation> other;

    auto Call() const { return std::tuple(process, site, call, inbound); }
  };

  void NoteTotals(const std::vector<GpuFlow>& flows);
  void Read(EventSource& source, ProcessIndex index);
  void Match();
  std::optional<MemoryLocation> ByTotals(ProcessIndex process, bool inbound, int32_t peer,
                                         MemoryLocation own) const;
  std::optional<MemoryLocation> OfMessage(const LinkedEvent& linked, bool inbound) const;

  const model::Job& job_;
  // By process, whether inbound, peer and own place. Empty where the other end varies.
  std::map<std::tuple<ProcessIndex, bool, int32_t, std::optional<MemoryLocation>>,
           std::optional<MemoryLocation>>
      totals_;
  std::vector<Message> messages_;  // Ordered by Call.
};

}  // namespace uctrace::analysis
