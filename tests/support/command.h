// Running other programs from a test.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace uctrace::test {

// Only a hang should reach it, also on an overloaded machine.
inline constexpr std::chrono::seconds kDeadline{90};

// Polls until `condition` holds. False if it still does not at the deadline.
[[nodiscard]] bool WaitUntil(const std::function<bool()>& condition,
                             std::chrono::milliseconds deadline = kDeadline);

using Argv = std::vector<std::string>;

Argv Concat(std::initializer_list<Argv> parts);

struct CommandOptions {
  std::map<std::string, std::optional<std::string>> env;  // std::nullopt removes a variable.
  std::filesystem::path directory;                        // Empty: the test's own.
  std::string input;
  std::chrono::milliseconds deadline = kDeadline;
};

struct Outcome {
  int exit_code = -1;  // -1 if a signal ended it.
  int signal = 0;
  std::string out;
  std::string err;

  bool ok() const { return exit_code == 0; }
};

// For `ASSERT_TRUE(outcome.ok()) << outcome`.
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// A command in a process group of its own. It is killed if it still runs when this is destroyed.
class BackgroundCommand {
 public:
  explicit BackgroundCommand(const Argv& argv, const CommandOptions& options = {});
  ~BackgroundCommand();
  BackgroundCommand(const BackgroundCommand&) = delete;
  BackgroundCommand& operator=(const BackgroundCommand&) = delete;

  pid_t pid() const { return pid_; }
  bool Running();
  void Signal(int signal);

  // What it has written so far.
  std::string out() const;
  std::string err() const;

  // Throws, with the output so far, if the command outlasts its deadline.
  Outcome Wait();

 private:
  std::string name_;
  std::chrono::milliseconds deadline_;
  int out_;
  int err_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

// Not called Run, which testing::Test's own member would hide.
Outcome RunCommand(const Argv& argv, const CommandOptions& options = {});

}  // namespace uctrace::test
