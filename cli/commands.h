// The commands of uctrace-ctl. Each is made by the file of its name in cli/commands/.
#pragma once

#include <memory>
#include <vector>

#include "cli/command.h"

namespace uctrace::cli {

std::unique_ptr<Command> MakeRun();
std::unique_ptr<Command> MakeDiagnose();
std::unique_ptr<Command> MakeList();
std::unique_ptr<Command> MakeSummary();
std::unique_ptr<Command> MakeCertificates();
std::unique_ptr<Command> MakeEvents();
std::unique_ptr<Command> MakeSlurmEpilog();
std::unique_ptr<Command> MakeStack();
std::unique_ptr<Command> MakeStats();
std::unique_ptr<Command> MakeExport();
std::unique_ptr<Command> MakeReport();
std::unique_ptr<Command> MakePs();
std::unique_ptr<Command> MakeDiff();
std::unique_ptr<Command> MakeTop();
std::unique_ptr<Command> MakeDump();
std::unique_ptr<Command> MakeFetch();
std::unique_ptr<Command> MakePrune();
std::unique_ptr<Command> MakeBundle();
std::unique_ptr<Command> MakeDoctor();

// In the order that --help shows.
std::vector<std::unique_ptr<Command>> AllCommands();

}  // namespace uctrace::cli
