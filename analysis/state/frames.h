// Tells the application's frames from those of the libraries under it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/callers.h"
#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

struct CodeLocation {
  std::string site;             // "halo.c:17"
  std::string function;         // Empty if unknown.
  std::string callee;           // The function that it had called, if any: "pause".
  std::vector<Caller> callers;  // As in Evidence.
  std::vector<Caller> callees;
};

// A routine that only reports an error and ends the program is not where the error is.
enum class ErrorRoutines : uint8_t { kCount, kPassOver };

// The innermost frame of the user's own code; else of a packaged program; else of a library such as
// PETSc. Where that has no name, the nearest one that has.
std::optional<CodeLocation> ApplicationPlace(const model::Process& process,
                                             std::span<const model::Frame> frames,
                                             ErrorRoutines routines = ErrorRoutines::kCount);

// The same for a site that holds a stack.
std::optional<CodeLocation> PlaceOfSite(const model::Process& process, model::SiteId site,
                                        ErrorRoutines routines = ErrorRoutines::kCount);

// "in relax", "in pause, called from main".
std::string PlaceText(const CodeLocation& place);

// The threads of MPI, UCX, OpenBLAS and other runtimes have no frame of the application.
bool IsOfApplication(const model::Process& process, const model::Stack& stack);
bool IsInsideMpi(const model::Process& process, const model::Stack& stack);
bool IsAsleep(const model::Stack& stack);  // For a set time: usleep and its kin.
bool IsJoining(const model::Process& process, const model::Stack& stack);  // Other threads.

// Whether one of these is among the functions of libc and the runtimes at the frames' inner end.
bool IsInRuntimeFunction(const model::Process& process, std::span<const model::Frame> frames,
                         std::initializer_list<std::string_view> names);

// "MPI_Comm_rank", by the outermost of MPI's frames. Empty if there is none, or it has no such
// name.
std::string MpiFunctionIn(const model::Process& process, std::span<const model::Frame> frames);

// The dump with the stacks of all of a process's threads, taken at or after `since` by its own
// clock. Null if there is none.
const model::Process* StacksSince(const model::Job& job, ProcessIndex index, model::TimeNs since);

// Likewise, or else the dump with the stack at which a signal ended it.
const model::Process* AnyStacksSince(const model::Job& job, ProcessIndex index,
                                     model::TimeNs since);

const model::Stack* FindStack(const model::Process& process, int32_t tid);

// The frames that the noted signal interrupted; without one, those of MPI_Abort or exit.
std::span<const model::Frame> FramesOfEnd(const model::Process& process);

}  // namespace uctrace::analysis
