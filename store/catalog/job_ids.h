// Which launches an id stands for. FindJob, in store.h, chooses one of them.
#pragma once

#include <string>
#include <string_view>

#include "store/store.h"

namespace uctrace::store {

// A key has a colon, and no id has.
inline bool IsJobKey(std::string_view text) { return text.find(':') != std::string_view::npos; }

// Whether `part` is `whole`, or one of its steps ("4711.2"), array tasks ("4711_3") or
// launches ("4711-9f3a").
bool IsPartOf(std::string_view part, std::string_view whole);

// Slurm's own number for the job, as in SLURM_JOB_ID: "4714" for "4711_3.0". Empty if it has none.
std::string SlurmNumberOf(const JobEntry& job);

// Likewise with its step: "4714.0".
std::string SlurmStepOf(const JobEntry& job);

// Whether the launch is a part of `id`, under any of its own ids.
bool AnswersTo(const JobEntry& job, std::string_view id);

}  // namespace uctrace::store
