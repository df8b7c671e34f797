// How a process's counts of messages relate to its times and rings. A receive is counted a moment
// before either shows it, and a live process's counts are read last.
#pragma once

#include <cstdint>
#include <optional>

#include "model/process.h"

namespace uctrace::analysis {

bool HasLostTags(const model::Process& process);

// Null if it has no row.
const model::Channel* FindChannel(const model::Process& process, uint32_t comm, int32_t peer,
                                  int32_t tag);

class ReceiveCounts {
 public:
  explicit ReceiveCounts(const model::Process& process);

  // All receives that are counted had ended by then.
  model::TimeNs CountedBy() const;

  // How many receives of one route may be counted, yet be newer than the rings. Empty if any may.
  std::optional<int64_t> Unrecorded() const;

 private:
  const model::Process& process_;
  model::TimeNs last_call_ = 0;
  model::TimeNs seen_ = 0;
  int64_t in_calls_ = 0;
  bool rested_ = false;
  bool in_wait_ = false;
  bool vague_ = false;  // The counts do not prove that the pending receives are unfinished.
};

}  // namespace uctrace::analysis
