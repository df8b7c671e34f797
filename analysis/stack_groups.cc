#include "analysis/stack_groups.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <span>
#include <unordered_map>
#include <utility>

#include "analysis/totals/label_totals.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

void AppendPlace(const Process& process, const model::Frame& frame, std::string& key) {
  if (frame.pc == 0) key += model::FrameText(process, frame);  // A line of a script.
  uint64_t offset = frame.pc;
  if (frame.module >= 0) {
    const model::Module& module = process.modules[frame.module];
    key += module.build_id.empty() ? module.path : module.build_id;
    offset -= module.bias;
  }
  key.append("+").append(std::to_string(offset)).append(" ");
}

// A rank that waits polls, and is at another place inside MPI each time that it is looked at. So
// the frames of a process that lives, or was ended from outside, count only from the application's
// call outwards.
std::span<const model::Frame> TellingFrames(const Process& process, const model::Stack& stack) {
  if (process.dump.death && !(process.fault && !model::IsFaultSignal(process.fault->signal)))
    return stack.frames;
  for (const LastCall& call : LastCalls(process)) {
    if (call.thread->tid != stack.tid || call.relation == "after") continue;
    const uint64_t site = process.sites[call.event->site].frame.pc;
    const auto frame = std::ranges::find(stack.frames, site, &model::Frame::pc);
    if (frame != stack.frames.end()) return {frame, stack.frames.end()};
  }
  return stack.frames;
}

std::string GroupKey(const model::Job& job, ProcessIndex index) {
  const Process& process = job.processes[index];
  std::string key = StateText(process);
  if (const Process* source = StackSource(job, index); source != nullptr) {
    for (const model::Stack& stack : source->dump.stacks) {
      key += source == &process ? "\nnow " : "\nearlier ";
      for (const model::Frame& frame : TellingFrames(*source, stack))
        AppendPlace(*source, frame, key);
    }
  }
  if (process.dump.stacks.empty()) key += WhyNoStack(process);
  for (const LastCall& call : LastCalls(process)) {
    key.append("\n").append(call.relation).append(process.op(call.event->op).name);
    AppendPlace(process, process.sites[call.event->site].frame, key);
  }
  return key + OpenRegionsText(process);
}

// Lower comes first.
std::pair<int, model::TimeNs> Urgency(const Process& process) {
  const auto& death = process.dump.death;
  if (!death) return {2, 0};
  if (death->exit_code == 0) return {3, 0};
  if (process.fault && model::IsFaultSignal(process.fault->signal) && !process.dump.stacks.empty())
    return {0, process.fault->time};
  return {1, death->time};
}

}  // namespace

const Process* StackSource(const model::Job& job, ProcessIndex index) {
  const Process& process = job.processes[index];
  if (!process.dump.stacks.empty()) return &process;
  // Where a process once was says nothing about one that went on to finish.
  if (process.dump.kind == model::DumpKind::kExit && process.mpi_phase == MpiPhase::kFinalized) {
    return nullptr;
  }
  if (index >= job.earlier.size()) return nullptr;
  const auto& earlier = job.earlier[index];
  return earlier ? &*earlier : nullptr;
}

std::string StateText(const Process& process) {
  if (!process.dump.death) {
    return (process.dump.stopped ? "stopped when dumped (" : "running when dumped (") +
           std::string(model::Name(process.dump.reason)) + ")";
  }
  return model::DeathText(*process.dump.death);
}

std::string WhyNoStack(const Process& process) {
  const auto& death = process.dump.death;
  if (!death) return "none was taken for this dump";
  if (death->exit_code) return *death->exit_code == 0 ? "it ended well" : "its exit was not seen";
  if (death->signal == SIGKILL || death->out_of_memory) return "SIGKILL cannot be caught";
  if (!death->signal) return "it vanished without notice, as after SIGKILL";
  return "the agent did not see the " + model::SignalName(*death->signal);
}

std::vector<LastCall> LastCalls(const Process& process) {
  std::vector<LastCall> calls;
  for (const model::Thread& thread : process.threads) {
    const bool inside = thread.inside && thread.call;
    if (!inside && !thread.polls.empty()) {
      for (const model::Event& poll : thread.polls) calls.push_back({&thread, &poll, "polling"});
    } else if (thread.call && thread.call->op != 0) {
      calls.push_back({&thread, &*thread.call, inside ? "inside" : "after"});
    }
  }
  return calls;
}

std::string ArgumentsOf(const Process& process, const LastCall& call) {
  model::Event entered = *call.event;
  if (call.relation == "after") entered.flags |= kFlagUntimed;  // Its duration is only in the ring.
  return model::ArgumentsText(process, entered);
}

std::vector<std::vector<ProcessIndex>> GroupByStack(const model::Job& job,
                                                    const std::vector<ProcessIndex>& processes) {
  struct Group {
    std::pair<int, model::TimeNs> urgency;
    std::vector<ProcessIndex> members;
  };
  std::vector<Group> groups;
  std::unordered_map<std::string, size_t> by_key;
  for (const ProcessIndex index : processes) {
    const auto urgency = Urgency(job.processes[index]);
    const auto [entry, fresh] = by_key.try_emplace(GroupKey(job, index), groups.size());
    if (fresh) groups.push_back({urgency, {}});
    Group& group = groups[entry->second];
    group.urgency = std::min(group.urgency, urgency);
    group.members.push_back(index);
  }
  std::ranges::stable_sort(groups, {}, &Group::urgency);
  std::vector<std::vector<ProcessIndex>> members;
  members.reserve(groups.size());
  for (Group& group : groups) members.push_back(std::move(group.members));
  return members;
}

Recursion RecursionAt(const std::vector<model::Frame>& frames, size_t first) {
  constexpr size_t kLongestPeriod = 16;
  constexpr size_t kLeastRepeats = 3;
  for (size_t period = 1; period <= std::min(first, kLongestPeriod); ++period) {
    size_t end = first;
    while (end < frames.size() && frames[end].pc != 0 && frames[end].pc == frames[end - period].pc)
      ++end;
    if (end - first >= kLeastRepeats * period) return {period, end - first};
  }
  return {};
}

}  // namespace uctrace::analysis
