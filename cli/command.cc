#include "cli/command.h"

#include <cstdio>

#include "model/text.h"

namespace uctrace::cli {

void Note(std::string_view message) {
  // One write, so that the lines of several ranks do not mix.
  const std::string line = "uctrace: " + model::Printable(message) + "\n";
  std::fputs(line.c_str(), stderr);
}

int Fail(const Error& error) {
  Note(error.message);
  return error.code == ErrorCode::kInvalid ? kBadUsage : kCouldNot;
}

int FailUsage(std::string_view message) {
  Note(message);
  return kBadUsage;
}

void DeclareFormat(Options& options, Format& format) {
  const auto parse = [&format](const std::string& value) -> Status {
    if (value != "text" && value != "json") return Error{"'" + value + "' is not text or json"};
    format = value == "json" ? Format::kJson : Format::kText;
    return Ok{};
  };
  options.Value("--format", "text|json", parse, "Tables for people (default), or JSON for scripts");
}

}  // namespace uctrace::cli
