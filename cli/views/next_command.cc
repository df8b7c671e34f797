#include "cli/views/next_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "config/variables.h"

namespace uctrace::cli {
namespace {

std::string ShellWord(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-+,:@%").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace

std::string NextCommand(std::string_view command, const std::filesystem::path& work_path,
                        std::string_view job_id) {
  // A job's own variable may not be set in the shell where the command is typed.
  const bool usual = work_path.empty() ||
                     (config::OwnVariable(config::kWorkPathVariable).empty() &&
                      work_path == std::filesystem::path(config::OwnVariable("HOME")) / "uctrace");
  // As it was called, since it need not be on the PATH.
  return fmt::format("{} {}{} --job {}", ShellWord(program_invocation_name), command,
                     usual ? "" : " " + ShellWord(work_path.native()), ShellWord(job_id));
}

std::string NextCommandOn(std::string_view command, std::string_view nodes,
                          std::string_view job_id) {
  return fmt::format("{} {} --nodes {} --job {}", ShellWord(program_invocation_name), command,
                     ShellWord(nodes), ShellWord(job_id));
}

}  // namespace uctrace::cli
