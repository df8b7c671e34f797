// Which receive got which send. Each end names a message from its own records, and both arrive at
// the same name, so a reader can go through a job one process at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "analysis/event_source.h"
#include "model/messages.h"

namespace uctrace::analysis {

struct MessageId {
  int32_t sender = 0;  // Ranks.
  int32_t receiver = 0;
  int32_t tag = 0;
  uint64_t comm = 0;    // Its job-wide identity.
  uint64_t number = 0;  // Among those with the same other fields, from 1.

  auto operator<=>(const MessageId&) const = default;
};

uint64_t DigestOf(const MessageId& id);  // Never 0.

class MessageNamer {
 public:
  // If the process's history has gaps, this reads it once.
  MessageNamer(const model::Job& job, EventSource& source, ProcessIndex process);
  ~MessageNamer();

  // These must see each piece's gaps and then all of its events. Name answers for an event that
  // begins a send or ends a receive, unless the records leave a doubt.
  void Skip(const model::Gap& gap);
  std::optional<MessageId> Name(const model::Event& event);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace uctrace::analysis
