// Runs a job with the agent and no daemon, and reads the segments that it leaves.
#pragma once

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/job.h"
#include "tests/agent/stacks.h"

namespace uctrace::test {

// env LD_PRELOAD=<the agent> SETTINGS... COMMAND...
Argv Preloaded(const Argv& command, const Argv& settings = {});

std::vector<std::filesystem::path> Segments();

struct Recording {
  Outcome outcome;
  model::Job job;

  const model::Process& operator[](size_t rank) const { return job.processes.at(rank); }
};

// Removes the segments. Throws if one cannot be read or has malformed rows.
Recording Collect(Outcome outcome);

// Runs one mode of a C program that includes modes.h.
Recording Record(const Stack& stack, int ranks, const std::string& source, const std::string& mode,
                 const Argv& settings = {});

// Operations as they began, or with kFlagCompletion as they ended.
std::vector<model::Event> Events(const model::Process& process, std::string_view name,
                                 uint16_t completion = 0);

// Throws unless there is exactly one.
model::Event Only(const model::Process& process, std::string_view name, uint16_t completion = 0);

// The application's MPI calls, from the lifetime totals.
std::map<std::string, uint64_t> CallCounts(const model::Process& process);

// The name of the application's call that an event belongs to.
std::string CallOf(const model::Process& process, const model::Event& event);

// "source:line" of the line that ends in "// @marker", as model::SiteText says it.
std::string Marked(const std::string& source, std::string_view marker);

// Throws if there is none.
const model::Channel& ChannelOf(const model::Process& process, int32_t peer, int32_t tag);

}  // namespace uctrace::test
