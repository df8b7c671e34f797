// Which launches an id stands for. FindJob, in store.h, chooses one of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/store.h"

namespace uctrace::store {

// Whether `part` is `whole`, or one of its steps ("4711.2"), array tasks ("4711_3") or
// launches ("4711-9f3a").
bool IsPartOf(std::string_view part, std::string_view whole);

// Slurm's own number for the job, as in SLURM_JOB_ID: "4714" for "4711_3.0". Empty if it has none.
std::string SlurmNumberOf(const JobEntry& job);

// Its parts, under any of their ids; else the jobs whose digests begin with it. Newest first.
std::vector<const JobEntry*> JobsMeantBy(const Catalog& catalog, std::string_view id);

// The first few ids, with commas.
std::string IdsText(const std::vector<const JobEntry*>& jobs);

}  // namespace uctrace::store
