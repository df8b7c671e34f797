// What the record of a process, as against that of its MPI calls, adds to a verdict.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"
#include "analysis/state/frames.h"

namespace uctrace::analysis {

// As GroupPhrase, with what else tells them apart in this job: "rank 2 (ocean) on node7".
std::string Subject(const Situation& situation, const std::vector<ProcessIndex>& group);

// Puts the row at that place.
void Locate(Evidence& row, const CodeLocation& place);
Evidence RowAt(ProcessIndex process, const CodeLocation& place, std::string note = "");

// ", at halo.c:17", or nothing.
std::string AtText(const std::optional<CodeLocation>& place);

// The exception that the process had raised on its way to where it ended or stands; else null.
const model::Exception* ExceptionBehind(const Situation& situation, ProcessIndex index);
// "ValueError (bad cell) at mesh.py:17".
std::string ExceptionText(const model::Process& process, const model::Exception& exception);
void AddException(const Situation& situation, ProcessIndex index, Finding& finding);

// Where it called MPI_Abort or exit.
std::optional<CodeLocation> PlaceOfLeaving(const model::Process& process);
// Ends a summary that lacks its full stop, with the exception or the message behind their leaving.
void AddReasonForLeaving(const Situation& situation, const std::vector<ProcessIndex>& leavers,
                         Finding& finding);

// Of a hang: adds the first exception of these processes, as a sentence and as rows.
void AddExceptionsToHang(const Situation& situation, const std::vector<ProcessIndex>& processes,
                         Finding& finding);

// Whether it held far more memory at its last sample than the others did.
bool HeldFarMoreMemory(const Situation& situation, ProcessIndex index);
// "It held 1.0 GiB 0.4 s before its end, ...". Empty if there is no sample.
std::string MemorySentence(const Situation& situation, ProcessIndex index);
// "It used 100% of a CPU meanwhile." Empty unless the samples lie within its standstill.
std::string CpuSentence(const Situation& situation, ProcessIndex index);

// Of a fault or a failed copy inside MPI: the operation whose buffer it was, in any process.
struct BadBuffer {
  ProcessIndex owner = 0;
  Operation operation;
  bool is_request = false;  // Else it is the owner's current call.
};
std::optional<BadBuffer> FindBadBuffer(const Situation& situation, ProcessIndex failed);

}  // namespace uctrace::analysis
