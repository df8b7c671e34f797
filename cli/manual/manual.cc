#include "cli/manual/manual.h"

#include <fstream>
#include <map>
#include <sstream>

#include "cli/commands.h"

namespace uctrace::cli {
namespace {

class Collector : public Options {
 public:
  explicit Collector(ManualEntry& entry) : entry_(entry) {}

  void Flag(const std::string& names, bool& /*target*/, const std::string& help) override {
    Add(names, "", help);
  }
  void Value(const std::string& names, const std::string& value, ValueParser /*parser*/,
             const std::string& help) override {
    Add(names, value, help);
  }
  void Repeated(const std::string& names, const std::string& value, ValueParser /*parser*/,
                const std::string& help) override {
    Add(names, value, help).repeated = true;
  }
  void Positional(const std::string& name, ValueParser /*parser*/,
                  const std::string& help) override {
    entry_.positionals.push_back({{name}, name, help});
  }
  void TrailingCommand(std::vector<std::string>& /*target*/) override {
    entry_.takes_command = true;
  }

  ManualOption& Add(const std::string& names, const std::string& value, const std::string& help) {
    ManualOption option{{}, value, help};
    std::istringstream list(names);
    for (std::string name; std::getline(list, name, ',');) option.names.push_back(name);
    return entry_.options.emplace_back(std::move(option));
  }

 private:
  ManualEntry& entry_;
};

Manual Collect() {
  Manual manual;
  for (const auto& command : AllCommands()) {
    Collector collector(manual.emplace_back(ManualEntry{command->Describe()}));
    command->Declare(collector);
    collector.Add("-h,--help", "", "Show the options and examples");
  }
  return manual;
}

}  // namespace

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

Status WriteManual(const std::filesystem::path& share) {
  const Manual manual = Collect();
  std::map<std::string, std::string> files = {
      {"man/man1/uctrace-ctl.1", OverviewPage(manual)},
      {"bash-completion/completions/uctrace-ctl", BashCompletion(manual)},
      {"zsh/site-functions/_uctrace-ctl", ZshCompletion(manual)}};
  for (const ManualEntry& entry : manual) {
    files["man/man1/uctrace-ctl-" + entry.help.name + ".1"] = CommandPage(entry);
  }
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = share / name;
    std::error_code reported_below;
    std::filesystem::create_directories(path.parent_path(), reported_below);
    if (!(std::ofstream(path) << text << std::flush)) return Error{"cannot write " + path.string()};
  }
  return Ok{};
}

}  // namespace uctrace::cli
