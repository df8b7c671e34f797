// The row of one job.
#pragma once

#include <set>

#include "analysis/diagnosis.h"
#include "model/job_row.h"
#include "store/store.h"

namespace uctrace::jobs {

// From its manifests alone.
model::JobRow JobRowOf(const store::JobEntry& entry);

model::JobRow JobRowOf(const store::JobEntry& entry, const model::Job& job,
                       const analysis::Diagnosis& diagnosis);

// It reads the tables of a job that has ended, unless the manifests show that it ended well.
model::JobRow JudgedRowOf(const store::JobEntry& entry);

// A text that is no host list stands for one host.
std::vector<std::string> HostsIn(const std::string& list);
std::string HostListOf(const std::set<std::string>& hosts);

}  // namespace uctrace::jobs
