#include "daemon/gpu/check.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/gpu/helper_process.h"
#include "os/deadline.h"

namespace uctrace::daemon {
namespace {

// Without the driver's persistence mode, each GPU takes seconds to wake up.
constexpr std::chrono::seconds kTimeout{20};

bool HasFinished(const NvmlProcess& helper) {
  const auto finished = [](const NvmlProcess::Gpu& gpu) { return gpu.news.survey_finished; };
  return !helper.failure().empty() ||
         (helper.has_counted() && std::ranges::all_of(helper.gpus(), finished));
}

Result<std::string> Describe(const NvmlProcess::Gpu& gpu) {
  const model::GpuState& state = gpu.state;
  const std::string who = fmt::format("GPU {}", gpu.news.index);
  if (!gpu.news.survey_finished) {
    return Error{fmt::format("{} hangs in {}", who, gpu.news.call)};
  }
  if (state.lost || state.uuid.empty()) return Error{who + ": " + state.trouble};
  if (gpu.news.listening_since == 0) {
    return Error{who + " reports no Xid errors: " + gpu.news.deafness};
  }
  return fmt::format("{}: {}, {}, {}{}\n", who, state.name, state.pci, state.uuid,
                     state.trouble.empty() ? "" : " (" + state.trouble + ")");
}

}  // namespace

Result<std::string> CheckGpus() {
  NvmlProcess helper({geteuid(), getegid()}, /*adopted=*/false);
  helper.KeepRunning();
  const os::Clock::time_point deadline = os::Clock::now() + kTimeout;
  while (!HasFinished(helper) && os::WaitReadable(helper.socket(), deadline)) helper.TryReceive();
  if (const std::string& failure = helper.failure(); !failure.empty()) {
    if (!helper.gpus().empty() || access("/dev/nvidiactl", F_OK) == 0) return Error{failure};
    return "This node has no NVIDIA driver (" + failure + ")\n";
  }
  if (!helper.has_counted()) return Error{"NVML hangs as it starts"};
  std::string lines;
  for (const NvmlProcess::Gpu& gpu : helper.gpus()) {
    const Result<std::string> line = Describe(gpu);
    if (!line) return line.error();
    lines += *line;
  }
  return lines.empty() ? "NVML finds no GPU\n" : lines;
}

}  // namespace uctrace::daemon
