// Tells the application's frames from those of the libraries under it.
#pragma once

#include <optional>
#include <string>

#include "analysis/links.h"
#include "model/job.h"

namespace uctrace::analysis {

struct Place {
  std::string site;      // "halo.c:17"
  std::string function;  // Empty if unknown.
  std::string callee;    // The library function that it had called, if any: "pause".
};

// The innermost frame that is not in libc, MPI, UCX, a compiler's runtime or the agent.
std::optional<Place> ApplicationPlace(const model::Process& process, const model::Stack& stack);

// "in relax", "in pause, called from main".
std::string PlaceText(const Place& place);

bool IsInsideMpi(const model::Process& process, const model::Stack& stack);
bool IsAsleep(const model::Stack& stack);  // For a set time: usleep and its kin.
bool IsJoining(const model::Process& process, const model::Stack& stack);  // Other threads.

// The dump with the stacks of all of a process's threads, taken at or after `since` by its own
// clock. Null if there is none.
const model::Process* StacksSince(const model::Job& job, ProcessIndex index, model::TimeNs since);

const model::Stack* FindStack(const model::Process& process, int32_t tid);

}  // namespace uctrace::analysis
