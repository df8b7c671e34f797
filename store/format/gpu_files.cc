#include "store/format/gpu_files.h"

#include <fmt/core.h>

#include <array>

#include "model/facts.h"
#include "model/gpu_match.h"
#include "model/text.h"
#include "model/xid.h"
#include "store/format/layout.h"

namespace uctrace::store {
namespace {

using model::GpuState;

constexpr std::string_view kGpuFilePrefix = "schedule_tracer_ts_";
constexpr std::string_view kGpuFileSuffix = ".txt";
constexpr size_t kMostFiles = 16;
constexpr char kUnknown[] = "unknown";

// "GPU-8f6e…". Unlike any number, it means the same GPU in every process and on every day.
bool IsUuid(std::string_view text) {
  constexpr size_t kLength = 40;
  return text.size() == kLength && (text.starts_with("GPU-") || text.starts_with("MIG-")) &&
         text.find_first_not_of("0123456789abcdef-", 4) == std::string_view::npos;
}

void AddGpuField(std::string& text, std::string_view name, std::string_view untrusted) {
  text += fmt::format("{}: {}\n", name, untrusted.empty() ? kUnknown : model::Printable(untrusted));
}

// These give an empty text for what is not known.
std::string IndexText(int32_t index) { return index < 0 ? "" : std::to_string(index); }

std::string NumberText(const std::optional<uint64_t>& number, std::string_view unit = "") {
  return number ? fmt::format("{}{}", *number, unit) : "";
}

std::string MemoryText(const GpuState& gpu) {
  if (!gpu.memory_used || !gpu.memory_total) return "";
  return model::SizeText(*gpu.memory_used) + " used of " + model::SizeText(*gpu.memory_total);
}

std::string ThrottlingText(const std::optional<uint64_t>& reasons) {
  // In the order of NVML's bits.
  constexpr std::array kReasons = {"idle",
                                   "application clock setting",
                                   "power cap",
                                   "hardware slowdown",
                                   "sync boost",
                                   "too hot (software)",
                                   "too hot (hardware)",
                                   "power brake",
                                   "display clock setting"};
  if (!reasons) return "";
  std::string text;
  for (size_t bit = 0; bit < 64; ++bit) {
    if ((*reasons >> bit & 1) == 0) continue;
    text += text.empty() ? "" : ", ";
    text += bit < kReasons.size() ? kReasons[bit] : model::HexText(uint64_t{1} << bit);
  }
  return text.empty() ? "none" : text;
}

void AddErrors(const GpuState& gpu, std::string& text) {
  if (gpu.errors.empty()) text += "none was heard\n";
  for (const model::GpuError& error : gpu.errors) {
    const model::XidMeaning meaning = model::MeaningOfXid(error.xid);
    text += fmt::format("{} Xid {}: {}; it {}\n", model::PreciseTimeText(error.time), error.xid,
                        meaning.text, model::CauseText(meaning.cause));
  }
}

void AddProcesses(const GpuState& gpu, int32_t own_pid, std::string& text) {
  if (!gpu.processes || gpu.processes->empty()) {
    text += fmt::format("{}\n", gpu.processes ? "none" : kUnknown);
    return;
  }
  for (const model::GpuProcess& process : *gpu.processes) {
    if (process.pid == 0) {
      text += "processes of other users, or that have just ended\n";
    } else {
      AddGpuField(text,
                  fmt::format("pid {}{}", process.pid, process.pid == own_pid ? " (this one)" : ""),
                  process.memory ? model::SizeText(*process.memory) : "");
    }
  }
}

std::string TextOf(const model::Process& process, const model::Gpu& used, const GpuState& gpu) {
  std::string text = "[device]\n";
  AddGpuField(text, "name", used.name.empty() ? gpu.name : used.name);
  AddGpuField(text, "uuid", used.uuid);
  AddGpuField(text, "pci", used.pci);
  AddGpuField(text, "index in nvidia-smi", IndexText(gpu.index));
  AddGpuField(text, "ordinal in this process", IndexText(used.ordinal));
  AddGpuField(text, "numa node", IndexText(gpu.numa));
  AddGpuField(text, "host", process.Fact(fact::kHost));
  AddGpuField(text, "dumped", model::PreciseTimeText(process.dump.time));
  if (gpu.lost)
    AddGpuField(text, "lost", "it has fallen off the bus, or is otherwise out of reach");
  if (!gpu.trouble.empty()) AddGpuField(text, "incomplete", gpu.trouble);
  text += "\n[xid errors]\n";
  AddErrors(gpu, text);
  text += "\n[state]\n";
  AddGpuField(text, "corrected ECC errors", NumberText(gpu.corrected_ecc));
  AddGpuField(text, "uncorrected ECC errors", NumberText(gpu.uncorrected_ecc));
  AddGpuField(text, "memory", MemoryText(gpu));
  AddGpuField(text, "utilisation", NumberText(gpu.utilisation, "%"));
  AddGpuField(text, "throttling", ThrottlingText(gpu.throttling));
  text += "\n[processes]\n";
  AddProcesses(gpu, PidOf(process), text);
  return text;
}

}  // namespace

std::map<std::string, std::string> GpuFiles(const model::Process& process) {
  std::map<std::string, std::string> files;
  if (process.dump.kind == model::DumpKind::kExit) return files;
  for (const model::Gpu& used : model::UsedGpus(process)) {
    const GpuState* gpu = model::FindState(process.dump.hardware, used);
    if (gpu == nullptr || !IsUuid(used.uuid) || files.size() == kMostFiles) continue;
    files.emplace(fmt::format("{}{}{}", kGpuFilePrefix, used.uuid, kGpuFileSuffix),
                  TextOf(process, used, *gpu));
  }
  return files;
}

bool IsGpuFileName(std::string_view name) {
  if (!name.starts_with(kGpuFilePrefix) || !name.ends_with(kGpuFileSuffix)) return false;
  name.remove_suffix(kGpuFileSuffix.size());
  return IsUuid(name.substr(kGpuFilePrefix.size()));
}

}  // namespace uctrace::store
