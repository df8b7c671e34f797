#include "tests/daemon/fixture.h"

#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "model/text.h"
#include "os/fd.h"
#include "store/store.h"
#include "tests/support/check.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;

void Require(bool held, const BackgroundCommand& command, std::string_view awaited) {
  if (held) return;
  throw std::runtime_error("never saw " + std::string(awaited) + " in:\n" + command.out() +
                           command.err());
}

}  // namespace

Argv Puppet(const Argv& steps, const Mpi& mpi) { return Concat({{mpi.Program("puppet")}, steps}); }

Argv Preloaded(const Argv& command, const std::string& agent) {
  return Concat({{"env", "LD_PRELOAD=" + agent}, command});
}

size_t Count(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::vector<pid_t> AwaitReady(const BackgroundCommand& command, size_t count) {
  std::vector<std::pair<int, pid_t>> ready;
  const auto all_ready = [&] {
    ready.clear();
    std::istringstream lines(command.out());
    for (std::string line; std::getline(lines, line) && !lines.eof();) {
      std::istringstream words(line);
      std::string word;
      std::pair<int, pid_t> who;
      if (words >> word >> who.first >> who.second && word == "ready") ready.push_back(who);
    }
    return ready.size() >= count;
  };
  Require(WaitUntil(all_ready), command, "all ready lines");
  std::ranges::sort(ready);
  std::vector<pid_t> pids(ready.size());
  std::ranges::transform(ready, pids.begin(), [](const auto& who) { return who.second; });
  return pids;
}

void AwaitText(const BackgroundCommand& command, std::string_view text) {
  Require(WaitUntil([&] { return Count(command.out() + command.err(), text) > 0; }), command, text);
}

std::unique_ptr<BackgroundCommand> StartDaemon(const fs::path& work, const Argv& flags) {
  auto daemon = std::make_unique<BackgroundCommand>(
      Concat({{DaemonPath(), "--verbose", "--work-path", work}, flags}));
  AwaitText(*daemon, "listening at");
  return daemon;
}

void AwaitWatched(const BackgroundCommand& daemon, pid_t pid) {
  AwaitText(daemon, "watching pid " + std::to_string(pid) + " ");
}

SettingsTest::SettingsTest() {
  Configure("");
  setenv("UCTRACE_CONFIG", settings_file().c_str(), 1);
}

void SettingsTest::Start(const std::string& settings, const Argv& flags) {
  Configure(settings);
  daemon_ = StartDaemon(work(), flags);
}

std::vector<model::Process> Dumps(const fs::path& work, std::string_view kind) {
  std::vector<model::Process> dumps;
  for (const fs::path& directory : EventDirectories(work, kind)) {
    Result<model::Process> process = store::LoadProcess(directory, recorder::Parts::kTables);
    if (!process) throw std::runtime_error(process.error().message);
    dumps.push_back(std::move(*process));
  }
  std::ranges::sort(dumps, {},
                    [](const model::Process& p) { return std::tie(p.rank, p.dump.time); });
  return dumps;
}

std::vector<model::Process> AwaitDumps(const fs::path& work, std::string_view kind, size_t count) {
  if (!WaitUntil([&] { return EventDirectories(work, kind).size() >= count; })) {
    throw std::runtime_error("too few " + std::string(kind) + " directories in " + work.string());
  }
  return Dumps(work, kind);
}

std::vector<std::string> Places(const model::Process& process, const model::Stack& stack) {
  std::vector<std::string> places(stack.frames.size());
  std::ranges::transform(stack.frames, places.begin(), [&](const model::Frame& frame) {
    return model::FrameText(process, frame);
  });
  return places;
}

std::string PuppetPlace(std::string_view marker) {
  return "puppet.c:" + std::to_string(MarkedLine(kPuppetSource, marker));
}

std::vector<std::string> Segments() {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator("/dev/shm")) {
    if (entry.path().filename().native().starts_with("uctrace.")) names.push_back(entry.path());
  }
  return names;
}

std::vector<pid_t> ProcessesNamed(const std::string& name) {
  std::vector<pid_t> pids;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const std::string stat = os::TryReadFile(entry.path() / "stat").value_or("");
    if (Count(stat, " (" + name + ") ") > 0 && Count(stat, ") Z ") == 0)
      pids.push_back(std::stoi(stat));
  }
  return pids;
}

Installation::Installation(const fs::path& prefix)
    : ctl(prefix / "bin/uctrace-ctl"),
      agent(prefix / "lib/libuctrace.so"),
      puppet(prefix / "puppet") {
  fs::create_directories(prefix / "bin");
  fs::create_directories(prefix / "lib");
  fs::copy(CtlPath(), ctl);
  fs::copy(DaemonPath(), prefix / "bin");
  fs::copy(AgentPath(), agent);
  fs::copy(Mpich().Program("puppet"), puppet);
  RunCommand({"chmod", "-R", "a+rX", prefix.parent_path()});
}

bool CanBecomeOthers() { return RunCommand(AsUser(kNobody, {"true"})).ok(); }

Argv AsUser(int uid, const Argv& command) {
  const std::string id = std::to_string(uid);
  return Concat({{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, command});
}

fs::path MakeFolderOf(int uid, const fs::path& path) {
  fs::create_directory(path);
  Check(chown(path.c_str(), uid, uid), "chown");
  return path;
}

void ForbidSpilling() { Check(mount("tmpfs", "/var/tmp", "tmpfs", 0, "size=1m"), "mount"); }

std::vector<PsRow> Ps(const Argv& ctl) {
  const Outcome outcome = RunCommand(Concat({ctl, {"ps", "--format", "json"}}));
  if (!outcome.ok()) throw std::runtime_error("ps failed: " + outcome.err);
  const nlohmann::json answer = nlohmann::json::parse(outcome.out);
  std::vector<PsRow> rows;
  for (const nlohmann::json& row : answer.at("processes")) {
    const nlohmann::json& call = row.at("call");
    rows.push_back({row.at("job"), row.at("pid"), row.at("state"),
                    call.is_null() ? "" : call.value("state", "") + " " + call.value("name", "")});
  }
  return rows;
}

}  // namespace uctrace::test
