#include "analysis/findings/evidence.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "analysis/caveats.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/names.h"
#include "analysis/state/frames.h"
#include "analysis/state/stall.h"
#include "model/libraries.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

constexpr size_t kMostPerProcess = 3;

std::string WhomText(const Wait& wait) {
  std::vector<std::string_view> names;
  for (const Need& need : wait.needs) {
    if (std::ranges::find(names, need.whom) != names.end()) continue;
    if (names.size() == kMostPerProcess) {
      names.emplace_back("others");
      break;
    }
    names.push_back(need.whom);
  }
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    const bool last = i + 1 == names.size();
    text += i == 0 ? "" : (!last ? ", " : (wait.any_of ? " or " : " and "));
    text += names[i];
  }
  if (text.empty()) return wait.polling ? "polling" : "";
  return (wait.polling ? "polling for " : "waiting for ") + text;
}

// The stack of the thread that is in this very operation, from its call site outwards.
std::optional<CodeLocation> PlaceOfCurrent(const Situation& situation, ProcessIndex index,
                                           const Operation& operation) {
  const Process& process = situation.job.processes[index];
  const model::Frame& site = process.sites[operation.site].frame;
  for (const model::Thread& thread : process.threads) {
    const bool inside =
        thread.inside && thread.call && thread.call->site == operation.site &&
        (operation.kind != OpKind::kCollective || thread.call->extra == operation.number) &&
        (operation.time == 0 || operation.time == thread.call->time);
    const auto poll = std::ranges::find(thread.polls, operation.site, &model::Event::site);
    if (operation.site == 0 || (!inside && poll == thread.polls.end())) continue;
    const Process* source = AnyStacksSince(
        situation.job, index, poll != thread.polls.end() ? poll->time : thread.call->time);
    const model::Stack* stack = source != nullptr ? FindStack(*source, thread.tid) : nullptr;
    if (stack == nullptr) continue;
    const auto frame = std::ranges::find_if(stack->frames, [&](const model::Frame& one) {
      return one.pc == site.pc &&
             (site.pc != 0 || model::FrameText(*source, one) == model::FrameText(process, site));
    });
    if (frame != stack->frames.end())
      return ApplicationPlace(*source, {frame, stack->frames.end()});
  }
  return std::nullopt;
}

void AddWaits(const Situation& situation, ProcessIndex index, Finding& finding) {
  for (const Wait& wait : situation.waits.of[index]) {
    Evidence row = EvidenceOf(situation, index, wait.call, WhomText(wait));
    // Of a wait for requests, and of MPI_Sendrecv, the part that is held up says more.
    if (wait.needs.size() == 1) {
      const Process& process = situation.job.processes[index];
      const Operation& held = wait.needs[0].operation;
      row.detail = OperationText(process, held);
      if (wait.call.kind == OpKind::kWait && held.kind == OpKind::kCollective) {
        row.detail = model::Printable(process.op(held.op).name) + " " + row.detail;
      }
    } else if (wait.call.kind == OpKind::kWait && !wait.needs.empty()) {
      row.detail = model::CountText(wait.needs.size(), "unfinished request");
    }
    if (situation.activities[index].stopped) row.note = "stopped";
    finding.evidence.push_back(std::move(row));
  }
}

// Returns whether a stack placed any thread.
bool AddThreadsOutsideMpi(const Situation& situation, ProcessIndex index, Finding& finding) {
  const Activity& activity = situation.activities[index];
  const Process* source =
      AnyStacksSince(situation.job, index, situation.clocks.LocalTime(index, activity.since));
  if (source == nullptr) return false;
  std::set<std::string> sites;
  for (const model::Stack* stack : StacksOutsideMpi(*source, activity.waiting)) {
    const std::optional<CodeLocation> place = ApplicationPlace(*source, stack->frames);
    if (!place || !sites.insert(place->site).second) continue;
    const bool whole = activity.waiting.empty() && stack->tid == source->own_pid;
    std::string note = whole ? "outside MPI" : "a thread outside MPI";
    if (whole && activity.stopped) note = "stopped";
    if (!stack->blocked_on.empty()) note += ", " + BlockedText(situation, index, *stack);
    finding.evidence.push_back(RowAt(index, *place, std::move(note)));
  }
  return !sites.empty();
}

void AddLastCall(const Situation& situation, ProcessIndex index, Finding& finding) {
  const Process& process = situation.job.processes[index];
  const model::Thread* thread = situation.activities[index].newest;
  if (thread == nullptr || (!thread->call && thread->polls.empty())) {
    const bool early = EndedBeforeInit(process) ||
                       (process.mpi_phase == MpiPhase::kNotStarted && process.labels.size() > 1);
    finding.evidence.push_back(
        {.process = index, .note = early ? "no MPI_Init on record" : "no call on record"});
    return;
  }
  const bool polls = !thread->polls.empty();
  const Operation call = OperationOf(process, polls ? thread->polls.back() : *thread->call);
  const char* note = polls ? "its last poll" : (thread->inside ? "" : "its last call");
  if (call.kind == OpKind::kFinalize && !thread->inside) note = "finished";
  Evidence& row = finding.evidence.emplace_back(EvidenceOf(situation, index, call, note));
  if (model::Event event = polls ? thread->polls.back() : *thread->call;
      process.op(event.op).layer != Layer::kMpi) {
    event.flags |= kFlagUntimed;
    row.detail = model::ArgumentsText(process, event);
  }
}

std::string DifferenceText(const Process& receiver, const Operation& receive, const Queue& queue) {
  std::string wants =
      queue.sent->tag == receive.tag || receive.tag == kAnyTag ? "it" : model::TagText(receive.tag);
  if (queue.comm != receive.comm) wants += " on " + model::CommName(receiver, receive.comm);
  return fmt::format("near miss: rank {} expects {}", receiver.rank, wants);
}

void AddNearMissesOf(const Situation& situation, ProcessIndex index, const Operation& receive,
                     std::set<const Queue*>& cited, bool& told, Finding& finding) {
  std::span<const Queue> queues = situation.matcher.QueuesTo(index);
  if (receive.peer != kAnyPeer) {
    const std::optional<ProcessIndex> sender = situation.roster.Find(receive.peer);
    if (!sender) return;
    queues = std::ranges::equal_range(queues, *sender, {}, &Queue::sender);
  }
  for (const Queue& queue : queues) {
    if (cited.size() == kMostPerProcess) return;
    const bool fits =
        queue.comm == receive.comm && (receive.tag == kAnyTag || receive.tag == queue.sent->tag);
    if (fits || queue.left == 0 || !queue.exact || !cited.insert(&queue).second) continue;
    finding.evidence.push_back(EvidenceOfSend(
        situation, queue, false, DifferenceText(situation.job.processes[index], receive, queue)));
    if (std::exchange(told, true)) continue;
    const Process& receiver = situation.job.processes[index];
    const auto envelope = [&](int32_t tag, uint32_t comm) {
      return model::TagText(tag) +
             (queue.comm == receive.comm ? "" : " on " + model::CommName(receiver, comm));
    };
    finding.summary += fmt::format(
        " Rank {} expects {}, but {} sent {}.", receiver.rank, envelope(receive.tag, receive.comm),
        GroupName(situation.job, {queue.sender}), envelope(queue.sent->tag, queue.comm));
  }
}

std::vector<ProcessIndex> ProcessesOf(const std::vector<Position>& side) {
  std::vector<ProcessIndex> processes;
  std::ranges::transform(side, std::back_inserter(processes), &Position::process);
  std::ranges::sort(processes);
  return processes;
}

// The first respect in which `own` differs from `other`.
std::string ClaimText(const model::Job& job, const Position& own, const Position& other) {
  if (!own.call) return "made another call";
  const std::string& name = job.processes[own.process].op(own.call->op).name;
  std::string called = "called " + model::Printable(name);
  if (!other.call || name != job.processes[other.process].op(other.call->op).name) return called;
  if (own.call->peer != other.call->peer) {
    return fmt::format("{} with {} as its root", called, model::PeerText(own.call->peer));
  }
  if (own.call->reduction != other.call->reduction) {
    return fmt::format("{} with {}", called, model::Name(own.call->reduction));
  }
  return own.call->bytes == kUnknownBytes
             ? called
             : fmt::format("{} with {}", called, model::CountText(own.call->bytes, "byte"));
}

}  // namespace

Evidence EvidenceOf(const Situation& situation, ProcessIndex process, const Operation& operation,
                    std::string note) {
  const Process& self = situation.job.processes[process];
  Evidence row{process,
               model::Printable(self.op(operation.op).name),
               OperationText(self, operation),
               model::SiteText(self, operation.site),
               std::move(note),
               CallersOf(self, operation.site)};
  if (const std::optional<CodeLocation> place = PlaceOfCurrent(situation, process, operation)) {
    Locate(row, *place);
  } else if (const int32_t module = self.sites[operation.site].frame.module;
             module >= 0 && model::IsInterpreter(self.modules[module].path)) {
    row.site = "Python's exit";
  }
  return row;
}

Evidence EvidenceOfSend(const Situation& situation, const Queue& queue, bool largest,
                        std::string note) {
  const model::Channel& sent = *queue.sent;
  const model::SiteId site = largest ? sent.largest_send_site : sent.last_send_site;
  const Operation send{.kind = OpKind::kSend,
                       .op = situation.job.processes[queue.sender].sites[site].op,
                       .site = site,
                       .comm = sent.comm,
                       .peer = sent.peer,
                       .tag = sent.tag,
                       .bytes = largest ? sent.largest_send_bytes : sent.last_send_bytes};
  return EvidenceOf(situation, queue.sender, send, std::move(note));
}

void AddState(const Situation& situation, ProcessIndex process, Finding& finding) {
  const Activity& activity = situation.activities[process];
  if (!situation.waits.of[process].empty()) {
    AddWaits(situation, process, finding);
    if (activity.other_threads != OtherThreads::kNone) {
      AddThreadsOutsideMpi(situation, process, finding);
    }
    return;
  }
  // Past MPI_Finalize, a process that still lives is in its own code too.
  const bool lingers = situation.job.processes[process].mpi_phase == MpiPhase::kFinalized &&
                       situation.ends.of[process].kind != EndKind::kFinished;
  const bool was_on_its_way = situation.job.processes[process].mpi_phase == MpiPhase::kNotStarted &&
                              activity.stance != Stance::kRunning;
  if (activity.stance == Stance::kOutside || lingers || was_on_its_way) {
    AddThreadsOutsideMpi(situation, process, finding);
  }
  AddLastCall(situation, process, finding);
}

void AddStatesOfTheRest(const Situation& situation, Finding& finding) {
  std::vector<bool> cited(situation.job.processes.size());
  for (const Evidence& row : finding.evidence) cited[row.process] = true;
  for (const ProcessIndex index : situation.roster.members()) {
    if (!cited[index]) AddState(situation, index, finding);
  }
}

void AddStatesInFull(const Situation& situation, const std::vector<ProcessIndex>& waiters,
                     Finding& finding) {
  for (const ProcessIndex index : waiters) {
    AddState(situation, index, finding);
    for (const Wait& wait : situation.waits.of[index]) {
      for (const Need& need : wait.needs | std::views::take(kMostPerProcess)) {
        if (finding.notes.size() < kMostPerProcess) {
          NoteWhereItWasMade(situation.job.processes[index], need.operation.comm, finding);
        }
        if (wait.call.kind != OpKind::kWait || need.operation.site == wait.call.site) continue;
        finding.evidence.push_back(
            EvidenceOf(situation, index, need.operation,
                       need.unmatched ? "its request, not matched" : "its request, not finished"));
      }
    }
  }
}

bool AddNearMissesAndTheRest(const Situation& situation, const std::vector<ProcessIndex>& waiters,
                             Finding& finding) {
  // The rest is found first, or a near miss would count as its sender's state.
  std::vector<Evidence>& rows = finding.evidence;
  const auto rest = std::ssize(rows);
  AddStatesOfTheRest(situation, finding);
  const auto misses = std::ssize(rows);
  bool told = false;
  for (const ProcessIndex index : waiters) {
    std::set<const Queue*> cited;
    bool tried_wildcard = false;  // It looks at every queue, and there may be thousands of both.
    for (const Wait& wait : situation.waits.of[index]) {
      for (const Need& need : wait.needs) {
        if (!need.unmatched || need.operation.kind == OpKind::kSend) continue;
        if (need.operation.peer == kAnyPeer && std::exchange(tried_wildcard, true)) continue;
        AddNearMissesOf(situation, index, need.operation, cited, told, finding);
      }
    }
  }
  std::rotate(rows.begin() + rest, rows.begin() + misses, rows.end());
  return std::ssize(rows) > misses;
}

std::string BlockedText(const Situation& situation, ProcessIndex process,
                        const model::Stack& stack) {
  std::string text = model::Printable(stack.blocked_on);
  if (stack.lock_holder == 0) return text;
  const model::Job& job = situation.job;
  for (const ProcessIndex index : situation.roster.members()) {
    if (job.processes[index].dump.pid == stack.lock_holder &&
        situation.clocks.HostOf(index) == situation.clocks.HostOf(process)) {
      return text + ", which " + GroupName(job, {index}) + " holds";
    }
  }
  return fmt::format("{}, which process {} holds", text, stack.lock_holder);
}

std::string OverdueText(const Situation& situation, const std::vector<ProcessIndex>& waiters) {
  const auto duration = [&](ProcessIndex index) { return situation.activities[index].Duration(); };
  const ProcessIndex longest = std::ranges::max(waiters, {}, duration);
  const Wait& wait = situation.waits.of[longest].front();
  const std::string whom = wait.needs.empty() ? "" : " for " + wait.needs.front().whom;
  return fmt::format("{} had waited {} in {}{}", Subject(situation, {longest}),
                     model::DurationText(duration(longest)),
                     model::Printable(situation.job.processes[longest].op(wait.call.op).name),
                     whom);
}

void AddSides(const Situation& situation, const Disagreement& disagreement, Finding& finding) {
  for (const std::vector<Position>& side : disagreement.sides) {
    for (const Position& position : side) {
      if (position.call) {
        finding.evidence.push_back(EvidenceOf(situation, position.process, *position.call));
      }
    }
  }
}

std::string DisagreementText(const Situation& situation, const Disagreement& disagreement) {
  const model::Job& job = situation.job;
  const auto& sides = disagreement.sides;
  const Position& sample = sides.front().front();
  const std::string comm = model::CommName(job.processes[sample.process], sample.row->comm);
  if (!disagreement.placed) {
    return fmt::format("one of the first {} on {}, which the record no longer holds",
                       model::CountText(disagreement.number, "collective"), comm);
  }
  std::string text = fmt::format("collective #{} on {}: ", disagreement.number, comm);
  for (size_t i = 0; i < std::min(sides.size(), kMostPerProcess); ++i) {
    const Position& other = (i + 1 == sides.size() ? sides.front() : sides.back()).front();
    text += fmt::format("{}{} {}", i == 0 ? "" : ", ", GroupPhrase(job, ProcessesOf(sides[i])),
                        ClaimText(job, sides[i].front(), other));
  }
  return sides.size() > kMostPerProcess ? text + ", and so on" : text;
}

bool IsLive(const Situation& situation) {
  return !situation.ends.first &&
         std::ranges::any_of(situation.roster.members(), [&](ProcessIndex index) {
           return situation.ends.of[index].kind == EndKind::kAlive;
         });
}

void NoteWhereItWasMade(const Process& process, uint32_t comm, Finding& finding) {
  const model::Comm* row = model::FindComm(process, comm);
  if (row == nullptr || !row->name.empty()) return;
  const std::string site = model::SiteText(process, row->site);
  if (site.empty()) return;
  std::string note = fmt::format("The {} was made at {}.", model::CommName(process, comm), site);
  if (std::ranges::find(finding.notes, note) == finding.notes.end()) {
    finding.notes.push_back(std::move(note));
  }
}

void NoteFate(const Situation& situation, Finding& finding) {
  const std::optional<ProcessIndex> first = situation.ends.FirstIf(EndKind::kKilled);
  if (!first) return;
  const model::Death& death = *situation.job.processes[*first].dump.death;
  if (death.out_of_memory) {
    finding.notes.push_back("Then " + GroupName(situation.job, {*first}) + " ran out of memory.");
  } else {
    const int32_t signal = situation.ends.of[*first].signal;
    finding.notes.push_back(signal != 0
                                ? "Then the job was killed by " + model::SignalName(signal) + "."
                                : "Then the job was ended from outside.");
  }
}

void NoteMissingRanks(const Situation& situation, Finding& finding) {
  if (const std::vector<ProcessIndex> stale = OutOfDate(situation); !stale.empty()) {
    finding.notes.push_back(
        fmt::format("The record of {} stops earlier, and the trouble may have begun there.",
                    GroupPhrase(situation.job, stale)));
  }
  const size_t unrecorded = situation.roster.missing() - RanksBeforeMpi(situation.job).size();
  if (unrecorded == 0) return;
  finding.notes.push_back(
      fmt::format("There is no record of {} of the {} ranks, where the trouble may have begun.",
                  unrecorded, situation.job.world_size));
}

void AddRivals(const Situation& situation, Finding& finding) {
  const Ends& ends = situation.ends;
  if (ends.rivals.empty()) return;
  const EndKind kind = ends.of[*ends.first].kind;
  model::DurationNs error = 0;
  bool all_killed = kind != EndKind::kKilled;
  for (const ProcessIndex rival : ends.rivals) {
    error = std::max(error, situation.clocks.ErrorBetween(rival, *ends.first, ends.moment));
    all_killed = all_killed && ends.of[rival].kind == EndKind::kKilled;
    if (ends.of[rival].kind == kind && !finding.culprits.empty()) finding.culprits.push_back(rival);
  }
  std::ranges::sort(finding.culprits);
  finding.notes.push_back(fmt::format(
      "Which rank ended first is not certain: {} ended on {} at nearly the same time as {}, too "
      "close to order; the clocks agree to within {}.{}",
      GroupPhrase(situation.job, ends.rivals),
      ends.rivals.size() == 1 ? "another host" : "other hosts",
      GroupName(situation.job, {*ends.first}), model::DurationText(error),
      all_killed ? " A kill is taken to be the launcher's clean-up." : ""));
}

model::DurationNs CommonDuration(const Situation& situation,
                                 const std::vector<ProcessIndex>& processes) {
  // Dumps of a live job are taken at different times, and a wait lasts until the newest.
  model::TimeNs since = 0;
  model::TimeNs until = 0;
  for (const ProcessIndex index : processes) {
    since = std::max(since, situation.activities[index].since);
    until = std::max(until, situation.activities[index].until);
  }
  return until - since;
}

std::string OneLine(std::string_view untrusted) {
  std::string text;
  for (const char c : untrusted) {
    const bool blank = c == ' ' || c == '\n' || c == '\t';
    if (!blank || (!text.empty() && text.back() != ' ')) text += blank ? ' ' : c;
  }
  if (text.ends_with(' ')) text.pop_back();
  return model::Printable(text);
}

}  // namespace uctrace::analysis
