#include "os/process_usage.h"

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "os/fd.h"

namespace uctrace::os {

std::optional<ProcessUsage> UsageOf(int32_t pid) {
  const std::string text = TryReadFile("/proc/" + std::to_string(pid) + "/stat").value_or("");
  const size_t name_end = text.rfind(") ");  // The name may hold anything.
  if (name_end == std::string::npos) return std::nullopt;
  const auto field = [&](int number) {  // Numbered as in proc(5).
    size_t space = name_end + 1;
    for (int i = 3; i < number && space != std::string::npos; ++i)
      space = text.find(' ', space + 1);
    return space == std::string::npos ? 0 : std::strtoll(&text[space], nullptr, 10);
  };
  const char state = text[name_end + 2];
  if (field(24) <= 0) return std::nullopt;
  return ProcessUsage{static_cast<uint64_t>(field(24)) * getpagesize(),
                      (field(14) + field(15)) * (1'000'000'000 / sysconf(_SC_CLK_TCK)),
                      state == 'T' || state == 't'};
}

bool HasTimer(int32_t pid) {
  return !TryReadFile("/proc/" + std::to_string(pid) + "/timers").value_or("").empty();
}

uint64_t MemoryInUse() {
  const std::string text = TryReadFile("/proc/meminfo").value_or("");
  uint64_t kibibytes = 0;
  for (const std::string_view key : {"\nAnonPages:", "\nShmem:"}) {
    const size_t at = text.find(key);
    if (at != std::string::npos) kibibytes += std::strtoull(&text[at + key.size()], nullptr, 10);
  }
  return kibibytes << 10;
}

}  // namespace uctrace::os
