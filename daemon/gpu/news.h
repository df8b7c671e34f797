// What the NVML helper says whenever it learns something, or is about to make a call that may hang.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/devices.h"

namespace uctrace::daemon {

// Times that are called steady are those of CLOCK_MONOTONIC.
struct GpuNews {
  uint32_t index = 0;
  std::string call;           // The NVML function that is under way, if any.
  int64_t call_steady = 0;    // When it was called.
  int64_t survey_steady = 0;  // When the survey began that the state's figures come from.
  bool survey_finished = false;
  model::TimeNs processes_time = 0;   // When the state's processes were listed.
  model::TimeNs listening_since = 0;  // For Xid errors; 0 while nothing listens.
  std::string deafness;               // Why nothing does.
};

struct NvmlNews {
  std::optional<GpuNews> gpu;  // Without one, it is about the driver.
  model::GpuState state;
  std::optional<uint32_t> count;  // Of GPUs. Empty if NVML cannot be used.
  std::string trouble;            // Why not.
};

// Any thread of the helper may call it.
void Tell(const NvmlNews& news);
std::optional<NvmlNews> UnpackNews(std::string_view untrusted);  // Its texts are printable.

}  // namespace uctrace::daemon
