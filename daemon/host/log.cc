#include "daemon/host/log.h"

#include <fcntl.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <map>
#include <mutex>

#include "model/text.h"
#include "os/fd.h"

namespace uctrace::daemon {
namespace {

// Between rotations. Standard error leads to the journal, which has bounds of its own.
constexpr off_t kLargestLog = 256 << 20;
constexpr uint64_t kRefusalsPerMinute = 20;

// spdlog's own file sink cannot reopen, and leaves the mode to the umask.
class FileSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit FileSink(std::string path) : path_(std::move(path)) {}

  Status Open() {
    os::ScopedFd file(
        open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!file) return os::SystemError("cannot open the log " + path_);
    const std::lock_guard lock(mutex_);
    file_ = std::move(file);
    return Ok{};
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    const auto written_to = [&](int fd) {
      return write(fd, line.data(), line.size()) == static_cast<ssize_t>(line.size());
    };
    const bool filed = lseek(file_.get(), 0, SEEK_END) < kLargestLog && written_to(file_.get());
    if (!filed || message.level >= spdlog::level::warn) written_to(STDERR_FILENO);
  }
  void flush_() override {}

  const std::string path_;
  os::ScopedFd file_;
};

std::shared_ptr<FileSink> file_sink;

}  // namespace

void StartLog(const std::string& file, bool verbose) {
  if (!file.empty()) file_sink = std::make_shared<FileSink>(file);
  spdlog::set_default_logger(file_sink ? std::make_shared<spdlog::logger>("uctraced", file_sink)
                                       : spdlog::stderr_color_mt("uctraced"));
  spdlog::set_pattern("%Y-%m-%d %T.%e uctraced[%P] %^%l%$: %v");
  if (verbose) spdlog::set_level(spdlog::level::debug);
  ReopenLog();
}

void ReopenLog() {
  const Status opened = file_sink ? file_sink->Open() : Ok{};
  if (!opened) LogWarning(opened.error().message);
}

void LogDetail(std::string_view message) { spdlog::debug(model::Printable(message)); }
void LogInfo(std::string_view message) { spdlog::info(model::Printable(message)); }
void LogWarning(std::string_view message) { spdlog::warn(model::Printable(message)); }

void LogWarnings(std::string_view lines) {
  for (size_t end = 0; (end = lines.find('\n')) != std::string_view::npos;) {
    LogWarning(lines.substr(0, end));
    lines.remove_prefix(end + 1);
  }
  LogWarning(lines);
}

void LogRefusal(uint32_t uid, std::string_view message) {
  struct Minute {
    os::Clock::time_point end;
    uint64_t refusals = 0;
  };
  static std::mutex mutex;
  static std::map<uint32_t, Minute> minutes;
  const std::lock_guard lock(mutex);
  Minute& minute = minutes[uid];
  if (const os::Clock::time_point now = os::Clock::now(); now > minute.end) {
    if (minute.refusals > kRefusalsPerMinute) {
      spdlog::warn("{} more refusals of {} were not logged", minute.refusals - kRefusalsPerMinute,
                   uid == kUnknownUser ? "unknown callers" : "uid " + std::to_string(uid));
    }
    minute = {now + std::chrono::minutes(1)};
  }
  if (++minute.refusals <= kRefusalsPerMinute) LogWarning(message);
}

}  // namespace uctrace::daemon
