// A deadline for calls that have none, such as those into a file system whose server is gone.
#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <thread>

namespace uctrace::cli::doctor {

inline constexpr std::chrono::seconds kPatience{5};
// For what loads libraries or writes a dump, perhaps on a busy node and a shared file system.
inline constexpr std::chrono::seconds kLongPatience{30};

// Empty if `work` takes too long. It is then left running, so it must own all that it uses.
template <typename Work>
auto Within(std::chrono::seconds patience, Work work) -> std::optional<decltype(work())> {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  if (result.wait_for(patience) != std::future_status::ready) return std::nullopt;
  return result.get();
}

}  // namespace uctrace::cli::doctor
