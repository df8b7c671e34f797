#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "model/facts.h"
#include "model/text.h"
#include "store/format/layout.h"
#include "store/format/texts.h"

namespace uctrace::store {
namespace {

using model::Process;

void AddLine(std::string& text, std::string_view untrusted) {
  text.append(model::Printable(untrusted)).append("\n");
}

void AddField(std::string& text, std::string_view name, std::string_view untrusted) {
  if (!untrusted.empty()) AddLine(text, fmt::format("{}: {}", name, untrusted));
}

// A program that is not position-independent has no bias, and begins where it was linked to.
uint64_t BaseOf(const model::Module& module) {
  return module.bias != 0 ? module.bias : module.start;
}

const model::Module* ModuleOf(const Process& process, const model::Frame& frame) {
  const bool known = frame.module >= 0 && frame.module < std::ssize(process.modules);
  return known ? &process.modules[frame.module] : nullptr;
}

void AddFault(const model::Fault& fault, std::string& text) {
  AddField(
      text, "signal",
      fmt::format("{} ({}), code {}", fault.signal, model::SignalName(fault.signal), fault.code));
  AddField(text, "tid", std::to_string(fault.tid));
  if (fault.code > 0) {
    AddField(text, "fault address", model::HexText(fault.address));
  } else {
    AddField(text, "sent by pid", std::to_string(fault.sender_pid));
  }
}

void AddLastCalls(const Process& process, std::string& text) {
  for (const model::Thread& thread : process.threads) {
    if (!thread.call || thread.ended) continue;
    const std::string site = model::SiteText(process, thread.call->site);
    AddField(text, fmt::format("thread {}", thread.tid),
             fmt::format("{} {}{}{}", thread.inside ? "inside" : "after",
                         process.op(thread.call->op).name, site.empty() ? "" : " at ", site));
  }
}

void AddModulesOfStacks(const Process& process, std::string& text) {
  std::set<const model::Module*> modules;
  for (const model::Stack& stack : process.dump.stacks) {
    for (const model::Frame& frame : stack.frames) modules.insert(ModuleOf(process, frame));
  }
  modules.erase(nullptr);
  for (const model::Module* module : modules) {
    AddField(text, "module",
             fmt::format("0x{:016x} {} (build id {})", BaseOf(*module), module->path,
                         module->build_id.empty() ? "none" : module->build_id));
  }
}

void AddProcess(const Process& process, std::string& text) {
  const model::Death death = process.dump.death.value_or(model::Death{});
  AddField(text, "program", process.Fact(fact::kProgram));
  AddField(text, "host", process.Fact(fact::kHost));
  AddField(text, "pid", std::to_string(PidOf(process)));
  if (process.rank >= 0) {
    AddField(text, "rank", fmt::format("{} of {}", process.rank, process.world_size));
  }
  AddField(text, "started", model::PreciseTimeText(process.start_time));
  if (death.time != 0) AddField(text, "died", model::PreciseTimeText(death.time));
  AddField(text, "end", model::DeathText(death));
  if (const model::Fault* fault = FatalFault(process)) AddFault(*fault, text);
  AddLastCalls(process, text);
  for (const model::Adapter& adapter : process.dump.hardware.adapters) {
    for (const model::Port& port : adapter.ports) {
      AddField(text, "port", model::PortText(adapter, port));
    }
  }
  AddModulesOfStacks(process, text);
  for (const std::string& note : process.dump.notes) AddField(text, "note", note);
}

void AddFrame(const Process& process, const model::Frame& frame, size_t number, std::string& text) {
  const model::Module* module = ModuleOf(process, frame);
  const std::string function = frame.locations.empty() ? "" : frame.locations.back().function;
  AddLine(text,
          fmt::format("#{:02} 0x{:016x} 0x{:016x} {} ({})", number, frame.pc,
                      module != nullptr ? BaseOf(*module) : 0,
                      module != nullptr ? module->path
                                        : (frame.pc == 0 && !function.empty() ? "python" : "??"),
                      function.empty() ? "??" : function));
  for (const model::SourceLocation& location : frame.locations) {
    if (location.file.empty()) continue;
    const bool inlined = &location != &frame.locations.back();
    AddLine(text, fmt::format("    at {}:{}{}", location.file, location.line,
                              inlined ? ", in inlined " + location.function : ""));
  }
}

std::string WhyNoStack(const Process& process) {
  const std::optional<int32_t> signal = process.dump.death.value_or(model::Death{}).signal;
  if (!signal) return "the process vanished without notice, as it does on SIGKILL";
  if (*signal == SIGKILL) return "SIGKILL ends a process before it can note anything";
  if (FatalFault(process) != nullptr) return "it could not be unwound";
  return "the agent's handler did not see this " + model::SignalName(*signal);
}

void AddStacks(const Process& process, std::string& text) {
  const std::vector<model::Stack>& stacks = process.dump.stacks;
  if (stacks.empty()) AddField(text, "no stack", WhyNoStack(process));
  for (const model::Stack& stack : stacks) {
    if (stacks.size() > 1) AddLine(text, fmt::format("thread {} {}", stack.tid, stack.thread_name));
    for (size_t number = 0; number < stack.frames.size(); ++number) {
      AddFrame(process, stack.frames[number], number, text);
    }
    AddField(text, "cut short", stack.cut_short);
  }
}

// Without the kernel's list, the modules that the agent knew are the next best thing.
void AddMaps(const Process& process, std::string_view maps, std::string& text) {
  if (maps.empty()) {
    for (const model::Module& module : process.modules) {
      AddLine(text, fmt::format("{:x}-{:x} {}", module.start, module.end, module.path));
    }
  }
  while (!maps.empty()) {
    const std::string_view line = maps.substr(0, maps.find('\n'));
    AddLine(text, line);
    maps.remove_prefix(std::min(line.size() + 1, maps.size()));
  }
}

}  // namespace

std::string StackcoreText(const Process& process, std::string_view maps) {
  std::string text = "[process]\n";
  AddProcess(process, text);
  text += "\n[stack]\n";
  AddStacks(process, text);
  text += "\n[maps]\n";
  AddMaps(process, maps, text);
  return text;
}

}  // namespace uctrace::store
