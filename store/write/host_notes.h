// Which trace directories a host wrote, so that it serves its own in a work path that many share.
// A note is an empty file: <work path>/.nodes/<host's tag>/<trace directory without "trace_">.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace uctrace::store {

std::string OwnHost();  // As a manifest would name it. Its tag is a digest of that.
std::string OwnBoot();

// A lock holds only within one kernel, and two hosts may have one name.
uint64_t BootTag(std::string_view host, std::string_view boot);

// A dump is worth more than its note, so a failure is ignored.
void NoteTrace(const std::filesystem::path& work_path, const std::string& trace_name);

// The names of the trace directories that this host noted. Some may be gone.
std::set<std::string> NotedTraces(const std::filesystem::path& work_path);

std::set<std::string> TracesNotedByAnyHost(const std::filesystem::path& work_path);

// Removes the old notes that have no directory.
void RemoveStaleNotes(const std::filesystem::path& work_path);

// All nodes of a job would age their shared work path at once, and each would read all of it. This
// only saves work: two that age together choose the same jobs.
class AgingTurn {
 public:
  // None while it is another host's turn.
  static std::optional<AgingTurn> TryTake(const std::filesystem::path& work_path);

  AgingTurn() = default;
  AgingTurn(AgingTurn&& other) noexcept : link_(std::exchange(other.link_, {})) {}
  AgingTurn& operator=(AgingTurn&&) = delete;
  ~AgingTurn();

 private:
  std::filesystem::path link_;  // A symbolic link to the host's name. Empty if none was made.
};

}  // namespace uctrace::store
