#include "cli/commands.h"

namespace uctrace::cli {

std::vector<std::unique_ptr<Command>> AllCommands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(MakeRun());
  commands.push_back(MakeDiagnose());
  commands.push_back(MakeList());
  commands.push_back(MakeSummary());
  commands.push_back(MakeEvents());
  commands.push_back(MakeStack());
  commands.push_back(MakeStats());
  commands.push_back(MakeExport());
  commands.push_back(MakeDiff());
  commands.push_back(MakeReport());
  commands.push_back(MakePs());
  commands.push_back(MakeTop());
  commands.push_back(MakeDump());
  commands.push_back(MakeFetch());
  commands.push_back(MakePrune());
  commands.push_back(MakeBundle());
  commands.push_back(MakeDoctor());
  commands.push_back(MakeCertificates());
  commands.push_back(MakeSlurmEpilog());
  return commands;
}

}  // namespace uctrace::cli
