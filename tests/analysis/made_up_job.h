// Jobs that exist only as a model, for the edge cases that no real run gives at will.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"
#include "model/job.h"

namespace uctrace::test {

inline constexpr model::DurationNs kMs = 1'000'000;
inline constexpr model::DurationNs kSecond = 1000 * kMs;
inline constexpr model::TimeNs kJobStart = 1'700'000'000 * kSecond;

// Ranks of one host, with pids from 1000, that ran for `length`, finalized and exited with 0.
model::Job FinishedJob(int32_t ranks, model::DurationNs length = 10 * kSecond);

// Turns the dump into that of a process that SIGKILL ended inside a running MPI.
void Kill(model::Process& process);

model::OpId OpNamed(std::string_view name);

// A call site at app.c:`line`.
model::SiteId AddSite(model::Process& process, std::string_view op, uint32_t line,
                      uint64_t count = 1, model::DurationNs time = 0);

// Opens a transport in both processes, and returns the endpoint from the first to the second.
uint32_t Connect(model::Process& from, model::Process& to, const std::string& transport,
                 const std::string& device = "memory");

using Rule = std::vector<analysis::Finding> (*)(const analysis::Situation&);

// The rule's only finding. It has no culprits and no evidence if there is none.
analysis::Finding Apply(Rule rule, const model::Job& job);

}  // namespace uctrace::test
