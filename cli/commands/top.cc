#include <algorithm>
#include <thread>

#include "cli/commands.h"
#include "cli/options/filter_options.h"
#include "cli/options/job_selection.h"
#include "cli/top/frame.h"
#include "cli/top/screen.h"
#include "cli/views/caveat_report.h"
#include "jobs/processes.h"
#include "model/text.h"
#include "recorder/units.h"

namespace uctrace::cli {
namespace {

using namespace std::chrono_literals;

constexpr os::Clock::duration kShortestInterval = 200ms;
constexpr os::Clock::duration kLongestInterval = 1h;
constexpr size_t kSideStep = 8;

// Asks the daemons, again and again.
class Watch {
 public:
  Watch(jobs::FoundProcesses found, std::string job_key)
      : found_(std::move(found)), job_key_(std::move(job_key)) {}

  std::vector<MeteredProcess> Read() {
    found_.AskForTotals();
    std::vector<jobs::LiveProcess> processes = found_.live.processes();
    std::erase_if(processes, [&](const jobs::LiveProcess& process) {
      return !job_key_.empty() && process.report.process.job_key != job_key_;
    });
    const auto bare = std::ranges::find_if(
        processes, [](const jobs::LiveProcess& process) { return !process.report.totals; });
    if (bare != processes.end()) {
      const std::string& error = bare->report.error;
      Note(fmt::format("no rates for {}: {}", jobs::NameOf(bare->report),
                       error.empty() ? "its daemon is older than this command" : error));
    }
    jobs::NoteProblems(found_.Problems());
    return meter_.Read(std::move(processes));
  }

  const jobs::FoundProcesses& found() const { return found_; }

 private:
  jobs::FoundProcesses found_;
  std::string job_key_;  // Empty for all.
  Meter meter_;
};

// The part of a frame that fits the terminal.
class Window {
 public:
  void Show(const TopFrame& frame, const std::string& status) {
    std::vector<Screen::Line> lines;
    lines.reserve(Screen::rows());
    for (const std::string& line : frame.summary) lines.push_back({line});
    lines.emplace_back();
    page_ = std::max(Screen::rows(), lines.size() + 3) - lines.size() - 2;
    std::string position;
    if (!frame.table.empty()) {
      const size_t rows = frame.table.size() - 1;
      const size_t width = frame.table.front().size();
      top_ = std::min(top_, rows - std::min(rows, page_));
      left_ = std::min(left_, width - std::min(width, Screen::columns()));
      const size_t end = std::min(rows, top_ + page_);
      lines.push_back({Shifted(frame.table.front()), true});
      for (size_t row = top_; row < end; ++row) lines.push_back({Shifted(frame.table[row + 1])});
      if (rows > page_) position = fmt::format("{}-{} of {}  ", top_ + 1, end, rows);
    }
    lines.resize(Screen::rows() - 1);
    lines.push_back({position + status, true});
    Screen::Show(lines);
  }

  void Move(Key key) {
    if (key == Key::kUp) top_ -= std::min<size_t>(top_, 1);
    if (key == Key::kDown) ++top_;
    if (key == Key::kPageUp) top_ -= std::min(top_, page_);
    if (key == Key::kPageDown) top_ += page_;
    if (key == Key::kHome) top_ = 0;
    if (key == Key::kEnd) top_ = SIZE_MAX / 2;
    if (key == Key::kArrowLeft) left_ -= std::min(left_, kSideStep);
    if (key == Key::kArrowRight) left_ += kSideStep;
  }

 private:
  std::string Shifted(const std::string& line) const {
    return line.substr(std::min(left_, line.size()));
  }

  size_t top_ = 0;
  size_t left_ = 0;
  size_t page_ = 1;
};

class Top : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "top",
        .summary = "Watch each rank's current call, its age, and its rates by transport",
        .details =
            "It asks this node, unless --nodes or a Slurm job names others. The ranks take no\n"
            "part. Keys: q quits, s changes the order, and the arrows and page keys scroll.\n"
            "With --count or --format json, or without a terminal, it prints and exits.",
        .examples = {{"top", "What the ranks on this node are doing"},
                     {"top --job 4711 --sort age", "A Slurm job, those that wait longest first"},
                     {"top --count 1 --format json", "One reading, for a script"}}};
  }

  void Declare(Options& options) override {
    options.Value("--job", "ID", IntoNonEmpty(job_), "Only this job's");
    options.Value(
        "--interval", "TIME", [&](const std::string& value) { return SetInterval(value); },
        "Between readings, from 200ms (default: 1s)");
    options.Value(
        "--sort", "rank|age|rate", [&](const std::string& value) { return SetOrder(value); },
        "The order of the rows (default: rank)");
    options.Value("--count", "N", IntoCount(count_), "Print so many readings, and exit");
    DeclareNodes(options, nodes_);
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    Result<jobs::FoundProcesses> found = jobs::FindProcesses(nodes_, job_);
    if (!found) return Fail(found.error());
    std::string job_key;
    if (!job_.empty()) {
      const Result<std::vector<jobs::LiveProcess>> members = found->Of(job_);
      if (!members) return Fail(members.error());
      job_key = members->front().report.process.job_key;
    }
    const auto unwatched = std::ranges::count_if(found->live.processes(), [](const auto& process) {
      return !process.watched && !process.report.death;
    });
    if (unwatched > 0) {
      Note(model::CountText(unwatched, "process") + " that no daemon watches can be seen with ps");
    }
    Watch watch(std::move(*found), job_key);
    if (count_ == 0 && format_ == Format::kText) {
      if (const std::unique_ptr<Screen> screen = Screen::TryOpen()) return Show(watch, *screen);
    }
    return Print(watch, out);
  }

 private:
  Status SetInterval(const std::string& value) {
    const std::chrono::duration<uint64_t, std::nano> time(
        recorder::ParseDuration(value).value_or(0));
    if (time < kShortestInterval || time > kLongestInterval) {
      return Error{"'" + value + "' is not a time from 200ms to 1h"};
    }
    interval_ = time;
    return Ok{};
  }

  Status SetOrder(const std::string& value) {
    const auto* const found = std::ranges::find(kTopOrderNames, value);
    if (found == kTopOrderNames.end()) return Error{"'" + value + "' is not rank, age or rate"};
    order_ = static_cast<TopOrder>(found - kTopOrderNames.begin());
    return Ok{};
  }

  int Print(Watch& watch, Output& out) const {
    std::vector<MeteredProcess> processes = watch.Read();
    if (processes.empty() && !watch.found().live.complete()) return kCouldNot;
    for (size_t reading = 0; reading < std::max<size_t>(count_, 1) && out.error() == 0; ++reading) {
      if (reading > 0 || !processes.empty()) {
        std::this_thread::sleep_for(interval_);
        processes = watch.Read();
      }
      Sort(processes, order_);
      if (format_ == Format::kJson) {
        WriteFrame(processes, watch.found().Problems(), out);
      } else {
        const TopFrame frame = FrameOf(processes);
        if (reading > 0) out.Write("\n");
        for (const std::string& line : frame.summary) out.Print("{}\n", line);
        if (!frame.table.empty()) out.Write("\n");
        for (const std::string& line : frame.table) out.Print("{}\n", line);
      }
      out.Flush();
    }
    return kAnswered;
  }

  int Show(Watch& watch, Screen& screen) {
    Window window;
    for (;;) {
      const std::vector<MeteredProcess> read = watch.Read();
      const std::string note = model::Printable(screen.TakeNote());
      const os::Clock::time_point next = os::Clock::now() + interval_;
      for (Key key = Key::kOther; key != Key::kTimeUp; key = Screen::AwaitKey(next)) {
        if (key == Key::kQuit) return kAnswered;
        auto order = static_cast<size_t>(order_);
        if (key == Key::kSort) order = (order + 1) % kTopOrderNames.size();
        order_ = static_cast<TopOrder>(order);
        window.Move(key);
        std::vector<MeteredProcess> sorted = read;
        Sort(sorted, order_);
        window.Show(FrameOf(sorted), note.empty()
                                         ? fmt::format("q quit  s sort (by {})  arrows scroll",
                                                       kTopOrderNames.at(order))
                                         : note);
      }
    }
  }

  std::string job_;
  jobs::NodeOptions nodes_;
  os::Clock::duration interval_ = 1s;
  TopOrder order_ = TopOrder::kRank;
  size_t count_ = 0;  // 0 if not given.
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeTop() { return std::make_unique<Top>(); }

}  // namespace uctrace::cli
