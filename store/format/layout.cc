#include "store/format/layout.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/facts.h"
#include "model/text.h"
#include "store/format/gpu_files.h"
#include "store/format/record_files.h"

namespace uctrace::store {
namespace {

constexpr size_t kLongestProgramName = 64;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// A name holds no minus sign, whatever a segment claims.
uint32_t Unsigned(int32_t number) { return static_cast<uint32_t>(number); }

std::string SafeProgramName(std::string_view path) {
  std::string name(path.substr(path.rfind('/') + 1, kLongestProgramName));
  const auto is_unsafe = [](char c) {
    const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    return !letter && !IsDigit(c) && c != '.' && c != '-' && c != '+';
  };
  std::ranges::replace_if(name, is_unsafe, '_');
  return name.empty() ? "unknown" : name;
}

bool HasNumbersAfter(std::string_view name, std::string_view prefix) {
  return name.size() > prefix.size() && name.starts_with(prefix) &&
         std::ranges::all_of(name.substr(prefix.size()),
                             [](char c) { return IsDigit(c) || c == '_'; });
}

// The inverse of StackcoreFileName.
bool IsStackcoreFileName(std::string_view name) {
  constexpr std::string_view kPrefix = "stackcore_tracer_";
  constexpr std::string_view kSuffix = ".txt";
  constexpr size_t kTimeDigits = 20;
  if (!name.starts_with(kPrefix) || !name.ends_with(kSuffix)) return false;
  name.remove_suffix(kSuffix.size());
  const std::string_view time = name.substr(name.rfind('_') + 1);
  return time.size() == kTimeDigits && std::ranges::all_of(time, IsDigit) &&
         IsDigit(name[kPrefix.size()]);
}

int32_t DyingThread(const model::Process& process) {
  if (const model::Fault* fault = FatalFault(process)) return fault->tid;
  return process.dump.stacks.empty() ? PidOf(process) : process.dump.stacks.front().tid;
}

}  // namespace

std::string TraceDirectoryName(const model::Process& process) {
  return fmt::format("trace_{}_{}_{}", Unsigned(process.loader_pgid), Unsigned(process.loader_pid),
                     model::CompactTimeText(process.loader_time));
}

std::string EventDirectoryName(const model::Process& process, model::TimeNs time) {
  return fmt::format("{}_event_{}_{}", model::Name(process.dump.kind), Unsigned(PidOf(process)),
                     model::CompactTimeText(time));
}

std::string BinaryFileName(Layer layer) {
  return fmt::format("schedule_tracer_{}.bin", model::Name(layer));
}

std::string StackcoreFileName(const model::Process& process) {
  const int32_t signal = process.dump.death.value_or(model::Death{}).signal.value_or(0);
  return fmt::format("stackcore_tracer_{}_{}_{}_{}.txt", Unsigned(signal),
                     Unsigned(DyingThread(process)), SafeProgramName(process.Fact(fact::kProgram)),
                     model::CompactTimeText(process.dump.time));
}

bool IsTraceDirectoryName(std::string_view name) { return HasNumbersAfter(name, kTracePrefix); }

bool IsEventDirectoryName(std::string_view name) {
  return HasNumbersAfter(name, kSchedulePrefix) || HasNumbersAfter(name, "stackcore_event_") ||
         HasNumbersAfter(name, "exit_event_");
}

bool IsEventFileName(std::string_view name) {
  return name == kManifestFile || name == kTraceFile || IsStackcoreFileName(name) ||
         IsGpuFileName(name) || IsRecordFileName(name);
}

int32_t PidOf(const model::Process& process) {
  return process.dump.pid > 0 ? process.dump.pid : process.own_pid;
}

const model::Fault* FatalFault(const model::Process& process) {
  const std::optional<model::Death>& death = process.dump.death;
  if (!process.fault || !death) return nullptr;
  // Before format 1.2, a handler that had jumped away looked as if it still ran.
  const bool in_handler = !process.fault->handler_returned && !process.threads.empty() &&
                          process.threads.front().longest_wait;
  return in_handler || death->signal == process.fault->signal ? &*process.fault : nullptr;
}

}  // namespace uctrace::store
