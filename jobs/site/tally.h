// Jobs counted by what they have in common.
#pragma once

#include <string>
#include <vector>

#include "jobs/site/listing.h"

namespace uctrace::jobs {

enum class TallyBy : uint8_t { kVerdict, kHost, kProgram, kUser };

struct TallyRow {
  std::string name;
  uint64_t jobs = 0;
  uint64_t failed = 0;
  double core_hours = 0;       // For a host, its share of each job.
  double core_hours_lost = 0;  // Of the failed jobs. For a host, its share as a culprit.
  // Only for hosts. A job whose culprits are on all of its hosts tells them apart no more than a
  // healthy one, and does not count, unless it has only one.
  uint64_t culprit = 0;
  double expected = 0;   // If each host were the culprit as often as it has jobs.
  bool suspect = false;  // It is far more often.
};

// The worst first. With `only_failed`, other jobs count only towards what is expected.
std::vector<TallyRow> Tally(const std::vector<ListedJob>& jobs, TallyBy by, bool only_failed);

}  // namespace uctrace::jobs
