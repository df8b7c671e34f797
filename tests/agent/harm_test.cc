// Each test runs a program with and without the agent, and compares what it prints and how it ends.
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "model/facts.h"
#include "model/text.h"
#include "tests/agent/recording.h"
#include "tests/support/check.h"
#include "tests/support/files.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// `expected` keeps two runs that fail alike from passing.
void ExpectAlike(const Outcome& bare, const Outcome& recorded, const std::string& expected) {
  EXPECT_THAT(bare.out, HasSubstr(expected)) << bare;
  EXPECT_EQ(recorded.out, bare.out) << recorded;
  EXPECT_EQ(recorded.exit_code, bare.exit_code) << recorded;
  EXPECT_EQ(recorded.signal, bare.signal) << recorded;
  if (bare.err.empty()) {
    EXPECT_EQ(recorded.err, "");
  }
}

class Serial : public IsolatedTest {
 protected:
  void ExpectUntouched(const Argv& command, const std::string& expected) {
    ExpectAlike(RunCommand(command), RunCommand(Preloaded(command)), expected);
    EXPECT_THAT(Segments(), IsEmpty());
    EXPECT_TRUE(std::filesystem::is_empty(scratch() / "home"));
  }
};

TEST_F(Serial, ShellsAndCoreutils) {
  for (const char* shell : {"sh", "bash"}) {
    ExpectUntouched(
        {shell, "-c", "seq 9 | sort -r --parallel=2 | head -n 1; ls /proc/self/fd; exit 3"},
        "9\n0\n1\n2\n");
  }
}

TEST_F(Serial, Python) {
  ExpectUntouched(
      {"/usr/bin/python3", "-c",
       "import ctypes, threading\n"
       "threading.Thread(target=print, args=[hasattr(ctypes.CDLL(None), 'MPI_Init')]).start()"},
      "False");
}

TEST_F(Serial, AJvm) { ExpectUntouched({"java", SourcePath("Faults.java")}, "caught 6"); }

TEST_F(Serial, AProgramThatProbesForMpiFindsNone) {
  ExpectUntouched({Compile({"gcc"}, "probing.c")}, "weak 0 0 0\nMPI_Init 0");
}

TEST_F(Serial, TheAgentNeedsOnlyLibcAndLibgcc) {
  const Outcome needed = RunCommand(
      {"sh", "-c", R"(readelf -d "$0" | sed -n 's/.*NEEDED.*\[\(lib.*\)\]/\1/p')", AgentPath()});
  EXPECT_EQ(needed.out, "libgcc_s.so.1\nlibc.so.6\n");
}

class Harm : public StackTest {
 protected:
  static Argv Habit(const std::string& mode, const Argv& flags = {}) {
    return {Compile(stack().c, "habits.c", flags), mode};
  }

  // `settings` are in force in both runs.
  static Recording Compare(int ranks, const Argv& command, const std::string& expected,
                           const Argv& settings = {}) {
    const Outcome bare =
        RunCommand(stack().mpi.Launch(ranks, Concat({{"env"}, settings, command})));
    Recording job = Collect(RunCommand(stack().mpi.Launch(ranks, Preloaded(command, settings))));
    ExpectAlike(bare, job.outcome, expected);
    return job;
  }

  // A shell that outlives the rank. Whether Hydra then reports a death is a race, so it is kept
  // from knowing of the rank.
  static Argv Watched(const std::string& script) {
    return {"sh", "-c", "unset PMI_FD PMI_RANK PMI_SIZE; " + script, "sh"};
  }

  // Leaves /dev/shm to the agent.
  static Argv NoSharedMemory() {
    return {"UCX_TLS=tcp,self", "MPIR_CVAR_NOLOCAL=1", "OMPI_MCA_btl=self"};
  }
};
INSTANTIATE_FOR_EACH_STACK(Harm);

TEST_P(Harm, ForkExecAndSystem) {
  // Open MPI 5's launcher sometimes mixes a piece of the child's backtrace into stdout.
  const Recording job =
      Compare(1, Habit("children"), "from exec\nstatus 0\nstatus 6", {"OMPI_MCA_opal_signal="});
  ASSERT_EQ(job.job.processes.size(), 1);
  EXPECT_FALSE(job[0].fault) << "the child's abort is not the parent's";
  EXPECT_EQ(CallCounts(job[0])["MPI_Allreduce"], 1);
}

TEST_P(Harm, FinalizeFromAnExitHandler) {
  EXPECT_EQ(Compare(2, Habit("at_exit"), "sum 4")[1].mpi_phase, MpiPhase::kFinalized);
}

TEST_P(Harm, AnErrorHandlerThatThrows) {
  const Recording job = Compare(1, {Compile(stack().c, "throwing.cpp", {"-lstdc++"})}, "thrown");
  EXPECT_TRUE(Only(job[0], "MPI_Send").Has(kFlagUnfinished));
  EXPECT_EQ(CallCounts(job[0])["MPI_Barrier"], 1);
  const model::Channel& channel = ChannelOf(job[0], kUnknownPeer, 0);
  EXPECT_THAT(std::tie(channel.sends, channel.sent_bytes, channel.posted), FieldsAre(0, 0, 0));
}

TEST_P(Harm, TheApplicationsOwnSignalHandlers) {
  for (const char* mode : {"faults", "late_handler"}) {
    Compare(1, Habit(mode), "repaired 100, jumped 100", {"UCX_ERROR_SIGNALS="});
  }
}

TEST_P(Harm, HandlersThatAreChainedOrRestoredWithoutTheirDetails) {
  const Argv script = Watched(R"("$@" >/dev/null 2>&1; echo $?)");
  const Argv alone = {"UCX_ERROR_SIGNALS=", "OMPI_MCA_opal_signal="};
  Compare(1, Concat({script, Habit("chained")}), "136\n", alone);
  const Recording job = Compare(1, Concat({script, Habit("restored")}), "139\n", alone);
  EXPECT_EQ(job[0].fault.value().signal, SIGSEGV);
  EXPECT_EQ(job[0].fault->code, SEGV_MAPERR);
}

TEST_P(Harm, AFirstCallLeavesTheLoadersLockAndErrorAlone) {
  const std::string plugin = Compile(stack().c, "plugin.c", {"-shared", "-fPIC"});
  Compare(2, Habit("loading_threads"), "loaded in 2", {"PLUGIN=" + plugin});
}

TEST_P(Harm, ACrashStillDumpsCore) {
  if (!ReadFile("/proc/sys/kernel/core_pattern").starts_with("core")) {
    GTEST_SKIP() << "this machine sends core files elsewhere";
  }
  const Argv script =
      Watched(R"(ulimit -c 8; "$@" >/dev/null 2>&1; echo $?; ls core* | wc -l; rm -f core*)");
  Compare(1, Concat({script, Habit("crash")}), "139\n1\n");
}

TEST_P(Harm, CallsThatThisMpiLacksStayAbsent) { Compare(1, Habit("optional"), " 1\n"); }

TEST_P(Harm, AnotherPmpiToolBeforeOrAfter) {
  const std::string tool = Compile(stack().c, "pmpi_tool.c", {"-shared", "-fPIC"});
  const auto launch = [&, command = Habit("exchange")](const std::string& preload) {
    return RunCommand(stack().mpi.Launch(2, Concat({{"env", "LD_PRELOAD=" + preload}, command})));
  };
  const Outcome bare = launch(tool);
  for (const std::string& preload : {tool + ":" + AgentPath(), AgentPath() + ":" + tool}) {
    const Recording job = Collect(launch(preload));
    ExpectAlike(bare, job.outcome, "the tool saw 1");
    EXPECT_EQ(CallCounts(job[0])["MPI_Allreduce"], 1);
    EXPECT_EQ(job[0].mpi_phase, MpiPhase::kFinalized);
  }
}

TEST_P(Harm, AnAddressSanitizerBuild) {
  // The MPIs leak, and MPICH 5 copies from beyond a buffer of its own as it starts.
  const Recording job = Compare(2, Habit("exchange", {"-fsanitize=address"}), "sum 4",
                                {"ASAN_OPTIONS=detect_leaks=0:replace_intrin=0"});
  EXPECT_EQ(CallCounts(job[1])["MPI_Allreduce"], 1);
}

TEST_P(Harm, OnlySomeRanksCarryTheAgent) {
  const Argv command = Habit("exchange");
  const Recording job = Collect(
      RunCommand(stack().mpi.Launch(2, Concat({command, {":", "-np", "1"}, Preloaded(command)}))));
  ExpectAlike(RunCommand(stack().mpi.Launch(3, command)), job.outcome, "sum 9");
  ASSERT_EQ(job.job.processes.size(), 1);
  EXPECT_EQ(job[0].rank, 2);
}

TEST_P(Harm, AJvmThatUsesMpi) {
  const std::string binding = Compile(stack().c, "java_binding.c", {"-shared", "-fPIC"});
  const Recording job =
      Compare(1, {"java", SourcePath("Faults.java"), binding}, "caught 6", {"UCX_ERROR_SIGNALS="});
  EXPECT_TRUE(job[0].fault.value().handler_returned);
  EXPECT_EQ(job[0].mpi_phase, MpiPhase::kFinalized);
}

TEST_P(Harm, APythonThatUsesMpi) {
  if (!std::filesystem::exists(stack().python)) GTEST_SKIP() << "this stack has no mpi4py";
  const Recording job = Compare(2,
                                {stack().python, "-c",
                                 "import subprocess\n"
                                 "from mpi4py.MPI import COMM_WORLD as world\n"
                                 "ranks = world.gather(world.rank)\n"
                                 "if ranks: subprocess.run(['echo', str(ranks)])"},
                                "[0, 1]");
  EXPECT_EQ(job.job.processes.size(), 2);
}

TEST_P(Harm, NonsenseInEverySetting) {
  const Argv command = Habit("exchange");
  for (const std::string& value : {std::string("-1"), std::string(5000, '\xff') + "%n"}) {
    Argv settings;
    for (const char* name : {"BUFFER_SIZE", "TABLE_SIZE", "BACKTRACE", "SOCKET", "DISABLE", "LOG",
                             "RUN_ID", "WORK_PATH", "STALL_TIMEOUT", "RECORD_NUM"}) {
      settings.push_back("UCTRACE_" + std::string(name) + "=" + value);
    }
    const Recording job = Compare(1, command, "sum 1", settings);
    for (const std::string name :
         {"UCTRACE_BUFFER_SIZE", "UCTRACE_TABLE_SIZE", "UCTRACE_BACKTRACE"}) {
      EXPECT_THAT(job[0].Fact(fact::kWarningPrefix + name), StartsWith(name + "="));
    }
  }
}

TEST_P(Harm, DisablingLeavesNoSegment) {
  EXPECT_THAT(Compare(2, Habit("exchange"), "sum 4", {"UCTRACE_DISABLE=1"}).job.processes,
              IsEmpty());
}

TEST_P(Harm, SharedMemoryThatIsTinyFullOrReadOnly) {
  if (stack().mpi.name == "mpich5") GTEST_SKIP() << "MPICH 5 itself dies of SIGBUS there";
  const Argv command = Habit("exchange");
  const auto remount = [](uint64_t flags, const char* options) {
    Check(mount("tmpfs", "/dev/shm", "tmpfs", flags, options), "mount");
  };
  remount(0, "size=768k");
  const Recording tiny = Compare(1, command, "sum 1", NoSharedMemory());
  EXPECT_THAT(tiny[0].Fact("warning.ring"), HasSubstr("/dev/shm"));
  EXPECT_EQ(CallCounts(tiny[0])["MPI_Allreduce"], 1);
  remount(0, "size=4k");
  WriteFile("/dev/shm/filler", "x");
  EXPECT_THAT(Compare(1, command, "sum 1", NoSharedMemory()).job.processes, IsEmpty());
  remount(MS_RDONLY, "");
  EXPECT_THAT(Compare(1, command, "sum 1", NoSharedMemory()).job.processes, IsEmpty());
}

// The defaults that a node's daemon publishes beside its socket.
class NodeSettings : public IsolatedTest {
 protected:
  void SetUp() override { program_ = Compile(AllStacks().front().c, "habits.c"); }

  std::filesystem::path File() const { return scratch() / "node.sock.settings"; }
  std::string Socket() const { return "UCTRACE_SOCKET=" + (scratch() / "node.sock").string(); }

  Outcome Launch(const Argv& settings) const {
    return RunCommand(
        OpenMpi().Launch(1, Preloaded({program_, "exchange"}, Concat({{Socket()}, settings}))));
  }

  Recording Job(const Argv& settings = {}) const {
    Recording job = Collect(Launch(settings));
    EXPECT_TRUE(job.outcome.ok()) << job.outcome;
    EXPECT_THAT(job.outcome.out, HasSubstr("sum 1"));
    return job;
  }

 private:
  std::string program_;
};

TEST_F(NodeSettings, ApplyUnlessTheEnvironmentSetsThem) {
  WriteFile(File(), "UCTRACE_DISABLE=1\nUCTRACE_LOG=1\n");
  const Recording disabled = Job();
  EXPECT_THAT(disabled.job.processes, IsEmpty());
  EXPECT_THAT(disabled.outcome.err, HasSubstr("not recording"));
  const Recording enabled = Job({"UCTRACE_DISABLE=0", "UCTRACE_LOG=0"});
  EXPECT_EQ(enabled.job.processes.size(), 1);
  EXPECT_EQ(enabled.outcome.err, "");
  EXPECT_EQ(RunCommand(Preloaded({"true"}, {Socket()})).err, "") << "it starts neither MPI nor UCX";
}

TEST_F(NodeSettings, SizeTheSegment) {
  WriteFile(File(), "UCTRACE_BUFFER_SIZE=12582912");
  const auto bytes = [&](const Argv& settings) {
    const Outcome outcome = Launch(settings);
    struct stat file {};
    Check(stat(Segments().at(0).c_str(), &file), "stat");
    Collect(outcome);
    return file.st_blocks * 512;
  };
  EXPECT_GT(bytes({}), 12 << 20);
  EXPECT_LT(bytes({"UCTRACE_BUFFER_SIZE=64K"}), 2 << 20);
}

TEST_F(NodeSettings, NonsenseIsNamedOrPassedOver) {
  using std::string_literals::operator""s;
  WriteFile(File(),
            "=\n\0\xff%n\nUCTRACE_DISABLED=1\nUCTRACE_TABLE_SIZE=-1\nUCTRACE_BACKTRACE=%s\n"
            "UCTRACE_DISABLE"s);
  const Recording job = Job();
  for (const std::string name : {"UCTRACE_TABLE_SIZE", "UCTRACE_BACKTRACE"}) {
    EXPECT_THAT(job[0].Fact(fact::kWarningPrefix + name), StartsWith(name + "="));
  }
}

TEST_F(NodeSettings, OnlyASmallRegularFileCounts) {
  const auto expect_ignored = [&] {
    EXPECT_EQ(Job().job.processes.size(), 1);
    std::filesystem::remove(File());
  };
  WriteFile(File(), "UCTRACE_DISABLE=1" + std::string(5000, '\n'));
  expect_ignored();
  Check(mkfifo(File().c_str(), 0600), "mkfifo");
  expect_ignored();
  WriteFile("elsewhere", "UCTRACE_DISABLE=1\n");
  std::filesystem::create_symlink(std::filesystem::absolute("elsewhere"), File());
  expect_ignored();
}

TEST_F(NodeSettings, AnotherUsersFileDoesNotCount) {
  WriteFile(File(), "UCTRACE_DISABLE=1\n");
  if (chown(File().c_str(), 4242, 4242) != 0) GTEST_SKIP() << "there is only one user here";
  EXPECT_EQ(Job().job.processes.size(), 1);
}

}  // namespace
}  // namespace uctrace::test
