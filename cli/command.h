// What a command of uctrace-ctl is. Each lives in cli/commands/ and is listed in cli/commands.h.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/print/output.h"
#include "model/result.h"

namespace uctrace::cli {

inline constexpr int kAnswered = 0;
inline constexpr int kCouldNot = 1;
inline constexpr int kBadUsage = 2;

// Takes one value from the command line. Its error is bad usage, and follows the option's name.
using ValueParser = std::function<Status(const std::string& value)>;

inline ValueParser Into(std::string& target) {
  return [&target](const std::string& value) -> Status {
    target = value;
    return Ok{};
  };
}

// For a name or a path: an unset shell variable must not quietly select something else.
inline ValueParser IntoNonEmpty(std::string& target) {
  return [&target](const std::string& value) -> Status {
    if (value.empty()) return Error{"it is empty"};
    target = value;
    return Ok{};
  };
}

// Collects a command's options. It keeps the parser library, which is slow to compile, in one file.
// `names` is "--job" or "-o,--output"; `value` is what --help calls the value: "ID".
class Options {
 public:
  virtual ~Options() = default;

  virtual void Flag(const std::string& names, bool& target, const std::string& help) = 0;
  virtual void Value(const std::string& names, const std::string& value, ValueParser parser,
                     const std::string& help) = 0;
  // May be given several times; `parser` sees each value.
  virtual void Repeated(const std::string& names, const std::string& value, ValueParser parser,
                        const std::string& help) = 0;
  // One optional word that is not an option.
  virtual void Positional(const std::string& name, ValueParser parser, const std::string& help) = 0;
  // Requires `-- COMMAND...`. Those words reach `target` untouched.
  virtual void TrailingCommand(std::vector<std::string>& target) = 0;
};

struct Example {
  std::string arguments;  // What follows "uctrace-ctl ".
  std::string purpose;
};

struct Help {
  std::string name;
  std::string summary;  // One line.
  std::string details;  // Optional, with its own line breaks.
  std::vector<Example> examples;
};

class Command {
 public:
  virtual ~Command() = default;

  virtual Help Describe() const = 0;
  virtual void Declare(Options& options) = 0;
  // Returns the exit status. The caller flushes `out` and reports a failed write.
  virtual int Run(Output& out) = 0;
};

// Each prints one line to stderr, with control characters escaped.
void Note(std::string_view message);
int Fail(const Error& error);             // Returns kCouldNot, or kBadUsage for kInvalid.
int FailUsage(std::string_view message);  // Returns kBadUsage.

enum class Format : uint8_t { kText, kJson };
void DeclareFormat(Options& options, Format& format);

}  // namespace uctrace::cli
