// Which jobs go. No I/O.
//
// Each function sets the cause of the jobs that it chooses, and takes a job that has a cause for
// gone. It chooses a spared job like any other, so that none goes in its place; the caller leaves
// it alone. It never chooses the newest failure in a work path, among the jobs that are not spared.
#pragma once

#include <span>

#include "store/retention/aging.h"

namespace uctrace::aging {

// For the jobs of one place.
void ApplyUserQuota(std::span<Job> jobs, const config::Quota& quota, model::TimeNs now);

// For the jobs of all places in the node's work path. No job counts for more than a user may have.
void ApplyNodeQuota(std::span<Job> jobs, const config::Aging& rules, model::TimeNs now);

struct Disk {
  uint64_t capacity = 0;
  uint64_t free = 0;  // With all of `jobs` still on it, also those that have a cause.
};
void MakeRoom(std::span<Job> jobs, const config::Aging& rules, const Disk& disk,
              bool failure_waits);

}  // namespace uctrace::aging
