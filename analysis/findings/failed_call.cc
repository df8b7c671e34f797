#include "analysis/findings/failed_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "analysis/findings/evidence.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/names.h"
#include "analysis/state/frames.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Failure;
using model::Process;

// Every rank of a job may have survived a truncation of its own.
constexpr size_t kMostNotes = 2;

// The receives that the failed call may have been about.
std::vector<Operation> ReceivesOf(const Process& process, const Failure& failure) {
  const OpKind kind = process.op(failure.call->op).kind;
  // The agent gives a failed wait the envelope of the request that failed, where it can tell.
  if (kind == OpKind::kReceive || (kind == OpKind::kWait && failure.call->comm != kNoComm)) {
    return {OperationOf(process, *failure.call)};
  }
  const model::Thread* thread = FindThread(process, failure.tid);
  if (thread == nullptr || !thread->call || thread->call->call != failure.call->call) return {};
  if (thread->receive) return {OperationOf(process, *thread->receive)};
  std::vector<Operation> receives;
  for (const uint32_t index : thread->awaited) {
    const Operation request = OperationOf(process, process.requests[index]);
    if (request.kind == OpKind::kReceive) receives.push_back(request);
  }
  return receives;
}

bool Overflows(const model::Job& job, const Queue& queue, const Operation& receive) {
  return queue.comm == receive.comm && queue.sent->largest_send_bytes > receive.bytes &&
         (receive.peer == kAnyPeer || receive.peer == job.processes[queue.sender].rank) &&
         (receive.tag == kAnyTag || receive.tag == queue.sent->tag || queue.merged);
}

// Where a receive that was finished by a wait had been posted.
void AddPosting(const Situation& situation, ProcessIndex index, const Operation& receive,
                Finding& finding) {
  const Process& process = situation.job.processes[index];
  if (process.op(receive.op).kind != OpKind::kWait && receive.number == 0) return;
  for (const Operation& posted : PendingReceives(process)) {
    if (posted.comm == receive.comm && posted.peer == receive.peer && posted.tag == receive.tag &&
        posted.bytes == receive.bytes) {
      return finding.evidence.push_back(EvidenceOf(situation, index, posted, "the receive"));
    }
  }
}

void AddOtherEnd(const Situation& situation, ProcessIndex index, const Failure& failure,
                 Finding& finding) {
  const Process& process = situation.job.processes[index];
  for (const Operation& receive : ReceivesOf(process, failure)) {
    for (const Queue& queue : situation.matcher.QueuesTo(index)) {
      if (!Overflows(situation.job, queue, receive)) continue;
      // With one message outstanding it is the last one sent, unless it failed long ago.
      const bool last = !queue.merged && queue.length == 1 &&
                        queue.sent->last_send_bytes != kUnknownBytes &&
                        queue.sent->last_send_bytes > receive.bytes;
      const uint64_t bytes = last ? queue.sent->last_send_bytes : queue.sent->largest_send_bytes;
      if (finding.notes.size() < kMostNotes) {
        finding.notes.push_back(
            fmt::format("The message has {}{}, and the receive has room for {}.",
                        last ? "" : "up to ", model::CountText(bytes, "byte"), receive.bytes));
      }
      AddPosting(situation, index, receive, finding);
      finding.evidence.push_back(
          EvidenceOfSend(situation, queue, !last, last ? "the send" : "the largest such send"));
      return;
    }
  }
}

// A collective fails when its members disagree, most often on its size.
void AddOtherMembers(const Situation& situation, ProcessIndex index, const model::Event& call,
                     Finding& finding) {
  const CommGroup* group = situation.comms.GroupOf(index, call.comm);
  const auto found = std::ranges::find(situation.disagreements, group, &Disagreement::group);
  if (found == situation.disagreements.end()) return;
  finding.notes.push_back("The ranks disagree on " + DisagreementText(situation, *found) + ".");
  AddSides(situation, *found, finding);
}

// The agent's stack has no lines of a script, but the call's own site may be one.
std::optional<CodeLocation> PlaceOfFailure(const Process& process, const Failure& failure) {
  if (failure.call && process.sites[failure.call->site].frame.pc == 0) return std::nullopt;
  return PlaceOfSite(process, failure.stack);
}

}  // namespace

std::string FailedCallSite(const Process& process, const Failure& failure) {
  if (const std::optional<CodeLocation> place = PlaceOfFailure(process, failure))
    return place->site;
  return failure.call ? model::SiteText(process, failure.call->site) : "";
}

std::string FailedCallName(const Process& process, const Failure& failure) {
  if (failure.call) return model::Printable(process.op(failure.call->op).name);
  // A call that is not recorded names itself, in MPICH by a name of its own.
  for (const auto& [lead, prefix] :
       {std::pair<std::string_view, std::string>("in internal_", "MPI_"), {"in ", ""}}) {
    if (failure.arguments.starts_with(lead)) {
      return prefix + model::Printable(failure.arguments.substr(lead.size()));
    }
  }
  return "an MPI call";
}

void AddFailedCall(const Situation& situation, ProcessIndex process, const Failure& failure,
                   Finding& finding) {
  const Process& self = situation.job.processes[process];
  finding.evidence.push_back({process, FailedCallName(self, failure),
                              failure.call ? OneLine(failure.arguments) : "",
                              FailedCallSite(self, failure), OneLine(failure.name)});
  if (failure.call) finding.evidence.back().callers = CallersOf(self, failure.call->site);
  if (const auto place = PlaceOfFailure(self, failure)) Locate(finding.evidence.back(), *place);
  if (!failure.call) return;
  if (self.op(failure.call->op).kind == OpKind::kCollective) {
    if (&failure == situation.ends.of[process].failure)
      AddOtherMembers(situation, process, *failure.call, finding);
  } else if (failure.name == "MPI_ERR_TRUNCATE" || failure.name == "MPI_ERR_IN_STATUS") {
    AddOtherEnd(situation, process, failure, finding);
  }
}

void BlameBadBuffer(const Situation& situation, ProcessIndex failed, const std::string& fate,
                    Finding& finding) {
  const std::optional<BadBuffer> bad = FindBadBuffer(situation, failed);
  if (!bad) return;
  Evidence row = EvidenceOf(situation, bad->owner, bad->operation, "its buffer is not valid");
  finding.summary =
      fmt::format("{} gave {} at {} a buffer that {}, and {} {} as MPI touched it.",
                  Subject(situation, {bad->owner}), row.call, row.site,
                  bad->is_request ? "was gone or too small before the request had finished"
                                  : "is not valid or too small",
                  bad->owner == failed ? "it" : Subject(situation, {failed}), fate);
  finding.advice = bad->is_request ? "The buffer must stay allocated, at its full size, until a "
                                     "wait or test has finished the request."
                                   : "Check that call's buffers against its counts and datatypes.";
  finding.culprits = {bad->owner};
  finding.evidence.insert(finding.evidence.begin(), std::move(row));
}

void NoteMpiText(const Failure& failure, Finding& finding) {
  // Open MPI only spells the name out.
  if (failure.text.empty() || failure.text.starts_with(failure.name + ":")) return;
  finding.notes.push_back("MPI said: " + OneLine(failure.text));
}

void NoteUcxText(const Situation& situation, ProcessIndex process, Finding& finding) {
  for (const Failure& failure : situation.job.processes[process].failures | std::views::reverse) {
    if (!model::IsUcx(failure.layer)) continue;
    const model::TimeNs time = situation.clocks.JobTime(process, failure.time);
    return finding.notes.push_back(fmt::format("UCX's last error, at {}: {}", model::TimeText(time),
                                               OneLine(failure.name + " " + failure.text)));
  }
}

}  // namespace uctrace::analysis
