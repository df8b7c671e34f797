#include "symbols/resolver.h"

#include <map>
#include <unordered_map>
#include <utility>

#include "symbols/debug_info.h"
#include "symbols/file_search.h"
#include "symbols/modules.h"
#include "symbols/symbol_table.h"

namespace uctrace::symbols {
namespace {

using Locations = std::vector<model::SourceLocation>;

// All that is known about one module's code.
class ModuleSymbols {
 public:
  explicit ModuleSymbols(ModuleFiles files)
      : files_(std::move(files)),
        table_(*files_.main),
        debug_info_(*files_.main, files_.shared.get()) {}

  bool Changed() const {
    return files_.main->Changed() || (files_.shared && files_.shared->Changed());
  }

  const Locations& At(uint64_t address) {
    const auto [entry, added] = cache_.try_emplace(address);
    if (added) entry->second = LookUp(address);
    return entry->second;
  }

 private:
  Locations LookUp(uint64_t address) {
    Locations locations = debug_info_.Find(address);
    const std::string_view symbol = table_.Find(address);
    if (locations.empty() && !symbol.empty()) locations.emplace_back();
    if (locations.empty()) return locations;
    // In GCC's DWARF, a C++ function that is local to its file has no scope and no parameters.
    std::string& outermost = locations.back().function;
    if (outermost.empty() || (symbol.starts_with("_Z") && !outermost.starts_with("_Z"))) {
      outermost = symbol;
    }
    for (model::SourceLocation& location : locations) {
      location.function = Demangle(location.function);
    }
    return locations;
  }

  ModuleFiles files_;
  SymbolTable table_;
  DebugInfo debug_info_;
  std::unordered_map<uint64_t, Locations> cache_;
};

uint64_t InstructionOf(const model::Frame& frame) {
  return frame.is_return_address ? frame.pc - 1 : frame.pc;
}

// The frames that lack a source line, by module.
std::map<int32_t, std::vector<model::Frame*>> UnresolvedFrames(model::Process& process) {
  std::map<int32_t, std::vector<model::Frame*>> frames;
  const auto add = [&](model::Frame& frame) {
    if (frame.pc == 0 || (!frame.locations.empty() && frame.locations[0].line != 0)) return;
    frame.module = FindModule(process.modules, InstructionOf(frame));
    if (frame.module >= 0) frames[frame.module].push_back(&frame);
  };
  for (model::Site& site : process.sites) {
    add(site.frame);
    for (model::Frame& caller : site.callers.Edit()) add(caller);
  }
  for (model::Stack& stack : process.dump.stacks) {
    for (model::Frame& frame : stack.frames) add(frame);
  }
  return frames;
}

// The functions of uctrace.h and of its Fortran module are inlined into the program's.
void LeaveOutOwnSource(model::Frame& frame) {
  const auto is_own = [](const model::SourceLocation& source) {
    const std::string_view name = std::string_view(source.file).substr(source.file.rfind('/') + 1);
    return name == "uctrace.h" || name == "uctrace.F90";
  };
  const auto* first = std::ranges::find_if_not(frame.locations, is_own);
  if (first != frame.locations.begin() && first != frame.locations.end())
    frame.locations = std::vector(first, frame.locations.end());
}

}  // namespace

class Resolver::Files {
 public:
  explicit Files(std::vector<std::filesystem::path> symbol_paths)
      : symbol_paths_(std::move(symbol_paths)) {}

  Result<ModuleSymbols*> For(const model::Module& module) {
    std::unique_ptr<ModuleSymbols>& symbols = opened_[{module.path, module.build_id}];
    if (symbols && symbols->Changed()) symbols.reset();
    if (!symbols) {
      Result<ModuleFiles> files = FindFiles(module, symbol_paths_);
      if (!files) return files.error();
      symbols = std::make_unique<ModuleSymbols>(std::move(*files));
    }
    return symbols.get();
  }

 private:
  std::vector<std::filesystem::path> symbol_paths_;
  std::map<std::pair<std::string, std::string>, std::unique_ptr<ModuleSymbols>> opened_;
};

Resolver::Resolver(std::vector<std::filesystem::path> symbol_paths)
    : files_(std::make_unique<Files>(std::move(symbol_paths))) {}

Resolver::~Resolver() = default;

std::vector<std::string> Resolver::Resolve(model::Process& process) {
  std::vector<std::string> problems;
  for (const auto& [index, frames] : UnresolvedFrames(process)) {
    const model::Module& module = process.modules[index];
    const Result<ModuleSymbols*> symbols = files_->For(module);
    if (!symbols) {
      problems.push_back(symbols.error().message);
      continue;
    }
    for (model::Frame* frame : frames) {
      // A name from the time of the dump is kept if the files at hand know less.
      const Locations& found = (*symbols)->At(InstructionOf(*frame) - module.bias);
      if (!found.empty()) frame->locations = found;
      LeaveOutOwnSource(*frame);
    }
  }
  return problems;
}

}  // namespace uctrace::symbols
