// Packaged applications, broken as their users break them, with default settings.
#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "tests/daemon/fixture.h"
#include "tests/diagnose/scenario.h"
#include "tests/e2e/melt.h"

namespace uctrace::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr char kPrograms[] = UCTRACE_SOURCE_DIR "/tests/e2e/programs/";

// "file:line" of the line that has "@mark" in its comment.
std::string Marked(const std::string& file, const std::string& mark) {
  const std::string source = ReadFile(kPrograms + file);
  return file + ":" + std::to_string(1 + Count(source.substr(0, source.find("@" + mark)), "\n"));
}

class Applications : public IsolatedTest {
 protected:
  Argv Job(const Argv& command) const {
    std::filesystem::remove_all(work());
    return Recorded(work(), OpenMpi().Launch(2, command));
  }

  ReportedFinding Verdict(const std::string& kind) const {
    const Report report = DiagnoseWork(work());
    EXPECT_EQ(report.verdict, kind) << report;
    return report.findings.empty() ? ReportedFinding{} : report.findings[0];
  }

  ReportedFinding RunToEnd(const Argv& command, const std::string& kind) const {
    RunCommand(Job(command));
    return Verdict(kind);
  }

  // Once it has printed `sign`, `upset` is given its ranks' pids. Then its time runs out.
  ReportedFinding RunToLimit(
      const Argv& command, const std::string& sign, const std::string& kind,
      const std::function<void(const std::vector<PsRow>&)>& upset = {}) const {
    BackgroundCommand job(Job(command));
    AwaitText(job, sign);
    const std::vector<PsRow> ranks = Ps();
    if (upset) upset(ranks);
    std::this_thread::sleep_for(5s);
    for (const PsRow& rank : ranks) kill(rank.pid, SIGKILL);
    for (const pid_t launcher : ProcessesNamed("mpirun.openmpi")) kill(launcher, SIGKILL);
    job.Wait();
    return Verdict(kind);
  }

  static Argv Script(const char* mistake) {
    return {"/usr/bin/python3", std::string(kPrograms) + "script.py", mistake};
  }
};

// With a block for each of its two directories and its manifest, that makes 32 KiB.
TEST_F(Applications, AHealthyLammpsRankLeavesARecordOfFiveBlocks) {
  WriteFile("melt.in", std::string(kMelt) + "run 2000\n");
  const auto daemon = StartDaemon(work());
  ASSERT_TRUE(RunCommand(OpenMpi().Launch(2, Preloaded(kLammps))).ok());
  ASSERT_TRUE(WaitUntil([&] { return EventDirectories(work(), "exit").size() == 2; }));
  for (const std::filesystem::path& dump : EventDirectories(work(), "exit")) {
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(dump), {}), 2);
    EXPECT_LE(std::filesystem::file_size(dump / "manifest.json"), 4096);
    EXPECT_LE(std::filesystem::file_size(dump / "schedule_tracer_mpi.bin"), 5 * 4096);
  }
}

TEST_F(Applications, LammpsLosesAtoms) {
  WriteFile("melt.in",
            std::string(kMelt) + "neigh_modify check no\ntimestep 0.1\nthermo 10\nrun 200\n");
  const ReportedFinding verdict = RunToEnd({"lmp", "-in", "melt.in"}, "error-exit");
  EXPECT_THAT(verdict.summary, AllOf(HasSubstr("ERROR: Lost atoms"), HasSubstr("code 1")));
}

TEST_F(Applications, LammpsLacksItsInput) {
  const ReportedFinding verdict = RunToEnd({"lmp", "-in", "absent.in"}, "early-exit");
  EXPECT_THAT(verdict.summary, HasSubstr("Cannot open input script absent.in"));
  EXPECT_THAT(verdict.ranks, ElementsAre(0));
}

TEST_F(Applications, ALammpsRankIsStopped) {
  WriteFile("melt.in", std::string(kMelt) + "shell echo under way\nrun 100000000\n");
  const ReportedFinding verdict =
      RunToLimit(kLammps, "under way", "absent-rank",
                 [](const auto& ranks) { kill(ranks.at(1).pid, SIGSTOP); });
  EXPECT_THAT(verdict.summary, HasSubstr("stopped"));
  EXPECT_THAT(verdict.ranks, ElementsAre(1));
}

TEST_F(Applications, Gromacs) {
  const Outcome prepared = RunCommand({UCTRACE_SOURCE_DIR "/examples/water", "10"});
  ASSERT_TRUE(prepared.ok()) << prepared;
  const Argv run = {"gmx_mpi", "mdrun", "-s", "water.tpr", "-ntomp", "1", "-notunepme"};
  RunToEnd(run, "healthy");
  EXPECT_THAT(RunToEnd(Concat({run, {"-dd", "3", "1", "1"}}), "error-exit").summary,
              HasSubstr("domain decomposition grid"));
  const ReportedFinding killed =
      RunToLimit(Concat({run, {"-nsteps", "-1"}}), "infinite", "killed",
                 [](const auto& ranks) { kill(ranks.at(1).pid, SIGSEGV); });
  EXPECT_THAT(killed.ranks, ElementsAre(1));
}

TEST_F(Applications, Petsc) {
  const Outcome built =
      RunCommand({"sh", "-c", R"(mpicc.openmpi -g "$0" $(pkg-config --cflags --libs petsc))",
                  std::string(kPrograms) + "solver.c"});
  ASSERT_TRUE(built.ok()) << built;
  RunToEnd({"./a.out", "none"}, "healthy");
  for (const char* mistake : {"null", "indices"}) {
    const ReportedFinding crash = RunToEnd({"./a.out", mistake}, "crash");
    EXPECT_THAT(crash.summary,
                AllOf(HasSubstr("rank 1 died of SIGSEGV"), HasSubstr(Marked("solver.c", mistake))));
  }
  const ReportedFinding error = RunToEnd({"./a.out", "range"}, "early-exit");
  EXPECT_THAT(error.summary, AllOf(HasSubstr("Out of range index value 1000"),
                                   HasSubstr(Marked("solver.c", "range"))));
  EXPECT_THAT(error.ranks, ElementsAre(1));
}

TEST_F(Applications, Petsc4pyRanksInDifferentCollectives) {
  RunToEnd(Script("petsc"), "healthy");
  const ReportedFinding verdict = RunToLimit(Script("norm"), "ready", "deadlock");
  EXPECT_TRUE(verdict.Cites(1, Marked("script.py", "norm")));
}

TEST_F(Applications, AScriptEnds) {
  RunToEnd(Script("none"), "healthy");
  EXPECT_THAT(DiagnoseWork(work()).text, HasSubstr(": script.py, 2 ranks"));
  EXPECT_THAT(RunToEnd(Script("aborts"), "early-exit").summary,
              AllOf(HasSubstr("KeyError"), HasSubstr(Marked("script.py", "aborts"))));
  EXPECT_THAT(RunToEnd(Script("faults"), "crash").summary,
              HasSubstr(Marked("script.py", "faults")));
}

TEST_F(Applications, AScriptsExceptionLeavesTheOthersWaiting) {
  const ReportedFinding verdict = RunToLimit(Script("raises"), "KeyError", "absent-rank");
  EXPECT_THAT(verdict.summary, AllOf(HasSubstr("KeyError"), HasSubstr("grid"),
                                     HasSubstr(Marked("script.py", "raises"))));
  EXPECT_EQ(DiagnoseWork(work()).Find("unmatched-message"), nullptr);
  EXPECT_THAT(verdict.ranks, ElementsAre(1));
}

TEST_F(Applications, AnExceptionInNumpyIsPlacedInTheScript) {
  const Argv script = {"/usr/bin/python3", "-m", "mpi4py", std::string(kPrograms) + "script.py",
                       "shapes"};
  EXPECT_THAT(RunToEnd(script, "early-exit").summary,
              AllOf(HasSubstr("not aligned"), HasSubstr(Marked("script.py", "shapes"))));
}

TEST_F(Applications, AnErrorThatEndsAScriptIsNotHandled) {
  RunToLimit(Script("truncates"), "MPI_ERR_TRUNCATE", "mpi-error");
  EXPECT_THAT(DiagnoseWork(work()).text,
              AllOf(HasSubstr(Marked("script.py", "truncates")), Not(HasSubstr("andled"))));
}

TEST_F(Applications, AScriptLoops) {
  const ReportedFinding verdict = RunToLimit(Script("loops"), "ready", "absent-rank");
  EXPECT_TRUE(verdict.Cites(1, Marked("script.py", "loops")));
}

}  // namespace
}  // namespace uctrace::test
