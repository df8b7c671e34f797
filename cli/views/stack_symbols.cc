#include "cli/views/stack_symbols.h"

#include <set>

#include "symbols/resolver.h"

namespace uctrace::cli {

void DeclareSymbolPaths(Options& options, std::vector<std::filesystem::path>& symbol_paths) {
  const auto add_path = [&symbol_paths](const std::string& value) -> Status {
    std::error_code error;
    if (!exists(std::filesystem::status(value, error))) {
      return Error{"'" + value + "': " + error.message()};
    }
    symbol_paths.emplace_back(value);
    return Ok{};
  };
  options.Repeated("--symbol-path", "DIR", add_path,
                   "Also look here for binaries and debug files; repeatable");
}

std::vector<std::string> ResolveShown(model::Job& job, const StackGroups& groups,
                                      const std::vector<std::filesystem::path>& symbol_paths) {
  symbols::Resolver resolver(symbol_paths);
  std::set<std::string> notes;
  const auto resolve = [&](model::Process& process) {
    for (std::string& note : resolver.Resolve(process)) notes.insert(std::move(note));
  };
  for (const auto& group : groups) {
    resolve(job.processes[group[0]]);
    if (auto& earlier = job.earlier.at(group[0])) resolve(*earlier);
  }
  return {notes.begin(), notes.end()};
}

}  // namespace uctrace::cli
