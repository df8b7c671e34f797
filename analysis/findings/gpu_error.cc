// An Xid error of a GPU that the job used, or the GPU's loss, shortly before the job failed.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/names.h"
#include "analysis/totals/gpus.h"
#include "model/facts.h"
#include "model/text.h"
#include "model/xid.h"

namespace uctrace::analysis {
namespace {

using model::XidCause;

constexpr model::DurationNs kShortly = 60 * kSecond;
// An Xid has the time at which the daemon heard of it, and its victim may have died by then.
constexpr model::DurationNs kHearingDelay = kSecond;
// A fault ends its context, so a program that checks for errors stops soon after its own.
constexpr model::DurationNs kLongestUnnoticed = 5 * kSecond;

struct Incident {
  std::string name;  // "GPU 1 (0000:3b:00.0) of node7"
  std::vector<ProcessIndex> users;
  std::map<model::TimeNs, uint64_t> xids;  // On the job's clock.
  bool lost = false;
  bool has_strangers = false;
};

// What explains most: the first of the errors with the gravest cause.
struct Lead {
  XidCause cause = XidCause::kAftermath;
  model::TimeNs time = 0;  // 0 for a loss without an Xid.
  uint64_t xid = 0;
};

bool IsStalled(const Situation& situation) {
  return std::ranges::any_of(situation.roster.members(), [&](ProcessIndex index) {
    const Activity& activity = situation.activities[index];
    return situation.job.processes[index].dump.reason == model::DumpReason::kStall ||
           (activity.stance == Stance::kWaiting && activity.IsStalled());
  });
}

// From shortly before the process's last step in MPI: it may have sat in a CUDA call ever since.
// What follows the first death is left out, since the end of one process can fault its peers.
bool IsTimely(const Situation& situation, ProcessIndex index, model::TimeNs local) {
  const Ends& ends = situation.ends;
  const model::TimeNs time = situation.clocks.JobTime(index, local);
  if (local < situation.job.processes[index].start_time ||
      time < situation.activities[index].since - kShortly) {
    return false;
  }
  if (!ends.first || ends.moment == 0) return true;
  const bool is_victim = index == *ends.first && ends.of[index].kind != EndKind::kKilled;
  return time <= ends.moment + (is_victim ? kHearingDelay : 0) +
                     situation.clocks.ErrorBetween(index, *ends.first, ends.moment);
}

// Whether a process that is not the job's was on the GPU when it was dumped.
bool HasStrangers(const model::Job& job, const model::Process& user, const model::GpuState& gpu) {
  const auto is_stranger = [&](const model::GpuProcess& other) {
    return std::ranges::none_of(job.processes, [&](const model::Process& process) {
      return process.dump.pid == other.pid && MachineOf(process) == MachineOf(user);
    });
  };
  return gpu.processes && std::ranges::any_of(*gpu.processes, is_stranger);
}

Lead LeadOf(const Incident& incident) {
  Lead lead;
  for (const auto& [time, xid] : incident.xids) {
    const XidCause cause = model::MeaningOfXid(xid).cause;
    if (cause > lead.cause) lead = {cause, time, xid};
  }
  return incident.lost && lead.cause != XidCause::kHardware ? Lead{XidCause::kHardware} : lead;
}

std::vector<Incident> FindIncidents(const Situation& situation) {
  std::map<std::pair<Machine, std::string_view>, Incident> by_gpu;
  for (const ProcessIndex index : situation.roster.members()) {
    const model::Process& process = situation.job.processes[index];
    if (situation.ends.of[index].kind == EndKind::kFinished) continue;
    for (const model::Gpu& used : model::UsedGpus(process)) {
      const model::GpuState* gpu = model::FindState(process.dump.hardware, used);
      if (gpu == nullptr || (gpu->errors.empty() && !gpu->lost)) continue;
      Incident& incident = by_gpu[{MachineOf(process), used.uuid}];
      incident.name = GpuName(*gpu) + " of " + model::Printable(process.Fact(fact::kHost));
      incident.users.push_back(index);
      incident.lost |= gpu->lost;
      incident.has_strangers |= HasStrangers(situation.job, process, *gpu);
      for (const model::GpuError& error : gpu->errors) {
        if (!IsTimely(situation, index, error.time)) continue;
        incident.xids[situation.clocks.JobTime(index, error.time)] = error.xid;
      }
    }
  }
  std::vector<Incident> incidents;
  for (auto& [key, incident] : by_gpu) {
    if (LeadOf(incident).cause != XidCause::kAftermath) incidents.push_back(std::move(incident));
  }
  std::ranges::stable_sort(incidents, std::greater(), [](const Incident& incident) {
    const Lead lead = LeadOf(incident);
    return std::pair(lead.cause, -lead.time);
  });
  return incidents;
}

std::string WhenText(const Situation& situation, model::TimeNs time) {
  const Ends& ends = situation.ends;
  if (!ends.first || ends.moment == 0) return "at " + model::TimeText(time);
  const std::string who = GroupPhrase(situation.job, {*ends.first});
  if (time >= ends.moment) return fmt::format("as {} ended", who);
  return fmt::format("{} before {} ended", model::DurationText(ends.moment - time), who);
}

void CiteIncident(const Situation& situation, Incident incident, Finding& finding) {
  // An Xid does not say whose it is, but an application's fault ends only the one that made it.
  const std::optional<ProcessIndex> first = situation.ends.first;
  if (first && LeadOf(incident).cause == XidCause::kApplication &&
      situation.ends.of[*first].kind != EndKind::kKilled &&
      std::ranges::count(incident.users, *first) > 0) {
    incident.users = {*first};
  }
  for (const ProcessIndex index : incident.users) {
    finding.culprits.push_back(index);
    for (const auto& [time, xid] : incident.xids) {
      finding.evidence.push_back({.process = index,
                                  .detail = fmt::format("Xid {} on {}", xid, incident.name),
                                  .note = fmt::format("{}: {}", WhenText(situation, time),
                                                      model::MeaningOfXid(xid).text)});
    }
    if (!incident.lost) continue;
    finding.evidence.push_back({.process = index, .detail = incident.name, .note = "out of reach"});
  }
}

// An Xid names no process, and those that the end of one causes look like any other.
void NoteDoubts(const Situation& situation, const Incident& incident, Finding& finding) {
  const Lead lead = LeadOf(incident);
  if (lead.cause > XidCause::kApplication) return;
  const auto went_on = [&](ProcessIndex index) {
    return situation.activities[index].since > lead.time + kLongestUnnoticed;
  };
  if (incident.has_strangers) {
    finding.notes.emplace_back(
        "That GPU also had processes that may be outside the job: it may be their error.");
  } else if (std::ranges::all_of(incident.users, went_on)) {
    finding.notes.emplace_back(
        "The job went on after it. If the GPU is shared, it may be another job's error.");
  }
  if (situation.ends.first && situation.ends.moment != 0 && lead.time >= situation.ends.moment) {
    finding.notes.emplace_back("It was heard only after that end, and may be an effect of it.");
  }
}

const char* AdviceFor(XidCause cause) {
  switch (cause) {
    case XidCause::kApplication:
      return "Run the program under compute-sanitizer to find the kernel and the line. If the "
             "error keeps to one GPU, have that one tested.";
    case XidCause::kHardware:
    case XidCause::kDriver:
      return "Tell the administrators, and run on other nodes meanwhile: the GPU may need a reset.";
    default:
      return "Run the job on other nodes. If the error comes again, try compute-sanitizer; if not, "
             "tell the administrators.";
  }
}

}  // namespace

std::vector<Finding> FindGpuErrors(const Situation& situation) {
  const std::vector<Incident> incidents = FindIncidents(situation);
  if (incidents.empty() || (!situation.ends.first && !IsStalled(situation))) return {};
  Finding finding = {.kind = FindingKind::kGpuError};
  for (const Incident& incident : incidents) CiteIncident(situation, incident, finding);
  finding.culprits = Distinct(finding.culprits);
  const Incident& worst = incidents.front();
  const Lead lead = LeadOf(worst);
  const std::string what = lead.time == 0 ? "is out of reach, as after it has fallen off the bus"
                                          : fmt::format("reported Xid {} {}: {}", lead.xid,
                                                        WhenText(situation, lead.time),
                                                        model::MeaningOfXid(lead.xid).text);
  finding.summary = fmt::format("{} {}. That {}.", worst.name, what, model::CauseText(lead.cause));
  NoteDoubts(situation, worst, finding);
  finding.advice = AdviceFor(lead.cause);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
