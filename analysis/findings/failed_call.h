// What is known about a failed MPI call, whether or not it ended its rank.
#pragma once

#include <string>

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

// "MPI_Recv", or "an MPI call".
std::string FailedCallName(const model::Process& process, const model::Failure& failure);

// "halo.c:17". Empty if it is not known.
std::string FailedCallSite(const model::Process& process, const model::Failure& failure);

// The call with its arguments. Of a truncation, also the other end.
void AddFailedCall(const Situation& situation, ProcessIndex process, const model::Failure& failure,
                   Finding& finding);

// If the process ended inside MPI because of a buffer, makes that buffer the cause and its owner
// the culprit. `fate` is what became of the process: "died of SIGSEGV".
void BlameBadBuffer(const Situation& situation, ProcessIndex failed, const std::string& fate,
                    Finding& finding);

// What MPI said of it, if that is more than the error's name.
void NoteMpiText(const model::Failure& failure, Finding& finding);

// The last error that UCX reported in the process, if any.
void NoteUcxText(const Situation& situation, ProcessIndex process, Finding& finding);

}  // namespace uctrace::analysis
