#include <csignal>
#include <filesystem>
#include <set>

#include "analysis/names.h"
#include "analysis/stack_groups.h"
#include "analysis/totals/label_totals.h"
#include "cli/print/table.h"
#include "cli/views/stack.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using model::HexText;
using model::Printable;
using model::Process;

std::string SourceText(const model::SourceLocation& source) {
  std::string text = source.function.empty() ? "??" : source.function;
  if (!source.file.empty()) text += " at " + source.file;
  if (!source.file.empty() && source.line != 0) text += fmt::format(":{}", source.line);
  return Printable(text);
}

// The offset is the address in the file, which addr2line takes.
std::string AddressText(const Process& process, const model::Frame& frame) {
  if (frame.module < 0) return HexText(frame.pc);
  const model::Module& module = process.modules[frame.module];
  return Printable(std::filesystem::path(module.path).filename().native()) + "+" +
         HexText(frame.pc - module.bias);
}

bool IsInAgent(const Process& process, const model::Frame& frame) {
  return frame.module >= 0 && process.modules[frame.module].path.ends_with("/libuctrace.so");
}

void PrintFrame(const Process& process, const model::Frame& frame, size_t number, Output& out) {
  if (frame.pc == 0 && !frame.locations.empty()) {
    return out.Print("    #{:<3} {}  (Python)\n", number, SourceText(frame.locations[0]));
  }
  // The agent's functions would bury the program's. Where it was itself running, they are shown.
  if (number > 0 && IsInAgent(process, frame)) {
    return out.Print("    #{:<3} uctrace's wrapper  ({})\n", number, AddressText(process, frame));
  }
  const auto& locations = frame.locations;
  for (size_t i = 0; i + 1 < locations.size(); ++i) {
    out.Print("    #{:<3} {}  (inlined)\n", number, SourceText(locations[i]));
  }
  out.Print("    #{:<3} {}  ({})\n", number,
            locations.empty() ? "??" : SourceText(locations.back()), AddressText(process, frame));
}

void PrintStack(const Process& process, const model::Stack& stack, Output& out) {
  out.Print("  Thread {}{}{}\n", stack.tid,
            stack.thread_name.empty() ? "" : " (" + Printable(stack.thread_name) + ")",
            stack.blocked_on.empty() ? "" : ", " + Printable(stack.blocked_on));
  for (size_t number = 0; number < stack.frames.size();) {
    const analysis::Recursion recursion = analysis::RecursionAt(stack.frames, number);
    if (recursion.count == 0) {
      PrintFrame(process, stack.frames[number], number, out);
      ++number;
      continue;
    }
    const std::string from =
        recursion.period == 1 ? "" : fmt::format("#{} to ", number - recursion.period);
    out.Print("    ...  {} more frames that repeat {}#{}\n", recursion.count, from, number - 1);
    number += recursion.count;
  }
  if (!stack.cut_short.empty()) out.Print("    ...  cut short: {}\n", Printable(stack.cut_short));
}

void PrintModules(const Process& process, Output& out) {
  Table table({{"MODULE"}, {"BASE"}, {"BUILD ID"}}, /*indent=*/2);
  std::set<int32_t> seen;
  for (const model::Stack& stack : process.dump.stacks) {
    for (const model::Frame& frame : stack.frames) {
      if (frame.module < 0 || !seen.insert(frame.module).second) continue;
      const model::Module& module = process.modules[frame.module];
      table.Add({module.path, HexText(module.start), module.build_id});
    }
  }
  table.Print(out);
}

void PrintFault(const Process& process, Output& out) {
  if (!process.fault || !process.dump.death || process.dump.stacks.empty()) return;
  const model::Fault& fault = *process.fault;
  std::string cause;
  if (fault.code > 0 && fault.code != SI_KERNEL) cause = " at address " + HexText(fault.address);
  if (fault.code <= 0 && fault.sender_pid != 0) {
    cause = fault.sender_pid == process.own_pid ? " from the process itself"
                                                : fmt::format(" from pid {}", fault.sender_pid);
  }
  out.Print("  {}{}, {}\n", model::SignalName(fault.signal), cause,
            model::PreciseTimeText(fault.time));
}

void PrintLastCalls(const Process& process, Output& out) {
  const auto calls = analysis::LastCalls(process);
  for (const analysis::LastCall& call : calls) {
    const auto& [thread, event, relation] = call;
    const bool several = calls.front().thread != calls.back().thread;
    const std::string site = model::SiteText(process, event->site);
    const std::string arguments = analysis::ArgumentsOf(process, call);
    out.Print("  {} {} {}{}{}\n", several ? fmt::format("Thread {} was", thread->tid) : "It was",
              relation == "after" ? "last in" : relation, Printable(process.op(event->op).name),
              site.empty() ? "" : " at " + site, arguments.empty() ? "" : ": " + arguments);
  }
}

void PrintGroup(const model::Job& job, const std::vector<analysis::ProcessIndex>& group,
                Output& out) {
  const Process& process = job.processes[group[0]];
  const std::string place = process.rank >= 0 ? " (" + analysis::HostAndPid(process) + ")" : "";
  out.Print("\n{}{}: {}\n", analysis::GroupName(job, group), group.size() == 1 ? place : "",
            analysis::StateText(process));
  if (group.size() > 1) {
    out.Print("  Shown for {}{}\n", analysis::GroupName(job, {group[0]}), place);
  }
  PrintFault(process, out);
  if (process.dump.stacks.empty()) out.Print("  No stack: {}\n", analysis::WhyNoStack(process));
  PrintLastCalls(process, out);
  if (const std::string regions = analysis::OpenRegionsText(process); !regions.empty()) {
    out.Print("  Open regions: {}\n", regions);
  }
  for (const std::string& note : process.dump.notes) out.Print("  Note: {}\n", Printable(note));

  const Process* source = analysis::StackSource(job, group[0]);
  if (source == nullptr) return;
  if (source != &process) {
    out.Print("  From an earlier dump, of {}:\n", model::TimeText(source->dump.time));
  }
  for (const model::Stack& stack : source->dump.stacks) PrintStack(*source, stack, out);
  PrintModules(*source, out);
}

}  // namespace

void PrintStacks(const model::Job& job, const StackGroups& groups, Output& out) {
  for (const auto& group : groups) PrintGroup(job, group, out);
}

}  // namespace uctrace::cli
