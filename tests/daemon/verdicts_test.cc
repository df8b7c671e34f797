// What a daemon says of a job by itself, what it remembers, and which jobs it ends.
#include <csignal>
#include <regex>

#include "tests/daemon/fixture.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Argv TwoRanks(const Argv& steps) { return Mpich().Launch(2, Puppet(steps)); }

// The verdicts that `list` shows, oldest first.
std::vector<std::string> ListedVerdicts(const Argv& flags = {}) {
  std::vector<std::string> verdicts;
  const json answer = Ask(Concat({{"list"}, flags}));
  for (const json& job : answer["jobs"])
    verdicts.push_back(job["verdict"].is_null() ? "" : job["verdict"]);
  return verdicts;
}

class Hooks : public MpiTest {};
INSTANTIATE_FOR_EACH_MPI(Hooks);

TEST_P(Hooks, ADeadlockIsToldOnceAndCancelledAfterItsDump) {
  const Outcome job = RunCommand(RecordedJob(
      work(), mpi(), Placement::kAround, 2, Puppet({"receive"}, mpi()),
      {"--cancel-deadlock", "--on-verdict", "cat >>verdict; echo $UCTRACE_VERDICT >name"}));
  EXPECT_FALSE(job.ok());
  EXPECT_EQ(Count(job.err, "Deadlock: ranks 0 and 1"), 1) << job;
  EXPECT_THAT(job.err, HasSubstr("is now cancelled"));
  EXPECT_EQ(json::parse(ReadFile("verdict"))["verdict"], "deadlock");
  EXPECT_EQ(ReadFile("name"), "deadlock\n");
  EXPECT_EQ(std::ranges::count(Dumps(work(), "schedule"), model::DumpReason::kRequested,
                               [](const model::Process& one) { return one.dump.reason; }),
            2);
  EXPECT_EQ(Ctl({"diagnose", work(), "--exit-code"}).exit_code, 3);
  EXPECT_THAT(ListedVerdicts({work(), "--failed"}), ElementsAre("deadlock"));
}

TEST_P(Hooks, OutliveTheRunsThatALauncherKills) {
  RunCommand(RecordedJob(work(), mpi(), Placement::kInside, 2,
                         Puppet({"barrier", "1:fault", "barrier"}, mpi()),
                         {"--on-verdict", "cat >>verdict; touch done"}));
  ASSERT_TRUE(WaitUntil([] { return fs::exists("done"); }));
  EXPECT_EQ(json::parse(ReadFile("verdict"))["verdict"], "crash");
}

class Verdicts : public SettingsTest {
 protected:
  void AwaitAnnounced(size_t jobs) {
    ASSERT_TRUE(WaitUntil([&] { return Count(daemon_->err(), " info: job ") >= jobs; }))
        << daemon_->err();
  }
};

TEST_F(Verdicts, OnlyWhatIsProvenIsCancelledAndOnlyIfAsked) {
  Start("");
  const Argv flags = {"--cancel-deadlock", "--on-verdict", "touch told"};
  BackgroundCommand slow(
      Recorded(work(), TwoRanks({"ready", "0:receive", "1:await=go", "1:send=0"}), flags));
  BackgroundCommand polling(Recorded(work(), TwoRanks({"ready", "poll"}), flags));
  BackgroundCommand timed(
      Recorded(work(), TwoRanks({"1:alarm", "receive"}), {"--cancel-deadlock"}));
  AwaitReady(slow, 2);
  AwaitReady(polling, 2);
  BackgroundCommand unasked(Recorded(work(), TwoRanks({"receive"})));
  for (const BackgroundCommand* job : {&timed, &unasked})
    AwaitText(*job, "Deadlock: ranks 0 and 1");
  // This one begins to wait after those, so they have been looked at by the time that it has ended.
  EXPECT_FALSE(RunCommand(Recorded(work(), TwoRanks({"receive"}), {"--cancel-deadlock"})).ok());
  EXPECT_TRUE(unasked.Running());
  EXPECT_TRUE(polling.Running());
  EXPECT_TRUE(timed.Running());
  EXPECT_THAT(ListedVerdicts(),
              testing::UnorderedElementsAre("", "", "deadlock", "deadlock", "deadlock"));
  WriteFile("go", "");
  const Outcome ended = slow.Wait();
  EXPECT_TRUE(ended.ok()) << ended;
  EXPECT_FALSE(fs::exists("told"));
  unasked.Signal(SIGTERM);
  EXPECT_EQ(Count(unasked.Wait().err, "Deadlock:"), 1);
  EXPECT_EQ(Count(daemon_->err(), "): deadlock: "), 3) << daemon_->err();
}

TEST_F(Verdicts, AJobsTextNeverReachesTheShellAndAFailingHookCostsNothing) {
  Start("announce.hook = 'printf %s \"$UCTRACE_PROGRAM\" >program; cat >verdict; exit 9'");
  const std::string name = "$(touch owned);`touch owned`'\"";
  fs::copy_file(Puppet({})[0], name);
  const Outcome job =
      RunCommand(Recorded(work(), {"./" + name, "exit=4"}, {"--on-verdict", "exit 7"}));
  EXPECT_EQ(job.exit_code, 4);
  EXPECT_THAT(job.err, HasSubstr("--on-verdict exited with code 7"));
  AwaitText(*daemon_, "the hook exited with code 9");
  EXPECT_EQ(ReadFile("program"), name);
  EXPECT_EQ(json::parse(ReadFile("verdict"))["verdict"], "early-exit");
  EXPECT_FALSE(fs::exists("owned"));
}

TEST_F(Verdicts, AHookThatHangsDelaysNoOtherVerdict) {
  Start("announce.hook = 'echo $UCTRACE_JOB >>begun; exec sleep 1000'");
  for (int job = 0; job < 2; ++job) RunCommand(Preloaded(Puppet({"fault"})));
  AwaitAnnounced(2);
  ASSERT_TRUE(WaitUntil([] { return fs::exists("begun") && Count(ReadFile("begun"), "\n") == 2; }));
  daemon_->Signal(SIGTERM);
  EXPECT_TRUE(daemon_->Wait().ok());
  EXPECT_TRUE(WaitUntil([] { return ProcessesNamed("sleep").empty(); }));
}

TEST_F(Verdicts, RowsOutliveDumpsWithinABoundAndComeBackFromThem) {
  const std::string settings = "history.file = '" + (scratch() / "rows/jobs.db").string() + "'\n";
  Start(settings);
  size_t jobs = 0;
  for (const char* step : {"fault", "nap", "exit=3"}) {
    RunCommand(Preloaded(Puppet({step})));
    AwaitAnnounced(++jobs);
  }
  const auto restart = [&](const std::string& more) {
    daemon_->Signal(SIGTERM);
    daemon_->Wait();
    Start(settings + more);
  };
  const auto await = [](const std::vector<std::string>& verdicts) {
    EXPECT_TRUE(WaitUntil([&] { return ListedVerdicts() == verdicts; })) << Ctl({"list"});
  };
  EXPECT_EQ(fs::status("rows/jobs.db").permissions(), fs::perms(0600));
  daemon_->Signal(SIGTERM);
  daemon_->Wait();
  WriteFile("rows/jobs.db", std::string(4096, 'x'));
  Start(settings);
  AwaitText(*daemon_, "jobs.db.corrupt");
  AwaitText(*daemon_, "has 3 rows from the dumps");
  fs::remove_all(work() / "atrace");
  await({"crash", "healthy", "early-exit"});
  EXPECT_THAT(ListedVerdicts({"--failed", "--since", "yesterday"}),
              ElementsAre("crash", "early-exit"));
  EXPECT_THAT(ListedVerdicts({"--since", "2999-01-01"}), IsEmpty());
  EXPECT_THAT(ListedVerdicts({"--user", "nobody"}), IsEmpty());
  EXPECT_THAT(Ctl({"list", "--since", "lately"}).err, HasSubstr("'lately' is not a time"));
  EXPECT_EQ(Ask({"list"})["jobs"][0]["site"], PuppetPlace("fault"));
  EXPECT_EQ(Ask({"summary", "--by", "program"})["rows"][0]["failed"], 2);
  EXPECT_THAT(Ctl({"diagnose", Ask({"list"})["jobs"][0]["id"]}).err,
              HasSubstr(" as crash: rank 0 died"));
  restart("history.max_jobs = 1");
  await({"early-exit"});
}

TEST_F(Verdicts, AHealthyRankLeavesTwoFilesWithExactTotals) {
  Start("");
  ASSERT_TRUE(RunCommand(Preloaded(TwoRanks({"fill=5000"}))).ok());
  AwaitAnnounced(1);
  const fs::path dump = EventDirectories(work(), "exit").at(0);
  EXPECT_EQ(std::distance(fs::directory_iterator(dump), {}), 2);
  for (const model::Process& process : Dumps(work(), "exit")) {
    const auto calls = std::ranges::max(process.sites, {}, &model::Site::count);
    EXPECT_EQ(calls.count, 5000);
  }
  const json events = Ask({"events", work(), "--rank", "0"});
  EXPECT_THAT(events["warnings"], IsEmpty());
  EXPECT_LT(events["events"].size(), 200);
  EXPECT_GT(events["coverage"][0]["overwritten"], 4800);
  EXPECT_THAT(events["events"].dump(), HasSubstr("MPI_Finalize"));
  EXPECT_EQ(Ctl({"diagnose", work(), "--exit-code"}).exit_code, 0);
  for (const char* file : {"job.html", "job.tar.gz"}) {
    const Outcome made =
        Ctl({file == std::string("job.html") ? "report" : "bundle", work(), "-o", file});
    EXPECT_TRUE(made.ok()) << made;
    EXPECT_THAT(made.err, Not(HasSubstr("left out")));
  }

  ASSERT_TRUE(
      RunCommand(Preloaded(Puppet({"fill=5000"})), {.env = {{"UCTRACE_FULL_HISTORY", "1"}}}).ok());
  AwaitAnnounced(2);
  EXPECT_GT(Ask({"events", work()})["events"].size(), 5000);
}

TEST_F(Verdicts, DiagnoseTakesAnIdOrABundleInPlaceOfAPath) {
  setenv("UCTRACE_WORK_PATH", work().c_str(), 1);
  RunCommand(Recorded(work(), Puppet({"fault"})));
  const json crash = Ask({"diagnose"});
  ASSERT_TRUE(Ctl({"bundle", "-o", "job.tar.gz"}).ok());
  RunCommand(Recorded(work(), Puppet({})));
  EXPECT_EQ(Ask({"diagnose", crash["job"]}), crash);
  fs::remove_all(work());
  EXPECT_EQ(Ask({"diagnose", "job.tar.gz"})["findings"], crash["findings"]);
  fs::resize_file("job.tar.gz", fs::file_size("job.tar.gz") / 2);
  EXPECT_THAT(Ctl({"diagnose", "job.tar.gz"}).err, HasSubstr("cannot read job.tar.gz as a bundle"));
}

TEST_F(Verdicts, TheShippedAlertsAndDashboardUseOnlySeriesThatExist) {
  Start("metrics.listen = '127.0.0.1:9465'");
  RunCommand(Preloaded(Puppet({"fault"})));
  const auto scrape = [] {
    return RunCommand({"curl", "-sS", "--noproxy", "*", "http://127.0.0.1:9465/metrics"}).out;
  };
  ASSERT_TRUE(
      WaitUntil([&] { return Count(scrape(), "uctrace_jobs_total{verdict=\"crash\"} 1\n") == 1; }));
  const std::string dashboard =
      ReadFile(UCTRACE_SOURCE_DIR "/packaging/monitoring/grafana-dashboard.json");
  EXPECT_THAT(json::parse(dashboard)["panels"], Not(IsEmpty()));
  const std::string used =
      dashboard + ReadFile(UCTRACE_SOURCE_DIR "/packaging/monitoring/prometheus-rules.yml");
  const std::string served = scrape();
  const std::regex series("uctrace_[a-z_]+");
  for (std::sregex_iterator name(used.begin(), used.end(), series), end; name != end; ++name) {
    EXPECT_THAT(served, HasSubstr("# TYPE " + name->str() + " "));
  }
}

}  // namespace
}  // namespace uctrace::test
