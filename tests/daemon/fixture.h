// What the tests of the daemon and of run, ps and dump share.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/process.h"
#include "tests/support/product.h"

namespace uctrace::test {

inline constexpr char kPuppetSource[] = "tests/daemon/programs/puppet.c";
inline constexpr int kNobody = 65534;

// The command line of programs/puppet.c. Without a launcher it is an MPI job of one rank.
Argv Puppet(const Argv& steps, const Mpi& mpi = Mpich());

// With the agent but without `run`.
Argv Preloaded(const Argv& command, const std::string& agent = AgentPath());

// Waits for so many "ready" lines, and returns their pids by rank.
std::vector<pid_t> AwaitReady(const BackgroundCommand& command, size_t count = 1);
void AwaitText(const BackgroundCommand& command, std::string_view text);  // On stdout or stderr.
size_t Count(std::string_view text, std::string_view part);

// Starts uctraced on the default socket, and waits until it listens.
std::unique_ptr<BackgroundCommand> StartDaemon(const std::filesystem::path& work,
                                               const Argv& flags = {});
void AwaitWatched(const BackgroundCommand& daemon, pid_t pid);

// A node with a settings file, and maybe a daemon.
class SettingsTest : public IsolatedTest {
 protected:
  SettingsTest();

  std::filesystem::path settings_file() const { return scratch() / "uctrace.toml"; }
  void Configure(const std::string& text) const { WriteFile(settings_file(), text); }
  void Start(const std::string& settings, const Argv& flags = {});

  std::unique_ptr<BackgroundCommand> daemon_;
};

// The dumps of one kind, by rank and time. AwaitDumps first waits for at least `count`.
std::vector<model::Process> Dumps(const std::filesystem::path& work, std::string_view kind);
std::vector<model::Process> AwaitDumps(const std::filesystem::path& work, std::string_view kind,
                                       size_t count);

// "puppet.c:12" for each frame of a stack, and for a marked line of the puppet.
std::vector<std::string> Places(const model::Process& process, const model::Stack& stack);
std::string PuppetPlace(std::string_view marker);

std::vector<std::string> Segments();  // In /dev/shm.
// Those that live in the test's own pid namespace.
std::vector<pid_t> ProcessesNamed(const std::string& name);
inline std::vector<pid_t> Daemons() { return ProcessesNamed("uctraced"); }

// One row of `uctrace-ctl ps`.
struct PsRow {
  std::string job;
  pid_t pid = 0;
  std::string state;
  std::string call;  // "in MPI_Recv".
};
std::vector<PsRow> Ps(const Argv& ctl = {CtlPath()});

// A copy of the product and the puppet below `prefix` that every user can run.
struct Installation {
  explicit Installation(const std::filesystem::path& prefix);

  std::string ctl;
  std::string agent;
  std::string puppet;
};

// From now on /var/tmp has no room for the dumps that no work path takes.
void ForbidSpilling();

bool CanBecomeOthers();
Argv AsUser(int uid, const Argv& command);
std::filesystem::path MakeFolderOf(int uid, const std::filesystem::path& path);

}  // namespace uctrace::test
