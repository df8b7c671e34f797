#include "cli/run/environment.h"

#include <fmt/core.h>
#include <unistd.h>

#include "config/variables.h"
#include "jobs/local/daemons.h"

namespace uctrace::cli {
namespace {

constexpr char kAgent[] = "libuctrace.so";

}  // namespace

Environment::Environment() {
  for (char** entry = environ; *entry != nullptr; ++entry) entries_.emplace_back(*entry);
}

void Environment::Set(std::string_view name, std::string_view value) {
  const std::string prefix = fmt::format("{}=", name);
  std::erase_if(entries_, [&](const std::string& entry) { return entry.starts_with(prefix); });
  entries_.push_back(prefix + std::string(value));
}

void Environment::Append(const char* name, std::string_view element) {
  const std::string_view list = config::OwnVariable(name);
  Set(name, fmt::format("{}{}{}", list, list.empty() ? "" : ":", element));
}

Status Environment::PreloadAgent() {
  if (config::OwnVariable("LD_PRELOAD").find(kAgent) != std::string_view::npos) return Ok{};
  const Result<std::filesystem::path> agent =
      jobs::FindOwnFile({fmt::format("lib/{}", kAgent), fmt::format("lib64/{}", kAgent),
                         fmt::format("lib/{}/{}", UCTRACE_LIBRARY_ARCHITECTURE, kAgent)});
  if (!agent) return agent.error();
  if (agent->native().find_first_of(":;$") != std::string::npos) {
    return Error{"the loader cannot preload from a path with ':', ';' or '$': " + agent->string()};
  }
  // The loader splits LD_PRELOAD at spaces, but not its search path.
  const bool spaced = agent->native().find(' ') != std::string::npos;
  if (spaced) Append("LD_LIBRARY_PATH", agent->parent_path().native());
  Append("LD_PRELOAD", spaced ? kAgent : agent->native());
  // A program built with AddressSanitizer would refuse to start behind any preload.
  Append("ASAN_OPTIONS", "verify_asan_link_order=0");
  return Ok{};
}

}  // namespace uctrace::cli
