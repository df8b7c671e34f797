// `uctrace-ctl doctor` on a sound node, and on nodes that are broken in one way each.
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <csignal>

#include "tests/support/ask.h"
#include "tests/support/files.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr char kOpenMpi[] = "libmpi.so.40";
constexpr char kMpich[] = "libmpich.so.12";

class Doctor : public IsolatedTest {
 protected:
  // Each check's lines, as "status: message | fix".
  using Answer = std::map<std::string, std::string>;

  static Answer Examine(const CommandOptions& options = {}, const std::string& mpi = "none",
                        const std::string& ctl = CtlPath()) {
    const Outcome outcome = RunCommand({ctl, "doctor", "--mpi", mpi, "--format", "json"}, options);
    const nlohmann::json json = nlohmann::json::parse(outcome.out);
    Answer answer;
    bool broken = false;
    for (const nlohmann::json& check : json.at("checks")) {
      const std::string status = check.at("status");
      EXPECT_EQ(check.at("fix").is_null(), status == "ok") << check;
      broken |= status == "broken";
      answer[check.at("name")] += status + ": " + check.value("message", "") + " | " +
                                  (status == "ok" ? "" : check.value("fix", "")) + "\n";
    }
    EXPECT_EQ(outcome.exit_code, broken ? 1 : 0) << outcome;
    EXPECT_EQ(json.at("status") == "broken", broken);
    return answer;
  }

  void ExpectNothingLeft() {
    for (const fs::path& folder : {scratch() / "home", scratch() / "tmp", fs::path("/dev/shm")}) {
      for (const auto& entry : fs::directory_iterator(folder)) ADD_FAILURE() << entry.path();
    }
  }

  void StartService() {
    service_.emplace(Argv{DaemonPath(), "--work-path", work()});
    ASSERT_TRUE(WaitUntil([&] { return service_->err().find("listening") != std::string::npos; }));
  }

  std::optional<BackgroundCommand> service_;
};

auto Says(const std::string& status, const std::string& words, const std::string& more = "") {
  return AllOf(StartsWith(status + ": "), HasSubstr(words), HasSubstr(more));
}

TEST_F(Doctor, FindsItsMessagesInAllLayersOfEachMpiAndLeavesNothing) {
  for (const auto& [library, name] : {std::pair(kOpenMpi, "Open MPI"), {kMpich, "MPICH"}}) {
    Answer answer = Examine({}, library);
    EXPECT_THAT(answer["mpi"], Says("ok", "3 of the 3 sends", name));
    EXPECT_THAT(answer["ucp"], Says("ok", "3 of the 3 sends"));
    EXPECT_THAT(answer["uct"], Says("ok", "3 of the 3 sends"));
    EXPECT_THAT(answer["recording"], Says("ok", "a private daemon"));
    EXPECT_THAT(answer["service"], Says("warning", "no daemon listens", "systemctl enable"));
    ExpectNothingLeft();
  }
}

TEST_F(Doctor, ItsAdviceMakesOpenMpiUseUcx) {
  const CommandOptions without = {.env = {{"OMPI_MCA_pml", "ob1"}}};
  const std::string advice = Examine(without, kOpenMpi)["mpi-over-ucx"];
  ASSERT_THAT(advice, Says("warning", "only the MPI layer", "Run: export "));
  const std::string script = advice.substr(advice.find("export ")) + "\"$0\" doctor --mpi $1";
  const Outcome mended = RunCommand({"sh", "-c", script, CtlPath(), kOpenMpi}, without);
  EXPECT_THAT(mended.out, AllOf(ContainsRegex("ok +mpi-over-ucx"), HasSubstr("Nothing is broken")));
}

TEST_F(Doctor, UsesTheNodesDaemonWhichTakesOverFromABadWorkPath) {
  WriteFile("file", "");
  const CommandOptions options = {.env = {{"UCTRACE_WORK_PATH", scratch() / "file/below"}}};
  EXPECT_THAT(Examine(options)["work-path"], Says("broken", "Not a directory"));
  StartService();
  Answer answer = Examine(options);
  EXPECT_THAT(answer["work-path"], Says("warning", "the service will use " + work().string()));
  EXPECT_THAT(answer["service"], Says("ok", "pid " + std::to_string(service_->pid())));
  EXPECT_THAT(answer["recording"], Says("ok", "the node's daemon"));
  EXPECT_EQ(RunCommand({"find", work(), "-name", "*doctor*", "-o", "-name", "trace_*"}).out, "");
  ExpectNothingLeft();
}

TEST_F(Doctor, ChecksTheWorkPathThatTheSettingsFileGivesToJobs) {
  WriteFile("node.toml", "work_path = '" + work().string() + "'\n");
  EXPECT_THAT(Examine({.env = {{"UCTRACE_CONFIG", "node.toml"}}})["work-path"],
              Says("ok", work().string() + " has "));
  EXPECT_FALSE(fs::exists(work()));
}

TEST_F(Doctor, OutlastsAServiceThatHangs) {
  StartService();
  service_->Signal(SIGSTOP);
  Answer answer = Examine();
  EXPECT_THAT(answer["service"], Says("broken", "systemctl restart"));
  EXPECT_THAT(answer["recording"], Says("ok", "a private daemon"));
}

TEST_F(Doctor, NamesEachBadSetting) {
  WriteFile("node.toml", "record_num = 20\nstall_timeuot = 5\n");
  Answer answer = Examine({.env = {{"UCTRACE_CONFIG", "node.toml"},
                                   {"UCTRACE_DISABLE", "1"},
                                   {"UCTRACE_BUFFER_SIZE", "plenty"},
                                   {"UCTRACE_WORKPATH", "/x"}}});
  EXPECT_THAT(answer["settings"], Says("broken", "node.toml:2", "stall_timeuot"));
  EXPECT_THAT(answer["variables"], AllOf(HasSubstr("broken: UCTRACE_DISABLE=1"),
                                         HasSubstr("warning: UCTRACE_BUFFER_SIZE: 'plenty'"),
                                         HasSubstr("warning: UCTRACE_WORKPATH is no setting")));
  EXPECT_THAT(Ctl({"doctor", "--mpi", "none"}, {.env = {{"UCTRACE_LOG", "\x1b[2J"}}}).out,
              AllOf(HasSubstr("[2J"), Not(HasSubstr("\x1b"))));
}

TEST_F(Doctor, TellsOfTooLittleSharedMemory) {
  ASSERT_EQ(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=16m"), 0);
  Answer answer = Examine();
  EXPECT_THAT(answer["shm"], Says("warning", "16.0 MiB free", "remount,size="));
  EXPECT_THAT(answer["recording"], StartsWith("ok"));

  ASSERT_EQ(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64k"), 0);
  answer = Examine();
  EXPECT_THAT(answer["shm"], Says("broken", "too little"));
  EXPECT_THAT(answer["recording"], Says("broken", "not recording"));
  ExpectNothingLeft();
}

TEST_F(Doctor, PassesOverAFullTemporaryDirectory) {
  ASSERT_EQ(mount("tmpfs", (scratch() / "tmp").c_str(), "tmpfs", 0, "size=4k"), 0);
  EXPECT_THAT(Examine()["recording"], StartsWith("ok"));
  EXPECT_EQ(umount2((scratch() / "tmp").c_str(), MNT_DETACH), 0);
}

TEST_F(Doctor, TellsWhenARunningRankCannotBeSampledForItsStack) {
  EXPECT_THAT(RunCommand({"strace", "-fo/dev/null", "--inject=perf_event_open:error=EACCES",
                          CtlPath(), "doctor", "--mpi", "none"})
                  .out,
              ContainsRegex("warning +stacks .*perf_event_open is denied\n.*perf_event_"));
}

TEST_F(Doctor, CountsOrphanedSegmentsAndKeepsThem) {
  RunCommand({"env", "LD_PRELOAD=" + AgentPath(), "mpirun.mpich", "-np", "2",
              Mpich().Program("inlined_crash")});
  EXPECT_THAT(Examine()["segments"], Says("warning", "2 orphaned segments", "dump --all"));
  ASSERT_TRUE(Ctl({"dump", "--all", "--work-path", work()}).ok());
  EXPECT_EQ(EventDirectories(work(), "stackcore").size(), 2);
  EXPECT_THAT(Examine()["segments"], StartsWith("ok"));
}

TEST_F(Doctor, NamesWhatAnInstallationLacks) {
  const fs::path ctl = scratch() / "my prefix/bin/uctrace-ctl";
  const fs::path agent = scratch() / "my prefix/lib/libuctrace.so";
  fs::create_directories(ctl.parent_path());
  fs::copy(CtlPath(), ctl);
  Answer answer = Examine({}, "none", ctl);
  EXPECT_THAT(answer["agent"], Says("broken", "libuctrace.so is missing"));
  EXPECT_THAT(answer["daemon"], Says("broken", "uctraced is missing"));

  fs::copy(DaemonPath(), ctl.parent_path());
  WriteFile(agent, "not a library");
  EXPECT_THAT(Examine({}, "none", ctl)["recording"], Says("broken", "cannot be preloaded"));

  fs::copy(AgentPath(), agent, fs::copy_options::overwrite_existing);
  EXPECT_THAT(Examine({}, "none", ctl)["recording"], StartsWith("ok"));
}

TEST_F(Doctor, DoesNotBlameItselfForAnMpiThatFailsAnyway) {
  EXPECT_THAT(Examine({.env = {{"OMPI_MCA_pml", "absent"}}}, kOpenMpi)["mpi"],
              Says("warning", "also without uctrace"));
  EXPECT_THAT(Examine({}, "/no/libmpi.so")["mpi"], Says("broken", "No such file"));
  ExpectNothingLeft();
}

}  // namespace
}  // namespace uctrace::test
