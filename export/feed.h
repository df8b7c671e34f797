// Takes a writer through a job's events, one process after another, holding one piece at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <vector>

#include "analysis/event_filter.h"
#include "analysis/event_source.h"
#include "analysis/totals/timeline.h"

namespace uctrace::exports {

using analysis::ProcessIndex;

// What is exported. A call, region or gap counts if any of it lies between `since` and `until`.
struct Scope {
  std::vector<ProcessIndex> processes;
  analysis::LayerSet layers;
  model::TimeNs since = std::numeric_limits<model::TimeNs>::min();
  model::TimeNs until = std::numeric_limits<model::TimeNs>::max();
};

struct Input {
  const model::Job& job;
  analysis::EventSource& source;
  Scope scope;
  std::function<void(uint64_t events)> progress = [](uint64_t) {};  // Told of each step.
  // The gaps that are known before a process is read. The source tells of one only where it ends.
  std::function<std::vector<model::Gap>(ProcessIndex)> gaps_ahead;
};

enum class MessageEnd : uint8_t { kNone, kSend, kReceive };

struct Item {
  model::Event event;
  const model::Op* op = nullptr;
  MessageEnd end = MessageEnd::kNone;  // None with MPI_PROC_NULL.
  uint64_t message = 0;                // The same at both ends; 0 if the records leave a doubt.
  bool continued = false;              // A later slice of a region that had to be split.

  // One of MPI's, as opposed to a part or the completion of one.
  bool IsCall() const {
    return event.layer == Layer::kMpi && (event.flags & (kFlagCompletion | kFlagPart)) == 0;
  }
};

// A wrapped ring has lost only what is older than all that it holds.
inline bool MayHideEndsOfRegions(const model::Gap& gap) {
  return gap.thread == 0 && gap.cause != model::GapCause::kWrapped;
}

class Sink {
 public:
  virtual ~Sink() = default;

  // `span` is the process's life within the scope.
  virtual void BeginProcess(ProcessIndex process, analysis::TimeSpan span) = 0;
  virtual void Add(const Item& item) = 0;
  virtual void Add(const model::Gap& gap) = 0;
  virtual void EndProcess() = 0;
  virtual bool failed() const = 0;  // Then the rest is skipped.
};

// What a sink was given.
struct Tally {
  struct Gaps {
    std::vector<ProcessIndex> processes;
    uint64_t records = 0;
    model::TimeNs end = 0;  // Of the last one.
  };

  uint64_t events = 0;
  uint64_t sends = 0;
  uint64_t unplaced = 0;  // Ends of messages that the format could not hold.
  model::TimeNs last = 0;
  std::map<model::GapCause, Gaps> gaps;
};

Tally Feed(const Input& input, Sink& sink);

}  // namespace uctrace::exports
