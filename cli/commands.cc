#include "cli/commands.h"

namespace uctrace::cli {

std::vector<std::unique_ptr<Command>> AllCommands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(MakeDiagnose());
  commands.push_back(MakeList());
  commands.push_back(MakeEvents());
  commands.push_back(MakeStack());
  commands.push_back(MakeStats());
  return commands;
}

}  // namespace uctrace::cli
