// What this build and this node can record of GPUs.
#include <fmt/core.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "jobs/local/daemons.h"
#include "jobs/slurm/tool.h"
#include "model/text.h"
#include "os/deadline.h"

namespace uctrace::cli::doctor {
namespace {

constexpr char kRebuild[] = "Build uctrace where the CUDA Toolkit's headers are installed.";

Check CheckAttribution() {
  if (UCTRACE_HAS_CUDA) return {"cuda", Health::kOk, "messages are attributed to GPUs"};
  constexpr char kLacking[] = "built without cuda.h, so GPUs are not recorded";
  if (access("/dev/nvidiactl", F_OK) != 0) return {"cuda", Health::kOk, kLacking};
  return {"cuda", Health::kWarning, kLacking, kRebuild};
}

Check CheckState(const std::string& daemon) {
  const Result<jobs::ToolOutput> output = jobs::RunTool({daemon, "--check-gpus"}, kLongTimeout);
  if (!output) {
    const std::string& why = output.error().message;
    return {"nvml", Health::kWarning, why,
            why.find("without nvml.h") != std::string::npos
                ? kRebuild
                : "Dumps will lack some GPU's state. See whether nvidia-smi works for you."};
  }
  const std::vector<std::string> lines = jobs::LinesOf(output->out);
  if (lines.size() == 1 && !lines[0].starts_with("GPU ")) return {"nvml", Health::kOk, lines[0]};
  return {"nvml", Health::kOk,
          fmt::format("dumps get the state and Xid errors of {}; `uctraced --check-gpus` has more",
                      model::CountText(lines.size(), "GPU"))};
}

}  // namespace

Checks CheckGpus() {
  Checks checks = {CheckAttribution()};
  // If it is missing, CheckDaemon says so.
  if (const auto daemon = jobs::FindOwnFile({"bin/uctraced", "sbin/uctraced"})) {
    checks.push_back(CheckState(*daemon));
  }
  return checks;
}

}  // namespace uctrace::cli::doctor
