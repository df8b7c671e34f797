// Processes that were in the same place when they died or were dumped.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

// The dump that has a process's stacks: its newest, else an earlier one, else null.
const model::Process* StackSource(const model::Job& job, ProcessIndex index);

// "killed by SIGSEGV", "exited with code 0", "running when dumped (requested)".
std::string StateText(const model::Process& process);

// Why its newest dump has no stack.
std::string WhyNoStack(const model::Process& process);

// The call that a thread was inside, or polling, or else had made last.
struct LastCall {
  const model::Thread* thread = nullptr;
  const model::Event* event = nullptr;
  std::string_view relation;  // "inside", "polling" or "after".
};

std::vector<LastCall> LastCalls(const model::Process& process);

// As they were when it was entered.
std::string ArgumentsOf(const model::Process& process, const LastCall& call);

// Groups by state, by frames wherever their modules were loaded, by the sites of the last calls
// and by open regions. Crashes come first, then other abnormal ends, each by the time of its
// earliest member.
std::vector<std::vector<ProcessIndex>> GroupByStack(const model::Job& job,
                                                    const std::vector<ProcessIndex>& processes);

// The frames from `first` on repeat the `period` frames before them, for `count` frames.
struct Recursion {
  size_t period = 0;
  size_t count = 0;  // 0 if there is no repetition worth folding.
};

Recursion RecursionAt(const std::vector<model::Frame>& frames, size_t first);

}  // namespace uctrace::analysis
