#include "daemon/watch/death_journal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <sstream>

#include "os/replace_file.h"
#include "recorder/clock.h"

namespace uctrace::daemon {
namespace {

constexpr size_t kMostStaleLines = 1024;
// An entry whose segment went with an earlier daemon is never claimed.
constexpr model::DurationNs kLongestWait = int64_t{30} * 86400 * 1'000'000'000;
constexpr uint64_t kCounterKey = 0;

// A later line for a key replaces an earlier one. A later release reads these: only append fields.
std::string LineOf(uint64_t key, const model::Death& death) {
  return fmt::format("{} {} {} {} {} {:d}\n", key, death.order, death.time,
                     death.exit_code.value_or(-1), death.signal.value_or(-1), death.out_of_memory);
}

// The socket's folder may be open to all.
os::ScopedFd OpenOwn(const std::string& file, int flags) {
  os::ScopedFd fd(open(file.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  const bool own = fd && fstat(fd.get(), &status) == 0 && status.st_uid == geteuid();
  return own && S_ISREG(status.st_mode) ? std::move(fd) : os::ScopedFd();
}

}  // namespace

DeathJournal::DeathJournal(std::string file) : file_(std::move(file)) {
  const os::ScopedFd old = OpenOwn(file_, O_RDONLY);
  std::istringstream lines(old ? os::ReadAll(old.get()) : "");
  const auto now = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME));
  for (std::string line; std::getline(lines, line);) {
    uint64_t key = 0;
    model::Death death;
    int32_t exit_code = -1;
    int32_t signal = -1;
    std::istringstream fields(line);
    if (!(fields >> key >> death.order >> death.time >> exit_code >> signal >>
          death.out_of_memory)) {
      continue;
    }
    if (exit_code >= 0) death.exit_code = exit_code;
    if (signal >= 0) death.signal = signal;
    last_order_ = std::max(last_order_, death.order);
    if (death.time > now - kLongestWait) pending_[key] = death;
  }
  if (!file_.empty()) Rewrite();
}

std::optional<model::Death> DeathJournal::Find(uint64_t key) const {
  const auto found = pending_.find(key);
  return found == pending_.end() ? std::nullopt : std::optional(found->second);
}

void DeathJournal::Note(uint64_t key, const model::Death& death) {
  if (file_.empty()) return;
  pending_[key] = death;
  last_order_ = std::max(last_order_, death.order);
  const std::string line = LineOf(key, death);
  if (++lines_ > 2 * pending_.size() + kMostStaleLines ||
      write(appending_.get(), line.data(), line.size()) != std::ssize(line)) {
    Rewrite();
  }
}

void DeathJournal::Forget(uint64_t key) {
  if (pending_.erase(key) != 0 && pending_.empty()) Rewrite();
}

void DeathJournal::Rewrite() {
  std::string text = LineOf(kCounterKey, {.order = last_order_});
  for (const auto& [key, death] : pending_) text += LineOf(key, death);
  lines_ = pending_.size();
  appending_ =
      os::ReplaceFile(file_, text, 0600) ? OpenOwn(file_, O_WRONLY | O_APPEND) : os::ScopedFd();
}

}  // namespace uctrace::daemon
