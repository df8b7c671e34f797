// Rows and sentences that several verdicts share.
#pragma once

#include <string>
#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

Evidence EvidenceOf(const Situation& situation, ProcessIndex process, const Operation& operation,
                    std::string note = "");

// Where the process was, and whom it waited for.
void AddState(const Situation& situation, ProcessIndex process, Finding& finding);

// The same for each of these processes, with where it started the requests that it waits for.
void AddStatesInFull(const Situation& situation, const std::vector<ProcessIndex>& waiters,
                     Finding& finding);

// The state of every member that the finding does not cite yet.
void AddStatesOfTheRest(const Situation& situation, Finding& finding);

// The messages that these processes' unmatched receives would have taken but for their tag or
// communicator, then the states of the rest. Returns whether there are any such messages, the first
// of which it adds to the summary.
bool AddNearMissesAndTheRest(const Situation& situation, const std::vector<ProcessIndex>& waiters,
                             Finding& finding);

// The newest send of a queue, or its largest.
Evidence EvidenceOfSend(const Situation& situation, const Queue& queue, bool largest,
                        std::string note);

// "waiting for a lock on /data/out, which rank 0 holds".
std::string BlockedText(const Situation& situation, ProcessIndex process,
                        const model::Stack& stack);

// Of the longest of these waits: "rank 0 had waited 2m 1s in MPI_Recv for rank 1".
std::string OverdueText(const Situation& situation, const std::vector<ProcessIndex>& waiters);

// Each member's part in the disputed collective, the minority first.
void AddSides(const Situation& situation, const Disagreement& disagreement, Finding& finding);

// "collective #41 on MPI_COMM_WORLD: rank 2 called MPI_Bcast, ranks 0-1,3 called MPI_Barrier".
std::string DisagreementText(const Situation& situation, const Disagreement& disagreement);

// Of a communicator or window that has only a number to go by.
void NoteWhereItWasMade(const model::Process& process, uint32_t comm, Finding& finding);

// Of a stuck job: what ended it.
void NoteFate(const Situation& situation, Finding& finding);

// Of a job that one rank ended: that the first to end may be among those without a record.
void NoteMissingRanks(const Situation& situation, Finding& finding);

// Of a job that one rank ended: that an end on another host may have come first, for all that the
// clocks show. Those of the same kind become culprits too.
void AddRivals(const Situation& situation, Finding& finding);

// Whether no process had ended abnormally, and some still lived, when the job was last dumped.
bool IsLive(const Situation& situation);

// For how long all of them had made no progress.
model::DurationNs CommonDuration(const Situation& situation,
                                 const std::vector<ProcessIndex>& processes);

// A library's message, on one line.
std::string OneLine(std::string_view untrusted);

}  // namespace uctrace::analysis
