#include "cli/print/progress_bar.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "config/variables.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

constexpr std::chrono::milliseconds kInterval{100};
constexpr size_t kCells = 24;

// A line that wraps cannot be drawn over.
size_t UsableColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

void DrawOver(const std::string& line) { std::fputs(("\r" + line + "\033[K").c_str(), stderr); }

}  // namespace

ProgressBar::ProgressBar(std::string label, uint64_t total, Unit unit)
    : label_(std::move(label)), total_(total), unit_(unit) {
  if (total == 0 || isatty(STDERR_FILENO) == 0 || config::OwnVariable("TERM") == "dumb") return;
  painter_ = std::jthread([this](const std::stop_token& stop) { Show(stop); });
}

std::string ProgressBar::Amount(uint64_t done) const {
  if (unit_ == Unit::kBytes) return model::SizeText(done) + " of " + model::SizeText(total_);
  return fmt::format("{} of {}", done,
                     model::CountText(total_, unit_ == Unit::kNodes ? "node" : "event"));
}

std::string ProgressBar::Line() const {
  const uint64_t done = std::min(done_.load(), total_);
  const auto filled =
      static_cast<size_t>(static_cast<double>(done) / static_cast<double>(total_) * kCells);
  return fmt::format("{} [{:<{}}] {}", label_, std::string(filled, '#'), kCells, Amount(done));
}

void ProgressBar::Show(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any pause;
  do {
    DrawOver(Line().substr(0, UsableColumns()));
  } while (!pause.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); }));
  DrawOver("");
}

}  // namespace uctrace::cli
