#include "cli/commands.h"

namespace uctrace::cli {

std::vector<std::unique_ptr<Command>> AllCommands() {
  std::vector<std::unique_ptr<Command>> commands;
  // commands.push_back(MakeRun());
  return commands;
}

}  // namespace uctrace::cli
