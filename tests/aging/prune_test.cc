// uctrace-ctl prune.
#include "tests/aging/fixture.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

void Configure(const fs::path& file, const std::string& settings) {
  WriteFile(file, settings);
  fs::permissions(file, fs::perms::others_read, fs::perm_options::add);
  setenv(config::kFileVariable, file.c_str(), 1);
}

std::string Listing(const fs::path& path) {
  return RunCommand({"find", path, "-printf", "%p %s %T@\n"}).out;
}

class Prune : public AgingTest {
 protected:
  // The default would be the machine's own.
  const std::string node_ = "work_path = '" + (scratch() / "node").native() + "'\n";

  Prune() { Configure(scratch() / "uctrace.toml", node_); }
};

TEST_F(Prune, ADryRunSaysWhatTheRealOneDoesAndChangesNothing) {
  Record(work(), {"ancient", 24 * 40});
  Record(work(), {"crash", 24 * 35, true});
  Record(work(), {"old\x1b[2J", 2});
  Record(work(), {"new", 1});
  const std::string before = Listing(work());
  const Outcome dry = Ctl({"prune", work(), "--max-jobs", "2", "--dry-run"});
  ASSERT_TRUE(dry.ok()) << dry;
  EXPECT_EQ(Listing(work()), before);
  EXPECT_THAT(dry.out, AllOf(ContainsRegex("\nancient .* healthy .* too old\n"),
                             ContainsRegex("\nold.*too many jobs\n"), Not(HasSubstr("\x1b")),
                             HasSubstr("Would remove 2 jobs"), HasSubstr("Would keep 2 jobs")));

  const Outcome real = Ctl({"prune", work(), "--max-jobs", "2"});
  const size_t table = dry.out.find("Would");
  EXPECT_THAT(real.out, testing::StartsWith(dry.out.substr(0, table) + "Removed 2 jobs"));
  EXPECT_THAT(JobsIn(work()), ElementsAre("crash", "new"));
  EXPECT_THAT(Ctl({"prune", work(), "--max-jobs", "2"}).out, HasSubstr("Nothing to remove."));
}

TEST_F(Prune, TakesItsLimitsFromTheFlagsAndThenFromTheSettings) {
  Record(work(), {"old", 48});
  Record(work(), {"new", 1});
  Configure(scratch() / "uctrace.toml", node_ + "[aging.user]\nmax_age = '1d'\n");
  setenv("UCTRACE_WORK_PATH", work().c_str(), 1);
  EXPECT_EQ(Ask({"prune", "--max-age", "0"})["jobs"][0]["removed"], false);
  const nlohmann::json jobs = Ask({"prune"})["jobs"];
  ASSERT_EQ(jobs.size(), 2);
  EXPECT_EQ(jobs[0]["id"], "old");
  EXPECT_EQ(jobs[0]["cause"], "age");
  EXPECT_EQ(jobs[1]["cause"], nullptr);
  const uint64_t bytes = jobs[1]["bytes"];
  EXPECT_EQ(Ask({"prune", "--max-bytes", std::to_string(bytes)})["jobs"][0]["removed"], false);
  EXPECT_EQ(Ask({"prune", "--max-bytes", std::to_string(bytes - 1)})["jobs"][0]["cause"],
            "user_bytes");
  EXPECT_THAT(JobsIn(work()), IsEmpty());
}

TEST_F(Prune, LeavesTheDumpsOfOtherNodesUnlessAsked) {
  fs::copy(UCTRACE_FIXTURES "/format-1.2", work(), fs::copy_options::recursive);
  BeHost("login");
  Record(work(), {"crash", -24 * 365 * 5, true});
  EXPECT_THAT(Ctl({"prune", work(), "--max-jobs", "1"}).out,
              AllOf(HasSubstr("Nothing to remove."),
                    HasSubstr("2 dumps of jobs that ran only on other nodes")));
  EXPECT_THAT(Ctl({"prune", work(), "--max-jobs", "1", "--all-nodes"}).out,
              ContainsRegex(" heat +failed "));
  EXPECT_THAT(JobsIn(work()), ElementsAre("crash"));
}

TEST_F(Prune, NamesBadInputAndRemovesNothing) {
  const fs::path dump = Record(work(), {"ancient", 24 * 40});
  const auto expect_refusal = [&](const Argv& arguments, int status, const std::string& cause) {
    const Outcome outcome = Ctl(Concat({{"prune"}, arguments}));
    EXPECT_EQ(outcome.exit_code, status) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_THAT(JobsIn(work()), ElementsAre("ancient"));
  };
  expect_refusal({work(), "--max-age", "30"}, 2, "with a unit");
  expect_refusal({work(), "--max-jobs", "-1"}, 2, "--max-jobs");
  expect_refusal({work(), "--max-bytes", "lots"}, 2, "lots");
  expect_refusal({""}, 2, "PATH");
  expect_refusal({work() / "absent"}, 1, "No such file");
  expect_refusal({dump / "manifest.json"}, 1, "Not a directory");
  expect_refusal({dump}, 1, "name " + work().native() + " itself");
  Configure(scratch() / "uctrace.toml", node_ + "[aging.user]\nmax_ag = 0\n");
  expect_refusal({work()}, 1, "uctrace.toml:3:");
}

TEST_F(Prune, KeepsARealCrashAndAJobThatStillRuns) {
  const auto job = [&](const char* end) {
    return Recorded(work(), Mpich().Launch(2, {Mpich().Program("ending"), end}));
  };
  ASSERT_FALSE(RunCommand(job("segfault")).ok());
  BackgroundCommand running(job("wait"));
  ASSERT_TRUE(WaitUntil([] { return fs::exists("waiting"); }));
  ASSERT_TRUE(Ctl({"dump", "--all"}).ok());
  EXPECT_THAT(Ctl({"prune", work(), "--max-bytes", "1"}).out,
              AllOf(HasSubstr("Nothing to remove."), HasSubstr("1 failed, 1 not yet ended")));

  WriteFile("go", "");
  ASSERT_TRUE(running.Wait().ok());
  EXPECT_THAT(Ctl({"prune", work(), "--max-bytes", "1"}).out, HasSubstr("Removed 1 job "));
  EXPECT_THAT(EventDirectories(work(), "schedule"), IsEmpty());
  EXPECT_EQ(Ask({"diagnose", work()})["verdict"], "crash");
}

class PruneOfUsers : public AgingOfUsersTest {
 protected:
  PruneOfUsers() {
    Configure(scratch() / "uctrace.toml",
              "work_path = '" + work().native() + "'\n[aging.node]\nmax_jobs = 3\n");
  }
};

TEST_F(PruneOfUsers, RootAgesTheServicesWorkPathForAll) {
  RecordAs(kAlice, {{"a1", 24 * 40}, {"a2", 4, true}, {"a3", 1}});
  RecordAs(kBob, {{"b1", 3}, {"b2", 2}});
  EXPECT_EQ(Ask({"prune", "--max-age", "50d", "--dry-run"})["jobs"][0]["cause"], "node_jobs");
  const Outcome outcome = Ctl({"prune"}, {.env = {{"HOME", std::nullopt}}});
  EXPECT_TRUE(outcome.ok() && outcome.err.empty()) << outcome;
  EXPECT_THAT(outcome.out, ContainsRegex("\nb1 .*the node has too many jobs .*user-60002\n"));
  EXPECT_THAT(JobsIn(work()), ElementsAre("a2", "b2", "a3"));
}

TEST_F(PruneOfUsers, AUserAgesOnlyTheirOwn) {
  RecordAs(kAlice, {{"a", 2}});
  const fs::path bob = RecordAs(kBob, {{"b", 1}});
  // The build may lie where no other user gets.
  fs::create_directory(scratch() / "bin");
  for (const std::string& program : {CtlPath(), DaemonPath()}) fs::copy(program, scratch() / "bin");
  ASSERT_TRUE(RunCommand({"chmod", "-R", "a+rX", scratch() / "bin"}).ok());
  const Argv prune = As(kAlice, {scratch() / "bin/uctrace-ctl", "prune", "--max-bytes", "1"});
  const Outcome own = RunCommand(prune);
  const Outcome others = RunCommand(Concat({prune, {bob}}));
  EXPECT_TRUE(own.ok()) << own;
  EXPECT_EQ(others.exit_code, 1);
  EXPECT_THAT(others.err, HasSubstr("Permission denied"));
  EXPECT_THAT(JobsIn(work()), ElementsAre("b"));
}

}  // namespace
}  // namespace uctrace::test
