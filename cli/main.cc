// uctrace-ctl: parses the command line and runs one command. The only file that includes CLI11.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <cstring>
#include <exception>
#include <list>

#include "cli/commands.h"
#include "cli/doctor/sample_rank.h"
#include "cli/judge/judge.h"
#include "cli/manual/manual.h"
#include "cli/print/progress_bar.h"
#include "cli/run/summary.h"
#include "cli/run/verdict_hook.h"
#include "cli/slurm/task_epilog.h"
#include "model/judging.h"
#include "os/helper.h"

namespace uctrace::cli {
namespace {

constexpr char kProgram[] = "uctrace-ctl";
constexpr size_t kHelpColumn = 26;

using Words = std::vector<std::string>;

class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string usage) : usage_(std::move(usage)) {
    column_width(kHelpColumn);
    label("Positionals", "Arguments");
  }

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return fmt::format("\nUsage: {} {}\n", kProgram, usage_);
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    const bool has_value = option->nonpositional() && option->get_items_expected_max() > 0;
    return has_value ? " " + option->get_type_name() : "";
  }

 private:
  std::string usage_;
};

// One command, as CLI11 knows it.
class Subcommand : public Options {
 public:
  Subcommand(CLI::App& parent, std::unique_ptr<Command> command) : command_(std::move(command)) {
    const Help help = command_->Describe();
    app_ = parent.add_subcommand(help.name, help.summary)->group("Commands");
    usage_ = help.name + " [OPTIONS]";
    command_->Declare(*this);
    app_->formatter(std::make_shared<HelpFormatter>(usage_));
    std::string footer = help.details.empty() ? "Examples:" : help.details + "\n\nExamples:";
    for (const Example& example : help.examples) {
      footer += fmt::format("\n  # {}\n  {} {}", example.purpose, kProgram, example.arguments);
    }
    app_->footer(footer);
  }

  void Flag(const std::string& names, bool& target, const std::string& help) override {
    app_->add_flag_callback(
        names, [&target] { target = true; }, help);
  }
  void Value(const std::string& names, const std::string& value, ValueParser parser,
             const std::string& help) override {
    Add(names, std::move(parser), help)->type_name(value);
  }
  void Repeated(const std::string& names, const std::string& value, ValueParser parser,
                const std::string& help) override {
    Add(names, std::move(parser), help)->type_name(value)->take_all();
  }
  void Positional(const std::string& name, ValueParser parser, const std::string& help) override {
    Add(name, std::move(parser), help);
    usage_ += " [" + name + "]";
  }
  void TrailingCommand(Words& target) override {
    trailing_ = &target;
    usage_ += " -- COMMAND...";
  }

  const std::string& name() const { return app_->get_name(); }
  Words* trailing() const { return trailing_; }
  Command& command() const { return *command_; }

 private:
  CLI::Option* Add(const std::string& names, ValueParser parser, const std::string& help) {
    const auto take = [names, parser = std::move(parser)](const CLI::results_t& values) {
      for (const std::string& value : values) {
        const Status status = parser(value);
        if (!status) throw CLI::ValidationError(names, status.error().message);
      }
      return true;
    };
    return app_->add_option(names, CLI::callback_t(take), help);
  }

  std::unique_ptr<Command> command_;
  CLI::App* app_ = nullptr;
  std::string usage_;
  Words* trailing_ = nullptr;
};

int ParseAndRun(Words words, Output& out) {
  CLI::App app("A flight recorder for MPI jobs over UCX.", kProgram);
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("--version", std::string(kProgram) + " " UCTRACE_VERSION,
                       "Show the version");
  app.require_subcommand(0, 1);
  std::list<Subcommand> subcommands;
  for (auto& command : AllCommands()) subcommands.emplace_back(app, std::move(command));
  app.formatter(std::make_shared<HelpFormatter>("COMMAND [OPTIONS]"));
  app.footer(
      fmt::format("Record a job:         {0} run -- mpirun -np 4 ./app\nOptions and examples: {0} "
                  "COMMAND --help",
                  kProgram));

  if (words.empty()) {
    Output(STDERR_FILENO).Write(app.help());
    return kBadUsage;
  }
  if (words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const auto chosen = std::ranges::find(subcommands, words[0], &Subcommand::name);
  const bool known = chosen != subcommands.end();
  const auto bad_usage = [&](std::string_view what) {
    return FailUsage(
        fmt::format("{} (see '{}{} --help')", what, kProgram, known ? " " + chosen->name() : ""));
  };
  if (!known && !words[0].starts_with('-')) return bad_usage("no command '" + words[0] + "'");

  Words* const trailing = known ? chosen->trailing() : nullptr;
  if (const auto dashes = std::ranges::find(words, "--"); trailing && dashes != words.end()) {
    trailing->assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  const bool lacks_command = trailing != nullptr && trailing->empty();
  constexpr char kLacksCommand[] = "put the command to run after '--'";
  try {
    std::ranges::reverse(words);  // CLI11 takes them from the back.
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    out.Write(app.help());
    return kAnswered;
  } catch (const CLI::CallForVersion& version) {
    out.Print("{}\n", version.what());
    return kAnswered;
  } catch (const CLI::ExtrasError&) {
    if (lacks_command) return bad_usage(kLacksCommand);
    return bad_usage("unexpected argument '" + app.remaining(/*recurse=*/true).at(0) + "'");
  } catch (const CLI::ParseError& error) {
    return bad_usage(error.what());
  }
  if (!known) return bad_usage("the command must come first");
  if (lacks_command) return bad_usage(kLacksCommand);
  return chosen->command().Run(out);
}

// Does not return in a helper.
void SetUpProcess(int argc, char** argv) {
  os::UseSmallThreadStacks();
  jobs::SetObserver({Note, [](std::string label, uint64_t total, jobs::Progress::Unit unit) {
                       return std::make_unique<ProgressBar>(std::move(label), total, unit);
                     }});
  os::RunIfHelper(argc, argv,
                  {{kSummaryRole, RunSummaryHelper},
                   {kHookRole, RunHookHelper},
                   {model::kJudgeRole, RunJudge}});
}

int Main(Words words) {
  if (words.size() == 2 && words[0] == "--write-manual") {  // For the build, so not in --help.
    const Status written = WriteManual(words[1]);
    return written ? kAnswered : Fail(written.error());
  }
  if (!words.empty() && words[0] == doctor::kSampleRankFlag) return doctor::RunSampleRank(words);
  if (words.empty() && IsTaskEpilog()) words = {"slurm-epilog"};
  Output out(STDOUT_FILENO);
  const int status = ParseAndRun(std::move(words), out);
  out.Flush();
  // A reader that has had enough (`| head`) is no failure. SIGPIPE is left as it was inherited,
  // because `run` must hand it on so.
  if (out.error() == 0 || out.error() == EPIPE) return status;
  return Fail({fmt::format("cannot write the output: {}", std::strerror(out.error()))});
}

}  // namespace
}  // namespace uctrace::cli

int main(int argc, char** argv) {
  try {
    uctrace::cli::SetUpProcess(argc, argv);
    return uctrace::cli::Main({argv + std::min(argc, 1), argv + argc});
  } catch (const std::bad_alloc&) {
    return uctrace::cli::Fail({"out of memory"});
  } catch (const std::exception& error) {
    return uctrace::cli::Fail({error.what()});
  }
}
